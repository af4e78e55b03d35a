"""This module scores how well each passage answers a question.

An answer often does not repeat the question's words: they are in the turn before it, or spread over the
exchange. So a passage earns each term in full if it holds it, in part if a neighbour does, and a little
more for lying in a stretch that is on the subject.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, repeat
from operator import mul
from typing import NamedTuple

from .._text.stems import Term
from .corpus import ASSISTANT, USER, Corpus
from .index import MOST_HOLDERS
from .query import CHARACTER_WEIGHT, PAST, Query

# A term is worth 1 in the passage itself, 0.5 one back, 0.4 two back or one ahead, and 0.2 a step further.
_OWN, _RING_1, _RING_2, _RING_3 = 0.5, 0.1, 0.2, 0.2
_STRETCH = 4
_STRETCH_WEIGHT = 0.22
_LEAST_SHARE_OF_BEST = 0.15
# The more a message says, the more of its words turn up by chance, so the more of it a passage must match.
_LEAST_SHARE_A_TERM, _MOST_TERMS_ASKED = 0.012, 15

_SPEAKER_WEIGHT = 2.5
_DATE_WEIGHT = 2.5
_WEIGHED_A_SEED = 16
_RARE_NAME = 40
_FIRST_PERSON_WEIGHT = 1.2
_QUESTION_WEIGHT = 0.75
_SHORT_TOKENS = 8

_REPLY = bytes([USER, ASSISTANT])
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur)\b|我")


class Ranking(NamedTuple):
    """A search finds these passages, and says how sure it is of them."""

    passages: list[int]
    """The relevant ones, best first."""
    match: float
    """The largest share of the question that a passage and its neighbours hold. Rare terms count most."""
    naming: frozenset[int] = frozenset()
    """The user's passages that hold a rare name which the question gives."""
    rarest_first: Sequence[Term] = ()
    """The question's own terms that were found."""
    users: Iterable[int] = ()
    """For a request that does not speak of the past, the user's passages that match it at all, best first.

    They can be gone through only once.
    """


class _Worth(dict[int, float]):
    """The summed weight of each set of terms, where a set is a bit mask."""

    def __missing__(self, mask: int) -> float:
        lowest = mask & -mask
        worth = self[mask] = self[lowest] + self[mask ^ lowest]
        return worth


