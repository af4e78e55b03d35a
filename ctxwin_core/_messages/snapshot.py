"""A snapshot notices that a message was edited in place, and is compared with the live message at C speed.

Containers are copied and strings are shared, so comparing an unchanged message touches no text.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import indexOf, ne
from typing import Any

MAX_DEPTH = 100
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"

_IMMUTABLE = (str, bytes, int, float, type(None))
_EMPTY_DICT: dict[Any, Any] = {}
_EMPTY_LIST: list[Any] = []


class _Anything:
    """It equals every value."""

    # `id` is a C function whose result is always true.
    __eq__ = staticmethod(id)  # type: ignore[assignment]


ANYTHING = _Anything()
"""Stands for a field that the model never sees, which is then neither compared nor kept alive."""


class _Record(tuple[type, Any]):
    """Stands for a pydantic model or a mapping, which is compared by its fields and never by its own `==`."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is self[0] and bool(self[1] == _fields_of(other))

    def __ne__(self, other: object) -> bool:
        return not self == other


class _Opaque:
    """Stands for any other object. One that equals only itself may be huge, so it is not kept alive."""

    __slots__ = ("_kind", "_reference", "_value")

    def __init__(self, value: object) -> None:
        self._kind = kind = type(value)
        is_value = kind.__hash__ is not None and kind.__eq__ is not object.__eq__
        self._reference = weakref.ref(value) if kind.__weakrefoffset__ and not is_value else None
        self._value = None if self._reference else value

    def __eq__(self, other: object) -> bool:
        if type(other) is not self._kind:
            return False
        if self._reference:
            return other is self._reference()
        return other is self._value or (self._kind.__hash__ is not None and other == self._value)

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + sys.getsizeof(self._value)


def _fields_of(value: Any) -> dict[Any, Any] | None:
    if hasattr(value, "__pydantic_fields_set__"):
        return {**vars(value), **(value.__pydantic_extra__ or {})}
    return dict(value) if isinstance(value, Mapping) else None


def freeze(value: Any, depth: int = 0) -> Any:
    """A value that equals `value` until that changes. It goes on the left of `==`."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict):
        if not value:
            return _EMPTY_DICT
        copy = dict(value)
        for key, item in value.items():
            if item is not None and type(item) is not str:
                copy[key] = freeze(item, depth + 1)
        return copy
    if isinstance(value, list):
        return [freeze(item, depth + 1) for item in value] if value else _EMPTY_LIST
    if isinstance(value, tuple):
        return tuple(freeze(item, depth + 1) for item in value)
    if isinstance(value, _IMMUTABLE):
        return value
    return (
        _Opaque(value) if (fields := _fields_of(value)) is None else _Record((type(value), freeze(fields, depth)))
    )


def unchanged(snapshots: Sequence[object], states: Iterable[object], length: int) -> int:
    """How many of the `length` leading states still equal their snapshots."""
    try:
        return min(indexOf(chain(map(ne, snapshots, states), [True]), True), length)
    except (AttributeError, TypeError, ValueError):
        # Not a message of this format, or a value whose `==` gives no truth. Reading it again will tell.
        return 0
