"""Seeded conversations that need no download. No text repeats, so no cache can flatter a result."""

import itertools
import json
import pydoc_data.topics
import random
import re

# Python's own manual is English prose that every machine has.
_ENGLISH = re.findall(r"[A-Za-z]+[,.]?", " ".join(pydoc_data.topics.topics.values()))
_CHINESE = "我们 明天 北京 酒店 预订 价格 地址 电话 附近 餐馆 推荐 景点 门票 可以 需要 喜欢 的 了 在 ， 。"
_seeds = itertools.count()


def _english(rng: random.Random, size: int) -> str:
    start = rng.randrange(len(_ENGLISH) - size)
    return " ".join(_ENGLISH[start : start + size]) + f" {rng.randrange(10**6)}"


def _chinese(rng: random.Random, size: int) -> str:
    return "".join(rng.choices(_CHINESE.split(), k=size)) + str(rng.randrange(10**6))


def turns(kind: str, seed: object):
    """Endless turns of "chat", "chinese" or "tools", each a list of messages that ends with the answer."""
    # The sizes do not depend on the seed, so that every tool gets a conversation of the same shape.
    size = random.Random(kind).randint
    rng, say = random.Random(str(seed)), _chinese if kind == "chinese" else _english
    while True:
        turn = [{"role": "user", "content": say(rng, size(8, 30)) + rng.choice(".?")}]
        if kind == "tools":
            key, arguments = f"call_{rng.getrandbits(40):x}", json.dumps({"query": say(rng, 4)})
            call = {"id": key, "type": "function", "function": {"name": "search", "arguments": arguments}}
            rows = [{"id": rng.getrandbits(20), "title": say(rng, 10)} for _ in range(size(1, 20))]
            turn.append({"role": "assistant", "content": None, "tool_calls": [call]})
            turn.append({"role": "tool", "tool_call_id": key, "content": json.dumps(rows)})
        yield [*turn, {"role": "assistant", "content": say(rng, size(15, 60))}]


def conversation(kind: str, size: int, later: int):
    """About `size` messages, and the `later` turns that follow them. Each call gives another conversation."""
    source, log = turns(kind, next(_seeds)), []
    while len(log) < size:
        log += next(source)
    return log, list(itertools.islice(source, later))
