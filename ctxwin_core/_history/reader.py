"""The reader brings a ledger up to date with a history, starting at the first step that may have changed.

Messages are read in batches and stored a column at a time, which keeps a long first call fast and small.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from sys import getsizeof
from typing import Any, NamedTuple

from .._counting.counter import is_plain
from .._errors import MessageError
from .._messages.expiry import NEVER
from .._messages.message import MAX_CHARACTERS, OBSERVATION, Edit, Format, Message, Role, describe
from .._notes.markup import take_off
from .._runtime.memory import deep_size
from .._shrinking.outcomes import Outcome, outcome_of
from .._shrinking.reduce import Rewrite, reduced
from .ledger import Ledger
from .steps import (
    MARKED,
    NOTED,
    Slot,
    arrange,
    omit_finished_tool_steps,
    shed_finished_reasoning,
    without_expired_turns,
)
from .structure import ASIDE, BOUNDARY_BEFORE, TURN
from .ties import tied
from .transcript import Action
from .treatments import Entry

_BYTES_A_ROW = 130
_BYTES_AN_ACTION = 1_000
_BATCH = 256
NOT_PLAIN = ("<", OBSERVATION)
_log = logging.getLogger("ctxwin")


class _Row(NamedTuple):
    """What the ledger stores for every position."""

    boundary: int
    is_result: bool
    tokens: int
    stubbed_tokens: int
    words: str
    output: str
    name: str
    date: str


class LedgerReader:
    """Reads one history into its ledger. After an error the ledger is unusable."""

    def __init__(self, ledger: Ledger, history: Sequence[Any], offset: int) -> None:
        """`offset` is the index in the caller's log at which the history starts."""
        self._ledger, self._history, self._offset = ledger, history, offset
        self._config, self._request = ledger.config, ""

    def update(self, unchanged: int, chosen: frozenset[int], now: float) -> None:
        """The first `unchanged` messages have been read already. `chosen` has the positions that `pin` chose."""
        ledger, treatments = self._ledger, self._ledger.treatments
        (chosen_before, then), ledger.read_with = ledger.read_with, (chosen, now)
        lapsed = [at for at, deadline in treatments.deadlines.items() if (deadline <= now) != (deadline <= then)]
        unchanged = min([unchanged, *(chosen ^ chosen_before), *lapsed])
        if unchanged == len(self._history) == len(ledger):
            return
        if treatments.rewrites and (unchanged < len(ledger) or treatments.waits):
            # Rewrites go by position, and both an edit and a late result may move other messages.
            start = self._settled_before(unchanged, by_turn=False)
            treatments.rewrites = {at: rewrite for at, rewrite in treatments.rewrites.items() if at < start}
        self._read_from(unchanged)
        if broken := [entry.source for entry in treatments.entries_in(unchanged, len(ledger)) if entry.is_broken]:
            _log.warning(
                "Repaired broken tool pairs in %d messages, from index %d.", len(broken), self._offset + broken[0]
            )

    def rewrite(self, rewrites: dict[int, Rewrite]) -> None:
        """Read again whatever these compressions change."""
        earlier, self._ledger.treatments.rewrites = self._ledger.treatments.rewrites, rewrites
        if changed := [at for at in earlier.keys() | rewrites.keys() if earlier.get(at) is not rewrites.get(at)]:
            self._read_from(min(changed))

    def _read_from(self, unchanged: int) -> None:
        ledger, config, rules = self._ledger, self._config, self._config.shrinking
        # Under these options a turn costs less once it is finished, so it is then read again whole.
        by_turn = config.drop_tool_steps or config.sheds_reasoning or rules.max_message_tokens or rules.tidies
        start = self._settled_before(unchanged, by_turn=bool(by_turn))
        ledger.truncate(start)
        del ledger.originals.snapshots[unchanged:]
        self._request = ledger.transcript.words[turn] if (turn := ledger.structure.last_turn()) >= 0 else ""

        if not (by_turn or ledger.treatments.rewrites):
            start += self._skim_plain_talk(start)
        if start == len(self._history):
            return
        slots: Iterable[Slot] = without_expired_turns(
            arrange(
                self._described(start),
                (start, len(self._history)),
                self._offset,
                config.may_end_open,
                ledger.read_with[1],
                {key for _, key in ledger.treatments.opened},
            )
        )
        slots = tied(slots, ledger.structure, ledger.treatments)
        question = None
        if by_turn:
            slots = list(slots)
            question = next((slot for slot in reversed(slots) if slot.boundary == TURN), None)
            if config.drop_tool_steps:
                omit_finished_tool_steps(slots)
            if config.sheds_reasoning:
                shed_finished_reasoning(slots)
        rows = (self._row(slot, position, slot is question) for position, slot in enumerate(slots, start))
        while batch := list(islice(rows, _BATCH)):
            self._store(*zip(*batch, strict=True))

    def _settled_before(self, unchanged: int, *, by_turn: bool) -> int:
        """The position from which to read again. Nothing before it depends on a message from `unchanged` on."""
        structure, treatments = self._ledger.structure, self._ledger.treatments
        waits = treatments.waits.items()
        changed = min([unchanged, *(at for at, wait in waits if wait.last_seen >= unchanged)])
        while True:
            turn = max(0, structure.last_turn(0, changed))
            start = changed if self._follows_finished_step(changed) else structure.settled_before(changed)
            if start > turn and (by_turn or turn in treatments.deadlines) and self._turn_may_end(changed):
                start = turn
            # Reading cannot start between a call and a result that was moved up to it.
            if (changed := next((at for at, wait in waits if at < start <= wait.last_result), -1)) < 0:
                return start

    def _follows_finished_step(self, position: int) -> bool:
        """Whether the first new message is a reply after results, to whose step nothing can then be added."""
        ledger, history = self._ledger, self._history
        if not 0 < position == len(ledger) < len(history) or self._config.may_end_open:
            return False
        if not ledger.structure.is_result(position - 1):
            return False
        return describe(self._config.format, history[position], self._offset + position).role == "assistant"

    def _store(self, *columns: Iterable[Any]) -> None:
        """The columns are the fields of `_Row`."""
        self._ledger.structure.extend(*columns[:2])
        self._ledger.sizes.extend(*columns[2:4])
        self._ledger.transcript.extend(*columns[4:])

    def _turn_may_end(self, unchanged: int) -> bool:
        """Whether another turn followed the one that `unchanged` lies in, or may now."""
        history, format = self._history, self._config.format
        new = (describe(format, history[at], self._offset + at) for at in range(unchanged, len(history)))
        speaks = (message.role == "user" and (message.has_own_words or not message.is_result) for message in new)
        return self._ledger.structure.first_turn(unchanged) >= 0 or any(speaks)

    def _skim_plain_talk(self, start: int) -> int:
        """Store the run of text-only messages at `start`, and give its length.

        Such a message needs no description, pairing or treatment, so skipping those is several times faster.
        The run's last message is left out if another follows, because that can change what it is.
        """
        history, counter, originals = self._history, self._config.counter, self._ledger.originals
        stop = min([len(history), *(at for at in self._ledger.read_with[0] if at >= start)])
        roles, texts = plain_talk(self._config.format, history[start:stop])
        if start + len(texts) < len(history):
            del roles[-1:], texts[-1:]
        if not texts:
            return 0
        originals.snapshots += map(self._snapshot, range(len(originals.snapshots), start + len(texts)))
        tokens, blank = list(map(counter.framing.__add__, counter.texts(texts))), [""] * len(texts)
        # Such messages have snapshots of one shape, so the last two stand for them all.
        sample = originals.snapshots[start : start + len(texts)][-2:]
        fixed = _BYTES_A_ROW + max(0, deep_size(*sample) - sum(map(getsizeof, texts[-2:]))) // len(sample)
        held = map(fixed.__add__, map(str.__sizeof__, texts))
        originals.extend(roles, [True] * len(texts), tokens, held)
        self._store(map(BOUNDARY_BEFORE.get, roles), bytes(len(texts)), tokens, tokens, texts, blank, blank, blank)
        return len(texts)

    def _snapshot(self, position: int) -> object:
        try:
            return self._config.format.snapshot(self._history[position])
        except ValueError as error:
            raise MessageError(self._offset + position, str(error)) from error

    def _described(self, start: int) -> Iterator[Message]:
        """Describe the messages from `start`, and record what does not depend on their neighbours."""
        history, originals, chosen = self._history, self._ledger.originals, self._ledger.read_with[0]
        format, count = self._config.format, self._config.counter.message
        for first in range(start, len(history), _BATCH):
            positions = range(first, min(first + _BATCH, len(history)))
            batch = [describe(format, history[at], self._offset + at) for at in positions]
            originals.snapshots += map(self._snapshot, range(len(originals.snapshots), positions.stop))
            roles = [message.role for message in batch]
            held = map(_bytes_held, batch, originals.snapshots[first : positions.stop])
            originals.extend(roles, map(is_plain, batch), map(count, batch), held)
            for position, message in enumerate(batch, first):
                yield message._replace(pinned=True) if position in chosen else message

    def _row(self, slot: Slot, position: int, is_question: bool) -> _Row:
        """Record the treatment that a slot needs, if any, and give the rest of what is stored of it."""
        rules, treatments, message = self._config.shrinking, self._ledger.treatments, slot.message
        tokens = self._ledger.originals.tokens_at(slot.source)
        if slot.boundary == TURN and message.bodies[0].text.startswith("<"):
            message = self._without_notes(slot, position)
        if message.is_marked and not (slot.repair or slot.omitted):
            slot.repair, slot.reason = Edit({}), MARKED
        if slot.omitted or slot.repair:
            tokens = 0 if slot.omitted else rules.counter.message(message)
        if slot.boundary == TURN:
            self._request = message.bodies[-1].text
        outcomes = self._record_outcomes(slot, position) if slot.is_result else ()
        stubbed_tokens, smaller, why, stubbed, rewrite = tokens, None, "", None, treatments.rewrites.get(position)
        may_shrink = slot.is_result or rules.max_message_tokens or rules.tidies or rewrite
        if may_shrink and not (slot.omitted or slot.pinned or slot.is_expired):
            tokens, stubbed_tokens, smaller, why, stubbed = reduced(
                rules, message, tokens, rewrite, outcomes=outcomes, request=self._request, is_question=is_question
            )

        if slot.expires != NEVER:
            treatments.deadlines[position] = slot.expires
        if slot.wait:
            treatments.waits[position] = slot.wait
        if slot.pinned:
            treatments.pinned.append(position)
        reasons = message.reasoning is not None
        if slot.reason or smaller or stubbed or reasons or slot.source != position:
            treatments.entries.append(
                Entry(position, slot.source, slot.omitted, slot.repair, slot.reason, smaller, why, stubbed, reasons)
            )
        words, output = _quotable(slot, message)
        name = (slot.answered and slot.message.is_result and slot.answered[-1].name) or message.name
        return _Row(slot.boundary, slot.is_result, tokens, stubbed_tokens, words, output, name, message.date)

    def _record_outcomes(self, slot: Slot, position: int) -> list[Outcome]:
        if slot.omitted or slot.is_expired:
            return []
        outcomes = [outcome_of(body.text, body.is_error) for _, body in slot.message.reducible]
        for call, outcome in zip(slot.answered, outcomes, strict=False):
            if call.name:
                self._ledger.transcript.actions.append(Action(position, call.name, call.arguments, outcome))
        return outcomes

    def _without_notes(self, slot: Slot, position: int) -> Message:
        """A window that is fed back in must not pile up notes. What they quoted is kept for the next."""
        body = slot.message.bodies[0]
        text, notes = (body.text, None) if slot.repair else take_off(body.text, self._config.note_tags)
        if notes:
            self._ledger.transcript.old_notes[position] = notes
            slot.repair, slot.reason = Edit({0: body._replace(text=text)}), NOTED
        return slot.message.edited(slot.repair) if notes and slot.repair else slot.message


