"""Search by meaning, with the user's embedder. Each passage is embedded once, in batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from .._memo import MEMO, Identity
from .._plan import Hook, Invocation, Plan

_BATCH = 64
_MOST_ALIKE = 64
# Embedders differ in scale, so likeness is measured in standard deviations above the mean passage.
_LEAST_DEVIATIONS = 0.5
_WEIGHT = 1.5


class Vectors:
    """The unit vector of each passage of one index."""

    def __init__(self, embedder: Callable[..., Any]) -> None:
        self.embedder = Identity(embedder)
        self._blocks: list[Any] = []

    @property
    def bytes_held(self) -> int:
        return sum(block.nbytes for block in self._blocks)

    def truncate(self, length: int) -> None:
        self._blocks = [numpy.concatenate(self._blocks)[:length]] if self._blocks else []

    def likeness(self, texts: Sequence[str], limit: int, query: str) -> Plan[dict[int, float]]:
        """Scores, on the scale of a term's weight, for the passages below `limit` that are most like `query`."""
        embedder = self.embedder.value
        for start in range(sum(map(len, self._blocks)), limit, _BATCH):
            self._blocks.append(
                (yield from self._embed(embedder, texts[start : min(limit, start + _BATCH)], False))
            )
        if len(self._blocks) > 1:
            self._blocks = [numpy.concatenate(self._blocks)]
        asking = isinstance(embedder, Hook) and embedder.for_query
        (wanted,) = yield from self._embed(asking or embedder, [query], True)
        cosines = self._blocks[0][:limit] @ wanted
        deviations = (cosines - cosines.mean()) / max(float(cosines.std()), 1e-6) - _LEAST_DEVIATIONS
        best = numpy.argsort(-deviations, kind="stable")[:_MOST_ALIKE]
        return {int(at): round(_WEIGHT * float(deviations[at]), 3) for at in best if deviations[at] > 0}

    def _embed(self, function: Callable[..., Any], texts: Sequence[str], is_query: bool) -> Plan[Any]:
        known = {text: MEMO.get((self.embedder, is_query, hash(text))) for text in texts}
        if missing := [text for text, vector in known.items() if vector is None]:
            vectors = numpy.array((yield Invocation(function, (list(missing),))), dtype=numpy.float32)
            if vectors.ndim != 2 or len(vectors) != len(missing) or not numpy.isfinite(vectors).all():
                raise ValueError("An embedder must return one finite vector for each text.")
            for text, vector in zip(missing, vectors, strict=True):
                known[text] = vector / (numpy.linalg.norm(vector) or 1)
                MEMO.put((self.embedder, is_query, hash(text)), known[text], vector.nbytes)
        return numpy.stack([known[text] for text in texts])
