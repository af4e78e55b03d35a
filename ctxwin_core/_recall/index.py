"""The index says which of a growing list of texts hold a term.

It keeps the folded texts end to end in large blocks, which cost almost nothing to make, and a first search just
scans them. Once searches keep coming, each block gets a word list, in which a term costs a binary search.
Both ways give the same answer. All of it is plain data with no lock, so a process may fork at any moment.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from sys import getsizeof

from .._text.stems import Term
from .._text.terms import ASCII_FOLDS, folded

MOST_HOLDERS = 160
"""Of a term that is in more texts than this, only the latest are found."""

_BLOCK_BYTES, _BLOCK_TEXTS = 1 << 19, 1 << 15
_BATCH = 256
# Listing a block's words costs about as much as thirty scans, and a conversation that has had these will go on.
_SCANS_BEFORE_LISTING = 10
_LEAST_LISTED_BYTES = 1 << 13
# A pair of characters that are each in one text of so many is found sooner by a scan.
_COMMON_AMONG = 3
_MOST_REMEMBERED = 1_024
_BYTES_A_TERM = 750
_BYTES_A_BLOCK = 600
_NOT_SEARCHED = 0, array("i")


class Index:
    """Texts are numbered in the order added. A search sees only those below a limit, so it gives the same
    answer however far the index has been filled."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._remembered: dict[Term, tuple[int, array[int]]] = {}
        """For each recent term, the limit that it was last searched with, and what was found."""
        self._remembered_bytes = 0
        self._terms_searched = 0

    def __len__(self) -> int:
        return self._blocks[-1].stop if self._blocks else 0

    @property
    def bytes_held(self) -> int:
        return sum(block.bytes_held for block in self._blocks) + self._remembered_bytes

    def extend(self, texts: Iterable[str]) -> None:
        parts: list[bytes] = []
        size, texts, blocks = 0, iter(texts), self._blocks
        while batch := [(text if text.isascii() else folded(text)).encode() for text in islice(texts, _BATCH)]:
            parts += batch
            size += sum(map(len, batch))
            if size >= _BLOCK_BYTES or len(parts) >= _BLOCK_TEXTS:
                blocks.append(_Block(len(self), parts))
                parts, size = [], 0
        if parts:
            # A block takes in earlier ones of its own size, so there are few, and a text is copied few times.
            while blocks and len(blocks[-1].text) <= min(2 * (size + len(parts)), _BLOCK_BYTES - size - len(parts)):
                earlier = blocks.pop().parts()
                parts, size = earlier + parts, size + sum(map(len, earlier))
            blocks.append(_Block(len(self), parts))

    def truncate(self, length: int) -> None:
        while len(self) > length:
            block = self._blocks.pop()
            if block.start < length:
                self._blocks.append(_Block(block.start, block.parts()[: length - block.start]))
        self._remembered, self._remembered_bytes = {}, 0

    def holding(self, terms: Sequence[Term], limit: int) -> list[Sequence[int]]:
        """For each term, the latest texts below `limit` that hold it, latest first."""
        for block in self._blocks if self._terms_searched >= _SCANS_BEFORE_LISTING else ():
            if not block.word_list and len(block.text) >= _LEAST_LISTED_BYTES:
                block.word_list = _WordList(block.parts())
        self._terms_searched += len(terms)
        return [self.holders_of(term, limit) for term in terms]

    def holders_of(self, term: Term, limit: int) -> Sequence[int]:
        """The same for one term. It does not count as a search, so it never starts a word list."""
        searched, known = self._remembered.get(term, _NOT_SEARCHED)
        if searched == limit:
            return known
        self._forget(term)
        if searched > limit:
            searched, known = _NOT_SEARCHED
        found = array("i")
        for block in reversed(self._blocks):
            if block.stop <= searched or len(found) >= MOST_HOLDERS:
                break
            if block.start < limit:
                found.fromlist(list(block.holding(term, searched, limit)))
        found += known
        del found[MOST_HOLDERS:]
        if len(self._remembered) >= _MOST_REMEMBERED:
            self._forget(next(iter(self._remembered)))
        self._remembered[term] = limit, found
        self._remembered_bytes += _BYTES_A_TERM + found.itemsize * len(found)
        return found

    def _forget(self, term: Term) -> None:
        if entry := self._remembered.pop(term, None):
            self._remembered_bytes -= _BYTES_A_TERM + entry[1].itemsize * len(entry[1])


