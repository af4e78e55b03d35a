"""The process's bounded, thread-safe memory of what was costly to get: summaries, profiles and embeddings."""

from __future__ import annotations

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from operator import is_
from types import FunctionType
from typing import Any

_BYTES_AN_ENTRY = 300


def _cache_bytes() -> int:
    megabytes = os.environ.get("CTXWIN_CACHE_MB", "").strip() or "256"
    if not megabytes.isdecimal():
        raise ValueError(f"CTXWIN_CACHE_MB must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) * 2**20


CACHE_BYTES = _cache_bytes()
"""For the whole process. What the ledgers and the memo leave is for the caches of words, and for the allocator."""


class Identity:
    """Makes any function or object of the user's usable in a cache key."""

    def __init__(self, value: object) -> None:
        self.value: Any = value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and (self.value is other.value or self.value == other.value)


class Likeness(Identity):
    """A lambda in a request handler is a new object each time, of the same code over the same objects.

    Not for a tokenizer or an embedder, whose results must never be mixed with those of an earlier one.
    """

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self._parts: tuple[object, ...] = (value,)
        with suppress(ValueError):  # A variable that it closes over has no value yet.
            if isinstance(value, FunctionType):
                named = map(value.__globals__.get, value.__code__.co_names)
                closed_over = (cell.cell_contents for cell in value.__closure__ or ())
                defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
                self._parts = (value.__code__, *named, *closed_over, *defaults)

    __hash__ = Identity.__hash__

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) or (isinstance(other, Likeness) and all(map(is_, self._parts, other._parts)))


class Memo:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._lock = threading.Lock()
        self._entries: OrderedDict[tuple[object, ...], tuple[Any, int]] = OrderedDict()

    def get(self, key: tuple[object, ...]) -> Any:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
        return entry[0] if entry else None

    def put(self, key: tuple[object, ...], value: Any, size: int = 0) -> None:
        with self._lock:
            self._bytes += size + _BYTES_AN_ENTRY - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size + _BYTES_AN_ENTRY
            while self._bytes > self._max_bytes:
                self._bytes -= self._entries.popitem(last=False)[1][1]

    def discard(self, key: tuple[object, ...]) -> None:
        with self._lock:
            self._bytes -= self._entries.pop(key, (None, 0))[1]

    def drop(self, prefix: tuple[object, ...]) -> None:
        with self._lock:
            for key in [key for key in self._entries if key[: len(prefix)] == prefix]:
                self._bytes -= self._entries.pop(key)[1]


def ticket_for(value: object) -> str:
    """A name for a live object, which does not keep it alive. One object keeps one name."""
    with _ticket_lock:
        ticket = _tickets.get(id(value))
        if ticket is None or _holders.get(ticket) is not value:
            ticket = _tickets[id(value)] = os.urandom(16).hex()
            # An object that takes no weak reference gets a new ticket each time, which finds nothing.
            with suppress(TypeError):
                _holders[ticket] = value
                weakref.finalize(value, _tickets.pop, id(value), None)
        return ticket


def holder_of(ticket: str) -> Any:
    return _holders.get(ticket)


_ticket_lock = threading.Lock()
_tickets: dict[int, str] = {}
_holders: weakref.WeakValueDictionary[str, object] = weakref.WeakValueDictionary()

TEXT_CACHES: list[Callable[[], object]] = []
"""Each empties a cache of words or sentences that all conversations share, and so that any may have added to."""

MEMO = Memo(CACHE_BYTES // 8)
