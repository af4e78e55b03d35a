"""Compression that looks beyond one message: results that come again, and the user's own compressor."""

from __future__ import annotations

from bisect import bisect_left
from itertools import filterfalse
from typing import Any

from ._counter import Counter
from ._errors import BadReplyError
from ._folds.digests import digest_of
from ._folds.shelf import Desk, Shelf
from ._frame import Frame
from ._ledger import Ledger
from ._message import Message
from ._plan import Invocation, Plan
from ._reduce import REPEAT, Rewrite, compressible
from ._steps import ASIDE, JOINED, TURN

# In budgets. What lies further back cannot reach the window, so a long log's first fit does not pay for it.
_REACH = 4
# A follow-up needs the last exchange as it was.
_VERBATIM_STEPS = 3
_LEAST_TOKENS = 32
# A reference costs the prompt cache all that follows it, which must not be more than this many times what it saves.
_MOST_RESENT = 10


def compress(frame: Frame, ledger: Ledger, desk: Desk) -> Plan[None]:
    options, reach = frame.request.options, _REACH * frame.budget.tokens
    # On a grid, because each move of the start shifts the sums that cuts are placed by.
    start = bisect_left(ledger.given, (ledger.given[-1] // reach - 1) * reach)
    rewrites: dict[int, Rewrite] = {}
    # Between the first turns and the last, a later copy may be left out.
    if options.get("compress") and not ("max_turns" in options and options.get("keep_first_turns")):
        rewrites = dict.fromkeys(_repeated(ledger, start), REPEAT)
    if compressor := options.get("compressor"):
        shelf, stop, has_failed = desk.shelf(compressor, is_bulky=True).local(), _older(ledger), False
        omitted = (entry.position for entry in ledger.entries_in(start, stop) if entry.omitted)
        left = {ledger.marks.rfind(TURN), *ledger.pinned, *ledger.deadlines, *omitted, *rewrites}
        for at in filterfalse(left.__contains__, range(start, stop)):
            if (rewrite := ledger.rewrites.get(at)) is None or rewrite is REPEAT:
                condensing = _condensed(compressor, ledger.original(frame.history, at), ledger.shape.counter, shelf)
                rewrite = None if has_failed else (yield from desk.attempt("compressor", condensing))
                has_failed = rewrite is None
            if rewrite:
                rewrites[at] = rewrite
    ledger.rewrite(frame.history, frame.offset, rewrites)


def _repeated(ledger: Ledger, start: int) -> list[int]:
    """The earlier copy goes, because the later is sent whole whenever the earlier would be."""
    outputs, full, given = ledger.outputs, ledger.full, ledger.given
    repeated, later = [], dict[str, int]()
    for at in reversed(range(start, len(ledger))):
        if outputs[at] and ledger.is_result(at) and full[at + 1] > full[at]:
            copy = later.get(outputs[at])
            if copy and given[copy] - given[at] <= _MOST_RESENT * (given[at + 1] - given[at]):
                repeated.append(at)
            if at not in ledger.deadlines:
                later[outputs[at]] = at
    return repeated


def _older(ledger: Ledger) -> int:
    position, steps = len(ledger), 0
    while position and steps < _VERBATIM_STEPS:
        position -= 1
        steps += ledger.marks[position] not in (JOINED, ASIDE)
    return position


def _condensed(compressor: Any, message: Message, counter: Counter, shelf: Shelf) -> Plan[Rewrite]:
    texts: dict[int, str] = {}
    for at, body in compressible(message):
        if counter.text(body.text) < _LEAST_TOKENS:
            continue
        if (text := shelf.peek(key := f"compressed-{digest_of(body.text)}")) is None:
            if not isinstance(text := (yield Invocation(compressor, (body.text,))), str):
                raise BadReplyError("it must return text")
            shelf.keep(key, text, 2 * len(text))
        texts[at] = text
    return Rewrite(texts)
