"""A search chooses what one question gets from a corpus, and how much.

It needs no ledger, so any sequence of messages can be searched:

    search = Search(corpus, query_for(question), hidden)
    quoter = Quoter(corpus, search.query, Setting(style, speaker_at, hidden.limit))
    quotes = quoter.joined(fill(search.bundles(search.ranking(share), share, quoter), share, cost))
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice

from .._layout.hidden import Hidden
from .._notes.quotes import NOTE_TOKENS, Bundle, Quoted
from .._text.passages import passage_starts
from .corpus import USER, VALUES, Corpus, Excerpt
from .dates import positions_dated
from .query import GENERAL, PAST, PERSONAL, Query, is_prompt, is_question
from .quoter import Quoter
from .rank import Ranking, rank
from .references import Choice, by_date, by_kind, by_order

_TOKENS_A_SEED = 36
_LEAST_SEEDS, _MOST_SEEDS = 32, 160
_REMARK_SEEDS = _REMARK_PASSAGES = 2
_MOST_MISSES = 6
_SHORTEST_QUOTE_TOKENS = 16

# Any question shares a word or two with a long log. Unless it speaks of the past, it gets one passage at the first
# of these matches, more from the second on, and the whole share at the third. It grows as a square.
_MATCHES = {GENERAL: (0.25, 0.5, 0.95), PERSONAL: (0.15, 0.4, 0.75)}
_ONE_PASSAGE_TOKENS = 110
_LEAST_FOR_A_REMARK = 0.5
_STATEMENT_TOKENS, _MOST_JUDGED = 220, 12
_TELLING_TERMS = 3
# An embedder finds what shares no word, so the words cannot tell that nothing is needed.
_LEAST_WITH_VECTORS = 0.5

# One name in common, such as a function's, is worth the code or the table that has it.
_MATCH_FOR_CODE = 0.45
_BEST_HITS = 2
_SHORT_LIST_CHARACTERS = 600
_SHORT_ANSWER_BYTES, _SHORT_PROMPT_BYTES = 48, 240
_LONGEST_EXCHANGE = 16


class Search:
    """It sees only the positions below `hidden.limit`, and returns only those that are hidden."""

    def __init__(self, corpus: Corpus, query: Query, hidden: Hidden) -> None:
        self.corpus, self.query, self._hidden = corpus, query, hidden
        self.passage_count = corpus.count_before(hidden.limit)
        self._dated = positions_dated(corpus, hidden.limit, query.cues, query.date)

    def ranking(self, share: int, similarity: Mapping[int, float] | None = None) -> Ranking:
        """`similarity` has an embedder's scores for the passages, if there is one."""
        if not self.query.terms:
            return Ranking([], 0)
        seeds = min(_MOST_SEEDS, max(_LEAST_SEEDS, share // _TOKENS_A_SEED)) if self.query.asks else _REMARK_SEEDS
        ranking = rank(self.corpus, self._wanted(), self.query, seeds, similarity or {}, self._dated)
        if similarity and self.query.need != PAST:
            _, low, high = _MATCHES[self.query.need]
            return ranking._replace(match=max(ranking.match, low + (high - low) * _LEAST_WITH_VECTORS))
        return ranking

    def pointed_at(self, ranking: Ranking) -> Iterator[Choice]:
        """What the question names by its place, its kind or its date."""
        corpus, query, limit = self.corpus, self.query, self._hidden.limit
        is_matched = query.subject_words and ranking.match >= _MATCHES[PERSONAL][1]
        is_overview = self._dated and query.need == PAST and not is_matched
        choices = chain(
            by_order(corpus, limit, query),
            by_kind(corpus, limit, query, ranking.passages),
            by_date(corpus, self._dated) if is_overview else (),
        )
        return (choice for choice in choices if choice and choice[0].position in self._hidden)

    def bundles(self, ranking: Ranking, share: int, quoter: Quoter) -> Iterator[Bundle]:
        """What the question points at, and then the passages that match it, as far as each fits the share."""
        room, is_found = _Room(share - NOTE_TOKENS, quoter), False
        for choice in self.pointed_at(ranking):
            is_found = True
            yield from room.first_of(map(quoter.quotes, chain(choice, self._beginnings(choice[-1]))))
        if ranking.passages and (not is_found or self.query.subject_words > 1):
            yield from self._matching(ranking, room, quoter)
        # Advice needs the user's tastes and limits, with which a request seldom shares more than a word.
        unspent = max(0, room.left - _STATEMENT_TOKENS)
        for passage in islice(filterfalse(quoter.is_shown, () if is_found else ranking.users), _MOST_JUDGED):
            if (
                room.left - unspent >= _SHORTEST_QUOTE_TOKENS
                and quoter.is_lasting(self.corpus.text(passage))
                and quoter.is_worth_quoting(passage)
            ):
                yield from room.first_of(self._forms(passage, False, quoter), unspent)

    def _matching(self, ranking: Ranking, room: _Room, quoter: Quoter) -> Iterator[Bundle]:
        corpus, allowance = self.corpus, self._allowance(ranking.match, room.left)
        if not (allowance or self.query.asks):
            return
        best_hits = _BEST_HITS if allowance > _ONE_PASSAGE_TOKENS or allowance == room.left else 0
        unspent, room.misses = room.left - allowance, 0
        for passage, spare in self._with_tokens_to_leave(ranking, room, unspent, quoter):
            if room.misses >= _MOST_MISSES:
                return
            if best_hits and (exchange := self._short_turns(corpus.positions[passage])):
                # An answer such as "vx7" means nothing without its prompt, nor the prompt without it.
                turns = (Excerpt(at, 0, len(corpus.words[at])) for at in exchange if at in self._hidden)
                said = [quote for turn in turns for quote in quoter.quotes(turn, exchange)]
                yield from room.first_of([said])
            if quoter.is_worth_quoting(passage):
                # The best hits may be whole even if that takes more than the allowance.
                yield from room.first_of(self._forms(passage, best_hits > 0, quoter), 0 if best_hits else spare)
                best_hits = max(0, best_hits - 1)

    def _with_tokens_to_leave(
        self, ranking: Ranking, room: _Room, unspent: int, quoter: Quoter
    ) -> Iterator[tuple[int, int]]:
        """The passages that there is still room for, each with the tokens that it must leave unspent."""
        corpus = self.corpus
        # A name that the user has used is a sign of the past, though only of their own words.
        for_user = min(unspent, room.left // 2) if ranking.naming else unspent
        for passage in ranking.passages[: None if self.query.asks else _REMARK_PASSAGES]:
            spare = for_user if corpus.kinds[passage] == USER else unspent
            is_first = passage == ranking.passages[0] and ranking.match >= _MATCH_FOR_CODE
            if passage in ranking.naming or (is_first and self._is_code(passage, quoter)):
                spare = 0
            if room.left - spare >= _SHORTEST_QUOTE_TOKENS:
                yield passage, spare

    def _allowance(self, match: float, room: int) -> int:
        if self.query.need == PAST:
            return room
        if not self.query.asks:
            return min(room, _ONE_PASSAGE_TOKENS) if match >= _LEAST_FOR_A_REMARK else 0
        least, low, high = _MATCHES[self.query.need]
        part = min(1, max(0, match - low) / (high - low))
        if self.query.need == GENERAL:
            # Two words meet by chance far more often than three.
            part *= min(1, len(self.query.terms) / _TELLING_TERMS)
        return min(room, _ONE_PASSAGE_TOKENS + int(room * part**2)) if match >= least else 0

    def _forms(self, passage: int, is_best: bool, quoter: Quoter) -> Iterator[list[Quoted]]:
        """A passage with the whole of any block that it is in. Part of a block is a last resort."""
        if self.corpus.kinds[passage] == VALUES:
            yield quoter.values(passage)
            return
        excerpt = self.corpus.excerpt(passage)
        blocks = [
            block
            for block in quoter.blocks_at(excerpt)
            if is_best or block.kind != "list" or block.stop - block.start <= _SHORT_LIST_CHARACTERS
        ]
        if blocks:
            start, stop = min(excerpt.start, blocks[0].start), max(excerpt.stop, blocks[-1].stop)
            yield quoter.quotes(Excerpt(excerpt.position, start, stop))
        if is_best or all(block.kind == "list" for block in blocks):
            yield quoter.quotes(excerpt)

    def _is_code(self, passage: int, quoter: Quoter) -> bool:
        blocks = () if self.corpus.kinds[passage] == VALUES else quoter.blocks_at(self.corpus.excerpt(passage))
        return any(block.kind != "list" for block in blocks)

    def _beginnings(self, excerpt: Excerpt) -> Choice:
        """Ever shorter beginnings of something that may be too long for the share."""
        position, start, stop = excerpt
        starts = passage_starts(self.corpus.words[position][start : min(stop, start + 100_000)])
        return [
            Excerpt(position, start, start + starts[count]) for count in (32, 16, 8, 4, 2, 1) if count < len(starts)
        ]

    def _short_turns(self, position: int) -> range:
        """The run of short prompts and shorter answers around a position, as when a form is filled in by chat."""
        words, by_user = self.corpus.words, self.corpus.by_user

        def is_within(at: int, size: int) -> bool:
            return 0 <= at < self._hidden.limit and 0 < len(words[at][: size + 1].encode(errors="replace")) <= size

        def is_answer(at: int) -> bool:
            is_reply = is_within(at, _SHORT_ANSWER_BYTES) and by_user[at] and is_within(at - 1, _SHORT_PROMPT_BYTES)
            return bool(
                is_reply and not by_user[at - 1] and not is_question(words[at]) and is_prompt(words[at - 1])
            )

        first = last = next((at for at in range(position, position + 3) if is_answer(at)), 0)
        if not first:
            return range(0)
        while last - first < _LONGEST_EXCHANGE and is_answer(last + 2):
            last += 2
        while last - first < _LONGEST_EXCHANGE and is_answer(first - 2):
            first -= 2
        # The request that began it, and the reply that closed it, come too.
        start = first - 1 - is_within(first - 2, _SHORT_PROMPT_BYTES)
        return range(start, last + 1 + is_within(last + 1, _SHORT_PROMPT_BYTES))

    def _wanted(self) -> bytes:
        """A flag for each passage that is searched: whether it is hidden."""
        wanted = bytearray(b"\1") * self.passage_count
        shown = [(span, b"\0") for span in self._hidden.shown]
        for span, flag in shown + [((at, at + 1), b"\1") for at in self._hidden.changed]:
            start, stop = map(self.corpus.count_before, span)
            wanted[start:stop] = flag * (stop - start)
        return bytes(wanted)


class _Room:
    """This keeps count of the tokens that a note has left."""

    def __init__(self, tokens: int, quoter: Quoter) -> None:
        self.left, self.misses = tokens, 0
        self._quoter, self._taken = quoter, set[Quoted]()

    def first_of(self, forms: Iterable[Sequence[Quoted]], unspent: int = 0) -> Iterator[Bundle]:
        """The first form that fits and leaves `unspent` tokens, if any does."""
        for form in forms:
            new = [quote for quote in dict.fromkeys(form) if quote not in self._taken]
            if (tokens := sum(quote.tokens for quote in new)) <= self.left - unspent:
                self.left -= tokens
                self._taken.update(new)
                self._quoter.take(new)
                yield new
                return
        self.misses += 1
