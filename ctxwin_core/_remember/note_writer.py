"""The notes of one request: what each quotes, and which message it opens."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .. import _notes
from .._folds.shelf import Desk
from .._layout import Layout, Layouts
from .._ledger import Entry, Ledger
from .._message import Edit
from .._notes import FACT, SUMMARY, Line, Tag
from .._options import WindowOptions
from .._plan import Plan
from .._reduce import REPEATED, TIDIED
from .._shorten import shortened
from .memory import Hidden, Memory
from .quotes import NOTE_TOKENS, Quoted, fill
from .shares import Shares

if TYPE_CHECKING:
    from .anchors import Anchors

T = TypeVar("T")

# Where a note meets its message, the tokens may not quite add up.
SEAM_TOKENS = 2
_SUMMARY_ORDER = -1


class Note(NamedTuple):
    text: str
    quotes: Sequence[Quoted]


NO_NOTE = Note("", ())


def facts_of(options: WindowOptions) -> list[Quoted]:
    return [Quoted(-1, at, "fact", Line(FACT, fact), 0) for at, fact in enumerate(options.get("facts") or ())]


def hidden_by(layouts: Layouts, layout: Layout) -> Hidden:
    question = max(0, layouts.cutter.question)
    changed = frozenset(
        entry.position
        for entry, edit in layouts.changes(layout)
        if entry.position < question and (entry.omitted or (edit and not _keeps_meaning(entry, edit)))
    )
    # The span that reaches the question starts where the dropped messages end.
    shown = tuple((start, min(stop, question)) for start, stop in layout.spans if start <= question)
    limit = max(shown[-1][0] if shown else 0, max(changed, default=-1) + 1)
    return Hidden(limit, tuple((start, min(stop, limit)) for start, stop in shown if start < limit), changed)


def _keeps_meaning(entry: Entry, edit: Edit) -> bool:
    return edit is entry.smaller and entry.why_smaller in (TIDIED, REPEATED)


class NoteWriter:
    def __init__(self, ledger: Ledger, options: WindowOptions, desk: Desk) -> None:
        self._ledger, self._options, self._desk = ledger, options, desk
        self._memory = Memory.of(ledger)
        self._count = ledger.shape.counter.text

    def remembered(self, hidden: Hidden, shares: Shares, summary: str, profile: Mapping[str, str]) -> Note:
        """The facts and the summary, which have room of their own, and what fits of the profile and statements."""
        facts, share = facts_of(self._options), shares.anchors
        if summary and shares.summary:
            facts.append(self._summary(summary, shares.summary))
        if not share:
            return self._note("remembered", facts)
        spoken = self._spoken(hidden)
        key = (spoken, dict(self._ledger.old_notes), share, facts, profile)
        note: Note | None = self._last("remembered", key)
        if note is None:
            lines = [Line("profile", f"{name} = {value}") for name, value in profile.items()]
            entries = [
                Quoted(-1, len(facts) + at, "profile", line, self._count(_notes.written(line)))
                for at, line in enumerate(lines)
            ]
            allowance = self._count(self._note("remembered", facts).text) - SEAM_TOKENS

            def cost(quotes: list[Quoted]) -> int:
                return self._count(self._note("remembered", [*facts, *quotes]).text) - allowance

            # The profile, newest entries first, leaves at least half of the share to the user's own words.
            entries = fill(([entry] for entry in reversed(entries)), (share + NOTE_TOKENS) // 2, cost)
            quotes = fill(chain([entries], self._anchors(spoken).bundles()), share, cost)
            note = self._keep("remembered", key, self._note("remembered", [*facts, *quotes]))
        return note

    def recalled(
        self, question: int, hidden: Hidden, share: int, carrier: str, anchored: Sequence[Quoted]
    ) -> Plan[Note]:
        """What the question needs, within `share` when it opens the text `carrier`."""

        def cost(quotes: list[Quoted]) -> int:
            opened = _notes.opened_with(self._note("recalled", without_overlaps(quotes)).text, carrier)
            return self._ledger.shape.counter.lines(opened) - self._count(carrier) + SEAM_TOKENS

        if not share:
            return NO_NOTE
        from .recall import Recall, without_overlaps

        if (old := self._ledger.old_notes.get(question)) and old.recalled:
            # It was chosen for this very question, from a log that is no longer at hand.
            carried = [Quoted(question, at, "recall", line, 0) for at, line in enumerate(old.recalled)]
            if cost(carried) <= share + SEAM_TOKENS:
                return self._note("recalled", carried)
        if not hidden.limit:
            return NO_NOTE
        recall = Recall(self._ledger, question, hidden)
        embedder, reranker = self._options.get("embedder"), self._options.get("reranker")
        key = (self._ledger.words[question], recall.query, hidden, share, carrier, anchored, embedder, reranker)
        note: Note | None = self._last("recalled", key)
        if note is None:
            problems = len(self._desk.problems)
            ranked = yield from recall.search(share, embedder, reranker, self._desk)
            bundles = recall.bundles(ranked, self._anchors(self._spoken(hidden)), anchored) if ranked else ()
            note = self._note("recalled", without_overlaps(fill(bundles, share, cost)))
            self._keep("recalled", key if len(self._desk.problems) == problems else None, note)
        return note

    def _summary(self, summary: str, share: int) -> Quoted:
        counter, limit = self._ledger.shape.counter, share - NOTE_TOKENS
        while True:
            quote = Quoted(
                -1, _SUMMARY_ORDER, "summary", Line(SUMMARY, shortened(summary, limit, "both", counter)), 0
            )
            # Indenting its lines adds tokens.
            excess = self._count(self._note("remembered", [quote]).text) + SEAM_TOKENS - share
            if excess <= 0 or limit <= 0:
                return quote
            limit -= excess

    def _spoken(self, hidden: Hidden) -> Hidden:
        """`hidden` less the changed messages that state nothing, so that a new one does not cost a new choice."""
        changed = frozenset(at for at in hidden.changed if self._ledger.by_user[at])
        if changed:
            statements = self._memory.statements_before(self._ledger, max(changed) + 1)
            changed &= {found.position for found in statements[bisect_left(statements, (min(changed),)) :]}
        limit = max(
            next((start for start, stop in hidden.shown if stop == hidden.limit), hidden.limit),
            max(changed, default=-1) + 1,
        )
        return Hidden(
            limit, tuple((start, min(stop, limit)) for start, stop in hidden.shown if start < limit), changed
        )

    def _anchors(self, hidden: Hidden) -> Anchors:
        from .anchors import Anchors

        has_summary = "summarizer" in self._options
        key = (hidden, dict(self._ledger.old_notes), has_summary)
        anchors: Anchors | None = self._last("anchors", key)
        if anchors is None:
            statements = self._memory.statements_before(self._ledger, hidden.limit)
            anchors = self._keep("anchors", key, Anchors(self._ledger, statements, hidden, has_summary))
        return anchors

    def _note(self, tag: Tag, quotes: Sequence[Quoted]) -> Note:
        lines = [quote.line for quote in quotes]
        return Note(_notes.write(tag, lines, self._ledger.shape.format.placeholders), quotes)

    def _last(self, name: str, key: object) -> Any:
        return next((value for known, value in self._memory.last.get(name, ()) if known == key), None)

    def _keep(self, name: str, key: object, value: T) -> T:
        # A tool loop asks for two: for the window as it is, and as it was when the question came.
        self._memory.last[name] = [(key, value), *self._memory.last.get(name, ())[:1]]
        return value
