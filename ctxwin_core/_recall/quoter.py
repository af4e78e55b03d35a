"""The quoter writes the excerpts that recall chooses as a note's lines, and says nothing twice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from sys import getsizeof
from typing import Any, NamedTuple

from .._notes.markup import OMISSION, Line
from .._notes.quotes import Quoted, QuoteStyle, quoted
from .._outline.excerpts import pasted_share
from .._outline.ranker import revises, rough
from .._text.blocks import Block, blocks_in
from .._text.passages import opening_of, uncut
from .._text.secrets import WITHHELD, said_before
from .._text.terms import content_terms
from .amendments import amendments_to
from .corpus import Corpus, Excerpt
from .credentials import without_secrets
from .query import Query, is_question
from .selection import Gist, Repeats, gist_of

_FEW_CHARACTERS = 40
_BRIEF_BYTES = 64
_LONGEST_REQUEST = _LONGEST_CONFIRMATION = 1_000
_LEAST_ROUGH, _CLEAR_CORRECTION = 0.3, 0.5
_SURROUNDINGS = 20_000
_VALUES_FIRST = -(2**40)
_BYTES_AN_ENTRY, _MOST_CACHED_BYTES = 300, 2_000_000
_PART, _OUTDATED = " (in part)", " (may be outdated)"


class QuoteCache:
    """The same passages are quoted turn after turn. Clear the cache when its corpus is cut back."""

    def __init__(self) -> None:
        self.bytes_held = 0
        self._entries: dict[object, Any] = {}
        self.get = self._entries.get
        self._shown: tuple[Sequence[Quoted], dict[int, list[str]], set[str]] = (), {}, set()

    def lookups_for(self, shown: Sequence[Quoted]) -> tuple[dict[int, list[str]], set[str]]:
        """The texts that are shown at each position, and all of them. They are the same until the cut moves."""
        if shown is not self._shown[0]:
            by_position: dict[int, list[str]] = {}
            for quote in shown:
                by_position.setdefault(quote.position, []).append(quote.line.text)
            self._shown = shown, by_position, {quote.line.text for quote in shown}
        return self._shown[1:]

    def keep(self, key: object, value: object, text: str) -> None:
        if self.bytes_held > _MOST_CACHED_BYTES:
            self.clear()
        self._entries[key] = value
        self.bytes_held += _BYTES_AN_ENTRY + 2 * getsizeof(text)

    def clear(self) -> None:
        self._entries.clear()
        self.bytes_held = 0


class Setting(NamedTuple):
    """The quoter is told this about the note that it writes for."""

    style: QuoteStyle
    speaker_at: Callable[[int], str]
    """It gives the label of the words at a position."""
    limit: int
    """Only the messages before this position may be quoted."""
    source_at: Callable[[int], str] = lambda position: "tool"
    """It gives the label of the values at a position."""
    shown: Sequence[Quoted] = ()
    """The model sees these quotes already, each a verbatim piece of the message at its position."""
    corrections_to: Callable[[int, str], Sequence[Quoted]] = lambda position, text: ()
    """It gives the later messages that may change what the user said at a position."""


class Quoter:
    """One quoter serves one note. `quotes` prices an excerpt, and `take` records that it went in."""

    def __init__(self, corpus: Corpus, query: Query, setting: Setting, cache: QuoteCache | None = None) -> None:
        self._corpus, self._query, self._setting, self._cache = corpus, query, setting, cache or QuoteCache()
        self._shown, self._said = self._cache.lookups_for(setting.shown)
        self._taken: dict[int, list[tuple[int, int]]] = {}
        self._outdated: set[int] = set()
        self._excerpts: dict[Quoted, Excerpt] = {}
        self._blocks: dict[tuple[int, int], list[Block]] = {}

    @cached_property
    def _repeats(self) -> Repeats:
        (repeats := Repeats()).is_new(gist_of(self._query.question))
        return repeats

    def blocks_at(self, excerpt: Excerpt) -> list[Block]:
        """The code, tables and lists that an excerpt lies in or touches."""
        position, start, stop = excerpt
        words, stretch = self._corpus.words[position], start // _SURROUNDINGS
        if "\n" not in words[max(0, start - _SURROUNDINGS) : stop + 1]:
            return []
        if (position, stretch) not in self._blocks:
            around = max(0, stretch - 2) * _SURROUNDINGS, (stretch + 3) * _SURROUNDINGS
            self._blocks[position, stretch] = blocks_in(words, *around)
        return [block for block in self._blocks[position, stretch] if block.start < stop and start < block.stop]

    def is_shown(self, passage: int) -> bool:
        return self._corpus.text(passage) in self._said

    def is_lasting(self, text: str) -> bool:
        """Whether the ranker's cheap guess takes the user's words for a standing statement or a correction."""
        is_lasting: bool | None = self._cache.get(text)
        if is_lasting is None:
            self._cache.keep(text, is_lasting := rough(text) > _LEAST_ROUGH, text)
        return is_lasting

    def is_worth_quoting(self, passage: int) -> bool:
        """False for an interjection, and for what repeats the question, another passage or a line that is shown."""
        if (gist := self._cache.get(passage)) is None:
            text = self._corpus.text(passage)
            gist = gist_of(text, is_exact=self._setting.style.lossless) if _says_something(text) else ()
            self._cache.keep(passage, gist, text)
        return isinstance(gist, Gist) and gist.text not in self._said and self._repeats.is_new(gist)

    def quotes(self, excerpt: Excerpt, exchange: range = range(0)) -> list[Quoted]:
        """What an excerpt adds, with its corrections. The user's words come with the opening that frames them.

        `exchange` has the positions of a run of short turns that is quoted as a whole.
        """
        position, words, excerpt = excerpt.position, self._corpus.words[excerpt.position], self._widened(excerpt)
        known = list(self._taken.get(position, ()))
        if position in self._shown and position not in exchange[1:]:
            known += self._shown_of(excerpt)
        pieces = (
            piece
            for piece in _less(excerpt, known)
            if piece == excerpt or _says_something(words[piece.start : piece.stop])
        )
        quotes = list(filter(None, map(self._quote, pieces)))
        if quotes and self._corpus.by_user[position]:
            is_framed = position in self._taken or (position in self._shown and not self._has_paste(position))
            if excerpt.start and not is_framed:
                quotes += filter(None, [self._quote(Excerpt(position, 0, min(excerpt.start, opening_of(words))))])
            text = words[excerpt.start : excerpt.stop].strip()
            for later in self._setting.corrections_to(position, text):
                if later.position in exchange:
                    continue
                if later.position not in self._shown:
                    quotes.append(later)
                elif not is_question(text) and self._may_overrule(later.line.text, text):
                    # The model cannot tell which of two notes is the later, so the label warns it.
                    self._outdated.add(position)
        elif quotes:
            quotes += filter(None, map(self._quote, self._amendments(excerpt)))
            quotes += self._corrections_of_request(excerpt, exchange)
        return quotes

    def values(self, passage: int) -> list[Quoted]:
        """A tool's values are quoted under labels of our making, which a lossless window does not allow."""
        position, text = self._corpus.positions[passage], self._corpus.text(passage)
        if self._setting.style.lossless:
            return []
        speaker, text = self._setting.source_at(position), without_secrets(self._query, text, 0, len(text))
        return [quoted(self._setting.style, position, _VALUES_FIRST + passage, "recall", speaker, text)]

    def take(self, quotes: Iterable[Quoted]) -> None:
        for position, start, stop in filter(None, map(self._excerpts.get, quotes)):
            self._taken.setdefault(position, []).append((start, stop))

    def joined(self, quotes: Sequence[Quoted]) -> list[Quoted]:
        """Sorted quotes as they are sent: the neighbouring excerpts of a message make one quote."""
        kept: list[Quoted] = []
        for quote in quotes:
            if kept and kept[-1].position == quote.position:
                one, other = self._excerpts.get(kept[-1]), self._excerpts.get(quote)
                if one and other and not self._corpus.words[one.position][one.stop : other.start].strip():
                    quote = self._quote(one._replace(stop=max(one.stop, other.stop))) or quote
                # A correction may also have been found as a passage.
                if kept[-1].line.text in quote.line.text:
                    kept.pop()
                elif quote.line.text in kept[-1].line.text:
                    continue
            kept.append(quote)
        return [_outdated(quote) if quote.position in self._outdated else quote for quote in kept]

    def _corrections_of_request(self, reply: Excerpt, exchange: range) -> Iterator[Quoted]:
        """A reply such as "I have cancelled it" is out of date once the user takes the request back."""
        corpus, asked = self._corpus, reply.position - 1
        is_confirmation = (
            len(corpus.words[reply.position]) <= _LONGEST_CONFIRMATION and not corpus.names[reply.position]
        )
        if not (is_confirmation and asked >= 0 and corpus.by_user[asked]):
            return
        request = corpus.words[asked][:_LONGEST_REQUEST]
        for later in self._setting.corrections_to(asked, request):
            # A question is put right at once or not at all.
            is_in_time = later.position == reply.position + 1 or not is_question(request)
            if is_in_time and later.position not in exchange and self._may_overrule(later.line.text, request):
                if later.position in self._shown:
                    self._outdated.add(reply.position)
                else:
                    yield later

    def _may_overrule(self, later: str, earlier: str) -> bool:
        """A clear correction may overrule anything. A statement may also fall to a later one, or to a few words."""
        if (verdict := self._cache.get((later, earlier))) is None:
            size = len(later.encode(errors="replace")) + _BRIEF_BYTES * (OMISSION in later)
            # A longer correction names what it is about.
            is_related = size <= _BRIEF_BYTES or not set(content_terms(earlier)).isdisjoint(content_terms(later))
            verdict = is_related and (
                (self.is_lasting(earlier) and (size <= _BRIEF_BYTES or self.is_lasting(later)))
                or revises(later) > _CLEAR_CORRECTION
            )
            self._cache.keep((later, earlier), verdict, earlier)
        return bool(verdict)

    def _amendments(self, excerpt: Excerpt) -> list[Excerpt]:
        corpus, limit = self._corpus, self._setting.limit
        found: list[Excerpt] | None = self._cache.get(key := (excerpt, limit))
        if found is None:
            text = corpus.words[excerpt.position][excerpt.start : excerpt.stop]
            found = [
                self._widened(corpus.excerpt(at)) for at in amendments_to(corpus, excerpt.position, text, limit)
            ]
            self._cache.keep(key, found, "")
        return found

    def _widened(self, excerpt: Excerpt) -> Excerpt:
        position, start, stop = excerpt
        is_lossless = self._setting.style.lossless
        return Excerpt(position, *uncut(self._corpus.words[position], start, stop)) if is_lossless else excerpt

    def _has_paste(self, position: int) -> bool:
        """Whether the user pasted text here, which without its opening would read as their own words."""
        return bool(self._corpus.by_user[position] and pasted_share(self._corpus.words[position]))

    def _shown_of(self, excerpt: Excerpt) -> list[tuple[int, int]]:
        """The spans that need no repeating. A block, a paste or a wanted secret must not be cut into pieces."""
        words = self._corpus.words[excerpt.position]
        spans = [(at, at + len(text)) for text in self._shown[excerpt.position] if (at := words.find(text)) >= 0]
        is_one_piece = self._query.cues["secret"] or self.blocks_at(excerpt) or self._has_paste(excerpt.position)
        rest = (words[start:stop] for _, start, stop in _less(excerpt, spans))
        return [] if is_one_piece and any(map(content_terms, rest)) else spans

    def _quote(self, excerpt: Excerpt) -> Quoted | None:
        # What a quote may show depends on the question only if that names a secret.
        is_usual = not self._query.cues["secret"]
        quote: Quoted | None = self._cache.get(excerpt) if is_usual else None
        if quote is None and (quote := self._written(excerpt)) and is_usual:
            self._cache.keep(excerpt, quote, quote.line.text)
        if quote:
            self._excerpts[quote] = excerpt
        return quote

    def _written(self, excerpt: Excerpt) -> Quoted | None:
        position, start, stop = excerpt
        words, style = self._corpus.words[position], self._setting.style
        text = without_secrets(self._query, words, start, stop, *said_before(self._corpus.words, position))
        if WITHHELD in text and (style.lossless or not content_terms(text.replace(WITHHELD, ""))):
            return None
        if not text.strip():
            return None
        first, last = start + len(text) - len(text.lstrip()), stop - len(text) + len(text.rstrip())
        blocks = self.blocks_at(Excerpt(position, first, last))
        is_part = any(block.start < start or words[stop : block.stop].strip() for block in blocks)
        is_part = is_part or (start > 0 and self._has_paste(position))
        is_fenced = "\n" in text.strip() and (bool(blocks) or "\n " in text or "\n\t" in text)
        # The indentation of a first line is part of it.
        text = text.rstrip().lstrip("\r\n") if is_fenced else text.strip()
        if style.lossless and stop - start == len(words):
            text = words
        speaker = self._setting.speaker_at(position) + _PART * is_part
        return quoted(style, position, start, "recall", speaker, text, fenced=is_fenced)


def _outdated(quote: Quoted) -> Quoted:
    return quote._replace(line=Line(quote.line.label + _OUTDATED, *quote.line[1:]))


def _says_something(text: str) -> bool:
    return len(text) >= _FEW_CHARACTERS or bool(content_terms(text))


def _less(excerpt: Excerpt, spans: Iterable[tuple[int, int]]) -> Iterator[Excerpt]:
    position, start, stop = excerpt
    for first, last in [*sorted(spans), (stop, stop)]:
        if start < min(first, stop):
            yield Excerpt(position, start, min(first, stop))
        start = max(start, last)
