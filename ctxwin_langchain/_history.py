"""A chat history that is read through the window. The only module that needs LangChain's history classes."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage
from typing_extensions import Unpack

from ctxwin_core import ContextWindow, Fitted, WindowOptions
from ctxwin_core.formats import options_of, ticket_for

from ._format import MESSAGES
from ._options import translated

_SECOND_READERS = ("_exit_history", "_aexit_history")


class _Read(NamedTuple):
    log: list[BaseMessage]
    view: list[BaseMessage]


class WindowedChatMessageHistory(BaseChatMessageHistory):
    """Reads give the window; writes go whole to `store`, whose `messages` is the full log.

    A history sees neither the next question nor the prompt's system message. `reserve_prompt` is the
    room left for them: by default a tenth of the budget, at least 256 tokens and at most a quarter.

    Args:
        store: Any other history. By default, a list in memory.
        window: A ready window, whose options `options` may override.
        options: See `ctxwin_core.WindowOptions`.
    """

    def __init__(
        self,
        store: BaseChatMessageHistory | None = None,
        *,
        window: ContextWindow | None = None,
        **options: Unpack[WindowOptions],
    ) -> None:
        if store is not None and not hasattr(store, "add_messages"):
            raise TypeError(f"store must be a chat message history, not {type(store).__name__}.")
        self.store = _ListHistory() if store is None else store
        given = {**options_of(window), **options}
        self._goes_by_opening = False
        if given.get("scope") is None:
            session = getattr(self.store, "session_id", None) or getattr(self.store, "_session_id", None)
            if session is None and given.get("memo") is not None:
                raise ValueError("A memo store needs a scope: pass the session's id as scope=.")
            options["scope"] = ticket_for(self.store) if session is None else str(session)
            # Unless it holds the messages itself, the store object may be a new one in every request.
            self._goes_by_opening = session is None and "messages" not in vars(self.store)
        self.window = ContextWindow(window, **translated(options))
        self._last_read: _Read | None = None

    def fit(self) -> Fitted[BaseMessage]:
        """Like `messages`, with the token count and the report."""
        log = self.store.messages
        return self._window_for(log).fit(log, question="", format=MESSAGES)

    async def afit(self) -> Fitted[BaseMessage]:
        log = await self.store.aget_messages()
        return await self._window_for(log).afit(log, question="", format=MESSAGES)

    @property
    def messages(self) -> list[BaseMessage]:
        read = self._last_read
        if read is None or not _is_second_read():
            log = list(self.store.messages)
            read = self._last_read = _Read(
                log, self._window_for(log).fit(log, question="", format=MESSAGES).messages
            )
        return read.view.copy()

    @messages.setter
    def messages(self, messages: list[BaseMessage]) -> None:
        raise AttributeError("messages is a view of the store. Use add_messages() and clear() to change it.")

    async def aget_messages(self) -> list[BaseMessage]:
        read = self._last_read
        if read is None or not _is_second_read():
            log = list(await self.store.aget_messages())
            read = self._last_read = _Read(
                log, (await self._window_for(log).afit(log, question="", format=MESSAGES)).messages
            )
        return read.view.copy()

    def _window_for(self, log: Sequence[BaseMessage]) -> ContextWindow:
        """Chats that open alike then share a scope, though never a summary: clearing one costs the other a call."""
        if self._goes_by_opening:
            self.window = ContextWindow(self.window, scope=f"opening {hash(tuple(m.text for m in log[:4]))}")
        return self.window

    def _behind(self, prompt: list[Any]) -> list[Any] | None:
        """`prompt` with the full log in place of the view that was last read, if it has that view."""
        log, view = self._last_read or ([], [])
        for at in range(len(prompt) - len(view) + 1 if view else 0):
            if prompt[at] is view[0] and prompt[at : at + len(view)] == view:
                return [*prompt[:at], *log, *prompt[at + len(view) :]]
        return None

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self.store.add_messages(messages)

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        await self.store.aadd_messages(messages)

    def clear(self) -> None:
        self._last_read = None
        window = self._window_for(self.store.messages)
        self.store.clear()
        window.forget()

    async def aclear(self) -> None:
        self._last_read = None
        window = self._window_for(await self.store.aget_messages())
        await self.store.aclear()
        await asyncio.to_thread(window.forget)


def _is_second_read() -> bool:
    """Whether `RunnableWithMessageHistory` is reading again, to learn how much of its input was history.

    It must get the view that the request began with. If the store has changed since, a view of another
    length would make it store old messages twice or lose the question. Only the caller tells the reads apart.
    """
    return sys._getframe(2).f_code.co_name in _SECOND_READERS


class _ListHistory(BaseChatMessageHistory):
    """LangChain's own in-memory history raises a deprecation warning."""

    def __init__(self) -> None:
        self.messages = []

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self.messages.extend(messages)

    def clear(self) -> None:
        self.messages = []
