"""Token sums and legal cuts of one conversation, brought up to date from its new messages alone.

A ledger is a cache: it is a function of the history and of the `Shape`, and holds no native message.
Positions count from the first message after the system prompt.
"""

from __future__ import annotations

import copy
import logging
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ._counter import Counter, is_plain
from ._errors import MessageError
from ._message import ROLES, Edit, Format, Message, describe
from ._options import Keep
from ._shorten import Shrinker, stub
from ._steps import FINISHED, STEP, TURN, Slot, arrange, omit_finished_tool_steps

_BYTES_A_MESSAGE = 450
_ROLE_CODES = {role: code for code, role in enumerate(ROLES)}
_log = logging.getLogger("ctxwin")


class Shape(NamedTuple):
    """Everything but the history that decides what a ledger holds."""

    format: Format
    counter: Counter
    drop_tool_steps: bool
    max_message_tokens: int | None
    shorten_question: bool
    keep: Keep


class Entry(NamedTuple):
    """A position that may be sent as something other than the caller's message at the same place."""

    position: int
    source: int
    omitted: bool
    repair: Edit | None
    reason: str
    """Why it is omitted or repaired."""
    capped: Edit | None
    stubbed: Edit | None
    has_reasoning: bool

    @property
    def is_broken(self) -> bool:
        return self.reason not in ("", FINISHED)


class Ledger:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.snapshots: list[object] = []
        self.marks = bytearray()
        self.roles = bytearray()
        self.plain = bytearray()
        # Running sums: tokens as given, as sent, as sent with results stubbed, and bytes held.
        self.given = array("q", [0])
        self.full = array("q", [0])
        self.lean = array("q", [0])
        self.held = array("q", [0])
        self.entries: list[Entry] = []

    def __len__(self) -> int:
        return len(self.marks)

    def fork(self) -> Ledger:
        twin = Ledger(self.shape)
        vars(twin).update({name: copy.copy(column) for name, column in vars(self).items() if name != "shape"})
        return twin

    def entries_in(self, start: int, stop: int) -> list[Entry]:
        return self.entries[bisect_left(self.entries, (start,)) : bisect_left(self.entries, (stop,))]

    def update(self, history: Sequence[Any], unchanged: int, offset: int) -> None:
        """Follow `history`, whose first `unchanged` messages are the ones already read.

        Messages stream through one at a time, which spares the garbage collector on a long first call.
        After an error the ledger is unusable.
        """
        if unchanged == len(history) == len(self):
            return
        # Under these options a turn costs less once it is finished, so it is read again whole.
        by_turn = self.shape.drop_tool_steps or self.shape.max_message_tokens
        start = max(0, self.marks.rfind(TURN, 0, unchanged))
        start = start if by_turn else max(start, self.marks.rfind(STEP, start, unchanged))
        self._truncate(start)
        del self.snapshots[unchanged:]

        slots: Iterable[Slot] = arrange(self._read(history, start, offset), start, offset)
        question = None
        if by_turn:
            slots = list(slots)
            question = next((slot for slot in reversed(slots) if slot.mark == TURN), None)
            if self.shape.drop_tool_steps:
                omit_finished_tool_steps(slots)
        for slot in slots:
            self._append(slot, slot is question)
        if broken := [entry.source for entry in self.entries_in(unchanged, len(self)) if entry.is_broken]:
            _log.warning(
                "Repaired broken tool pairs in %d messages, from index %d.", len(broken), offset + broken[0]
            )

    def _read(self, history: Sequence[Any], start: int, offset: int) -> Iterator[Message]:
        """Describe the messages from `start`, and record what does not depend on their neighbours."""
        format, count = self.shape.format, self.shape.counter.message
        for position in range(start, len(history)):
            native = history[position]
            message = describe(format, native, offset + position)
            if position == len(self.snapshots):
                try:
                    self.snapshots.append(format.snapshot(native))
                except ValueError as error:
                    raise MessageError(offset + position, str(error)) from error
            self.roles.append(_ROLE_CODES[message.role])
            self.plain.append(is_plain(message))
            self.given.append(self.given[-1] + count(message))
            self.held.append(self.held[-1] + _bytes_held(message))
            yield message

    def _append(self, slot: Slot, is_question: bool) -> None:
        shape, message, position = self.shape, slot.message, len(self.marks)
        counter, cap = shape.counter, shape.max_message_tokens
        full = self.given[slot.source + 1] - self.given[slot.source]
        if slot.omitted or slot.repair:
            full = 0 if slot.omitted else counter.message(message)
        capped = stubbed = None
        if cap and full > cap and (shape.shorten_question or not is_question):
            alone = {0: message}
            if capped := Shrinker(counter, shape.keep).shrink(alone, alone, full - cap).get(0):
                full = counter.message(message.edited(capped))
        lean = full
        if slot.is_result and not slot.omitted and (stubbed := _stubs(message, capped, counter)):
            lean = counter.message(message.edited(stubbed))

        self.marks.append(slot.mark)
        self.full.append(self.full[-1] + full)
        self.lean.append(self.lean[-1] + lean)
        reasons = message.reasoning is not None
        if slot.reason or capped or stubbed or reasons or slot.source != position:
            self.entries.append(
                Entry(position, slot.source, slot.omitted, slot.repair, slot.reason, capped, stubbed, reasons)
            )

    def _truncate(self, length: int) -> None:
        for column in (self.marks, self.roles, self.plain):
            del column[length:]
        for sums in (self.given, self.full, self.lean, self.held):
            del sums[length + 1 :]
        del self.entries[bisect_left(self.entries, (length,)) :]


def _stubs(message: Message, capped: Edit | None, counter: Counter) -> Edit | None:
    """Replace each result that is clearly larger than its stub."""
    sent = message.edited(capped) if capped else message
    stubs = {}
    for at, body in enumerate(message.bodies):
        if body.answers is not None or not message.is_result:
            short = stub(body)
            if counter.body(sent.bodies[at]) > 2 * counter.body(short):
                stubs[at] = short
    return Edit({**(capped.bodies if capped else {}), **stubs}) if stubs else None


def _bytes_held(message: Message) -> int:
    held = _BYTES_A_MESSAGE + message.sealed + len(message.other) + len(message.reasoning or "")
    for body in message.bodies:
        held += len(body.text) * (1 if body.text.isascii() else 2)
        for media in body.media:
            held += len(media.data or "")
    for call in message.calls:
        held += _BYTES_A_MESSAGE + len(call.arguments)
    return held
