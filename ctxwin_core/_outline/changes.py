"""This module finds the later messages that may change an earlier one, so that neither is quoted without the other.

A message may be changed by a correction that comes soon after it, by a few words that come right after it, and by
any short message or statement that takes up its words. It errs toward finding too many.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from itertools import compress, count

from .excerpts import LASTS, NOTHING, QUESTION_MARKS, REVISES, Reading, unread_excerpt
from .readings import Form, Said
from .shortlist import Shortlist

# A correction with no word in common, such as "Sorry, make that Tuesday", comes within so many user messages.
# "No, try again" is said of the last request, while a statement stays open to correction for longer.
_NEAR_A_STATEMENT, _NEAR_A_REQUEST = 10, 2
_MAY_STATE = -2.0
_AFTERTHOUGHT_TOKENS, _BRIEF_TOKENS, _LONGEST_TOKENS = 6, 20, 128
_MOST_OF_A_KIND, _MOST_IN_ALL = 2, 6
_FEW_USES, _RARE_SHARE = 12, 0.015


class Changes:
    """Messages are given and found by their index in the shortlist."""

    def __init__(self, shortlist: Shortlist, guesses: Mapping[str, Reading] = {}) -> None:
        """Listed texts are read when they are needed.

        `guesses` stand in for the readings of those that are all quoted anyway, and so need not be found.
        """
        self._list, self._readings, self._guesses = shortlist, shortlist.readings, guesses
        index, known = shortlist.index, {**shortlist.readings.known, **guesses}
        may_last = [text for text in shortlist.listed if text not in known or known[text].lasting > LASTS]
        may_revise = {text for text in shortlist.listed if text not in known or known[text].revises > REVISES}
        self._revisers = list(compress(count(), map(may_revise.__contains__, shortlist.texts)))
        self._lasting, self._revising = index.set_of(may_last), index.set_of(may_revise)
        self._compared = index.set_of(shortlist.compared)
        self._sought = self._compared ^ index.set_of(guesses)
        self._found: dict[int, list[int]] = {}

    def to(self, at: int) -> list[int]:
        """The later messages that may change this one, directly or by changing one that does."""
        found = self._direct(at).copy()
        for later in found:
            further = [other for other in self._direct(later) if other not in found]
            found += further[: max(0, _MOST_IN_ALL - len(found))]
        return sorted(found)

    def excerpt(self, at: int) -> Form:
        said = self._list.messages[at]
        reading = self._reading(said)
        return self._readings.form(said, reading.excerpt if reading else unread_excerpt(said.text, said.tokens))

    def _reading(self, said: Said) -> Reading | None:
        if said.text not in self._list.listed:
            return None
        return self._guesses.get(said.text) or self._readings.reading(said)

    def _revises(self, said: Said) -> float:
        return reading.revises if (reading := self._reading(said)) else self._readings.revises(said.text)

    def _direct(self, at: int) -> list[int]:
        if at not in self._found:
            lasting = reading.lasting if (reading := self._reading(self._list.messages[at])) else NOTHING
            found = self._corrections(at, lasting)
            if lasting > _MAY_STATE:
                found += self._on_same_subject(at)
            self._found[at] = found and [
                later for later in sorted(set(found)) if self.excerpt(later).tokens <= _LONGEST_TOKENS
            ]
        return self._found[at]

    def _corrections(self, at: int, lasting: float) -> list[int]:
        messages, afterthoughts = self._list.messages, []
        stop = at + 1 + (_NEAR_A_STATEMENT if lasting > _MAY_STATE else _NEAR_A_REQUEST)
        nearby = self._revisers[bisect_right(self._revisers, at) : bisect_left(self._revisers, stop)]
        # What follows a clear statement is read closely, even if the shortlist has passed it over.
        for later, said in enumerate(messages[at + 1 : stop], at + 1) if lasting > 0 else ():
            if said.tokens <= _BRIEF_TOKENS and not said.text.endswith(QUESTION_MARKS):
                if later == at + 1 and said.tokens <= _AFTERTHOUGHT_TOKENS and said.date == messages[at].date:
                    afterthoughts.append(later)
                elif said.text not in self._list.listed:
                    nearby.append(later)
        if not nearby:
            return afterthoughts
        scores = {later: self._revises(messages[later]) for later in nearby}
        likeliest = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_OF_A_KIND]
        return afterthoughts + [later for later in likeliest if scores[later] > REVISES]

    def _on_same_subject(self, at: int) -> list[int]:
        """The latest messages that take up this one's words. A correction or a statement needs fewer of them."""
        shortlist, index, text = self._list, self._list.index, self._list.texts[at]
        third, half, quarter, two = index.overlap(text)
        sought = self._sought & ~index.bit_of(text)
        if echoes := half & two & sought:
            # Words that a user says all the time, such as "thanks" or a friend's name, mark no subject.
            few = max(_FEW_USES, len(shortlist.compared) * _RARE_SHARE)
            echoes &= index.with_rare_term(text, self._compared, few)
        if not (likely := (third & self._revising | half & quarter & self._lasting) & sought | echoes):
            return []
        terms, corrections, others = index.terms[text], list[int](), list[int]()
        for later in sorted(map(shortlist.latest.__getitem__, index.texts_in(likely)), reverse=True):
            if later <= at or len(corrections) == _MOST_OF_A_KIND:
                break
            said = shortlist.messages[later]
            shared = len(terms & (own := index.terms[said.text]))
            if 3 * shared < (fewer := min(len(terms), len(own))):
                continue
            reading = self._reading(said)
            if reading and reading.revises > REVISES:
                corrections.append(later)
            elif 2 * shared >= fewer:
                is_restatement = reading and reading.lasting > LASTS and 4 * shared >= max(len(terms), len(own))
                is_echo = 2 * shared >= len(own) and echoes & index.bit_of(said.text)
                if is_restatement or (is_echo and not said.text.endswith(QUESTION_MARKS)):
                    others.append(later)
        return [*corrections, *others][:_MOST_OF_A_KIND]
