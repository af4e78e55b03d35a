"""This module keeps what has been worked out about each of a user's messages, so that it is done only once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from .._history.structure import Span
from .._notes.markup import OMISSION, Line
from .._notes.quotes import QuoteStyle, quoted
from .._text.secrets import like_passwords, said_before, secret_spans, secret_spans_after
from .._text.terms import STOP_WORDS, content_words, folded
from . import ranker
from .excerpts import Reading, merged, outside, read
from .term_index import TermIndex, Terms

LINE_TOKENS = 4
"""About what a line costs beyond its text: the label, the line break and a mark of omission."""
DATE_TOKENS = 10

_COMPARED_CHARACTERS = 1_000
_STEM = 5
_BYTES_A_TEXT, _BYTES_A_READING = 120, 2_000


class Said(NamedTuple):
    """One message of a user."""

    position: int
    order: float
    """Its place among others of the same position."""
    label: str
    date: str
    text: str
    """It is stripped, and not empty."""
    tokens: int
    """Of the text."""


class Form(NamedTuple):
    """A message as a note quotes it."""

    line: Line
    tokens: int


class Readings:
    """All that has been worked out about each text, so that a later choice reads only what is new."""

    def __init__(self, style: QuoteStyle, log: Sequence[str] = ()) -> None:
        """`log` has the words at each position, unless their secrets have been taken out already."""
        self._style, self._log = style, log
        self.guess = cache(ranker.rough)
        self.revises = cache(ranker.revises)
        self.pattern = cache(_pattern)
        self.terms = cache(_terms)
        self.known: dict[str, Reading] = {}
        """The close readings that have been made so far."""
        self._forms: dict[tuple[str, str, tuple[Span, ...]], Form] = {}
        self._index: TermIndex | None = None

    @property
    def bytes_held(self) -> int:
        guessed = self.guess.cache_info().currsize + self.revises.cache_info().currsize
        return _BYTES_A_TEXT * guessed + _BYTES_A_READING * max(self.terms.cache_info().currsize, len(self._forms))

    def index(self, texts: Sequence[str]) -> TermIndex:
        self._index = TermIndex(dict(zip(texts, map(self.terms, texts), strict=True)), self._index)
        return self._index

    def reading(self, said: Said) -> Reading:
        return self.known.get(said.text) or self.known.setdefault(said.text, read(said.text, said.tokens))

    def form(self, said: Said, spans: tuple[Span, ...]) -> Form:
        key = (said.label, said.text, spans)
        if form := self._forms.get(key):
            return form
        if like_passwords(said.text):
            # What is left out of this text depends on where it was said.
            return self._form(said, spans, secret_spans_after(said_before(self._log, said.position), said.text))
        return self._forms.setdefault(key, self._form(said, spans))

    def whole(self, said: Said) -> Form:
        return self.form(said, ((0, len(said.text)),))

    def _form(self, said: Said, spans: tuple[Span, ...], secrets: Sequence[Span] = ()) -> Form:
        text = said.text
        is_one_line = spans == ((0, len(text)),) and "\n" not in text
        if is_one_line and not (self._style.lossless or secrets or secret_spans(text)):
            return Form(Line(said.label, text), said.tokens + LINE_TOKENS + len(said.label.split()[1:]))
        # A little more is searched than is quoted, so that a cut neither splits a secret nor hides its name.
        around = merged(text, [(max(0, start - 100), stop + 200) for start, stop in spans])
        secrets = secrets or [
            (start + a, start + b) for start, stop in around for a, b in secret_spans(text[start:stop])
        ]
        kept = [part for span in spans for part in outside(secrets, span) if text[slice(*part)].strip()]
        pieces = tuple([text[start:stop].strip() for start, stop in kept])
        line = f" {OMISSION} ".join(
            [*[""] * (not kept or kept[0][0] > 0), *pieces, *[""] * (not kept or kept[-1][1] < len(text))]
        )
        quote = quoted(self._style, said.position, said.order, "anchor", said.label, line.strip())
        return Form(quote.line, quote.tokens + 1)


def _pattern(text: str) -> int:
    """Texts that differ only in their figures, case and spacing have the same pattern."""
    return hash(
        text[:_COMPARED_CHARACTERS].casefold().encode(errors="replace").translate(None, b"0123456789 \t\r\n")
    )


def _terms(text: str) -> Terms:
    """The stems of a text's words. A small number or a word of two letters says nothing of the subject."""
    text = folded(text[:_COMPARED_CHARACTERS])
    return {
        word[:_STEM].rstrip("s")
        for word in (text.split() if text.isascii() else content_words(text))
        if word not in STOP_WORDS and (len(word) > 2 or not word.isascii())
    }
