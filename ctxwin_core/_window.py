"""`ContextWindow`, the engine's one entry point.

The rules that it keeps:

- The window is a function of the log and the options. All else is a cache, whose loss costs only time.
- The request fits the budget, or `BudgetError` says why it cannot.
- A valid history gives a valid window, with the system prompt, the pins and the user's latest message in it.
- Quoted text is marked as background, stays text, and never comes from another conversation.
- The caller's list and messages are never changed. Only a message that must differ is copied.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._budget import resolve
from ._capture import record
from ._counter import Counter, counter_for
from ._dicts import DICTS
from ._fit import fit
from ._folds.folded import check_sizes
from ._folds.shelf import Desk
from ._frame import Frame
from ._ledgers import LEDGERS
from ._message import Format
from ._models import rates_of
from ._options import WindowOptions, checked, whole_number
from ._plan import Plan, arun, run
from ._report import Fitted, Report
from ._request import Request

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
        self._budget = resolve(self._options)
        if "summarizer" in self._options or "extractor" in self._options:
            check_sizes(self._options, self._budget.tokens)
        self._rates = rates_of(self._options.get("model"))

    @property
    def options(self) -> WindowOptions:
        """A copy of the options that were given."""
        return self._options.copy()

    @property
    def budget(self) -> int:
        """The most tokens that a prompt may have."""
        return self._budget.tokens

    def fit(
        self,
        messages: Iterable[Any],
        *,
        tools: Tools = None,
        question: str | None = None,
        reserve: int = 0,
        scope: str | None = None,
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
            format: How to read the messages. The adapters pass their own.
        """
        return run(self._plan(messages, tools, question, reserve, scope, format))

    async def afit(
        self,
        messages: Iterable[Any],
        *,
        tools: Tools = None,
        question: str | None = None,
        reserve: int = 0,
        scope: str | None = None,
        format: Format = DICTS,
    ) -> Fitted[Any]:
        """`fit`, without blocking the event loop."""
        log = messages.copy() if isinstance(messages, list) else messages
        return await arun(self._plan(log, tools, question, reserve, scope, format))

    def count(self, messages: Iterable[Any] | str, *, tools: Tools = None, format: Format = DICTS) -> int:
        """The tokens of a request with these messages, or of a plain text."""
        if isinstance(messages, str):
            return self._counter().text(messages)
        return Request(self._options, self._counter(), format, messages, tools).count()

    def look_up(
        self, messages: Iterable[Any], *, query: str = "", ref: str = "", page: int = 1, format: Format = DICTS
    ) -> str:
        """An agent's history tool: search a log, or read the text that a marker's `ref` names, page by page.

        The answer takes at most a sixth of the budget and 2,000 tokens.
        """
        from ._look_up import look_up

        request = Request(self._options, counter := self._counter(), format, messages, None)
        return look_up(request.described(request.log), counter, min(self.budget // 6, 2_000), query, ref, page)

    def forget(self, scope: str | None = None) -> None:
        """Delete all that was derived from a conversation, here and in the store. Running jobs save nothing.

        Unlike a fit, this raises if the store cannot be reached.
        """
        from ._folds.jobs import JOBS

        desk = self._desk(scope)
        if desk.scope is None:
            raise ValueError("forget needs the scope that the conversation was fitted with.")
        JOBS.cancel(desk.place)
        LEDGERS.forget(desk.place)
        desk.forget()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for this process's background jobs, as before a shutdown. False if some are still running."""
        from ._folds.jobs import JOBS

        return JOBS.wait(timeout)

    def run_job(self, job: str) -> None:
        """Do a job that a window with the same options gave to its `background` function."""
        from ._folds.folder import run_job

        run(run_job(job, self._options, self._counter(), self.budget))

    def __repr__(self) -> str:
        return f"ContextWindow({', '.join(f'{name}={value!r:.60}' for name, value in self._options.items())})"

    def _plan(
        self,
        messages: Iterable[Any],
        tools: Tools,
        question: str | None,
        reserve: int,
        scope: str | None,
        format: Format,
    ) -> Plan[Fitted[Any]]:
        request = Request(self._options, self._counter(), format, messages, tools)
        frame = Frame(request, self._budget, whole_number("reserve", reserve, 0), question)
        fitted = yield from fit(frame, self._desk(scope))
        record(fitted)
        self._announce(fitted.report)
        return fitted

    def _desk(self, scope: str | None) -> Desk:
        if isinstance(scope, (list, Mapping)):
            raise TypeError(f"scope is the conversation's id, not a {type(scope).__name__}.")
        scope, store = self._options.get("scope") if scope is None else str(scope), self._options.get("memo")
        if store is not None and scope is None:
            raise ValueError(
                "A memo store needs a scope: pass the conversation's id as scope=, or as a config's thread_id."
            )
        return Desk(store, scope)

    def _counter(self) -> Counter:
        return counter_for(self._rates, self._options.get("tokenizer"), self._options.get("unsized_media_tokens"))

    def _announce(self, report: Report) -> None:
        level = logging.DEBUG if report.tokens_after == report.tokens_before else logging.INFO
        if _log.isEnabledFor(level):
            _log.log(level, "Fitted %s", report.summary())
        if on_fit := self._options.get("on_fit"):
            try:
                on_fit(report)
            except Exception:
                _log.exception("The on_fit callback failed; the request goes ahead.")


def options_of(window: ContextWindow | None) -> WindowOptions:
    """What a window that was given as a base passes on."""
    if window is not None and not isinstance(window, ContextWindow):
        raise TypeError(
            f"Expected a ContextWindow, not {window!r:.40}. Options go by name: max_tokens=4000, summarizer=llm."
        )
    return {} if window is None else window.options
