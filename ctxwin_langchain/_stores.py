"""The key-value stores of LangChain and LangGraph, and an agent's checkpoint, as homes for the memo."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.stores import BaseStore

from ctxwin_core.stores import MemoStore

_MOST_ENTRIES = 8


def memo_from(store: Any) -> Any:
    if isinstance(store, BaseStore):
        return _ByteStore(store)
    return _GraphStore(store) if hasattr(store, "list_namespaces") else store


class _ByteStore(MemoStore):
    def __init__(self, owner: BaseStore[str, Any]) -> None:
        self.owner = owner

    def load(self, scope: str, keys: Sequence[str]) -> Mapping[str, str]:
        texts = self.owner.mget([f"ctxwin/{scope}/{key}" for key in keys])
        return {key: text for key, text in zip(keys, texts, strict=True) if text is not None}

    def save(self, scope: str, entries: Mapping[str, str]) -> None:
        self.owner.mset([(f"ctxwin/{scope}/{key}", text.encode()) for key, text in entries.items()])

    def delete(self, scope: str, keys: Sequence[str]) -> None:
        self.owner.mdelete([f"ctxwin/{scope}/{key}" for key in keys])

    def forget(self, scope: str) -> None:
        if keys := list(self.owner.yield_keys(prefix=f"ctxwin/{scope}")):
            self.owner.mdelete(keys)


class _GraphStore(MemoStore):
    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def load(self, scope: str, keys: Sequence[str]) -> Mapping[str, str]:
        from langgraph.store.base import GetOp

        items = self.owner.batch([GetOp(("ctxwin", scope), key) for key in keys])
        return {item.key: item.value.get("text") for item in items if item}

    def save(self, scope: str, entries: Mapping[str, str]) -> None:
        self._put(scope, {key: {"text": text} for key, text in entries.items()})

    def delete(self, scope: str, keys: Sequence[str]) -> None:
        self._put(scope, dict.fromkeys(keys))

    def forget(self, scope: str) -> None:
        while items := self.owner.search(("ctxwin", scope), limit=500):
            self.delete(scope, [item.key for item in items])

    def _put(self, scope: str, values: Mapping[str, Any]) -> None:
        from langgraph.store.base import PutOp

        self.owner.batch([PutOp(("ctxwin", scope), key, value, index=False) for key, value in values.items()])


class CheckpointMemo(MemoStore):
    """The entries in an agent's state. What a call adds goes back into the state with the call's response."""

    is_small = True

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self._entries: dict[str, str] = {}

    def take_in(self, saved: Mapping[str, str]) -> None:
        for key, text in saved.items():
            self._entries.setdefault(key, text)

    def to_save(self) -> dict[str, str]:
        lasting = [entry for entry in self._entries.copy().items() if not entry[0].startswith("claim-")]
        self.delete("", [key for key, _ in lasting[: -2 * _MOST_ENTRIES]])
        return dict(lasting[-_MOST_ENTRIES:])

    def load(self, scope: str, keys: Sequence[str]) -> Mapping[str, str]:
        return {key: self._entries[key] for key in keys if key in self._entries}

    def save(self, scope: str, entries: Mapping[str, str]) -> None:
        self.delete(scope, list(entries))
        self._entries.update(entries)

    def delete(self, scope: str, keys: Sequence[str]) -> None:
        for key in keys:
            self._entries.pop(key, None)

    def forget(self, scope: str) -> None:
        self._entries.clear()
