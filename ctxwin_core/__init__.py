"""Fit a long conversation into a model's context window and keep what matters."""

from ._capture import capture
from ._documents import DocumentOptions, DocumentWindow
from ._errors import BoundThinkingError, BudgetError, MessageError
from ._expiry import expires_in
from ._folds.extractor import profile_extractor
from ._message import PIN
from ._options import WindowOptions
from ._report import Fitted, MessageReport, Quote, Report
from ._shorten import shorten_text, shorten_tokens
from ._window import ContextWindow

__all__ = [
    "PIN",
    "BoundThinkingError",
    "BudgetError",
    "ContextWindow",
    "DocumentOptions",
    "DocumentWindow",
    "Fitted",
    "MessageError",
    "MessageReport",
    "Quote",
    "Report",
    "WindowOptions",
    "capture",
    "expires_in",
    "profile_extractor",
    "shorten_text",
    "shorten_tokens",
]
