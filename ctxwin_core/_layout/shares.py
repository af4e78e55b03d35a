"""This module says how much of the budget the outline, the summary and recall may use."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from .._notes.quotes import NOTE_TOKENS
from .layouts import Layouts

_NOTES_SHARE = 0.6
_OUTLINE_SHARE = 0.45
# The outline is this small with `max_turns`, and where recall needs the rest of the notes' share.
_SMALL_OUTLINE_SHARE, _SMALL_OUTLINE_CAP, _LEAST_OUTLINE = 0.14, 800, 64
_SAFE_OUTLINE = 150
# Recall is paid for in full on every turn, while the rest of the prompt is cached. So it grows slowly.
_RECALL_CAP, _LEAST_VALUES = 1_400, 120
_LEAST_USEFUL = NOTE_TOKENS + 8


class Shares(NamedTuple):
    """The tokens that are set aside for each kind of note."""

    anchors: int
    summary: int
    recall: int

    def within(self, tokens: int) -> Shares:
        """Recall gives way first, then the summary."""
        shares = []
        for share in self:
            shares.append(min(share, tokens) if min(share, tokens) >= _LEAST_USEFUL else 0)
            tokens -= shares[-1]
        return Shares(*shares)


class WantedNotes(NamedTuple):
    """The kinds of note that the options ask for."""

    anchors: bool
    summary_tokens: int
    recall: bool
    is_brief: bool = False
    """The caller limits the turns, so the outline must not bring them all back."""


class Allowance(NamedTuple):
    """The most that each note of one request may take, and the most that all may."""

    most: Shares
    total: int
    for_words: int
    """How much of the outline's share the user's words may fill. Only a work log takes room from recall."""
    least_outline: int
    """The outline's share when it is needed only for the profile, or for statements in shortened messages."""

    def shares(self, outline: int) -> Shares:
        """The shares when the outline needs so many tokens."""
        return self.most._replace(anchors=min(self.most.anchors, outline)).within(self.total)


@lru_cache(maxsize=256)
def full_shares(budget: int, wanted: WantedNotes) -> Shares:
    least, most = least_outline(budget), int(budget * _NOTES_SHARE)
    summary = wanted.summary_tokens and wanted.summary_tokens + NOTE_TOKENS
    recall = max(0, min(most - least - summary, max(_RECALL_CAP, budget // 32))) * wanted.recall
    outline = least if wanted.is_brief else max(least, min(int(budget * _OUTLINE_SHARE), most - summary - recall))
    return Shares(outline * wanted.anchors, summary, recall).within(most)


def allowance_for(layouts: Layouts, budget: int, room: int, wanted: WantedNotes, carried: int) -> Allowance:
    """`room` is the budget less the system prompt, the tools and whatever else every layout is sent with.

    `carried` is what the outline needs if no turn goes.
    """
    cutter, ledger = layouts.cutter, layouts.ledger
    # Coarse steps, so that a system prompt of varying size does not change the notes.
    base = budget
    while base > max(room, 0) * 1.1:
        base = base * 3 // 4
    outline, summary, recall = full = full_shares(base, wanted)
    least = min(outline, least_outline(base))
    with_work = outline if wanted.is_brief or not outline else max(outline, int(base * _OUTLINE_SHARE))

    # Recall cannot quote more than has been said.
    said = ledger.originals.tokens[max(0, cutter.question) + (cutter.question in ledger.transcript.old_notes)]
    most = said * 5 // 4 + 2 * NOTE_TOKENS if said else 0
    recall, least = min(recall, most), min(least, most) if cutter.newest <= cutter.question + 1 else least

    stubbed = room + 1 if layouts.hides_turns else cutter.size_with_stubs(room) + layouts.pin_tokens
    needs_anchors = ledger.needs_anchors
    if stubbed + (min(with_work, carried) + summary) * needs_anchors <= room:
        # Stubs are enough, so no turn goes for the sake of notes, and there is little to quote but exact values.
        hides_words = bool(
            ledger.transcript.old_notes or ledger.config.shrinking.max_message_tokens or needs_anchors
        )
        if layouts.uncut.tokens > room and not hides_words:
            recall = min(recall, max(recall // 4, _LEAST_VALUES))
        return Allowance(
            Shares(with_work * hides_words, summary * needs_anchors, recall), room - stubbed, outline, least
        )
    spare, previous = room - layouts.required, layouts.previous_turn()
    if spare >= ledger.sizes.stubbed_tokens(previous) + least + summary:
        # A follow-up needs the last exchange more than it needs recall.
        is_small = (
            ledger.sizes.whole_tokens(previous) + least + summary <= spare
            and ledger.sizes.whole_tokens(previous) <= room // 2
        )
        spare -= ledger.sizes.whole_tokens(previous) if is_small else ledger.sizes.stubbed_tokens(previous)
    elif spare < min(least, _SAFE_OUTLINE):
        # The newest result must be shortened, or must be for the sake of what may never be forgotten.
        slack = spare + layouts.most_saved()
        spare = slack // 3 if spare < 0 else max(spare, min(least, _SAFE_OUTLINE, slack // 4))
    total = min(spare, sum(full))
    most_outline = min(with_work, max(least, total - summary))
    return Allowance(Shares(most_outline, summary, recall), total, min(outline, most_outline), least)


def least_outline(budget: int) -> int:
    least = max(int(budget * _SMALL_OUTLINE_SHARE), min(_LEAST_OUTLINE, budget // 4))
    return min(least, max(_SMALL_OUTLINE_CAP, budget // 25))
