"""`ContextWindow` is the engine's one entry point.

It keeps these rules:

- The window is a function of the log, the options and the memo. All else is a cache, whose loss costs only time.
- The request fits the budget, or `BudgetError` says why it cannot.
- A valid history gives a valid window, with the system prompt, the pins and the user's latest message in it.
- Quoted text is marked as background, stays text, and never comes from another conversation, unless the caller
  names the two as one user's.
- The caller's list and messages are never changed. Only a message that must differ is copied.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._counting.counter import Counter
from ._counting.models import Rates
from ._errors import whole_number
from ._fitting.as_it_is import as_it_is, may_go_as_it_is
from ._fitting.envelope import Envelope
from ._fitting.pipeline import fit, record_only
from ._fitting.request import Request
from ._messages.dicts import DICTS
from ._messages.message import Format
from ._options import WindowOptions, checked
from ._process import process
from ._recall.history_tool import look_up
from ._reporting.capture import record
from ._reporting.report import Fitted
from ._runtime.drivers import arun, run
from ._runtime.plans import Plan
from ._settings import settings_for
from ._storage.access import StoreAccess
from ._summaries.background import run_queued
from ._users.upkeep import forget_user, held_about, names_only_a_user, take_out_conversation

if TYPE_CHECKING:
    from typing_extensions import Unpack

Tools = Iterable[Mapping[str, Any]] | None

_log = logging.getLogger("ctxwin")


class ContextWindow:
    """Fits conversations into a token budget. One instance serves any number of them, on any thread.

    Give `max_tokens`, `context_window` or a known `model`. `WindowOptions` lists all the options.
    Given `base`, the options that are left out are taken from that window.
    """

    def __init__(self, base: ContextWindow | None = None, /, **options: Unpack[WindowOptions]) -> None:
        self._options: WindowOptions = checked({**options_of(base), **options})
        self._settings = settings_for(self._options)

    @property
    def options(self) -> WindowOptions:
        """A copy of the options that were given."""
        return self._options.copy()

    @property
    def budget(self) -> int:
        """The most tokens that a prompt may have."""
        return self._settings.budget.tokens

    def fit(
        self,
        messages: Iterable[Any],
        *,
        tools: Tools = None,
        question: str | None = None,
        reserve: int = 0,
        scope: str | None = None,
        user: str | None = None,
        format: Format = DICTS,
    ) -> Fitted[Any]:
        """The messages to send in place of `messages`.

        Args:
            messages: The whole log, oldest first.
            tools: The JSON schemas of the tools that go with the request.
            question: For a caller that adds the user's next message after fitting: its text, or ""
                if that is not known yet. Room is left for it, and every turn of the log counts as finished.
            reserve: The tokens of a text that the caller sends as one more message, such as a system prompt.
            scope: The conversation's id, in place of the `scope` option.
            user: The user's id, in place of the `user` option.
            format: How to read the messages. The adapters pass their own.
        """
        return run(self._plan(messages, tools, question, reserve, self._access(scope, user), format))

    async def afit(
        self,
        messages: Iterable[Any],
        *,
        tools: Tools = None,
        question: str | None = None,
        reserve: int = 0,
        scope: str | None = None,
        user: str | None = None,
        format: Format = DICTS,
    ) -> Fitted[Any]:
        """`fit`, without blocking the event loop."""
        log, access, settings = _own_copy(messages), self._access(scope, user), self._settings
        # The user's own functions may block, and so may a store and the first use of a vocabulary.
        reads_store = settings.has_summaries and access.store is not None
        may_block = reads_store or settings.tokenizer is not None or settings.on_fit or settings.pin
        if may_block or not (may_go_as_it_is(settings, log) and process().counters.has(*self._counting)):
            return await arun(self._plan(log, tools, question, reserve, access, format))
        envelope = self._envelope(log, tools, question, reserve, access, format)
        fitted = run(as_it_is(envelope, access))
        return self._announced(fitted or await arun(fit(envelope, process(), access)))

    def count(self, messages: Iterable[Any] | str, *, tools: Tools = None, format: Format = DICTS) -> int:
        """The tokens of a request with these messages, or of a plain text."""
        if isinstance(messages, str):
            return self._counter().text(messages)
        return Request(self._settings, self._counter(), format, messages, tools).count()

    def look_up(
        self, messages: Iterable[Any], *, query: str = "", ref: str = "", page: int = 1, format: Format = DICTS
    ) -> str:
        """An agent's history tool: search a log, or read the text that a marker's `ref` names, page by page.

        The answer takes at most a sixth of the budget and 2,000 tokens.
        """
        request = Request(self._settings, counter := self._counter(), format, messages, None)
        return look_up(request.described(request.log), counter, min(self.budget // 6, 2_000), query, ref, page)

    def record(
        self, messages: Iterable[Any], *, scope: str | None = None, user: str | None = None, format: Format = DICTS
    ) -> None:
        """Store a conversation for its user, as `fit` does. Call it with the reply, which the last fit did not see.

        It does nothing without a `user`. If the store is down, that is logged and nothing is raised.
        """
        if (access := self._access(scope, user)).user is not None:
            run(self._recording(messages, access, format))

    async def arecord(
        self, messages: Iterable[Any], *, scope: str | None = None, user: str | None = None, format: Format = DICTS
    ) -> None:
        """`record`, without blocking the event loop."""
        if (access := self._access(scope, user)).user is not None:
            await arun(self._recording(_own_copy(messages), access, format))

    def held_about(self, user: str | None = None) -> dict[str, Any]:
        """What the memo has of a user, as plain JSON values: their `profile` and their `conversations`."""
        if (access := self._upkeep(None, user)).user is None:
            raise ValueError("held_about needs the user that the conversations were fitted with.")
        return held_about(access.for_user())

    def forget(self, scope: str | None = None, *, user: str | None = None) -> None:
        """Delete all that was derived from one conversation, or with `user` alone from all of that user's.

        Once this returns, no process sends or stores any of it. Unlike a fit, it raises if the store is down.
        """
        access, state = self._upkeep(scope, user), process()
        users = None if access.user is None else access.for_user()
        if users and scope is None and (user is not None or access.scope is None):
            forget_user(users, state.forget)
        elif access.scope is None:
            raise ValueError("forget needs the scope or the user that the conversation was fitted with.")
        elif access.store is None:
            state.forget(access)
        else:
            is_mistaken = scope is not None and user is None and names_only_a_user(access)
            take_out_conversation(access, users)
            state.forget(access)
            if is_mistaken:
                raise ValueError(
                    "This id is a user's, and no stored conversation has it, so the user was not forgotten. "
                    "Call forget(user=...). If you did mean a conversation, give its user too."
                )

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for this process's background jobs, as before a shutdown. False if some are still running."""
        return process().jobs.wait(timeout)

    def run_job(self, job: str) -> None:
        """Do a job that a window with the same options gave to its `background` function."""
        run(run_queued(job, self._settings, self._counter(), process().results))

    def __repr__(self) -> str:
        return f"ContextWindow({', '.join(f'{name}={value!r:.60}' for name, value in self._options.items())})"

    def _plan(
        self,
        messages: Iterable[Any],
        tools: Tools,
        question: str | None,
        reserve: int,
        access: StoreAccess,
        format: Format,
    ) -> Plan[Fitted[Any]]:
        envelope = self._envelope(messages, tools, question, reserve, access, format)
        fitted = (yield from as_it_is(envelope, access)) if may_go_as_it_is(self._settings, messages) else None
        return self._announced(fitted or (yield from fit(envelope, process(), access)))

    def _envelope(
        self,
        messages: Iterable[Any],
        tools: Tools,
        question: str | None,
        reserve: int,
        access: StoreAccess,
        format: Format,
    ) -> Envelope:
        request = Request(self._settings, self._counter(), format, messages, tools)
        return Envelope(request, whole_number("reserve", reserve, 0), question, has_user=access.user is not None)

    def _recording(self, messages: Iterable[Any], access: StoreAccess, format: Format) -> Plan[None]:
        request = Request(self._settings, self._counter(), format, messages, None)
        yield from record_only(Envelope(request, 0, None), process(), access)

    def _access(self, scope: object, user: object) -> StoreAccess:
        access = self._named(scope, user)
        if access.user is not None and not access.is_named:
            raise ValueError(
                "user needs a scope too, to tell the user's conversations apart. Pass the conversation's id as "
                "scope=, as a config's thread_id or session_id, or as a memory's chat_store_key."
            )
        if access.store is not None and access.scope is None:
            raise ValueError(
                "A memo store needs a scope: pass the conversation's id as scope=, or as a config's thread_id."
            )
        return access

    def _upkeep(self, scope: object, user: object) -> StoreAccess:
        access = self._named(scope, user)
        access.raises = True
        return access

    def _named(self, scope: object, user: object) -> StoreAccess:
        settings = self._settings
        scope = settings.scope if scope is None else id_of("scope", scope)
        user = settings.user if user is None else id_of("user", user)
        if user is not None and not user.strip():
            raise ValueError("user is empty, which would make all anonymous visitors one user. Pass None for them.")
        if user is not None and settings.memo is None:
            raise ValueError(
                'user needs a store to keep the conversations in: pass memo=SQLiteStore("memo.db") or another.'
            )
        return StoreAccess(process().results, settings.memo, scope, user)

    @property
    def _counting(self) -> tuple[Rates, Any, int | None]:
        return self._settings.rates, self._settings.tokenizer, self._settings.unsized_media_tokens

    def _counter(self) -> Counter:
        return process().counters.get(*self._counting)

    def _announced(self, fitted: Fitted[Any]) -> Fitted[Any]:
        record(fitted)
        report = fitted.report
        level = logging.DEBUG if report.tokens_after == report.tokens_before else logging.INFO
        if _log.isEnabledFor(level):
            _log.log(level, "Fitted %s", report.summary())
        if on_fit := self._settings.on_fit:
            try:
                on_fit(report)
            except Exception:
                _log.exception("The on_fit callback failed; the request goes ahead.")
        return fitted


def _own_copy(messages: Iterable[Any]) -> Iterable[Any]:
    """The caller may append to its list while a thread of ours reads it."""
    return messages.copy() if isinstance(messages, list) else messages


def id_of(name: str, value: object) -> str:
    """Numbers and UUIDs serve too. An object that prints its address would name another user once it is freed."""
    if isinstance(value, str):
        return value
    if isinstance(value, (list, Mapping, bool)) or (type(value).__str__, type(value).__repr__) == (
        object.__str__,
        object.__repr__,
    ):
        raise TypeError(
            f"{name} is the {'conversation' if name == 'scope' else name}'s id, not a {type(value).__name__}."
        )
    return str(value)


def options_of(window: ContextWindow | None) -> WindowOptions:
    """What a window that was given as a base passes on."""
    if window is not None and not isinstance(window, ContextWindow):
        raise TypeError(
            f"Expected a ContextWindow, not {window!r:.40}. Options go by name: max_tokens=4000, summarizer=llm."
        )
    return {} if window is None else window.options
