"""The newest Claude models bind a thinking block to everything that was sent before it."""

from __future__ import annotations

from typing import Any, NamedTuple

from ._expiry import NEVER
from ._folds.shelf import Desk
from ._frame import Frame
from ._ledger import Ledger
from ._models import binds_thinking
from ._placing import Placed, place
from ._reduce import CONDENSED, REPEATED

BETA = "thinking-binding-controls-2026-08-01"


def with_drop_block(thinking: Any) -> dict[str, Any]:
    """Anthropic's `thinking` setting, changed to drop a block that no longer matches instead of refusing it."""
    return {"type": "adaptive", **(thinking or {}), "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


class Shedding(NamedTuple):
    is_on: bool
    is_new: bool
    """The request before this one still had the thinking of finished turns."""


def shedding(frame: Frame, desk: Desk) -> Shedding:
    """Finished turns keep their thinking only while the log is sent exactly as it is."""
    if not binds_thinking(frame.request.options.get("model")):
        return Shedding(False, False)
    with frame.ledger(desk) as ledger:
        if _is_as_is(frame, placed := place(frame, ledger, len(ledger))):
            return Shedding(False, False)
        cutter = placed.layouts.cutter
        has_thinking = any(entry.has_reasoning for entry in ledger.entries_in(0, max(0, cutter.question)))
        return Shedding(True, has_thinking and _is_as_is(frame, place(frame, ledger, cutter.newest)))


def has_running_thinking(placed: Placed) -> bool:
    question, changes = placed.layouts.cutter.question, placed.layouts.changes(placed.layout)
    return any(entry.has_reasoning and entry.position > question for entry, _ in changes)


def may_have_changed(frame: Frame, ledger: Ledger) -> bool:
    """Whether time or later messages changed earlier ones. The log does not tell if the last request saw that."""
    has_expired = len(frame.system) < frame.offset or min(ledger.deadlines.values(), default=NEVER) <= frame.now
    return has_expired or any(ledger.entry(at).why_smaller in (REPEATED, CONDENSED) for at in ledger.rewrites)


def extends(now: Placed, before: Placed) -> bool:
    """Whether a layout only adds messages to an earlier one."""
    end = before.layouts.cutter.end
    spans = tuple((start, min(stop, end)) for start, stop in now.layout.spans if start < end)
    changes = [change for change in now.layouts.changes(now.layout) if change[0].position < end]
    return spans == before.layout.spans and changes == list(before.layouts.changes(before.layout))


def _is_as_is(frame: Frame, placed: Placed) -> bool:
    changes = placed.layouts.changes(placed.layout)
    is_edited = any(edit or entry.repair or entry.omitted for entry, edit in changes)
    # What is compressed is known only later.
    is_edited = is_edited or frame.compresses or len(frame.system) < frame.offset
    return placed.layout.spans == ((0, placed.layouts.cutter.end),) and not (is_edited or frame.facts)
