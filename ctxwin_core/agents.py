"""What an adapter needs in order to hook the engine into an agent."""

from ._look_up import TOOL_DESCRIPTION, TOOL_NAME, expired_in
from ._overflow import MOST_RETRIES, is_overflow, smaller_budget
from ._thinking import BETA, with_drop_block

__all__ = [
    "BETA",
    "MOST_RETRIES",
    "TOOL_DESCRIPTION",
    "TOOL_NAME",
    "expired_in",
    "is_overflow",
    "smaller_budget",
    "with_drop_block",
]
