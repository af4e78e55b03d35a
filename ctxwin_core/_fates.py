"""A layout as the report tells it: copied out of the ledger cheaply, and expanded only on demand."""

from __future__ import annotations

from collections.abc import Sequence

from ._layout import Layout, Layouts
from ._message import ROLES
from ._report import Fate, MessageReport


class Fates:
    def __init__(self, layouts: Layouts, layout: Layout, system: Sequence[int], length: int) -> None:
        """`system` has the tokens of each leading system message, and `length` is that of the history."""
        ledger, cutter = layouts.ledger, layouts.cutter
        self._system, self._question = system, cutter.question
        self._spans, self._allowed = layout.spans, layouts.uncut.spans
        self._limit = "max_turns" if cutter.is_limited_by_turns else "it follows a result with no call"
        self._roles, self._given = ledger.roles[:length], ledger.given[: length + 1]
        self._changes: list[tuple[int, Fate, str, int]] = []
        for entry, edit in layouts.changes(layout):
            at = entry.position
            if entry.omitted:
                self._changes.append((entry.source, "dropped", entry.reason, 0))
            elif at in layout.shortened:
                self._changes.append((entry.source, "shortened", "too large to fit", layouts.tokens_at(layout, at)))
            elif edit and edit is entry.stubbed:
                self._changes.append((entry.source, "stubbed", "old tool result", cutter.lean((at, at + 1))))
            elif edit:
                self._changes.append((entry.source, "shortened", "max_message_tokens", cutter.full((at, at + 1))))
            elif entry.repair or entry.source != at:
                reason = entry.reason or "moved, so that results follow their call"
                self._changes.append((entry.source, "repaired", reason, cutter.full((at, at + 1))))

    def __call__(self) -> list[MessageReport]:
        fates: list[tuple[Fate, str, int | None]] = [("dropped", self._limit, 0)] * len(self._roles)
        for spans, fate in ((self._allowed, _OVER), (self._spans, _FITS)):
            for start, stop in spans:
                fates[start:stop] = [fate] * (stop - start)
        if self._question >= 0:
            fates[self._question] = ("kept", "latest user message", None)
        for source, changed, reason, tokens in self._changes:
            fates[source] = (changed, reason, tokens)

        rows = [MessageReport(at, "system", "kept", "system prompt", n, n) for at, n in enumerate(self._system)]
        for at, (role, (outcome, reason, after)) in enumerate(zip(self._roles, fates, strict=False)):
            before = self._given[at + 1] - self._given[at]
            rows.append(
                MessageReport(len(rows), ROLES[role], outcome, reason, before, before if after is None else after)
            )
        return rows


_OVER: tuple[Fate, str, int | None] = ("dropped", "over the budget", 0)
_FITS: tuple[Fate, str, int | None] = ("kept", "fits", None)
