"""Builders for histories, their translation to each framework, and what providers demand of a request."""

import json
import random
import re
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

from langchain_core.messages import convert_to_messages
from llama_index.core.base.llms.types import ChatMessage, TextBlock, ToolCallBlock

from ctxwin_core import _process
from ctxwin_core._messages.dicts import DICTS
from ctxwin_langchain._format import MESSAGES
from ctxwin_llamaindex._format import CHAT_MESSAGES

WORDS = "river stone paper green table light music train window garden market winter story glass road"


PLAIN = {"anchors": False, "recall": False}


def words(count, seed=0):
    """Text of exactly `count` o200k tokens."""
    return " ".join(random.Random(seed).choices(WORDS.split(), k=count))


def system(content="You are helpful."):
    return {"role": "system", "content": content}


def user(content="Next?"):
    return {"role": "user", "content": content}


def assistant(content="Done."):
    return {"role": "assistant", "content": content}


def calls(*ids, content=None, arguments='{"q": "x"}', **fields):
    made = [{"id": key, "type": "function", "function": {"name": "look", "arguments": arguments}} for key in ids]
    return {"role": "assistant", "content": content, "tool_calls": made, **fields}


def result(key, content="ok"):
    return {"role": "tool", "tool_call_id": key, "content": content}


def chat(turns, size=20, seed=0):
    """Finished turns, no two messages alike."""
    return [
        speaker(f"{seed}.{turn} {words(size, f'{seed}.{turn}.{speaker.__name__}')}")
        for turn in range(turns)
        for speaker in (user, assistant)
    ]


def loop(steps, size=100, name="c"):
    return [m for n in range(steps) for m in (calls(f"{name}{n}"), result(f"{name}{n}", words(size, f"{name}{n}")))]


def numbered(count):
    """A chat whose messages each carry their index, for `Summarizer.read`."""
    return [(user, assistant)[at % 2](f"{words(20, at)} (m{at}m)") for at in range(count)]


class Summarizer:
    """Stands for a model, and records what it is shown."""

    def __init__(self):
        self.prompts = []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        return f"Digest {len(self.prompts)}."

    def read(self):
        return Counter(int(mark) for prompt in self.prompts for mark in re.findall(r"\(m(\d+)m\)", prompt))


def replay(window, log, **request):
    return [window.fit(log[: at + 1], **request) for at, message in enumerate(log) if message["role"] == "user"]


def summary_in(fitted):
    return "".join(quote.text for quote in fitted.report.quotes if quote.kind == "summary")


def restart():
    """Lose every summary that this process holds."""
    _process.process().results = _process.ProcessState(_process.CACHE_BYTES).results


def text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def is_paired(messages):
    """Every call is answered by the messages right after it, and nothing else is a result."""
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return False
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    return not waiting


def assert_valid(messages):
    """The strictest shape that providers ask for."""
    roles = [message["role"] for message in messages]
    while roles[:1] == ["system"]:
        roles.pop(0)
    assert roles[:1] in ([], ["user"])
    allowed = {"user": {"assistant"}, "assistant": {"user", "tool"}, "tool": {"tool", "assistant"}}
    assert all(after in allowed[before] for before, after in pairwise(roles)), roles
    assert is_paired(messages)
    assert all(text(message) or message.get("tool_calls") for message in messages)


def to_llamaindex(message):
    blocks = [TextBlock(text=text(message))] if text(message) else []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append(ToolCallBlock(tool_call_id=call["id"], tool_name=name, tool_kwargs=arguments))
    extra = {
        key: message[key]
        for key in message
        if key in ("tool_call_id", "reasoning_content", "timestamp", "name") or key.startswith("ctxwin_")
    }
    return ChatMessage(role=message["role"], blocks=blocks, additional_kwargs=extra)


def _plain(role, content, made, answers):
    if role == "tool":
        return result(answers, content)
    message = {"role": role, "content": content or None}
    if made:
        message["tool_calls"] = [calls(key, arguments=json.dumps(args))["tool_calls"][0] for key, args in made]
    return message


def from_langchain(message):
    role = {"human": "user", "ai": "assistant"}.get(message.type, message.type)
    made = [(call["id"], call["args"]) for call in getattr(message, "tool_calls", ())]
    return _plain(role, str(message.text), made, getattr(message, "tool_call_id", None))


def from_llamaindex(message):
    made = [(b.tool_call_id, b.tool_kwargs) for b in message.blocks if b.block_type == "tool_call"]
    return _plain(message.role.value, message.content, made, message.additional_kwargs.get("tool_call_id"))


def from_dict(message):
    made = [(call["id"], json.loads(call["function"]["arguments"])) for call in message.get("tool_calls") or ()]
    return _plain(message["role"], text(message), made, message.get("tool_call_id"))


class Dialect(NamedTuple):
    format: object
    native: Callable
    plain: Callable
    set_text: Callable

    def natives(self, messages):
        return [self.native(json.loads(json.dumps(message))) for message in messages]

    def plains(self, messages):
        return [self.plain(message) for message in messages]


def _set_block_text(message, new):
    if message.blocks and message.blocks[0].block_type == "text":
        message.blocks[0].text = new
    else:
        message.blocks.insert(0, TextBlock(text=new))


DIALECTS = {
    "dicts": Dialect(DICTS, dict, from_dict, lambda m, new: m.update(content=new)),
    "langchain": Dialect(
        MESSAGES, lambda m: convert_to_messages([m])[0], from_langchain, lambda m, new: setattr(m, "content", new)
    ),
    "llamaindex": Dialect(CHAT_MESSAGES, to_llamaindex, from_llamaindex, _set_block_text),
}


@contextmanager
def cold(max_bytes=_process.CACHE_BYTES):
    """As in a new process, but for the summaries: see `restart`. The warm caches are back afterwards."""
    state = _process.ProcessState(max_bytes)
    state.results = _process.process().results
    with mock.patch.object(_process, "_state", state):
        yield state.ledgers
