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
from functools import partial
from itertools import accumulate
from sys import getsizeof
from typing import Any, NamedTuple, Protocol

from ._counter import Counter, is_plain
from ._errors import MessageError
from ._expiry import NEVER
from ._message import MAX_CHARACTERS, ROLES, Edit, Format, Message, describe
from ._notes import OldNotes, Tag, take_off
from ._options import Keep
from ._reduce import Rewrite, reduced
from ._steps import (
    ASIDE,
    EXPIRED,
    FINISHED,
    JOINED,
    MARKS,
    OBSERVATION,
    SHED,
    STEP,
    TURN,
    Slot,
    arrange,
    omit_finished_tool_steps,
    shed_finished_reasoning,
    without_expired_turns,
)

MARKED = "its mark was removed"
NOTED = "its note from an earlier window was removed"

_BYTES_A_MESSAGE = 400
_LEAST_RUN = 8
_NOT_PLAIN = ("<", OBSERVATION)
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
    note_tags: tuple[Tag, ...]
    """The kinds of note that this window writes, and so takes off the messages that it is given."""
    may_end_open: bool
    references: bool
    lossless: bool
    tidies: bool
    compressor: object
    sheds_reasoning: bool = False


class Derived(Protocol):
    """What others work out from a ledger, and must forget when it does."""

    @property
    def bytes_held(self) -> int: ...

    def truncate(self, ledger: Ledger, length: int) -> None:
        """Called while the ledger still has what goes."""