class _Block:
    """A block holds consecutive folded texts, with a space before and after each word."""

    def __init__(self, start: int, parts: Sequence[bytes]) -> None:
        self.start, self.stop = start, start + len(parts)
        # Two spaces keep the last character of one text from pairing with the first of the next.
        self.text = b"  ".join([b"", *parts, b""]).translate(ASCII_FOLDS)
        self.word_list: _WordList | None = None
        self._offsets = array("I", accumulate([len(part) + 2 for part in parts], initial=1))

    @property
    def bytes_held(self) -> int:
        listed = self.word_list.bytes_held if self.word_list else 0
        return _BYTES_A_BLOCK + len(self.text) + getsizeof(self._offsets) + listed

    def parts(self) -> list[bytes]:
        return [self.text[start + 1 : stop - 1] for start, stop in pairwise(self._offsets)]

    def holding(self, term: Term, start: int, stop: int) -> Iterable[int]:
        """The latest texts from `start` up to `stop` that hold a term, latest first."""
        first = start - self.start if start > self.start else 0
        last = (stop if stop < self.stop else self.stop) - self.start
        if self.word_list:
            found = self._looked_up(self.word_list, term, first, last)
        elif len(term.beginnings) == 1:
            found = self._scanned(term, term.beginnings[0], first, last)
        else:
            scans = (self._scanned(term, beginning, first, last) for beginning in term.beginnings)
            found = sorted(set(chain(*scans)), reverse=True)
        return map(self.start.__add__, found) if self.start else found

    def _scanned(self, term: Term, beginning: bytes, first: int, last: int) -> list[int]:
        text, offsets = self.text, self._offsets
        start, stop = offsets[first], offsets[last]
        found: list[int] = []
        verdicts: dict[bytes, bool] = {}
        # Searching for a leading space is slow, since spaces are everywhere. Only a short beginning gains by it.
        lead = b" " if len(beginning) < 4 else b""
        needle = lead + beginning
        while len(found) < MOST_HOLDERS and (stop := text.rfind(needle, start, stop)) >= 0:
            at = stop + len(lead)
            if text[at - 1] == 32:
                word = text[at : text.find(32, at)]
                if (matches := verdicts.get(word)) is None:
                    matches = verdicts[word] = term.matches(word)
                if matches:
                    found.append(number := bisect_right(offsets, at) - 1)
                    stop = offsets[number]
                    continue
            stop += len(needle) - 1
        return found

    def _looked_up(self, words: _WordList, term: Term, first: int, last: int) -> Iterable[int]:
        characters = term.beginnings[0].split()
        if len(characters) == 1:
            if not (holders := [found for start in term.beginnings for found in words.holders(term, start)]):
                return ()
            numbers = holders[0] if len(holders) == 1 else sorted(set(chain(*holders)))
            return numbers[bisect_left(numbers, first) : bisect_left(numbers, last)][: -MOST_HOLDERS - 1 : -1]
        # A pair of characters can only be in the texts that hold both.
        one, other = (next(words.holders(term, character + b" "), ()) for character in characters)
        if min(len(one), len(other)) * _COMMON_AMONG > len(self._offsets):
            return self._scanned(term, term.beginnings[0], first, last)
        pair, offsets = b" " + term.beginnings[0], self._offsets
        both = sorted(set(one).intersection(other), reverse=True)
        found = (
            at for at in both if first <= at < last and self.text.find(pair, offsets[at], offsets[at + 1]) >= 0
        )
        return islice(found, MOST_HOLDERS)


class _WordList:
    """The distinct words of a block in order, each with the texts that hold it, packed into flat arrays."""

    def __init__(self, parts: Sequence[bytes]) -> None:
        holders: defaultdict[bytes, list[int]] = defaultdict(list)
        for number, part in enumerate(parts):
            for word in set(part.split()):
                holders[word].append(number)
        words = sorted(holders)
        lists = list(map(holders.__getitem__, words))
        self._words = b" ".join([*words, b""])
        self._word_starts = array("I", accumulate([len(word) + 1 for word in words], initial=0))
        self._holders = array("H" if len(parts) <= 1 << 16 else "I", chain.from_iterable(lists))
        self._holder_starts = array("I", accumulate(map(len, lists), initial=0))
        self.bytes_held = sum(map(getsizeof, vars(self).values()))

    def holders(self, term: Term, beginning: bytes) -> Iterator[Sequence[int]]:
        """The texts that hold each form of a term with this beginning."""
        words, starts, size = self._words, self._word_starts, len(beginning)
        at = bisect_left(starts, beginning, hi=len(starts) - 1, key=lambda start: words[start : start + size])
        while words.startswith(beginning, starts[at]):
            if term.matches(words[starts[at] : starts[at + 1] - 1]):
                yield self._holders[self._holder_starts[at] : self._holder_starts[at + 1]]
            at += 1