def plain_talk(format: Format, messages: Iterable[Any]) -> tuple[list[Role], list[str]]:
    """The roles and texts of the leading messages that are text alone, and have no note or tool output in them."""
    roles, texts = [], []
    for row in map(format.plain, messages):
        if row is None or row[1].startswith(NOT_PLAIN) or len(row[1]) > MAX_CHARACTERS:
            break
        roles.append(row[0])
        texts.append(row[1])
    return roles, texts


def _quotable(slot: Slot, message: Message) -> tuple[str, str]:
    """The speaker's own words, and the results or the call arguments."""
    if slot.is_expired or message.role == "system":
        return "", ""
    if not slot.is_result:
        return message.bodies[-1].text, "\n\n".join([call.arguments for call in message.calls])
    if slot.boundary == ASIDE:
        return message.bodies[-1].text, "\n\n".join(body.text for body in message.bodies[:-1])
    return "", "\n\n".join(body.text for body in message.bodies)


def _bytes_held(message: Message, snapshot: object) -> int:
    """A snapshot keeps every field of the caller's alive, and the transcript has texts that may be copies."""
    if len(message.bodies) == 1 and not message.calls:
        return _BYTES_A_ROW + deep_size(snapshot, message.bodies[0].text)
    texts = [body.text for body in message.bodies] + [call.arguments for call in message.calls]
    joined = sum(map(getsizeof, texts)) if len(message.bodies) > 1 or len(message.calls) > 1 else 0
    return _BYTES_A_ROW + deep_size(snapshot, *texts) + joined + _BYTES_AN_ACTION * len(message.calls)
