"""What folding gives, and its sizes. Kept apart so that a window with no summarizer loads nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._options import WindowOptions
from .._remember.shares import default_summary_tokens

PROMPT_TOKENS = 300
"""About the size of the default prompts."""
_LEAST_CHUNK = 200


class Folded(NamedTuple):
    summary: str
    profile: Mapping[str, str]
    backlog: int


NOTHING_FOLDED = Folded("", {}, 0)


def summary_tokens(options: WindowOptions, budget: int) -> int:
    if given := options.get("summary_tokens"):
        return given
    return min(default_summary_tokens(budget), max(32, (options.get("summarizer_tokens") or budget) // 4))


def summarizer_tokens(options: WindowOptions, budget: int) -> int:
    return options.get("summarizer_tokens") or max(budget, 4_000)


def check_sizes(options: WindowOptions, budget: int) -> None:
    cap = summary_tokens(options, budget)
    if (options.get("summary_tokens") or 0) > budget // 2:
        raise ValueError(f"summary_tokens={cap} is more than half of the budget of {budget}.")
    least = cap + max(PROMPT_TOKENS, len(options.get("summary_prompt") or "") // 3) + _LEAST_CHUNK
    if summarizer_tokens(options, budget) < least:
        raise ValueError(
            f"summarizer_tokens must be at least {least}, to hold the prompt, the summary and some text."
        )
