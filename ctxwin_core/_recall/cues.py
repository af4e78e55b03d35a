"""Cues are the phrases by which a question says what it wants from the past. They are listed in `cues.txt`.

talk, past       It speaks of the earlier conversation, or of something that only the past can tell.
hint             It may speak of the past.
mine, yours      It is about the user, or about what the assistant said.
asks, opening    It asks for something. An `opening` counts only as the first word.
prompt           The assistant asks the user for something with these, and needs no question mark.
mistake          The assistant takes back something that it said with these.
how              It asks how a thing is done.
back             It leans on the exchange before it.
the, of          These stand around a noun: "the code" is one that both know, but "the code for" is not.
code, table, list, link, item, message      It names a kind of thing that was said.
start, last, ordinal, nth, number           It gives a place in an order. `nth` makes a number an ordinal.
day, week, month                            Today, this week or this month, and then those before.
ago, visit, weekday, last-weekday, named-month      These are the other ways to give a date.
secret           It names a key, a password, a card or its code, in that order.
other            It only looks like a cue.
"""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from .._text.languages import ENGLISH, common_words, data_lines
from .._text.terms import folded

_NUMBER = re.compile(r"(\d{1,4})(st|nd|rd|th)?")
_SHORTEST_WITH_ENDING = 5

_Phrase = tuple[tuple[str, ...], list[tuple[str, int]]]
"""The words of a phrase, and the name and value of each cue that it is."""


class Cue(NamedTuple):
    """A cue is one telling phrase at one place in a text."""

    name: str
    value: int
    """The place of its phrase in the line, from 1."""
    start: int
    stop: int
    """These count the words of the folded text."""


class Cues(dict[str, list[Cue]]):
    """The cues of one text by name, each in the order said."""

    def __init__(self, words: list[str], language: str) -> None:
        """`words` are those of the folded text, and `language` is that of its Latin words."""
        table, at = _phrases_by_opening(language), 0
        for start, word in enumerate(words):
            if start < at:
                continue
            if by_second := table.get(word):
                second = words[start + 1] if start + 1 < len(words) else ""
                for phrase, meanings in by_second.get(second) or by_second[""]:
                    if len(phrase) == 1 or _is_at(phrase, words, start):
                        at = start + len(phrase)
                        for name, value in meanings:
                            self.setdefault(name, []).append(Cue(name, value, start, at))
                        break
            if word[0].isdigit() and start >= at and (number := _NUMBER.fullmatch(word)):
                name = "ordinal" if number[2] else "number"
                self.setdefault(name, []).append(Cue(name, int(number[1]), start, start + 1))
        for marker in self["nth"]:
            if counted := self.after(marker, "number"):
                self.setdefault("ordinal", []).append(Cue("ordinal", counted.value, marker.start, counted.stop))

    def __missing__(self, name: str) -> list[Cue]:
        return []

    def after(self, cue: Cue, name: str, gap: int = 0) -> Cue | None:
        """The cue of this name that follows another, with at most `gap` words between."""
        return next((other for other in self[name] if 0 <= other.start - cue.stop <= gap), None)

    def before(self, cue: Cue, name: str, gap: int = 0) -> Cue | None:
        return next((other for other in reversed(self[name]) if 0 <= cue.start - other.stop <= gap), None)


def has_cue(name: str, text: str) -> bool:
    """Whether a text has a phrase of this name, in any language, even where it overlaps another cue."""
    line = f" {' '.join(folded(text).split())} "
    return any(map(line.__contains__, _spelled(name)))


def _is_at(phrase: tuple[str, ...], words: list[str], start: int) -> bool:
    said = words[start : start + len(phrase)]
    if phrase[-1][0] == "*" and len(said[-1]) >= _SHORTEST_WITH_ENDING and said[-1].endswith(phrase[-1][1:]):
        said[-1] = phrase[-1]
    return tuple(said) == phrase


@cache
def _listed() -> list[tuple[str, str, int, tuple[str, ...]]]:
    """The name, the language, the value and the words of each phrase."""
    return [
        (name, language, value, (*folded(spelled).split(), *([f"*{ending}"] if ending else [])))
        for (name, language), line in data_lines(__name__, "cues.txt")
        for value, alike in enumerate(line.split(","), 1)
        for spelled, _, ending in (phrase.partition("*") for phrase in alike.split("/"))
    ]


@cache
def _spelled(name: str) -> list[str]:
    return [f" {' '.join(words)} " for of_cue, _, _, words in _listed() if of_cue == name]


@cache
def _phrases_by_opening(language: str) -> dict[str, dict[str, list[_Phrase]]]:
    """The phrases to try for a first word and a second, or "" for any other second.

    The longest come first, and of those the ones that are spelled out.
    """
    meanings: dict[tuple[str, ...], list[tuple[str, int]]] = {}
    for name, written_in, value, words in _listed():
        if written_in in (language, ENGLISH) or written_in not in common_words("LATIN"):
            meanings.setdefault(words, []).append((name, value))
    table: dict[str, dict[str, list[_Phrase]]] = {}
    for words in sorted(meanings, key=lambda words: (-len(words), words[-1][0] == "*")):
        by_second = table.setdefault(words[0], {"": []})
        if len(words) > 1 and words[1][0] != "*":
            by_second.setdefault(words[1], by_second[""].copy()).append((words, meanings[words]))
        else:
            for phrases in by_second.values():
                phrases.append((words, meanings[words]))
    return table
