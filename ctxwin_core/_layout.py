"""One candidate window: the cut, plus the shortening that is needed when a cut is not enough."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._cut import Cutter, Span
from ._ledger import Entry, Ledger
from ._message import Edit, Message
from ._shorten import Shrinker
from ._steps import TURN

# When the newest step must be shortened anyway, the history before it keeps this share of the room.
_HISTORY_SHARE = 0.25
# Below this, what is left of a shortened turn is not worth sending.
_LEAST_TURN = 128


class Layout(NamedTuple):
    spans: tuple[Span, ...]
    stubs_before: int
    shortened: Mapping[int, Edit]
    tokens: int


class Layouts:
    """The windows that one history can give."""

    def __init__(self, ledger: Ledger, history: Sequence[Any], max_turns: int | None, first_turns: int) -> None:
        self.ledger = ledger
        self.history = history
        self.cutter = Cutter(ledger, max_turns, first_turns)
        self._shrinker = Shrinker(ledger.shape.counter, ledger.shape.keep)
        self.uncut = self._layout(self.cutter.uncut(), 0)

    def within(self, room: int, budget: int, may_shorten_question: bool) -> Layout:
        """The best layout in `room` tokens, or the smallest there is if none fits."""
        cutter = self.cutter
        if self.uncut.tokens <= room:
            return self.uncut
        if cutter.required <= room:
            layout = self._layout(*cutter.cut(room, budget))
            return self._with_previous_turn(layout, room) or layout

        positions = {*range(cutter.newest, cutter.end), cutter.question} - {-1}
        messages = self._messages(positions if may_shorten_question else positions - {cutter.question}, 0)
        spare = max(0, room - cutter.required + self._shrinker.most_saved(messages))
        layout = self._layout(*cutter.cut(cutter.required + int(spare * _HISTORY_SHARE), budget))
        return self._shrunk(layout, messages, layout.tokens - room)

    def changes(self, layout: Layout) -> Iterator[tuple[Entry, Edit | None]]:
        """The entries among the layout's positions, in order, each with the edit that makes it smaller."""
        for start, stop in layout.spans:
            entries = self.ledger.entries_in(start, stop)
            if layout.shortened:
                plain = {at: _plain_entry(at) for at in layout.shortened if start <= at < stop}
                entries = sorted({**plain, **{entry.position: entry for entry in entries}}.values())
            for entry in entries:
                yield entry, layout.shortened.get(entry.position) or _edit_of(entry, layout.stubs_before)

    def render(self, layout: Layout) -> list[Any]:
        """The caller's own messages, with copies only where the layout changes one."""
        format, history = self.ledger.shape.format, self.history
        sent: list[Any] = []
        changes = self.changes(layout)
        change = next(changes, None)
        for start, stop in layout.spans:
            while change and change[0].position < stop:
                entry, edit = change
                sent += history[start : entry.position]
                start, change = entry.position + 1, next(changes, None)
                if not entry.omitted:
                    message = history[entry.source]
                    message = format.edit(message, entry.repair) if entry.repair else message
                    sent.append(format.edit(message, edit) if edit else message)
            sent += history[start:stop]
        return sent

    def tokens_at(self, layout: Layout, position: int) -> int:
        """The size of a message that is no stub, as the layout sends it."""
        if edit := layout.shortened.get(position):
            return self.ledger.shape.counter.message(self._original(position).edited(edit))
        return self.cutter.full((position, position + 1))

    def _layout(self, spans: Iterable[Span], stubs_before: int) -> Layout:
        full, lean = self.ledger.full, self.ledger.lean
        kept, tokens = tuple(span for span in spans if span[0] < span[1]), 0
        for start, stop in kept:
            line = min(max(start, stubs_before), stop)
            tokens += lean[line] - lean[start] + full[stop] - full[line]
        return Layout(kept, stubs_before, {}, tokens)

    def _with_previous_turn(self, layout: Layout, room: int) -> Layout | None:
        """A follow-up makes no sense alone, so a previous turn that is too large is sent shortened."""
        cutter, share = self.cutter, room // 2
        turn = self.ledger.marks.rfind(TURN, 0, max(cutter.question, 0))
        is_sent = any(start <= turn < stop for start, stop in layout.spans)
        if turn < cutter.floor or is_sent or share < _LEAST_TURN or layout.tokens > room - share:
            return None
        ends = {cutter.step_at(turn), cutter.step_at(cutter.question - 1)}
        wider = self._layout(sorted({*layout.spans, *ends}), layout.stubs_before)
        messages = self._messages({at for span in ends for at in range(*span)}, layout.stubs_before)
        shrunk = self._shrunk(wider, messages, wider.tokens - layout.tokens - share)
        return shrunk if shrunk.tokens <= room else None

    def _shrunk(self, layout: Layout, messages: Mapping[int, Message], excess: int) -> Layout:
        counter, originals = self.ledger.shape.counter, {at: self._original(at) for at in messages}
        tokens, shortened = layout.tokens, {}
        for at, edit in self._shrinker.shrink(messages, originals, excess).items():
            tokens += counter.message(messages[at].edited(edit)) - counter.message(messages[at])
            earlier = _edit_of(self._entry(at), layout.stubs_before)
            shortened[at] = Edit({**(earlier.bodies if earlier else {}), **edit.bodies})
        return layout._replace(shortened=shortened, tokens=tokens)

    def _messages(self, positions: Iterable[int], stubs_before: int) -> dict[int, Message]:
        """The messages at these positions as they would be sent."""
        messages = {}
        for entry in map(self._entry, positions):
            if not entry.omitted:
                message, edit = self._original(entry.position), _edit_of(entry, stubs_before)
                messages[entry.position] = message.edited(edit) if edit else message
        return messages

    def _original(self, position: int) -> Message:
        entry = self._entry(position)
        message = self.ledger.shape.format.describe(self.history[entry.source])
        return message.edited(entry.repair) if entry.repair else message

    def _entry(self, position: int) -> Entry:
        return next(iter(self.ledger.entries_in(position, position + 1)), _plain_entry(position))


def _plain_entry(position: int) -> Entry:
    return Entry(position, position, False, None, "", None, None, False)


def _edit_of(entry: Entry, stubs_before: int) -> Edit | None:
    return (entry.position < stubs_before and entry.stubbed) or entry.capped
