"""What to do when the provider says that a request we fitted is still too large."""

from __future__ import annotations

import re

MOST_RETRIES = 3
_SHRINK = 0.7
_OVERFLOW = re.compile(
    r"context.?(?:length|window|size|overflow)|(?:prompt|input) is too long|exceeds the maximum number of tokens",
    re.IGNORECASE,
)


def is_overflow(error: Exception) -> bool:
    """A rate limit also speaks of too many tokens, so the status must say that the request itself was at fault."""
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if status not in (None, 400, 413, 422) or re.search(r"(?i)rate.?limit|per minute|quota", str(error)):
        return False
    return "ContextOverflow" in type(error).__name__ or (status is not None and bool(_OVERFLOW.search(str(error))))


def smaller_budget(refused_tokens: int) -> int:
    return max(1, int(refused_tokens * _SHRINK))
