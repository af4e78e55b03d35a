"""ctxwin for LangChain: a trimming step for chains, and a windowed chat history."""

from importlib.util import find_spec

from ctxwin_core.formats import missing_extra

if find_spec("langchain_core") is None:
    raise missing_extra("ctxwin_langchain", "langchain")

from ._history import WindowedChatMessageHistory
from ._trimmer import ContextTrimmer

__all__ = ["ContextTrimmer", "WindowedChatMessageHistory"]
