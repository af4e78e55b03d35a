"""A search term stands for every form of a word. Snowball's stemmers say which words are forms of one another.

Only the question is stemmed in advance. A search looks for how the forms begin, and stems just the words that it
finds, so the searched text needs no stemming and may be in any mix of languages.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from snowballstemmer import stemmer  # type: ignore[import-untyped]

from .languages import ENGLISH, common_words, language_of, script_of
from .terms import UNSPACED, content_words, folded, is_unspaced

# A stemmer cannot join these, and people ask "what did I buy?" about "I bought".
_IRREGULAR = """begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven, eat ate eaten,
    fall fell, feed fed, feel felt, find found, fly flew flown, foot feet, forget forgot, give gave given,
    go went gone, grow grew grown, hear heard, hold held, keep kept, leave left, lend lent, lose lost, make made,
    man men, meet met, pay paid, person people, ride rode, run ran, say said, see saw seen, sell sold, send sent,
    sing sang sung, sleep slept, speak spoke, spend spent, steal stole stolen, swim swam, take took taken,
    teach taught, think thought, throw threw, tooth teeth, wake woke, wear wore worn, win won, woman women,
    write wrote written"""
_FORMS = {form: tuple(forms) for forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
# Articles and prepositions that are written as part of the next word.
_GLUED = {"arabic": "ال وال بال كال فال لل و ب ل".split()}
_WORD_OR_PAIR = re.compile(rf"(?=([{UNSPACED}]{{1,2}}|(?<![^\W_{UNSPACED}])[^\W_{UNSPACED}]+))")
_LEAST_STEM = 3
_LONGEST_STEMMED = 40


class Term(NamedTuple):
    """What a search for one word, or for one pair of unspaced characters, looks for."""

    beginnings: tuple[bytes, ...]
    """Every form starts with one of these, in folded UTF-8. One that ends in a space is matched exactly."""
    stems: frozenset[str] = frozenset()
    language: str = ""

    def matches(self, word: bytes) -> bool:
        """Whether a word that has one of the beginnings is a form of this term."""
        return not self.stems or _stem(word.decode(), self.language) in self.stems


def searched_words(text: str, language: str = "") -> dict[str, str]:
    """The words of a folded text that carry meaning, each with its language. Give that of Latin words if known."""
    if language and text.isascii():
        return dict.fromkeys(
            filterfalse(common_words("LATIN")[language].__contains__, content_words(text)), language
        )
    languages, terms = {"LATIN": language} if language else {}, {}
    for word in content_words(text):
        if (script := script_of(word)) not in languages:
            languages[script] = language_of(script, text.split())
        if word not in common_words(script).get(languages[script], ()):
            terms[word] = languages[script]
    return terms


@lru_cache(maxsize=2_048)
def term_for(word: str, language: str = "") -> Term:
    if is_unspaced(word):
        return Term((f"{' '.join(word)} ".encode(),))
    if len(word) < 2 or len(word) > _LONGEST_STEMMED or word.isdigit():
        return Term((f"{word} ".encode(),))
    stems, beginnings = set(), set()
    for form in _FORMS.get(word, (word,)) if language == ENGLISH else (word,):
        stems.add(stem := _stem(form, language))
        if glued := _GLUED.get(language):
            beginnings.update([word, *(start + stem for start in ("", *glued))])
        else:
            shared = form
            while len(shared) > 1 and not stem.startswith(shared):
                shared = shared[:-1]
            # The English stemmer restores or changes these letters: "hiking" has the stem "hike".
            beginnings.add(shared[:-1] if len(shared) >= _LEAST_STEM and shared[-1] in "eiy" else shared)
    return Term(tuple(sorted(map(str.encode, beginnings))), frozenset(stems), language)


def first_match(text: str, terms: Sequence[Term]) -> int:
    """Where a short text has the first of the terms that it holds at all, or -1. This is for showing a hit."""
    words = [(found.start(), f"{folded(found[1]).strip()} ".encode()) for found in _WORD_OR_PAIR.finditer(text)]
    for term in terms:
        for start, word in words:
            if word.startswith(term.beginnings) and term.matches(word.strip()):
                return start
    return -1


def _stem(word: str, language: str) -> str:
    if language == ENGLISH:
        return _stemmed(word, ENGLISH)
    for start in _GLUED.get(language, ()):
        # The Arabic stemmer knows best when a single letter is part of the word.
        if word.startswith(start) and len(word) - len(start) >= _LEAST_STEM and len(start) > 1:
            word = word[len(start) :]
            break
    if not language:
        return word
    # Without its accents, an ending may come off in two steps.
    once = _stemmed(word, language)
    twice = _stemmed(once, language)
    return twice if len(twice) > _LEAST_STEM else once


def _stemmed(word: str, language: str) -> str:
    # A stemmer costs little to make. A new one keeps nobody's words, and no other thread is using it.
    stem: str = stemmer(language).stemWord(word)
    return stem
