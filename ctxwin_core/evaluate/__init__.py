"""Choosing a policy: what several windows cost over one conversation, and what they let a model answer."""

from ._compare import compare
from ._replay import Replay, replay
from ._table import Table

__all__ = ["Replay", "Table", "compare", "replay"]
