"""How much of the budget anchors and recall may use. It never depends on how much they do use."""

from __future__ import annotations

from typing import NamedTuple

from .._layout import Layouts
from .quotes import NOTE_TOKENS

_ANCHORS_SHARE = 0.14
_BOTH_SHARE = 0.58
# Recall is paid for in full on every turn, while the rest of the prompt is cached. So it grows slowly.
_ANCHORS_CAP, _RECALL_CAP = 800, 1_400
_LEAST_ANCHORS, _LEAST_VALUES = 64, 120
_SAFE_ANCHORS = 150
_LEAST_USEFUL = NOTE_TOKENS + 8


class Shares(NamedTuple):
    anchors: int
    recall: int

    def within(self, tokens: int) -> Shares:
        """Recall gives way first."""
        anchors = max(0, min(self.anchors, tokens))
        shares = anchors, min(self.recall, tokens - anchors)
        return Shares(*(share if share >= _LEAST_USEFUL else 0 for share in shares))


def full_shares(budget: int, has_anchors: bool, has_recall: bool) -> Shares:
    anchors = max(int(budget * _ANCHORS_SHARE), min(_LEAST_ANCHORS, budget // 4))
    anchors = min(anchors, max(_ANCHORS_CAP, budget // 25))
    recall = min(int(budget * _BOTH_SHARE) - anchors, max(_RECALL_CAP, budget // 32))
    return Shares(anchors * has_anchors, recall * has_recall).within(budget)


def shares_for(layouts: Layouts, budget: int, room: int, has_anchors: bool, has_recall: bool) -> Shares:
    """`room` is the budget less the system prompt, the tools and whatever else every layout is sent with."""
    cutter, ledger = layouts.cutter, layouts.ledger
    # Coarse steps, so that a system prompt of varying size does not change the notes.
    base = budget
    while base > max(room, 0) * 1.1:
        base = base * 3 // 4
    anchors, recall = full_shares(base, has_anchors, has_recall)

    # Neither can quote more than has been said.
    said = ledger.given[max(0, cutter.question) + (cutter.question in ledger.old_notes)]
    most = said * 5 // 4 + 2 * NOTE_TOKENS if said else 0
    anchors, recall = min(anchors, most), min(recall, most)

    if not layouts.hides_turns and (stubbed := cutter.size_with_stubs(room) + layouts.pin_tokens) <= room:
        # Stubs are enough, so no turn goes for the sake of notes, and there is little to quote but exact values.
        hides_words = bool(ledger.old_notes or ledger.shape.max_message_tokens)
        if layouts.uncut.tokens > room and not hides_words:
            recall = min(recall, max(recall // 4, _LEAST_VALUES))
        return Shares(anchors * hides_words, recall).within(room - stubbed)
    spare, previous = room - layouts.required, layouts.previous_turn()
    if spare >= cutter.lean(previous) + anchors:
        # A follow-up needs the last exchange more than it needs recall.
        is_small = cutter.full(previous) + anchors <= spare and cutter.full(previous) <= room // 2
        spare -= cutter.full(previous) if is_small else cutter.lean(previous)
    elif spare < min(anchors, _SAFE_ANCHORS):
        # The newest result must be shortened, or must be for the sake of what may never be forgotten.
        slack = spare + layouts.most_saved()
        spare = slack // 3 if spare < 0 else max(spare, min(anchors, _SAFE_ANCHORS, slack // 4))
    return Shares(anchors, recall).within(spare)
