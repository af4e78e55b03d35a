"""Choosing the old passages that a question needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .._folds.shelf import Desk, Shelf
from .._ledger import Ledger
from .._memo import Identity
from .._notes import label
from .._plan import Plan
from .anchors import Anchors
from .index import USER, VALUES, Index
from .memory import Hidden, Memory, speaker_at
from .passages import uncut
from .quotes import Bundle, Quoted, quoted
from .rank import Query, query_for, rank
from .selection import Gist, Repeats, gist_of, reranked
from .terms import content_terms

_BORROWED_MESSAGES = 2
_TOKENS_A_SEED = 36
_LEAST_SEEDS, _MOST_SEEDS = 32, 160
_REMARK_SEEDS = 2
_MOST_RERANKED = 96
_FEW_CHARACTERS = 40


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
            reranking = reranked(reranker, self.query.text, ranked[:_MOST_RERANKED], index.texts)
            ranked = (yield from desk.attempt("reranker", reranking)) or ranked
        return ranked

    def bundles(self, ranked: Sequence[int], anchors: Anchors, anchored: Sequence[Quoted]) -> Iterator[Bundle]:
        """Each passage that adds something, with any later correction of what it says."""
        said, repeats, known = {quote.line.text for quote in anchored}, Repeats(), self._index.quotes
        repeats.is_new(gist_of(self._question[:1000]))
        for at in ranked:
            quote, gist = known.get(at) or known.setdefault(at, self._quote(at))
            if quote.line.text not in said and gist and repeats.is_new(gist):
                is_users = self._index.kinds[at] == USER
                yield [quote, *anchors.corrections_to(quote.position, quote.line.text)] if is_users else [quote]

    def _quote(self, at: int) -> tuple[Quoted, Gist | None]:
        """The gist is None for a passage that is not to be quoted."""
        ledger, index, shape = self._ledger, self._index, self._ledger.shape
        text, position = index.texts[at].strip(), index.positions[at]
        if is_values := index.kinds[at] == VALUES:
            speaker, order = label("tool", ledger.names[position]), at - 2**40
        else:
            text = uncut(text, ledger.words[position]) if shape.lossless else text
            speaker, order = speaker_at(ledger, position), ledger.words[position].find(text)
        gist = gist_of(text, is_exact=shape.lossless)
        says_nothing = len(text) < _FEW_CHARACTERS and not content_terms(text)
        # A tool's values are quoted under labels of our making.
        is_useless = says_nothing or (is_values and shape.lossless)
        return quoted(shape, position, order, "recall", speaker, text), None if is_useless else gist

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
