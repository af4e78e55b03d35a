"""Fit a long conversation into a model's context window and keep what matters."""

from ._errors import BudgetError, MessageError
from ._options import WindowOptions
from ._report import Fitted, MessageReport, Report
from ._shorten import shorten_text, shorten_tokens
from ._window import ContextWindow

__all__ = [
    "BudgetError",
    "ContextWindow",
    "Fitted",
    "MessageError",
    "MessageReport",
    "Report",
    "WindowOptions",
    "shorten_text",
    "shorten_tokens",
]
