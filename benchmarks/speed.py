"""CPU time of a turn beside each framework's own tools, on the same growing conversation in the same run.

Usage: python benchmarks/speed.py [NUMBER_OF_MESSAGES ...]
"""

import functools
import itertools
import json
import sys
import time
from statistics import median

import tiktoken
from generated import turns
from langchain_core.messages import convert_to_messages, trim_messages
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.memory import ChatMemoryBuffer, Memory

from ctxwin_core import ContextWindow
from ctxwin_langchain import ContextTrimmer, WindowedChatMessageHistory
from ctxwin_llamaindex import ContextWindowMemory

TURNS = 15
# ChatMemoryBuffer is quadratic, and filling Memory takes minutes past this size.
LARGEST = {"ChatMemoryBuffer": 200, "Memory": 2000}
_seeds = itertools.count()


def conversation(kind, size):
    """`size` messages and the turns that follow them, new at every call."""
    source, log = turns(kind, next(_seeds)), []
    while len(log) < size:
        log += next(source)
    return log, list(itertools.islice(source, TURNS))


def timed(action, *args):
    start = time.process_time()
    action(*args)
    return time.process_time() - start


def time_function(fit, convert, kind, size):
    """The first call on an unseen conversation, and the median later turn."""
    history, later = conversation(kind, size)
    log, times = convert(history), []
    for *request, answer in map(convert, later):
        log += request
        times.append(timed(fit, log))
        log.append(answer)
    return times[0], median(times[1:])


def time_memory(memory, kind, size):
    history, later = conversation(kind, size)
    for start in range(0, len(history), 100):
        memory.put_messages(to_llamaindex(history[start : start + 100]))

    def turn(messages):
        memory.put_messages(messages[:-1])
        memory.get()
        memory.put(messages[-1])

    return median([timed(turn, to_llamaindex(messages)) for messages in later][1:])


def to_llamaindex(messages):
    converted = []
    for message in messages:
        extra = {"tool_call_id": message["tool_call_id"]} if message["role"] == "tool" else {}
        converted.append(ChatMessage(message["content"], role=message["role"], additional_kwargs=extra))
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            converted[-1].blocks.append(
                ToolCallBlock(tool_call_id=call["id"], tool_name=name, tool_kwargs=arguments)
            )
    return converted


def peer_trimmer(budget, cached):
    encoding = tiktoken.get_encoding("o200k_base")

    def length(text):
        return len(encoding.encode_ordinary(text))

    length = functools.cache(length) if cached else length

    def count(messages):
        return 3 + sum(4 + length(message.content) for message in messages)

    return trim_messages(max_tokens=budget, token_counter=count, include_system=True, start_on="human").invoke


def history_reader(budget):
    store = WindowedChatMessageHistory(max_tokens=budget).store

    def read(log):
        store.messages = log
        return WindowedChatMessageHistory(store, max_tokens=budget).messages

    return read


def row(kind, size):
    budget = 4096 if size < 2000 else 32768
    run = functools.partial(time_function, convert=convert_to_messages, kind=kind, size=size)
    first, turn = run(ContextTrimmer(max_tokens=budget).invoke)
    peer_first, exact = run(peer_trimmer(budget, cached=False))
    cached = run(peer_trimmer(budget, cached=True))[1]
    dicts = run(ContextWindow(max_tokens=budget).fit, convert=list)[1]
    memory = time_memory(ContextWindowMemory.from_defaults(token_limit=budget), kind, size)
    plain = run(ContextTrimmer(max_tokens=budget, anchors=False, recall=False).invoke)[1]
    ratios = [
        exact / turn,
        cached / plain,
        peer_first / first,
        exact / run(history_reader(budget))[1],
        exact / dicts,
    ]
    for peer in (ChatMemoryBuffer, Memory):
        fits = size <= LARGEST[peer.__name__]
        ratios.append(time_memory(peer.from_defaults(token_limit=budget), kind, size) / memory if fits else None)
    return [kind, f"{size:,}", f"{turn * 1e3:.2f} ms", *(f"{ratio:.1f}x" if ratio else "" for ratio in ratios)]


if __name__ == "__main__":
    ContextTrimmer(max_tokens=100).invoke("Load the vocabulary.")
    print("| Log | Messages | Turn | Exact | Cached | First call | History | Dicts | ChatMemoryBuffer | Memory |")
    print("|---" * 10 + "|")
    for kind in ("chat", "chinese", "tools"):
        for size in map(int, sys.argv[1:] or (20, 200, 2000, 20000)):
            print("| " + " | ".join(row(kind, size)) + " |", flush=True)
