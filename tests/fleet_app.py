"""An application for `test_fleet`: a Celery worker when imported by one, and a web process when run."""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

from celery import Celery

from ctxwin_core import ContextWindow
from ctxwin_core.celery import on_celery
from ctxwin_core.stores import RedisStore

FOLDER, URL = Path(os.environ["FLEET_FOLDER"]), os.environ["REDIS_URL"]


def summarize(prompt):
    if (FOLDER / "stall").exists():
        (FOLDER / "stalled").touch()
        time.sleep(60)
    with (FOLDER / "prompts").open("a") as prompts:
        print(json.dumps(prompt), file=prompts)
    return f"Digest {hashlib.sha256(prompt.encode()).hexdigest()[:8]}."


app = Celery(broker=URL)
inline = ContextWindow(max_tokens=1500, summarizer=summarize, summarizer_timeout=2, memo=RedisStore(URL))
queued = on_celery(app, inline)

if __name__ == "__main__":
    window = {"inline": inline, "queued": queued}[sys.argv[1]]
    for line in sys.stdin:
        scope, log = json.loads(line)
        fitted = window.fit(log, scope=scope)
        reply = {"messages": fitted.messages, "tokens": fitted.tokens, "backlog": fitted.report.backlog}
        print(json.dumps(reply), flush=True)
