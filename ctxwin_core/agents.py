"""What an adapter needs in order to hook the engine into an agent."""

from ._look_up import TOOL_DESCRIPTION, TOOL_NAME, expired_in
from ._overflow import Attempts
from ._thinking import BETA, with_drop_block

__all__ = ["BETA", "TOOL_DESCRIPTION", "TOOL_NAME", "Attempts", "expired_in", "with_drop_block"]