def rank(
    corpus: Corpus,
    wanted: bytes,
    query: Query,
    seeds: int,
    similarity: Mapping[int, float],
    dated: Sequence[tuple[int, int]] = (),
) -> Ranking:
    """`wanted` has a flag for each passage that is searched, true if it may be returned. Only the surroundings of
    the `seeds` best hits are scored. `similarity` has an embedder's scores, and `dated` the positions that the
    question's date means."""
    found = corpus.index.holding([term for term, _ in query.terms], len(wanted))
    worth, masks, asked = _terms_held(found, len(wanted), query)
    if not (masks or similarity):
        return Ranking([], 0)
    of_names = (holders for (term, _), holders in zip(query.terms, found, strict=True) if term in query.names)
    naming = frozenset(
        at for holders in of_names if len(holders) <= _RARE_NAME for at in holders if corpus.kinds[at] == USER
    )
    own = dict(zip(masks, map(worth.__getitem__, masks.values()), strict=True))
    for at, score in similarity.items():
        own[at] = own.get(at, 0) + score
    least = asked * _LEAST_SHARE_A_TERM * min(_MOST_TERMS_ASKED, sum(weight == 1 for _, weight in query.terms))
    speaker, kinds, names, positions = query.speaker, corpus.kinds, corpus.names, corpus.positions

    def weights_of(passages: Sequence[int]) -> list[float]:
        if speaker == USER:
            weights = [1 if kinds[at] == ASSISTANT else _SPEAKER_WEIGHT for at in passages]
        elif speaker is None:
            weights = [_SPEAKER_WEIGHT if at in naming else 1 for at in passages]
        else:
            weights = [_SPEAKER_WEIGHT if names[positions[at]] == speaker else 1 for at in passages]
        for number, at in enumerate(passages) if dated else ():
            weights[number] *= _DATE_WEIGHT if any(a <= positions[at] < b for a, b in dated) else 1
        return weights

    is_even = speaker is None and not (dated or naming)
    by_score = sorted(sorted(own, reverse=True), key=own.__getitem__, reverse=True)
    if not is_even:
        top = by_score[: seeds * _WEIGHED_A_SEED]
        weighed = dict(zip(top, map(mul, map(own.__getitem__, top), weights_of(top)), strict=True))
        by_score[: len(top)] = sorted(top, key=weighed.__getitem__, reverse=True)
    # A hit that the window shows may still lead to a hidden neighbour, such as the result of that question.
    best = list(islice((at for at in by_score if 1 in wanted[at : at + 3]), seeds))
    near = {at + step for at in best for step in (-1, 0, 1, 2)}

    scores, mask_at, priors, match = {}, masks.get, corpus.priors, 0.0
    for at in sorted(near, reverse=True):
        if not (0 <= at < len(wanted) and wanted[at]):
            continue
        # Each ring adds its terms to those of the rings within it, so a term earns only its best share.
        ring_0 = mask_at(at, 0)
        ring_1 = ring_0 | mask_at(at - 1, 0)
        # An assistant's reply to a message on another subject has left this one. Named people may stay on it.
        is_near_a_hit = ring_1 or similarity or at + 1 in masks
        if not is_near_a_hit and kinds[at - 1 : at + 1] == _REPLY and not names[positions[at]]:
            continue
        ring_2 = ring_1 | mask_at(at - 2, 0) | mask_at(at + 1, 0)
        ring_3 = ring_2 | mask_at(at - 3, 0) | mask_at(at + 2, 0)
        score = _OWN * worth[ring_0] + _RING_1 * worth[ring_1] + _RING_2 * worth[ring_2] + _RING_3 * worth[ring_3]
        if score > match:
            match = score
        if similarity:
            score += similarity.get(at, 0)
        if score >= least:
            score += _STRETCH_WEIGHT * sum(map(own.get, range(at - _STRETCH, at + _STRETCH + 1), repeat(0.0)))
            scores[at] = score * (priors.get(at) or priors.setdefault(at, _prior(corpus.text(at))))
    if not is_even:
        scores = dict(zip(scores, map(mul, scores.values(), weights_of(list(scores))), strict=True))
    least = _LEAST_SHARE_OF_BEST * max(scores.values(), default=0)
    passages = sorted((at for at, score in scores.items() if score >= least), key=scores.__getitem__, reverse=True)
    if passages and (reply := passages[0] + 1) in scores and corpus.text(passages[0]).endswith(("?", "？")):
        # The reply to the best match is wanted however little it says.
        passages = list(dict.fromkeys([passages[0], reply, *passages]))
    counts = {term: len(at) for (term, weight), at in zip(query.terms, found, strict=True) if at and weight == 1}
    is_request = query.asks and query.need != PAST
    users = (at for at in by_score if kinds[at] == USER and wanted[at]) if is_request else ()
    return Ranking(passages, match / (asked or 1), naming, sorted(counts, key=counts.__getitem__), users)


def _terms_held(found: Sequence[Sequence[int]], limit: int, query: Query) -> tuple[_Worth, dict[int, int], float]:
    """The weight of each term's bit, the bits of each passage that has any, and the question's weight."""
    worth, masks, asked, tells = _Worth({0: 0.0}), dict[int, int](), 0.0, False
    for (_, weight), holders in zip(query.terms, found, strict=True):
        holding = len(holders) * limit / (limit - holders[-1]) if len(holders) == MOST_HOLDERS else len(holders)
        rarity = math.log(1 + (limit - holding + 0.5) / (max(1, holding) + 0.5))
        asked += rarity if weight == 1 else 0
        # A term that is nearly everywhere tells nothing.
        if 0 < holding <= max(8, limit * 0.6):
            bit = 1 << (len(worth) - 1)
            worth[bit] = weight * rarity
            for at in holders:
                masks[at] = masks[at] | bit if at in masks else bit
            tells = tells or weight > CHARACTER_WEIGHT or len(holders) <= 2
    return worth, masks if tells else {}, asked


def _prior(text: str) -> float:
    """What a passage is worth whatever the question: statements beat questions and interjections."""
    tokens = len(text) / 4 if text.isascii() else len(text.encode(errors="replace")) / 3
    prior: float = min(1, tokens / _SHORT_TOKENS) / (tokens + 1) ** 0.08
    if text.endswith(("?", "？")):
        prior *= _QUESTION_WEIGHT
    return prior * _FIRST_PERSON_WEIGHT if _FIRST_PERSON.search(text) else prior
