"""A close reading costs far more than the ranker's cheap pass, so in a long log only a shortlist gets one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, filterfalse
from operator import add

from .excerpts import SHORT_TOKENS
from .readings import Readings, Said

# Of all messages, so many are sifted by their subjects, listed for a close reading, and compared by their words.
_MOST_SIFTED, _MOST_LISTED, _MOST_COMPARED = 900, 300, 1_500
_MOST_ALIKE = 3
_NOVELTY_BONUS = 3.0


class Shortlist:
    """It depends on the messages alone, and not on what `readings` happens to know from an earlier list."""

    def __init__(self, messages: Sequence[Said], readings: Readings) -> None:
        self.messages, self.readings = messages, readings
        self.texts = [said.text for said in messages]
        self.latest = dict(zip(self.texts, count()))
        """For each text, the index of the last message that has it."""
        # Of equals the later comes first, and a text that is repeated is ranked once.
        ranked = sorted(self.latest, key=self.latest.__getitem__, reverse=True)
        if len(ranked) > _MOST_SIFTED:
            ranked.sort(key=readings.guess, reverse=True)
        sifted = ranked[:_MOST_SIFTED]
        self.index = readings.index([*sifted, *self._short(ranked[_MOST_SIFTED:_MOST_COMPARED])])
        if len(ranked) > _MOST_LISTED:
            guesses = map(readings.guess, sifted)
            bonuses = map(_NOVELTY_BONUS.__mul__, map(self.index.novelty.__getitem__, sifted))
            scores = dict(zip(sifted, map(add, guesses, bonuses), strict=True))
            ranked = self._varied(sorted(sifted, key=scores.__getitem__, reverse=True) + ranked[_MOST_SIFTED:])
        self.listed = {text: messages[self.latest[text]] for text in ranked[:_MOST_LISTED]}
        """The texts that are worth a close reading, the most promising first, each with its latest message."""
        self.others = ranked[_MOST_LISTED:]
        self.compared = [*self.listed, *self._short(ranked[_MOST_LISTED:_MOST_COMPARED])]
        if late := list(filterfalse(self.index.terms.__contains__, self.compared)):
            self.index = readings.index([*self.index.terms, *late])

    def _short(self, texts: list[str]) -> list[str]:
        messages, latest = self.messages, self.latest
        return [text for text in texts if messages[latest[text]].tokens <= SHORT_TOKENS]

    def _varied(self, ranked: list[str]) -> list[str]:
        """The ranking, with the further copies of a template moved behind all that is listed."""
        seen, first, copies = dict[int, int](), list[str](), list[str]()
        for text in ranked[: _MOST_COMPARED * 2]:
            pattern = self.readings.pattern(text)
            seen[pattern] = alike = seen.get(pattern, 0) + 1
            (first if alike <= _MOST_ALIKE else copies).append(text)
            if len(first) == _MOST_LISTED:
                break
        return first + copies + ranked[len(first) + len(copies) :]
