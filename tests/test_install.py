"""The built package, installed in new environments and run outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
USES = {
    "": "sent = ContextWindow(max_tokens=400).fit(log).messages",
    "langchain": "from ctxwin_langchain import *; sent = ContextTrimmer(max_tokens=400).invoke(log)",
    "llamaindex": "from ctxwin_llamaindex import *; from llama_index.core.llms import ChatMessage;"
    "sent = ContextWindowMemory.from_defaults([ChatMessage(**m) for m in log], token_limit=400).get()",
    "redis": "from ctxwin_core.stores import RedisStore; RedisStore('redis://127.0.0.1');"
    "sent = ContextWindow(max_tokens=400).fit(log).messages",
    "transformers": "import importlib.util; assert not importlib.util.find_spec('torch');"
    "fitted = ContextWindow(max_tokens=400, tokenizer='tokenizer').fit(log); assert fitted.report.exact;"
    "sent = fitted.messages",
}
PROGRAM = """
from ctxwin_core import ContextWindow
log = [{{"role": ("user", "assistant")[n % 2], "content": f"Message number {{n}}"}} for n in range(301)]
{use}
assert 5 < len(sent) < 100 and "300" in str(sent[-1])
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_is_typed(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {f"ctxwin_{name}/py.typed" for name in ("core", "langchain", "llamaindex")} <= set(names)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("extra", USES)
def test_each_extra_works_alone_and_the_others_are_named(
    extra, source, wheel, chat_tokenizer, dead_proxy, tmp_path
):
    python = tmp_path / "venv" / "bin" / "python"
    url = wheel.as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*UV, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run([*UV, "pip", "install", "--python", python, f"ctxwin[{extra}] @ {url}"], check=True)
    chat_tokenizer.save_pretrained(tmp_path / "tokenizer")
    offline = {"PATH": os.environ["PATH"], "https_proxy": dead_proxy}

    def run(use):
        program = PROGRAM.format(use=use)
        return subprocess.run([python, "-c", program], cwd=tmp_path, env=offline, capture_output=True, text=True)

    for name, use in USES.items():
        done = run(use)
        if name in ("", extra):
            assert done.returncode == 0, done.stderr
        else:
            assert f'needs the "{name}" extra' in done.stderr
