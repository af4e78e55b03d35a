"""The key-value stores of LangChain and LangGraph as homes for the memo."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.stores import BaseStore

from ctxwin_core.stores import MemoStore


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
