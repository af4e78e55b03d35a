"""The newest Claude models bind a thinking block to everything that was sent before it."""

from __future__ import annotations

from typing import Any

from ._layout import Layout, Layouts

BETA = "thinking-binding-controls-2026-08-01"


def with_drop_block(thinking: Any) -> dict[str, Any]:
    """Anthropic's `thinking` setting, changed to drop a block that no longer matches instead of refusing it."""
    return {"type": "adaptive", **(thinking or {}), "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def has_running_thinking(layouts: Layouts, layout: Layout) -> bool:
    question = layouts.cutter.question
    return any(entry.has_reasoning and entry.position > question for entry, _ in layouts.changes(layout))


def extends(now: tuple[Layouts, Layout], before: tuple[Layouts, Layout]) -> bool:
    """Whether a layout only adds messages to an earlier one."""
    end = before[0].cutter.end
    spans = tuple((start, min(stop, end)) for start, stop in now[1].spans if start < end)
    changes = [change for change in now[0].changes(now[1]) if change[0].position < end]
    return spans == before[1].spans and changes == list(before[0].changes(before[1]))
