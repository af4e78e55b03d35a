"""Choosing the old passages that a question needs."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._errors import BadReplyError
from .._folds.shelf import Desk, Shelf
from .._ledger import Ledger
from .._memo import Identity
from .._notes import Line, label, written
from .._plan import Invocation, Plan
from .anchors import Anchors
from .index import USER, VALUES, Index
from .memory import Hidden, Memory, speaker_at
from .quotes import Bundle, Quoted
from .rank import Query, query_for, rank
from .terms import content_terms, indexable

_BORROWED_MESSAGES = 2
_TOKENS_A_SEED = 36
_LEAST_SEEDS, _MOST_SEEDS = 32, 160
_REMARK_SEEDS = 2
_MOST_RERANKED = 96
_LEAST_DIFFERENCE = 0.12
_FEW_WORDS = 8
_DECISIVE = re.compile(r"\d|n't\b|\b(?:no|not|never|t)\b|[不没别]")


class Recall:
    def __init__(self, ledger: Ledger, question: int, hidden: Hidden) -> None:
        self._ledger, self._hidden = ledger, hidden
        self._index: Index = Memory.of(ledger).index_before(ledger, hidden.limit)
        self._limit = self._index.count_before(hidden.limit)
        self._question = ledger.words[question]
        before = list(filter(None, reversed(ledger.words[max(0, question - 8) : question])))
        speakers = [name for name, first in self._index.speakers.items() if name and first < hidden.limit]
        self.query: Query = query_for(self._question, before[:_BORROWED_MESSAGES], speakers)

    def search(self, share: int, embedder: Any, reranker: Any, desk: Desk) -> Plan[list[int]]:
        """The hidden passages that are relevant, best first."""
        index, likeness = self._index, None
        if not (self._limit and self.query.terms):
            return []
        if embedder:
            likeness = yield from desk.attempt(
                "embedder", self._likeness(embedder, desk.shelf(embedder, is_bulky=True))
            )
        seeds = min(_MOST_SEEDS, max(_LEAST_SEEDS, share // _TOKENS_A_SEED))
        seeds = seeds if self.query.asks else _REMARK_SEEDS
        ranked = rank(index, self._wanted(), self.query, self._ledger.names, likeness or {}, seeds)
        if reranker and ranked:
            ranked = (
                yield from desk.attempt("reranker", self._reranked(reranker, ranked[:_MOST_RERANKED]))
            ) or ranked
        return ranked

    def bundles(self, ranked: Sequence[int], anchors: Anchors, anchored: Sequence[Quoted]) -> Iterator[Bundle]:
        """Each passage that adds something, with any later correction of what it says."""
        said, repeats, known = {quote.line.text for quote in anchored}, _Repeats(), self._index.quotes
        repeats.is_new(_gist(self._question[:1000]))
        for at in ranked:
            quote, gist = known.get(at) or known.setdefault(at, self._quote(at))
            if quote.line.text not in said and repeats.is_new(gist):
                is_users = self._index.kinds[at] == USER
                yield [quote, *anchors.corrections_to(quote.position, quote.line.text)] if is_users else [quote]

    def _quote(self, at: int) -> tuple[Quoted, _Gist]:
        ledger, index, count = self._ledger, self._index, self._ledger.shape.counter.text
        text, position = index.texts[at].strip(), index.positions[at]
        if index.kinds[at] == VALUES:
            line, order = Line(label("tool", ledger.names[position]), text), at - 2**40
        else:
            line, order = Line(speaker_at(ledger, position), text), ledger.words[position].find(text)
        return Quoted(position, order, "recall", line, count(written(line))), _gist(text)

    def _wanted(self) -> bytes:
        """A flag for each passage that is searched: whether the window hides it."""
        index, wanted = self._index, bytearray(b"\1") * self._limit
        spans = [(span, b"\0") for span in self._hidden.shown] + [
            ((at, at + 1), b"\1") for at in self._hidden.changed
        ]
        for span, flag in spans:
            start, stop = map(index.count_before, span)
            wanted[start:stop] = flag * (stop - start)
        return bytes(wanted)

    def _likeness(self, embedder: Any, shelf: Shelf) -> Plan[dict[int, float]]:
        from .vectors import Vectors

        memory = Memory.of(self._ledger)
        if memory.vectors is None or memory.vectors.embedder != Identity(embedder):
            memory.vectors = Vectors(embedder)
        return (yield from memory.vectors.likeness(shelf, self._index.texts, self._limit, self.query.text))

    def _reranked(self, reranker: Any, ranked: list[int]) -> Plan[list[int]]:
        answer = yield Invocation(reranker, (self.query.text, [self._index.texts[at] for at in ranked]))
        given = list(map(float, answer))
        if len(given) != len(ranked) or any(map(math.isnan, given)):
            raise BadReplyError("it must return one number for each passage")
        scores = dict(zip(ranked, given, strict=True))
        return sorted(ranked, key=scores.__getitem__, reverse=True)


def without_overlaps(quotes: Sequence[Quoted]) -> list[Quoted]:
    """Drop a correction that a longer passage of the same message, next to it in order, already shows."""
    kept: list[Quoted] = []
    for quote in quotes:
        if kept and kept[-1].position == quote.position:
            if quote.line.text in kept[-1].line.text:
                continue
            if kept[-1].line.text in quote.line.text:
                kept.pop()
        kept.append(quote)
    return kept


class _Gist(NamedTuple):
    words: frozenset[str]
    keys: tuple[str, ...]
    """Its first and last words in sorted order, one of which a near-duplicate shares. Empty if it says nothing."""


def _gist(text: str) -> _Gist:
    words = frozenset(indexable(text).lower().replace(",", " ").replace(".", " ").replace("!", " ").split())
    is_empty = not words or (len(words) < _FEW_WORDS and not content_terms(text))
    return _Gist(words, () if is_empty else (min(words), max(words)))


class _Repeats(dict[str, list[frozenset[str]]]):
    def is_new(self, gist: _Gist) -> bool:
        """False if it says nothing, or nearly what was said with no difference in a number or a negation."""
        words, most = gist.words, len(gist.words) * _LEAST_DIFFERENCE
        for key in gist.keys:
            for other in self.get(key, ()):
                if abs(len(other) - len(words)) > most or len(difference := words ^ other) > most:
                    continue
                if not _DECISIVE.search(" ".join(difference)):
                    return False
        for key in gist.keys:
            self.setdefault(key, []).append(words)
        return bool(gist.keys)
