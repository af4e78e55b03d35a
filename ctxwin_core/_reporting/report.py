"""A fit gives its messages with a report, which says what happened to every message and why."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Generic, TypeVar, get_args

from .rows import MessageReport, Quote, QuoteKind

M = TypeVar("M")

_MOST_LINES = 24
_MOST_SOURCES = 8
_MOST_ROWS = 600


@dataclass(frozen=True, repr=False)
class Report:
    """What one fit did. It can be printed or logged safely, because that shows no message text."""

    budget: int
    reserved: int
    """Tokens of the budget set aside for text that is not among the messages."""
    tokens_before: int
    tokens_after: int
    messages_before: int
    messages_after: int
    exact: bool
    """Whether `tokens_after` is the model's own count, rather than an estimate that errs high."""
    counter: str
    backlog: int
    """How many of the messages that were left out the summary or the profile does not cover yet."""
    problems: tuple[str, ...]
    """The optional steps that failed, and that the request went ahead without."""
    parts: Mapping[str, int] = field(hash=False)
    """The budget by use: system, tools, anchors (the outline), summary, recall, history, reserved and free."""
    _quoted: Callable[[], Sequence[Quote]] = field(compare=False)
    _expand: Callable[[], Sequence[MessageReport]] = field(compare=False)

    @cached_property
    def messages(self) -> tuple[MessageReport, ...]:
        """A row for each message of the log. Built on first use, so that a long log costs a fit nothing."""
        return tuple(self._expand())

    @cached_property
    def quotes(self) -> tuple[Quote, ...]:
        """What the notes quote. This is the report's only message text, and is not printed."""
        return tuple(self._quoted())

    def summary(self) -> str:
        """One line, with no detail."""
        reserved = f", {self.reserved:,} reserved" if self.reserved else ""
        return (
            f"{self.messages_before:,} -> {self.messages_after:,} messages, "
            f"{self.tokens_before:,} -> {self.tokens_after:,} tokens (budget {self.budget:,}{reserved}); "
            f"{'exact' if self.exact else 'estimated'}, counted with {self.counter}"
        )

    def __repr__(self) -> str:
        return f"<Report: {self.summary()}>"

    def to_html(self, max_rows: int | None = _MOST_ROWS) -> str:
        """`Fitted.to_html`, with no message text."""
        return self._html(None, max_rows)

    _repr_html_ = to_html

    def _html(self, text_at: Callable[[int], str] | None, max_rows: int | None) -> str:
        from .html import report_html

        headline = (
            f"{self.tokens_after:,} of {self.budget:,} tokens",
            f"{self.messages_after:,} of {self.messages_before:,} messages · the log has {self.tokens_before:,} "
            f"tokens · {'exact' if self.exact else 'estimated'}, counted with {self.counter}",
        )
        problems = [*self.problems, *[f"{self.backlog:,} messages are not summarized yet"] * bool(self.backlog)]
        return report_html(headline, self.parts, problems, self.messages, self.quotes, text_at, max_rows)

    def __str__(self) -> str:
        lines = [_line(list(run)) for _, run in groupby(self.messages, lambda row: (row.fate, row.reason))]
        if len(lines) > _MOST_LINES:
            half = _MOST_LINES // 2
            lines[half:-half] = [f"  ... {len(lines) - 2 * half:,} more lines: see report.messages"]
        for kind in get_args(QuoteKind):
            if positions := [quote.position for quote in self.quotes if quote.kind == kind]:
                listed = [str(at) for at in dict.fromkeys(positions) if at is not None]
                if len(listed) > _MOST_SOURCES:
                    listed[_MOST_SOURCES // 2 : -_MOST_SOURCES // 2] = ["..."]
                sources = ", ".join(listed)
                lines.append(f"  {kind}: {len(positions)} quoted" + (f", from {sources}" if sources else ""))
        lines += [f"  backlog: {self.backlog:,} messages are still to be read by a model"] if self.backlog else []
        return "\n".join([self.summary(), *lines, *(f"  problem: {problem}" for problem in self.problems)])


def _line(rows: Sequence[MessageReport]) -> str:
    first, last = rows[0], rows[-1]
    where = f"{first.position}" if first is last else f"{first.position}-{last.position}"
    what = first.role if first is last else f"{len(rows):,} messages"
    before, after = sum(row.tokens_before for row in rows), sum(row.tokens_after for row in rows)
    return f"  {where:>11}  {what:<15} {first.fate:<9} {before:>9,} -> {after:<7,} {first.reason}"


@dataclass(frozen=True, repr=False)
class Fitted(Generic[M]):
    """The request to send."""

    messages: list[M]
    tokens: int
    """The size of `messages` with the tool schemas."""
    answer_tokens: int | None
    """How long the answer may be. None if the model's window is not known."""
    report: Report
    stable: int
    """How many of the messages will start the next turn's request too, unless the cut moves."""
    needs_drop_block: bool
    """Whether the running turn has thinking blocks that the model would refuse without `drop_block`."""
    _text_at: Callable[[int], str] = field(compare=False)

    def to_html(self, max_rows: int | None = _MOST_ROWS) -> str:
        """The budget by part, and each message with its fate. Past `max_rows`, long folds lose their middle."""
        return self.report._html(self._text_at, max_rows)

    _repr_html_ = to_html

    def __repr__(self) -> str:
        return f"<Fitted: {self.report.summary()}>"
