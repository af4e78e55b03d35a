"""The next stretch of a history, in pieces that fit one call. A step is split only if it cannot fit alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._counter import Counter
from .._layout import Layouts
from .kinds import Kind


class Chunk(NamedTuple):
    texts: list[str]
    position: int
    offset: int
    """Where the next chunk starts."""
    checked: int
    """How many messages its result depends on."""


def chunks(kind: Kind, layouts: Layouts, position: int, offset: int, target: int) -> Iterator[Chunk]:
    counter = layouts.ledger.shape.counter
    texts, left = list[str](), kind.chunk_tokens
    while position < target:
        stop = min(target, layouts.cutter.step_at(position)[1])
        # A summary would outlive a message that expires.
        lasting = (at for at in range(position, stop) if at not in layouts.ledger.deadlines)
        step = [text for at in lasting for text in kind.texts(layouts.ledger, at)]
        if not offset and (size := sum(counter.text_once(text) + 1 for text in step)) <= kind.chunk_tokens:
            if size > left:
                yield Chunk(texts, position, 0, position)
                texts, left = [], kind.chunk_tokens
            texts, left, position = texts + step, left - size, stop
            continue
        whole = "".join(step)
        while offset < len(whole):
            if left < kind.chunk_tokens // 4:
                yield Chunk(texts, position, offset, stop)
                texts, left = [], kind.chunk_tokens
            piece = first_piece(whole, offset, left, counter)
            texts, left, offset = [*texts, piece], left - counter.text_once(piece) - 1, offset + len(piece)
            left *= offset == len(whole)
        position, offset = stop, 0
    yield Chunk(texts, position, 0, position)


def first_piece(text: str, start: int, tokens: int, counter: Counter) -> str:
    """Text from `start` that nearly fills `tokens`, ending at a space if there is one near."""
    piece = text[start : start + 8 * tokens]
    while len(piece) > 1 and (size := counter.text_once(piece)) >= tokens:
        end = max(1, len(piece) * tokens * 19 // (20 * size))
        piece = piece[: piece.rfind(" ", max(1, end - 40), end) + 1 or end]
    return piece
