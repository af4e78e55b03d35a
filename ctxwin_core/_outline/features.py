"""This module reads a sentence as the ranker sees it: its n-grams, and traits that mean the same in every language.

A trait is a class of cue words that the sentence uses ("health", "always") or a feature of its structure. The
fitting script in training/ranker reads its examples with the same code.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, pairwise
from operator import add

from .._text.languages import Vocabularies

UNSPACED = frozenset({"zh", "ja", "ko"})
"""These languages are read by characters. Korean has spaces, but joins its particles to its words."""
STEM_LETTERS = 4
IDIOMS = frozenset({"idiom", "pleasantry"})
"""A cue of these classes hides the cues within it: "never mind" says nothing of "never"."""

_CJK = "\u3040-\u30ff\u3131-\u318e\u3400-\u9fff\uac00-\ud7a3"
_CJK_RUN = re.compile(f"[{_CJK}]+")
_KANA = re.compile("[\u3040-\u30ff]")
_HANGUL = re.compile("[\u3131-\u318e\uac00-\ud7a3]")
_CYRILLIC = re.compile("[а-я]{2}")
_WORD = re.compile(f"[{_CJK}]+|[^\\W_{_CJK}]+|[$€£¥₩₽₹]")
_CONTRACTION = re.compile(r"'(?=(?:[mts]|ve)\b)")
_SENTENCE_END = re.compile(r"[.!?](?<!\b\w\.)(?<!\b[DdMm][rs]\.)\s+|[。！？\n]+")
_CLAUSE_END = re.compile(r"[,;:] |[，；、—¿]| [-–] ")
_CODE = re.compile(r"[{}=<>|\\]|\w[(\[]|;$")
_ASCII_WORDS = bytes(
    ord("0" if letter.isdigit() else letter.lower() if letter.isalnum() or letter == "$" else " ")
    for letter in map(chr, range(256))
)
_ASCII_SENTENCES = bytes(ord(".") if chr(code) in ".!?\n" else fold for code, fold in enumerate(_ASCII_WORDS))
_SENTENCE_BREAK = re.compile(r"[.!?]\s+|[。！？\n]+")
_MOST_OPENINGS = 2
# Later in a sentence these words have other uses, as in "a place that I can find when I need it".
_OPENERS = frozenset({"ask", "task", "this"})

Part = tuple[set[str], set[str]]
"""The n-grams and the traits of a sentence or a clause."""
Cue = tuple[str, Sequence[str]]
"""The text to find among a sentence's words, and its classes."""


