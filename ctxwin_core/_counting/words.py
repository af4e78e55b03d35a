"""Looking a word up is several times faster than encoding it, so this module counts a text word by word.

In OpenAI's encodings, a space after anything but white space starts a new token, so such words add up exactly.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

from .caches import CountCache

_PIECE = 8_192
# After a letter or before a space, OpenAI's encodings always start a new token, so pieces add up exactly.
_SEAM = re.compile(r"(?<=[^\W\d_])[\s0-9!-&(-/:-@，。]|(?<=[0-9])[ -/:-~]")
_LONE_SPACE = re.compile(rb" (?<=\S )")
_LONGEST_WORD = 80
_BATCH = 256
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NO_SEAM = -(10**12)
# These bytes never occur in UTF-8. A text's first word has no space before it, and its last may end a line.
_FIRST, _BETWEEN, _LAST = b"\xff", b"\xfe", b"\xfd"


class WordCounts(CountCache[bytes]):
    """This cache holds the size of each word, in the units of `measure`, of which `parts` make a token.

    With `digits_alike`, every run of up to three digits is one token, so numbers of one shape share an entry.
    """

    def __init__(self, measure: Callable[[str], int], digits_alike: bool, parts: int = 1) -> None:
        super().__init__()
        self._measure, self._digits, self._parts = measure, _ZEROS if digits_alike else None, parts

    def __missing__(self, word: bytes) -> int:
        text = (word[1:] if word[:1] == _FIRST else b" " + word).removesuffix(_LAST).decode(errors="surrogatepass")
        if (text[-1:].isspace() and word[-1:] != _LAST) or not 0 < len(text) <= _PIECE + 1:
            return _NO_SEAM
        size = self._measure(text)
        return self.keep(word, size) if len(word) <= _LONGEST_WORD else size

    def count(self, text: str) -> int:
        if len(text) <= _PIECE:
            size = self._size(text)
        else:
            # A long run of one kind of character makes tiktoken slow, or makes it panic.
            size = sum(self._size(piece) + forced * self._parts for piece, forced in _pieces(text))
        return -(-size // self._parts)

    def count_each(self, texts: Sequence[str]) -> Iterator[int]:
        """Give `count` of each text. No Python code runs for a text whose words are all known."""
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            if max(map(len, batch)) > _PIECE:
                yield from map(self.count, batch)
                continue
            encoded = map(str.encode, batch, repeat("utf-8"), repeat("surrogatepass"))
            marked = (_FIRST + (_BETWEEN + _FIRST).join(encoded)).translate(self._digits).split(_BETWEEN)
            sizes = map(sum, map(map, repeat(self.__getitem__), map(bytes.split, marked, repeat(b" "))))
            parts = self._parts
            yield from [
                -(-n // parts) if n >= 0 else self.count(text) for n, text in zip(sizes, batch, strict=True)
            ]

    def _size(self, text: str) -> int:
        data = text.encode("utf-8", "surrogatepass").translate(self._digits)
        words = _LONE_SPACE.split(data) if "  " in text or "\n " in text else data.split(b" ")
        words[0] = _FIRST + words[0]
        if text[-1:] == "\n":
            words[-1] += _LAST
        size = sum(map(self.__getitem__, words))
        # This measures a copy, because encoding leaves a UTF-8 twin on a string for as long as that lives.
        return size if size >= 0 else self._measure(data.decode(errors="surrogatepass"))


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Give pieces of bounded length, each with whether it had to end in the middle of a token."""
    start = 0
    while len(text) - start > _PIECE:
        seam = _SEAM.search(text, start + _PIECE // 2, start + _PIECE)
        stop = seam.start() if seam else start + _PIECE
        yield text[start:stop], seam is None
        start = stop
    yield text[start:], False
