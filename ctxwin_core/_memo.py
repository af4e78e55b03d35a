"""A bounded, thread-safe memory of what was costly to get: embeddings and profiles."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Any

_BYTES_AN_ENTRY = 300


class Identity:
    """Makes any function or object of the user's usable in a cache key."""

    def __init__(self, value: object) -> None:
        self.value: Any = value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and (self.value is other.value or self.value == other.value)


class Memo:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._lock = threading.Lock()
        self._entries: OrderedDict[object, tuple[Any, int]] = OrderedDict()

    def get(self, key: object) -> Any:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
        return entry[0] if entry else None

    def put(self, key: object, value: Any, size: int = 0) -> None:
        with self._lock:
            self._bytes += size + _BYTES_AN_ENTRY - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size + _BYTES_AN_ENTRY
            while self._bytes > self._max_bytes:
                self._bytes -= self._entries.popitem(last=False)[1][1]


MEMO = Memo(48 * 2**20)
