"""The stemmer needs to know a question's language. Its commonest words tell, and are not worth searching for.

To add a language, add a line to `languages.txt`.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from pkgutil import get_data
from struct import Struct

from .terms import STOP_WORDS, folded

ENGLISH = "english"
_LEAST_LEAD = 2


class Vocabularies:
    """It counts how many of a text's words each of some languages has, in one pass over the words."""

    def __init__(self, vocabularies: Sequence[Iterable[str]]) -> None:
        self._counters = Struct(f"<{len(vocabularies)}H")
        self._votes: dict[str, int] = {}
        """Each word has a 1 in the counter of each of its languages."""
        for number, words in enumerate(vocabularies):
            for word in words:
                self._votes[word] = self._votes.get(word, 0) | 1 << 16 * number

    def counts(self, words: Iterable[str]) -> tuple[int, ...]:
        votes = sum(filter(None, map(self._votes.get, set(words))))
        return self._counters.unpack(votes.to_bytes(self._counters.size, "little"))


@cache
def common_words(script: str) -> dict[str, frozenset[str]]:
    """The folded common words of each language that is written in a script."""
    languages = {ENGLISH: STOP_WORDS} if script == "LATIN" else {}
    for (written_in, name), words in data_lines(__name__, "languages.txt"):
        if written_in == script:
            languages[name] = frozenset(folded(words).split())
    return languages


def data_lines(module: str, name: str) -> list[tuple[list[str], str]]:
    """The lines of a data file beside a module, each as the words before its colon and the text after it."""
    lines = (get_data(module, name) or b"").decode().splitlines()
    return [
        (head.split(), rest) for head, _, rest in (line.partition(":") for line in lines) if rest and head[0] != "#"
    ]


def script_of(word: str) -> str:
    return "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]


def language_of(script: str, words: Sequence[str], context: str = "") -> str:
    """The likeliest language of the folded `words`, or "" if the script has none. Nearby text settles ties."""
    names, vocabularies = _languages_in(script)
    if len(names) < 2:
        return "".join(names)
    scores: Sequence[float] = vocabularies.counts(words)
    if context and sorted(scores)[-2] + _LEAST_LEAD > max(scores):
        around = vocabularies.counts(folded(context).split())
        scores = [own + min(_LEAST_LEAD, near / 4) for own, near in zip(scores, around, strict=True)]
    return names[scores.index(max(scores))]


@cache
def _languages_in(script: str) -> tuple[list[str], Vocabularies]:
    return list(common_words(script)), Vocabularies(list(common_words(script).values()))
