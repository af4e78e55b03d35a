"""What recall and retrieved documents share: reranking, and passing over what has already been said."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import BadReplyError
from .._plan import Invocation, Plan
from .terms import STOP_WORDS, indexable

_LEAST_DIFFERENCE = 0.12
_FIGURE_OR_NEGATION = re.compile(
    r"\d+|(?i:n['’]t\b|\b(?:no|not|never|cannot)\b)|[不没别无未零一二两三四五六七八九十百千万]"
)
_CAPITALIZED = re.compile(r"\b[A-Z][\w-]+")
_STEM = 4


def reranked(reranker: Any, query: str, ranked: Sequence[int], texts: Sequence[str]) -> Plan[list[int]]:
    """The numbers in `ranked`, by the reranker's scores for their texts."""
    given = list(map(float, (yield Invocation(reranker, (query, [texts[at] for at in ranked])))))
    if len(given) != len(ranked) or any(map(math.isnan, given)):
        raise BadReplyError("it must return one number for each passage")
    scores = dict(zip(ranked, given, strict=True))
    return sorted(ranked, key=scores.__getitem__, reverse=True)


class Gist(NamedTuple):
    text: str
    words: frozenset[str]
    keys: tuple[str, ...]
    """Its first and last words in sorted order, one of which a near-duplicate shares."""


def gist_of(text: str, *, is_exact: bool = False) -> Gist:
    """With `is_exact`, only the same text is a repeat."""
    words = frozenset(indexable(text).lower().replace(",", " ").replace(".", " ").replace("!", " ").split())
    words = frozenset([text]) if is_exact or not words else words
    return Gist(text, words, (min(words), max(words)))


class Repeats(dict[str, list[Gist]]):
    def is_new(self, gist: Gist) -> bool:
        """False if it has nearly the words of one before, and agrees with it."""
        words, most = gist.words, len(gist.words) * _LEAST_DIFFERENCE
        for key in gist.keys:
            for other in self.get(key, ()):
                is_near = abs(len(other.words) - len(words)) <= most and len(words ^ other.words) <= most
                if is_near and agree(gist.text, other.text):
                    return False
        for key in gist.keys:
            self.setdefault(key, []).append(gist)
        return True


def agree(one: str, other: str) -> bool:
    """Texts that are alike still say different things if a number, a negation or a name differs."""
    if _FIGURE_OR_NEGATION.findall(one.lower()) != _FIGURE_OR_NEGATION.findall(other.lower()):
        return False
    return _has_names_of(one.lower(), other) and _has_names_of(other.lower(), one)


def _has_names_of(lowered: str, other: str) -> bool:
    return all(
        name in STOP_WORDS or name[:_STEM] in lowered for name in map(str.lower, _CAPITALIZED.findall(other))
    )
