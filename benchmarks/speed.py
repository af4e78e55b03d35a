"""CPU time of a turn and of a first call, on generated conversations, beside the peers in the same run."""

import functools
import gc
import itertools
import json
import shutil
import subprocess
import tempfile
import time
import zlib
from contextlib import contextmanager
from statistics import median

import sessions as tools
from generated import conversation, turns
from tables import milliseconds, show, times

from ctxwin_core import expires_in

KINDS, SIZES, TURNS = ("chat", "chinese", "tools"), (20, 2_000, 20_000), 12
CELLS = list(itertools.product(KINDS, SIZES))
HEAD = [f"{kind} {size:,}" for kind, size in CELLS]
# ChatMemoryBuffer is quadratic, and filling the others takes minutes past these sizes.
LARGEST = {"ChatMemoryBuffer": 200, "ChatSummaryMemoryBuffer": 2_000, "Memory": 2_000}


def timed(make, kind, size, *, is_async=False, is_rebuilt=False, mark=list, later=TURNS):
    """The first call on an unseen conversation, and the median later turn, in seconds."""
    session, (history, following) = make(4096 if size < 2000 else 32768), conversation(kind, size, later)
    history, spent = mark(history), []
    session.put(session.native(history))
    gc.collect()
    for *request, answer in following[: 4 if is_rebuilt and size > 2_000 else None]:
        if is_rebuilt:
            session.replace(session.native(json.loads(json.dumps(history))))
        history += [*request, answer]
        request, answer = session.native(request), session.native([answer])
        start = time.process_time()
        session.put(request)
        tools.LOOP.run_until_complete(session.aget()) if is_async else session.get()
        session.put(answer)
        spent.append(time.process_time() - start)
    return spent[0], median(spent[1:])


@functools.cache
def exact_trim(kind, size):
    return timed(tools.TrimMessages, kind, size)


def warm_up():
    for kind in KINDS:
        timed(tools.Trimmer, kind, 400)


def peers():
    cells = list(itertools.product(KINDS, (20, 200, 2_000, 20_000)))
    plain = functools.partial(tools.Trimmer, anchors=False, recall=False)
    named = {"ContextTrimmer": tools.Trimmer, "ContextTrimmer, plain": plain, **tools.PEERS}
    # It needs a model, so the quality tables time it.
    del named["Memory, vector block"]
    spent = {
        name: [timed(make, *cell) if cell[1] <= LARGEST.get(name, cell[1]) else None for cell in cells]
        for name, make in named.items()
    }
    for at, title in enumerate(("First call, ms", "Turn, ms")):
        rows = ([name, *(milliseconds(pair[at]) if pair else "" for pair in row)] for name, row in spent.items())
        show(title, ["", *(f"{kind} {size:,}" for kind, size in cells)], rows)


def interfaces():
    named = {"dicts": tools.Dicts, "Runnable": tools.Trimmer, "history": tools.History}
    named |= {"middleware": tools.Middleware, "memory": tools.WindowMemory, "agent hook": tools.AgentHook}
    ways = {"sync": {}, "async": {"is_async": True}, "rebuilt": {"is_rebuilt": True}}

    def rows():
        for (name, make), (way, how) in itertools.product(named.items(), ways.items()):
            if (name, way) != ("agent hook", "sync"):
                how = {**how, "is_async": True} if name == "agent hook" else how
                yield [f"{name}, {way}", *(times(exact_trim(*c)[1] / timed(make, *c, **how)[1]) for c in CELLS)]

    show("A turn, against exact trim_messages", ["", *HEAD], rows())


def features():
    def expiring(history):
        return [{**m, **expires_in(3600 * (at % 20))} if at % 10 == 0 else m for at, m in enumerate(history)]

    def row(name, options, peer=exact_trim, **how):
        def make(budget):
            return tools.Trimmer(budget, scope=str(time.time_ns()), **options)

        return [name, *(times(peer(*cell)[1] / timed(make, *cell, **how)[1]) for cell in CELLS)]

    def rows():
        summarizer = {"summarizer": lambda prompt: tools.SUMMARY}
        yield row("compress", {"compress": True})
        yield row("compressor", {"compressor": lambda text: text[: len(text) // 2]})
        yield row("lossless", {"lossless": True})
        yield row("expiry, a tenth of the log", {}, mark=expiring)
        yield row("pin function", {"pin": lambda message: message.name == "pinned"})
        yield row("embedder", {"embedder": _hashed})
        yield row("summarizer", summarizer)
        with _stores() as stores:
            yield from (row(f"summarizer, {name}", {**summarizer, "memo": memo}) for name, memo in stores.items())
        templated = functools.partial(tools.TrimMessages, tokenizer=(tokenizer := _trained_tokenizer()))
        yield row(
            "chat template, on both sides", {"tokenizer": tokenizer}, functools.partial(timed, templated, later=2)
        )

    show("A turn of ContextTrimmer with one feature, against exact trim_messages", ["", *HEAD], rows())


def _hashed(texts):
    """An embedder that costs nearly nothing, so that the time is ours."""
    return [[(zlib.crc32(text.encode()) >> bit & 1) - 0.5 for bit in range(32)] for text in texts]


def _trained_tokenizer():
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    bpe = ByteLevelBPETokenizer()
    texts = (
        m["content"] or "" for kind in KINDS for turn in itertools.islice(turns(kind, "bpe"), 2000) for m in turn
    )
    bpe.train_from_iterator(texts, 8000, show_progress=False, special_tokens=["<|start|>", "<|end|>"])
    template = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}{{ m.tool_calls }}<|end|>{% endfor %}"
    return PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, chat_template=template)


@contextmanager
def _stores():
    from langchain_core.stores import InMemoryByteStore
    from langgraph.store.memory import InMemoryStore

    from ctxwin_core.stores import RedisStore, SQLiteStore

    with tempfile.TemporaryDirectory() as folder:
        stores = {"SQLite": SQLiteStore(f"{folder}/memo.db"), "ByteStore": InMemoryByteStore()}
        stores["LangGraph store"] = InMemoryStore()
        if not shutil.which("redis-server"):
            yield stores
            return
        command = ["redis-server", "--port", "0", "--unixsocket", f"{folder}/redis", "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                yield {**stores, "Redis": RedisStore(f"unix://{folder}/redis")}
            finally:
                server.terminate()
