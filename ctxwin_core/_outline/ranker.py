"""The ranker says how likely a user's words are to matter later, so that a full outline keeps the right ones.

It is three small linear models, fitted by training/ranker/fit.py. Nothing of what it reads is kept.
"""

from __future__ import annotations

import functools
import gzip
import json
from collections.abc import Iterable
from itertools import starmap
from math import inf, sqrt
from pathlib import Path
from typing import NamedTuple

from .features import Part, Reader

WEIGHTS_FILE = Path(__file__).with_name("ranker.json.gz")
ROUGH_BASE = -1.0
"""The rough score of a message with no known word."""
_ROUGHLY_READ_CHARACTERS = 600
# The score of a text with no sentence in it.
_NOTHING = -10.0


class Scale(NamedTuple):
    """These are the weights of one question. They are whole hundredths, so a sum is the same in any order."""

    bias: int
    grams: dict[str, int]
    traits: dict[str, int]
    pairs: dict[str, dict[str, int]]
    """Each pair of traits is listed once, under the trait that sorts first."""

    def best(self, parts: Iterable[Part]) -> float:
        return max(starmap(self.score, parts), default=_NOTHING)

    def score(self, grams: set[str], traits: set[str]) -> float:
        total = round(gram_share(len(grams)) * sum(filter(None, map(self.grams.get, grams))))
        total += self.bias + sum(filter(None, map(self.traits.get, traits)))
        for partners in filter(None, map(self.pairs.get, traits)):
            for trait in traits:
                if trait in partners:
                    total += partners[trait]
        return total / 100


class _Model(NamedTuple):
    """The weights file holds these, once it is loaded."""

    reader: Reader
    lasting: Scale
    revises: Scale
    rough: dict[str, int]


def lasting(text: str) -> float:
    """The log-odds that a sentence or a short message says something that will still matter later.

    A message scores as its best sentence does. Safety facts and rules come out above other facts and tastes, those
    above narrated events, and questions, requests, small talk and pasted text last.
    """
    model = _model()
    return model.lasting.best(model.reader.parts(text))


def revises(text: str) -> float:
    """The log-odds that a sentence or a short message corrects, cancels or replaces something said earlier."""
    model = _model()
    return model.revises.best(model.reader.parts(text))


def sentence_scores(text: str) -> list[tuple[float, float, bool]]:
    """Both scores of each sentence, and whether it is brief and opens on the speaker, as "I'm vegan" does."""
    model = _model()
    return [
        (model.lasting.score(grams, traits), model.revises.score(grams, traits), _is_brief_and_own(traits))
        for grams, traits in model.reader.parts(text)
    ]


def _is_brief_and_own(traits: set[str]) -> bool:
    return not (traits.isdisjoint(("tiny", "short")) or traits.isdisjoint(("^self", "^mine", "^note")))


def rough(text: str) -> float:
    """A cheap guess at the higher of a message's two scores, to choose those worth a full reading.

    It goes by the best sentence, because the others would hide a message's one statement.
    """
    if len(text) > 2 * _ROUGHLY_READ_CHARACTERS:
        text = f"{text[:_ROUGHLY_READ_CHARACTERS]}\n{text[-_ROUGHLY_READ_CHARACTERS:]}"
    model, best = _model(), -inf
    weight = model.rough.get
    for terms in model.reader.rough_sentences(text):
        if terms and (score := sum(filter(None, map(weight, terms))) / rough_divisor(len(terms))) > best:
            best = score
    return ROUGH_BASE + (best if best > -inf else 0)


def gram_share(grams: int) -> float:
    """The n-grams of a long sentence count for less each, or their noise would outweigh its traits."""
    return 24 / max(24, grams)


@functools.cache
def rough_divisor(terms: int) -> float:
    """A long message gathers weight by chance, yet one statement in it must still show."""
    return 20 * sqrt(terms + 10)


@functools.cache
def _model() -> _Model:
    stored = json.loads(gzip.decompress(WEIGHTS_FILE.read_bytes()))
    return _Model(
        Reader(**stored["reader"]), Scale(**stored["lasting"]), Scale(**stored["revises"]), stored["rough"]
    )