class Reader:
    """The reader holds the cue words, and applies those of a sentence's language."""

    def __init__(
        self,
        cues: Mapping[str, Mapping[str, Sequence[Cue]]],
        common_words: Mapping[str, Sequence[str]],
        variants: Mapping[str, str],
        frequent: Sequence[str] = (),
    ) -> None:
        """Each language's `cues` are filed under an n-gram that they hold, or under "" to be tried always."""
        self._cues = cues
        self._keys = {language: frozenset(filed) for language, filed in cues.items()}
        self._latin, self._vocabularies = list(common_words), Vocabularies(list(common_words.values()))
        self._frequent = frozenset(frequent)
        self._folds = str.maketrans(dict(variants))

    def words(self, text: str) -> list[str]:
        """The words without case, accents or variant characters, and with every digit as 0."""
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).lower().translate(self._folds)
        if "'" in text:
            text = _CONTRACTION.sub("", text.lower())
        if text.isascii():
            return text.replace("$", " $ ").encode().translate(_ASCII_WORDS).decode().split()
        return _WORD.findall(text)

    def rough_terms(self, text: str) -> list[str]:
        """A few n-grams of a whole message, found as cheaply as can be."""
        if text.isascii():
            return text.encode().translate(_ASCII_WORDS, b"'").decode().split()
        if _is_unspaced(text):
            text = text.translate(self._folds)
            return [*text, *map(add, text, text[1:])]
        words = self.words(text)
        return words + _stems(words)

    def rough_sentences(self, text: str) -> Iterable[list[str]]:
        """`rough_terms` of each sentence."""
        if not text.isascii():
            return map(self.rough_terms, _SENTENCE_BREAK.split(text))
        return map(str.split, text.encode().translate(_ASCII_SENTENCES, b"'").decode().split("."))

    def read(self, sentence: str) -> Part:
        words = self.words(sentence)
        line = f" {' '.join(words)} "
        languages = self._languages(line, words)
        if languages[0] in UNSPACED:
            grams = {*line, *map(add, line, line[1:])}
            size = len(line) // 2
        else:
            # In a pair, a rare word shows only its ending, so that "I hiked" is learned from "I baked".
            shapes = [word if word in self._frequent else "~" + word[-1] for word in words]
            grams = {*words, *_stems(words), *map(" ".join, pairwise(["^", *shapes]))}
            size = len(words)
        traits = set[str]()
        for language in languages:
            traits |= self._classes(language, line, grams)
        traits.add("tiny" if size < 4 else "short" if size < 10 else "medium" if size < 28 else "long")
        if "?" in sentence or "？" in sentence or "؟" in sentence:
            traits.add("question mark")
        elif "!" in sentence or "！" in sentence:
            traits.add("exclamation mark")
        if "0" in line:
            traits.add("long number" if "00000" in line else "number")
        if sentence.startswith(("*", "(", "（", '"', "“", "「", "«", ">", "[")):
            traits.add("staged")
        if _CODE.search(sentence):
            traits.add("code")
        return grams, traits

    def parts(self, text: str) -> Iterator[Part]:
        """A reading of each sentence, and of what leads into a request, as in "I'm diabetic, what can I eat?"."""
        is_fiction = False
        for sentence in sentences(text):
            grams, traits = self.read(sentence)
            # What follows "pretend you are a pirate" is part of the game.
            if is_fiction:
                traits.add("fiction")
            is_fiction = "fiction" in traits
            yield grams, traits
            if not is_fiction and not traits.isdisjoint(("question mark", "ask", "task")):
                for joint in list(_CLAUSE_END.finditer(sentence, 3))[-_MOST_OPENINGS:]:
                    grams, traits = self.read(sentence[: joint.start()])
                    yield grams, traits | {"opening"}

    def _languages(self, line: str, words: list[str]) -> list[str]:
        """The sentence's language, or several if its words fit them equally well."""
        if not line.isascii():
            if _is_unspaced(line):
                return ["ko" if _HANGUL.search(line) else "ja" if _KANA.search(line) else "zh"]
            if _CYRILLIC.search(line):
                return ["ru"]
        most = max(votes := self._vocabularies.counts(words))
        return list(compress(self._latin, map(most.__eq__, votes)))

    def _classes(self, language: str, line: str, grams: set[str]) -> set[str]:
        filed = self._cues[language]
        found = [cue for key in ("", *(self._keys[language] & grams)) for cue in filed[key] if cue[0] in line]
        if idioms := [text for text, classes in found if classes[0] in IDIOMS]:
            plain = line
            for idiom in sorted(idioms):
                plain = plain.replace(idiom, " _ ")
            found = [cue for cue in found if cue[0] in plain or cue[0] in idioms]
        is_spaced = language not in UNSPACED
        second_word = line.find(" ", 1) if is_spaced else 1
        traits: set[str] = set()
        opening: list[str] = []
        for text, classes in found:
            if line.find(text) > second_word:
                traits.update(classes)
            else:
                opening += classes
        if is_spaced:
            traits -= _OPENERS
        traits.update(opening, map("^".__add__, opening))
        return traits


def sentences(text: str) -> Iterator[str]:
    start = 0
    for end in _SENTENCE_END.finditer(text):
        if sentence := text[start : end.end()].strip():
            yield sentence
        start = end.end()
    if sentence := text[start:].strip():
        yield sentence


def _stems(words: list[str]) -> list[str]:
    return [word[:STEM_LETTERS] + "-" for word in words if len(word) >= STEM_LETTERS]


def _is_unspaced(text: str) -> bool:
    return 8 * sum(map(len, _CJK_RUN.findall(text))) > len(text)
