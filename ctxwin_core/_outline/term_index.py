"""The term index says which of a user's messages share their words, and which are alone on their subject."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import accumulate, filterfalse
from operator import or_
from typing import NamedTuple

Terms = set[str]

_MOST_TERMS_TOLD_APART = 10


class Overlap(NamedTuple):
    """Each of these sets has the texts that share so much with one text, and may have others too."""

    third: int
    """A third of the terms of the shorter of the two."""
    half: int
    quarter_of_own: int
    two_terms: int
    """Or the one term that it has."""


class TermIndex:
    """A set of texts is an integer with a bit for each, so that a search takes a few operations.

    An index never changes. It is made from an earlier one, at the cost of only the texts in which they differ,
    and its answers do not depend on which one that was.
    """

    def __init__(self, terms: Mapping[str, Terms], earlier: TermIndex | None = None) -> None:
        self.terms = terms
        self._bits: dict[str, int] = earlier._bits.copy() if earlier else {}
        self._users: dict[str, int] = earlier._users.copy() if earlier else {}
        self._used_once: set[str] = earlier._used_once.copy() if earlier else set()
        self._sized: list[int] = earlier._sized.copy() if earlier else [0] * (_MOST_TERMS_TOLD_APART + 1)
        """For each number, the texts that have so many terms. The last has all the longer ones too."""
        self.novelty: dict[str, float] = earlier.novelty.copy() if earlier else {}
        """For each text, about the share of its terms that no other has.

        The fortieth remark on a favourite subject tells less than the only one on another.
        """
        before: Mapping[str, Terms] = earlier.terms if earlier else {}
        gone, new = list(before.keys() - terms.keys()), list(filterfalse(before.__contains__, terms))
        unused = max(self._bits.values(), default=0).bit_length()
        freed = list(map(self._bits.pop, gone))
        bits = [*freed, *(1 << unused + more for more in range(len(new) - len(gone)))][: len(new)]
        self._bits.update(zip(new, bits, strict=True))
        self._texts = dict(zip(map(int.bit_length, self._bits.values()), self._bits, strict=True))
        affected = self._toggle([*freed, *bits], [*map(before.__getitem__, gone), *map(terms.__getitem__, new)])
        self._up_to = list(accumulate(self._sized))
        for text in gone:
            del self.novelty[text]
        for text in (*new, *self.texts_in(affected & ~sum(bits))):
            self.novelty[text] = (len(self._used_once & terms[text]) + 1) / (len(terms[text]) + 2)

    def bit_of(self, text: str) -> int:
        return self._bits[text]

    def set_of(self, texts: Iterable[str]) -> int:
        """The texts must be distinct."""
        return sum(map(self._bits.__getitem__, texts))

    def texts_in(self, texts: int) -> Iterator[str]:
        while texts:
            yield self._texts[last := texts.bit_length()]
            texts ^= 1 << last - 1

    def with_rare_term(self, text: str, among: int, few: float) -> int:
        """Of these texts, those that share a term with this one which no more than `few` of them have."""
        users = map(among.__and__, map(self._users.__getitem__, self.terms[text]))
        return reduce(or_, [texts for texts in users if texts.bit_count() <= few], 0)

    def overlap(self, text: str) -> Overlap:
        one = two = three = four = 0
        for users in map(self._users.__getitem__, terms := self.terms[text]):
            if again := one & users:
                if thrice := two & again:
                    four |= three & thrice
                    three |= thrice
                two |= again
            one |= users
        # Counting up to four passes over most texts, and the caller compares the rest exactly.
        size, up_to = len(terms), self._up_to
        sharing = (one, one, two, three, *[four] * size)
        return Overlap(
            one & up_to[3] | two & up_to[6] | three & up_to[9] | sharing[(size + 2) // 3],
            one & up_to[2] | two & up_to[4] | three & up_to[6] | sharing[(size + 1) // 2],
            sharing[(size + 3) // 4],
            sharing[min(2, size)],
        )

    def _toggle(self, bits: list[int], texts: list[Terms]) -> int:
        """Take out those that are in, and put in the others. Gives the texts whose novelty may have changed."""
        users, sized, used_once, changed = self._users, self._sized, self._used_once, set[str]()
        earlier = users.get
        for bit, terms in zip(bits, texts, strict=True):
            sized[min(len(terms), _MOST_TERMS_TOLD_APART)] ^= bit
            changed |= terms
            for term in terms:
                users[term] = earlier(term, 0) ^ bit
        # A new figure is no new subject.
        once = {term for term in changed if users[term].bit_count() == 1 and not term.isdigit()}
        flipped = once ^ (used_once & changed)
        used_once ^= flipped
        affected = reduce(or_, map(users.__getitem__, flipped), 0)
        for term in filterfalse(users.__getitem__, changed):
            del users[term]
        return affected