class Entry(NamedTuple):
    """A position that may be sent as something other than the caller's message at the same place."""

    position: int
    source: int
    omitted: bool = False
    repair: Edit | None = None
    reason: str = ""
    """Why it is omitted or repaired."""
    smaller: Edit | None = None
    why_smaller: str = ""
    stubbed: Edit | None = None
    has_reasoning: bool = False

    @property
    def is_broken(self) -> bool:
        return self.reason not in ("", FINISHED, SHED, MARKED, NOTED, EXPIRED)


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
        # What may be quoted: the speaker's own words, and the results or call arguments.
        self.words: list[str] = []
        self.outputs: list[str] = []
        self.names: list[str] = []
        self.dates: list[str] = []
        self.by_user = bytearray()
        self.pinned: list[int] = []
        self.old_notes: dict[int, OldNotes] = {}
        self.deadlines: dict[int, float] = {}
        """When each message that has a time to live expires."""
        self.rewrites: dict[int, Rewrite] = {}
        self.now = 0.0
        self.derived: Derived | None = None
        self.scopes: frozenset[object] = frozenset()
        self._chosen: frozenset[int] = frozenset()

    def __len__(self) -> int:
        return len(self.marks)

    @property
    def bytes_held(self) -> int:
        return self.held[-1] + (self.derived.bytes_held if self.derived else 0)

    @property
    def needs_anchors(self) -> bool:
        """Whether a fed-back note or a compressor leaves words out, even of a log that is sent whole."""
        return any(notes.remembered for notes in self.old_notes.values()) or any(
            rewrite.texts for rewrite in self.rewrites.values()
        )

    def fork(self) -> Ledger:
        twin = Ledger(self.shape)
        columns = vars(self).keys() - {"shape", "derived"}
        vars(twin).update({name: copy.copy(getattr(self, name)) for name in columns})
        return twin

    def is_result(self, position: int) -> bool:
        return self.marks[position] in (JOINED, ASIDE) and self.roles[position] != _ROLE_CODES["assistant"]

    def entries_in(self, start: int, stop: int) -> list[Entry]:
        return self.entries[bisect_left(self.entries, (start,)) : bisect_left(self.entries, (stop,))]

    def entry(self, position: int) -> Entry:
        return next(iter(self.entries_in(position, position + 1)), Entry(position, position))

    def original(self, history: Sequence[Any], position: int) -> Message:
        """The message at a position, repaired but no smaller."""
        entry = self.entry(position)
        message = self.shape.format.describe(history[entry.source])
        return message.edited(entry.repair) if entry.repair else message

    def update(
        self, history: Sequence[Any], unchanged: int, offset: int, chosen: frozenset[int], now: float
    ) -> None:
        """Follow `history`, whose first `unchanged` messages are the ones already read.

        `chosen` has the positions that the `pin` option pins. After an error the ledger is unusable.
        """
        lapsed = [at for at, deadline in self.deadlines.items() if (deadline <= now) != (deadline <= self.now)]
        unchanged = min([unchanged, *(chosen ^ self._chosen), *lapsed])
        self._chosen, self.now = chosen, now
        if unchanged == len(history) == len(self):
            return
        if self.rewrites and unchanged < len(self):
            # An edit may also move the results of its step.
            start = max(self.marks.rfind(mark, 0, unchanged) for mark in (TURN, STEP))
            self.rewrites = {at: rewrite for at, rewrite in self.rewrites.items() if at < start}
        self._read_from(history, unchanged, offset)
        if broken := [entry.source for entry in self.entries_in(unchanged, len(self)) if entry.is_broken]:
            _log.warning(
                "Repaired broken tool pairs in %d messages, from index %d.", len(broken), offset + broken[0]
            )

    def rewrite(self, history: Sequence[Any], offset: int, rewrites: dict[int, Rewrite]) -> None:
        earlier, self.rewrites = self.rewrites, rewrites
        if changed := [at for at in earlier.keys() | rewrites.keys() if earlier.get(at) is not rewrites.get(at)]:
            self._read_from(history, min(changed), offset)

    def _read_from(self, history: Sequence[Any], unchanged: int, offset: int) -> None:
        """Messages stream through one at a time, which spares the garbage collector on a long first call."""
        shape = self.shape
        # Under these options a turn costs less once it is finished, so it is then read again whole.
        by_turn = shape.drop_tool_steps or shape.max_message_tokens or shape.sheds_reasoning or shape.tidies
        start = max(0, self.marks.rfind(TURN, 0, unchanged))
        step = max(start, self.marks.rfind(STEP, start, unchanged))
        if step > start and not (
            (by_turn or start in self.deadlines) and self._may_end(history, unchanged, offset)
        ):
            start = step
        self._truncate(start)
        del self.snapshots[unchanged:]

        if len(history) - start > _LEAST_RUN and not (by_turn or self.rewrites):
            start += self._read_plain_run(history, start, offset)
        messages = self._read(history, start, offset)
        slots: Iterable[Slot] = without_expired_turns(
            arrange(messages, start, offset, shape.may_end_open, self.now)
        )
        question = None
        if by_turn:
            slots = list(slots)
            question = next((slot for slot in reversed(slots) if slot.mark == TURN), None)
            if shape.drop_tool_steps:
                omit_finished_tool_steps(slots)
            if shape.sheds_reasoning:
                shed_finished_reasoning(slots)
        for slot in slots:
            self._append(slot, slot is question)

    def _may_end(self, history: Sequence[Any], unchanged: int, offset: int) -> bool:
        """Whether another turn followed the one that `unchanged` lies in, or may now."""
        new = (describe(self.shape.format, history[at], offset + at) for at in range(unchanged, len(history)))
        speaks = (message.role == "user" and (message.has_own_words or not message.is_result) for message in new)
        return self.marks.find(TURN, unchanged) >= 0 or any(speaks)

    def _read_plain_run(self, history: Sequence[Any], start: int, offset: int) -> int:
        """Take in the plain talk that follows `start` a column at a time, which is several times faster.

        The run's last message is left to the general path, which knows what a neighbour can do to it.
        """
        format, counter = self.shape.format, self.shape.counter
        stop = min([len(history), *(at for at in self._chosen if at >= start)])
        roles, texts = [], []
        for row in map(format.plain, history[start:stop]):
            if row is None or row[1].startswith(_NOT_PLAIN) or len(row[1]) > MAX_CHARACTERS:
                break
            roles.append(row[0])
            texts.append(row[1])
        del roles[-1:], texts[-1:]
        self.snapshots += map(
            partial(self._snapshot, history, offset), range(len(self.snapshots), start + len(texts))
        )
        tokens = list(map(counter.framing.__add__, counter.texts(texts)))
        for sums in (self.given, self.full, self.lean):
            sums.extend(accumulate(tokens, initial=sums.pop()))
        self.held.extend(
            accumulate(map(_BYTES_A_MESSAGE.__add__, map(str.__sizeof__, texts)), initial=self.held.pop())
        )
        self.marks.extend(map(MARKS.__getitem__, roles))
        self.roles.extend(map(_ROLE_CODES.__getitem__, roles))
        self.by_user.extend(map("user".__eq__, roles))
        self.plain += b"\1" * len(texts)
        self.words += texts
        for column in (self.outputs, self.names, self.dates):
            column += [""] * len(texts)
        return len(texts)

    def _snapshot(self, history: Sequence[Any], offset: int, position: int) -> object:
        try:
            return self.shape.format.snapshot(history[position])
        except ValueError as error:
            raise MessageError(offset + position, str(error)) from error

    def _read(self, history: Sequence[Any], start: int, offset: int) -> Iterator[Message]:
        """Describe the messages from `start`, and record what does not depend on their neighbours."""
        format, count = self.shape.format, self.shape.counter.message
        for position in range(start, len(history)):
            message = describe(format, history[position], offset + position)
            if position == len(self.snapshots):
                self.snapshots.append(self._snapshot(history, offset, position))
            self.roles.append(_ROLE_CODES[message.role])
            self.plain.append(is_plain(message))
            self.given.append(self.given[-1] + count(message))
            self.held.append(self.held[-1] + _bytes_held(message))
            yield message._replace(pinned=True) if position in self._chosen else message

    def _append(self, slot: Slot, is_question: bool) -> None:
        shape, message, position = self.shape, slot.message, len(self.marks)
        full = self.given[slot.source + 1] - self.given[slot.source]
        if slot.mark == TURN and message.bodies[0].text.startswith("<"):
            message = self._without_notes(slot, position)
        if message.is_marked and not (slot.repair or slot.omitted):
            slot.repair, slot.reason = Edit({}), MARKED
        if slot.omitted or slot.repair:
            full = 0 if slot.omitted else shape.counter.message(message)
        lean, smaller, why, stubbed, rewrite = full, None, "", None, self.rewrites.get(position)
        if slot.is_result or shape.max_message_tokens or shape.tidies or rewrite:
            full, lean, smaller, why, stubbed = reduced(shape, slot, message, full, is_question, rewrite)

        if slot.expires != NEVER:
            self.deadlines[position] = slot.expires
        self._append_text(slot, message)
        if slot.pinned:
            self.pinned.append(position)
        self.marks.append(slot.mark)
        self.full.append(self.full[-1] + full)
        self.lean.append(self.lean[-1] + lean)
        reasons = message.reasoning is not None
        if slot.reason or smaller or stubbed or reasons or slot.source != position:
            self.entries.append(
                Entry(position, slot.source, slot.omitted, slot.repair, slot.reason, smaller, why, stubbed, reasons)
            )

    def _without_notes(self, slot: Slot, position: int) -> Message:
        """A window that is fed back in must not pile up notes. What they quoted is kept for the next."""
        body = slot.message.bodies[0]
        text, notes = (body.text, None) if slot.repair else take_off(body.text, self.shape.note_tags)
        if notes:
            self.old_notes[position] = notes
            slot.repair, slot.reason = Edit({0: body._replace(text=text)}), NOTED
        return slot.message.edited(slot.repair) if notes and slot.repair else slot.message

    def _append_text(self, slot: Slot, message: Message) -> None:
        words, output = message.bodies[-1].text, ""
        if slot.is_expired:
            words = ""
        elif slot.is_result:
            output = "\n\n".join(body.text for body in message.bodies[: -1 if slot.mark == ASIDE else None])
            words = words if slot.mark == ASIDE else ""
        elif message.calls:
            output = "\n\n".join(call.arguments for call in message.calls)
        self.words.append("" if message.role == "system" else words)
        self.outputs.append(output)
        self.names.append(slot.tool or message.name)
        self.dates.append(message.date)
        self.by_user.append(slot.mark in (TURN, ASIDE))

    def _truncate(self, length: int) -> None:
        if self.derived:
            self.derived.truncate(self, length)
        for column in (
            self.marks,
            self.roles,
            self.plain,
            self.words,
            self.outputs,
            self.names,
            self.dates,
            self.by_user,
        ):
            del column[length:]
        for sums in (self.given, self.full, self.lean, self.held):
            del sums[length + 1 :]
        del self.entries[bisect_left(self.entries, (length,)) :]
        del self.pinned[bisect_left(self.pinned, length) :]
        self.old_notes = {at: notes for at, notes in self.old_notes.items() if at < length}
        while self.deadlines and next(reversed(self.deadlines)) >= length:
            self.deadlines.popitem()


def _bytes_held(message: Message) -> int:
    held = _BYTES_A_MESSAGE + message.sealed + len(message.other) + len(message.reasoning or "")
    for body in message.bodies:
        held += getsizeof(body.text)
        for media in body.media:
            held += len(media.data or "")
    for call in message.calls:
        held += _BYTES_A_MESSAGE + len(call.arguments)
    return held
