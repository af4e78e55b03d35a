"""What has been read out of one conversation's old messages. Like its ledger, it is only a cache."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

from .._cut import Span
from .._folds.digests import Digests
from .._ledger import Ledger
from .._notes import label
from .._steps import ASIDE

if TYPE_CHECKING:
    from .index import Index, Passage
    from .statements import Statement
    from .vectors import Vectors

_BYTES_A_STATEMENT = 600
_BYTES_A_DIGEST = 160
# With this many statements found, a weak one could no longer earn a place in a note.
_PLENTY = 150
_MONTHS = "January February March April May June July August September October November December".split()


class Hidden(NamedTuple):
    """The positions before the latest user message whose text a window does not show in full."""

    limit: int
    """None is at or after this."""
    shown: tuple[Span, ...]
    changed: frozenset[int]

    def __contains__(self, position: Any) -> bool:
        if position >= self.limit:
            return False
        return position in self.changed or not any(start <= position < stop for start, stop in self.shown)


class Memory:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.digests = Digests()
        self.vectors: Vectors | None = None
        self.last: dict[str, Sequence[tuple[object, Any]]] = {}
        """The latest selections of each kind, with all that it depended on."""
        self._index: Index | None = None
        self._scanned = self._indexed = 0

    @staticmethod
    def of(ledger: Ledger) -> Memory:
        if not isinstance(ledger.derived, Memory):
            ledger.derived = Memory()
        return ledger.derived

    @property
    def bytes_held(self) -> int:
        held = _BYTES_A_STATEMENT * len(self.statements) + _BYTES_A_DIGEST * len(self.digests.own)
        return held + sum(part.bytes_held for part in (self._index, self.vectors) if part)

    def truncate(self, ledger: Ledger, length: int) -> None:
        self.digests.truncate(length)
        if length >= max(self._scanned, self._indexed):
            return
        self.last.clear()
        del self.statements[bisect_left(self.statements, (length,)) :]
        if self._index and length < self._indexed:
            self._index.truncate(length, _passages(ledger, length, self._indexed))
            if self.vectors:
                self.vectors.truncate(len(self._index.texts))
        self._scanned, self._indexed = min(self._scanned, length), min(self._indexed, length)

    def statements_before(self, ledger: Ledger, limit: int) -> list[Statement]:
        from .statements import has_strong_cue, statements_in

        found = self.statements
        for position in compress(range(self._scanned, limit), ledger.by_user[self._scanned : limit]):
            words, has_plenty = ledger.words[position], len(found) > _PLENTY
            if words and (not has_plenty or has_strong_cue(words)):
                found += statements_in(words, position, has_plenty)
        self._scanned = max(self._scanned, limit)
        return self.statements[: bisect_left(self.statements, (limit,))]

    def index_before(self, ledger: Ledger, limit: int) -> Index:
        from .index import Index

        index = self._index = self._index or Index()
        if self._indexed < limit:
            index.extend(_passages(ledger, self._indexed, limit))
            for position in compress(range(self._indexed, limit), ledger.names[self._indexed : limit]):
                if ledger.words[position]:
                    index.speakers.setdefault(ledger.names[position], position)
            self._indexed = limit
        return index


def _passages(ledger: Ledger, start: int, stop: int) -> Iterator[Passage]:
    from .index import ASSISTANT, USER, VALUES
    from .passages import WHOLE_TOKENS, split
    from .values import records

    counter, given, plain, framing = ledger.shape.counter, ledger.given, ledger.plain, ledger.shape.counter.framing
    columns = (column[start:stop] for column in (ledger.words, ledger.outputs, ledger.by_user, ledger.dates))
    for position, words, output, by_user, date in zip(range(start, stop), *columns, strict=True):
        if words:
            # A plain message is its words, so the ledger has their size.
            is_counted = plain[position] and position not in ledger.old_notes
            tokens = given[position + 1] - given[position] - framing if is_counted else counter.text(words)
            kind, when = USER if by_user else ASSISTANT, date and _searchable(date)
            if tokens <= WHOLE_TOKENS:
                yield position, kind, words, tokens, when
            else:
                for text in filter(None, split(words, tokens)):
                    yield position, kind, text, tokens * len(text) // len(words) + 1, when
        if output:
            for text, around in records(output):
                yield position, VALUES, text, len(text) // 2, f"{ledger.names[position]} {around}"


def speaker_at(ledger: Ledger, position: int) -> str:
    name = "" if ledger.marks[position] == ASIDE else ledger.names[position]
    return label("user" if ledger.by_user[position] else "assistant", name, ledger.dates[position])


def _searchable(date: str) -> str:
    """People ask about "May", not about "05"."""
    month = date[5:7]
    return f"{date} {_MONTHS[int(month) - 1]}" if month.isdecimal() and 1 <= int(month) <= 12 else date
