"""Other makers' vocabularies are large or unpublished, so this module estimates their counts from fitted rates.

A text is split into o200k's tokens, and each token has a price in the family's own tokens. Prices are whole numbers
of `PARTS`, so they add up exactly, and the cache of words serves an estimate as it serves an exact count.
"""

from __future__ import annotations

import functools
import json
import re
from array import array
from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

from .features import BYTES_A_CHARACTER, character_features, stand_in_for, token_features

PARTS = 128
"""A token is divided into this many parts."""
_LEAST_PRICE = 0.4
# A note is in tags. The line breaks around it cost a token each, so that it adds up with the text beside it.
_BESIDE_TAG = re.compile(r"(?<=[a-z]>)\n\n?(?!\n<[a-z])|\n\n(?=<[a-z])")


class Family(NamedTuple):
    """A family's models share a vocabulary. A family with no rates of its own borrows the highest of others."""

    name: str
    borrows: tuple[str, ...] = ()
    borrows_for_chinese: tuple[str, ...] = ()

    def columns(self, kind: str) -> list[int]:
        """Return the columns of the table of rates that apply to one kind of text."""
        is_chinese = kind in ("han", "wide punctuation")
        names = (is_chinese and self.borrows_for_chinese) or self.borrows or (self.name,)
        return list(map(_rates()["families"].index, names))


@functools.cache
def _rates() -> Any:
    from importlib.resources import files

    return json.loads(files(__package__).joinpath("rates.json").read_bytes())


def parts_counter(family: Family, encoding: Any) -> Callable[[str], int]:
    """Return a function that gives the parts of a text. A token is priced when it is first met."""
    prices = array("H", bytes(2 * encoding.n_vocab))
    encode, price_of = encoding.encode_ordinary, prices.__getitem__

    def parts(text: str) -> int:
        if "\n" in text and len(pieces := _BESIDE_TAG.split(text)) > 1:
            return sum(map(parts, pieces)) + PARTS * (len(text) - sum(map(len, pieces)))
        ranks = encode(text)
        if all(found := list(map(price_of, ranks))):
            return sum(found)
        for rank in ranks:
            if not prices[rank]:
                stand_in = stand_in_for(encoding.decode_single_token_bytes(rank), rank)
                prices[rank] = ceil(PARTS * _price(family, *stand_in))
        return sum(map(price_of, ranks))

    return parts


@functools.lru_cache(2_048)
def _price(family: Family, token: bytes, rank: int) -> float:
    kind, features = token_features(token, rank)
    table = _rates()["tokens"]
    rows = [(row, value) for name, value in features.items() if (row := table.get(f"{kind}: {name}"))]
    if not rows:
        return len(token)
    return max(_LEAST_PRICE, *(sum(row[at] * value for row, value in rows) for at in family.columns(kind)))


def count_by_characters(family: Family, text: str) -> int:
    """Estimate a count, more loosely, when not even o200k's vocabulary can be had."""
    table, tokens = _rates()["characters"], 0.0
    for kind, amount in character_features(text).items():
        row = table.get(kind)
        tokens += amount * (max(row[at] for at in family.columns(kind)) if row else BYTES_A_CHARACTER)
    return ceil(tokens)
