"""These tables give the CPU time of a turn and of a first call, as ratios to a peer in the same run."""

import functools
import gc
import itertools
import json
import shutil
import subprocess
import tempfile
import time
import uuid
import zlib
from contextlib import contextmanager
from statistics import mean, median

import sessions
from generated import conversation, turns
from langgraph.store.memory import InMemoryStore
from tables import milliseconds, show, times

from ctxwin_core import expires_in
from ctxwin_core.stores import RedisStore, SQLiteStore

KINDS = ("chat", "chinese", "tools")
CLAUDE = "claude-sonnet-4-5"
CELLS = list(itertools.product(KINDS, (20, 200, 2_000)))
# A timing is the median over this many conversations. Short ones are noisier, and cheaper.
REPEATS = {20: 7, 200: 3, 2_000: 3, 20_000: 1}
INTERFACES = {
    "dicts": sessions.Dicts,
    "ContextTrimmer": sessions.Trimmer,
    "history": sessions.History,
    "middleware": sessions.Middleware,
    "memory": sessions.WindowMemory,
    "agent hook": sessions.AgentHook,
}


def timed(make, kind, size, **how):
    """The mean later turn and the first call on a conversation never seen before, in seconds."""
    runs = [_timed_once(make, kind, size, **how) for _ in range(REPEATS[size])]
    return [median(column) for column in zip(*runs, strict=True)]


def _timed_once(make, kind, size, *, is_async=False, is_rebuilt=False, mark=list, later=10):
    session, (history, following) = make(4_000 if size < 2_000 else 32_000), conversation(kind, size, later)
    history, spent = mark(history), []
    session.load(history)
    # A collection of this script's own objects would be charged to whichever tool it fell on.
    gc.collect()
    gc.freeze()
    for *request, answer in following:
        if is_rebuilt:
            session.replace(session.native(json.loads(json.dumps(history))))
        history += [*request, answer]
        request, answer = session.native(request), session.native([answer])
        start = time.process_time()
        session.put(request)
        sessions.LOOP.run_until_complete(session.aget()) if is_async else session.get()
        session.put(answer)
        spent.append(time.process_time() - start)
    return mean(spent[1:]), spent[0]


@functools.cache
def exact_trim(kind, size):
    return timed(sessions.TrimMessages, kind, size)


def warm_up():
    """Load what a process loads once: vocabularies, rates, the ranker and the modules that are imported late."""
    for kind, model in itertools.product(KINDS, ({}, {"model": CLAUDE})):
        _timed_once(functools.partial(sessions.Trimmer, **model), kind, 400)


def _cell(make, cell, peer=exact_trim, **how):
    pairs = zip(peer(*cell), timed(make, *cell, **how), strict=True)
    return " / ".join(times(theirs / ours) for theirs, ours in pairs)


def _show(title, rows, cells=CELLS):
    warm_up()
    head = ["", *(f"{kind} {size:,}" for kind, size in cells)]
    show(f"{title}: times faster than exact trim_messages, in a turn / in a first call", head, rows)


def peers():
    cells = [*CELLS[:3], ("chat", 20_000), *CELLS[3:]]
    # Each has its largest log. ChatMemoryBuffer is quadratic, and Memory takes minutes to fill.
    named = {
        "ContextTrimmer": (sessions.Trimmer, 20_000),
        "trim_messages, cached counts": (functools.partial(sessions.TrimMessages, cached=True), 20_000),
        "ContextEditingMiddleware": (sessions.ContextEditing, 20_000),
        "SummarizationMiddleware": (_SummarizingAtOnce, 20_000),
        "ChatMemoryBuffer": (sessions.Buffer, 200),
        "Memory": (sessions.Flushing, 2_000),
    }

    def rows():
        yield "trim_messages, in ms", *(" / ".join(map(milliseconds, exact_trim(*cell))) for cell in cells)
        for name, (make, largest) in named.items():
            yield name, *(_cell(make, cell) if cell[1] <= largest else "" for cell in cells)

    _show("Peers", rows(), cells)


class _SummarizingAtOnce(sessions.Summarization):
    """Like the other tools, it first sees the log in the first call."""

    load = sessions.Session.load


def interfaces():
    def rows():
        for name, make in INTERFACES.items():
            has_sync = make is not sessions.AgentHook
            ways = {"sync": {}} if has_sync else {}
            ways |= {"async": {"is_async": True}, "rebuilt": {"is_rebuilt": True, "is_async": not has_sync}}
            for way, how in ways.items():
                yield f"{name}, {way}", *(_cell(make, cell, **how) for cell in CELLS)

    _show("Interfaces", rows())


def features():
    def expiring(history):
        return [{**m, **expires_in(3600 * (at % 20))} if at % 10 == 0 else m for at, m in enumerate(history)]

    def row(name, options, make=sessions.Trimmer, **how):
        return name, *(_cell(lambda budget: make(budget, scope=_new_id(), **options), c, **how) for c in CELLS)

    def rows(stores):
        summarizer = {"summarizer": lambda prompt: sessions.SUMMARY}
        yield row("no outline or recall", {"anchors": False, "recall": False})
        yield row("a Claude model", {"model": CLAUDE})
        tokenizer = _trained_tokenizer()
        templated = functools.partial(timed, functools.partial(sessions.TrimMessages, tokenizer=tokenizer), later=3)
        yield row("chat template, on both sides", {"tokenizer": tokenizer}, peer=templated, later=3)
        yield row("compress", {"compress": True})
        yield row("compressor", {"compressor": lambda text: text[: len(text) // 2]})
        yield row("lossless", {"lossless": True})
        yield row("expiry, a tenth of the log", {}, mark=expiring)
        yield row("pin function", {"pin": lambda message: message.name == "pinned"})
        yield row("embedder", {"embedder": _hashed})
        yield row("reranker", {"reranker": lambda question, passages: list(map(len, passages))})
        yield row("extractor", {"extractor": lambda messages, profile: {"subject": "Python"}})
        yield row("summarizer", summarizer)
        for name, memo in stores.items():
            yield row(f"summarizer, {name}", {**summarizer, "memo": memo})
        for name, memo in stores.items():
            yield row(f"user, {name}", {"memo": memo}, _returning)

    with _stores() as stores:
        _show("Features", rows(stores))


def _new_id():
    return uuid.uuid4().hex


def _returning(budget, **options):
    """A session whose user has had ten conversations before."""
    session = sessions.Trimmer(budget, user=_new_id(), **options)
    for _ in range(10):
        session.trimmer.window.record(conversation("chat", 20, 0)[0], scope=_new_id())
    return session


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
    with tempfile.TemporaryDirectory() as folder:
        stores = {"SQLite": SQLiteStore(f"{folder}/memo.db"), "LangGraph store": InMemoryStore()}
        if not shutil.which("redis-server"):
            yield stores
            return
        command = ["redis-server", "--port", "0", "--unixsocket", f"{folder}/redis", "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                yield {**stores, "Redis": RedisStore(f"unix://{folder}/redis")}
            finally:
                server.terminate()
