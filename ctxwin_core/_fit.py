"""One fit: the fixed order of steps from a log to a window.

1. Bring the conversation's ledger up to date, and compress what may be.
2. Set the notes' shares aside, and lay the history out in the rest.
3. Bring the summary and the profile up to the cut, and fill the notes from what the layout hides.
4. Put it all together, and report.
"""

from __future__ import annotations

from typing import Any

from ._assembly import Assembly
from ._errors import BoundThinkingError
from ._folds.folded import NOTHING_FOLDED, Folded
from ._folds.shelf import Desk
from ._frame import Frame
from ._placing import Placed, place, refusal
from ._plan import Plan
from ._remember.note_writer import NO_NOTE, Note, NoteWriter, hidden_by
from ._remember.shares import Shares
from ._report import Fitted
from ._thinking import extends, has_running_thinking, may_have_changed, shedding


def fit(frame: Frame, desk: Desk) -> Plan[Fitted[Any]]:
    options, sheds = frame.request.options, shedding(frame, desk)
    with frame.ledger(desk, sheds_reasoning=sheds.is_on) as ledger:
        if frame.compresses:
            from ._compress import compress

            yield from compress(frame, ledger, desk)
        placed = place(frame, ledger, len(ledger))
        if placed.tokens > frame.limit and not frame.is_empty:
            raise refusal(frame, placed, placed.tokens + frame.facts)
        folded = NOTHING_FOLDED
        if "summarizer" in options or "extractor" in options:
            placed, folded = yield from _fold(frame, desk, placed)

        writer, shares = NoteWriter(ledger, options, desk), placed.shares
        while True:
            assembly = Assembly(frame, placed, *(yield from _notes(frame, writer, placed, shares, folded)))
            if (excess := assembly.tokens - frame.limit) <= 0 or frame.is_empty:
                break
            if not sum(shares):
                raise refusal(frame, placed, assembly.tokens)
            # The counter gave more for the whole than for its parts.
            shares = shares.within(min(sum(shares) * 3 // 4, sum(shares) - excess))

        may_be_stale = sheds.is_on and has_running_thinking(placed)
        if may_be_stale and not options.get("drop_block"):
            # The request before this one was the log up to its newest step.
            before = place(frame, ledger, placed.layouts.cutter.newest)
            notes_before = yield from _notes(frame, writer, before, before.shares, folded)
            if (
                sheds.is_new
                or may_have_changed(frame, ledger)
                or notes_before != assembly.notes
                or not extends(placed, before)
            ):
                raise BoundThinkingError
            may_be_stale = False
        return assembly.fitted(folded.backlog, desk.problems, may_be_stale)


def _fold(frame: Frame, desk: Desk, placed: Placed) -> Plan[tuple[Placed, Folded]]:
    from ._folds.folder import Folder

    request = frame.request
    folder = Folder(request.options, request.counter, frame.budget.tokens, desk, placed.layouts)
    folded = yield from folder.fold(placed.layout, frame.wanted, frame.limit - frame.fixed)
    layout = yield from folder.with_summarized_messages(placed.layout)
    change = 0 if request.counts_whole else layout.tokens - placed.layout.tokens
    return placed._replace(layout=layout, tokens=placed.tokens + change), folded


def _notes(
    frame: Frame, writer: NoteWriter, placed: Placed, shares: Shares, folded: Folded
) -> Plan[tuple[Note, Note]]:
    layouts, layout = placed.layouts, placed.layout
    ledger, question = layouts.ledger, layouts.cutter.question
    hidden = hidden_by(layouts, layout)
    if not (hidden.limit or ledger.old_notes or frame.facts or folded.summary):
        return NO_NOTE, NO_NOTE
    _, last = layouts.carriers(layout, frame.length)
    if last < 0 and not frame.facts:
        shares = shares.within(sum(shares) - frame.exchange)
    remembered = anchored = writer.remembered(hidden, shares, folded.summary, folded.profile)

    share = shares.recall
    if share and question + 1 < layouts.cutter.end:
        # Recall sees the window as it was when the question came, so it holds still through a tool loop.
        asked = place(frame, ledger, question + 1)
        if (hidden_then := hidden_by(asked.layouts, asked.layout)).limit:
            hidden, share = hidden_then, min(share, asked.shares.recall)
            anchored = writer.remembered(hidden, asked.shares, "", {})
    carrier = layouts.words_at(layout, last) if last >= 0 else ""
    return remembered, (yield from writer.recalled(question, hidden, share, carrier, anchored.quotes))
