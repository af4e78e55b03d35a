"""The trimming step of a chain."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.utils.function_calling import convert_to_openai_tool
from typing_extensions import Unpack

from ctxwin_core import ContextWindow, Fitted, WindowOptions

from ._format import MESSAGES
from ._options import scope_in, translated

# The trimmer sees the whole request, so the history's guesses about the budget do not carry over.
_OWN = ("max_tokens", "context_window", "reserve_output", "window_share", "reserve_prompt", "on_fit")


class ContextTrimmer(Runnable[LanguageModelInput, list[BaseMessage]]):
    """Fits a prompt into a token budget: `prompt | ContextTrimmer(max_tokens=4000) | llm`.

    Args:
        window: A ready window, whose options `options` may override.
        tools: The tools that the model is bound to, in any form that `bind_tools` takes.
        options: See `ctxwin_core.WindowOptions`.
    """

    def __init__(
        self,
        window: ContextWindow | None = None,
        *,
        tools: Iterable[Any] | None = None,
        **options: Unpack[WindowOptions],
    ) -> None:
        self.window = ContextWindow(window, **translated(options))
        self._tools = [convert_to_openai_tool(tool) for tool in tools or ()]

    def fit(self, input: LanguageModelInput) -> Fitted[BaseMessage]:
        """Like `invoke`, with the token count and the report."""
        window, messages, request = self._request(input)
        return window.fit(messages, **request)

    async def afit(self, input: LanguageModelInput) -> Fitted[BaseMessage]:
        window, messages, request = self._request(input)
        return await window.afit(messages, **request)

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        return self._call_with_config(_trim, input, config, trimmer=self)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        return await self._acall_with_config(_atrim, input, config, trimmer=self)

    def _request(self, input: LanguageModelInput) -> tuple[ContextWindow, Iterable[Any], dict[str, Any]]:
        """After a windowed history, the log behind it is fitted: only here is the question known, for recall."""
        config = var_child_runnable_config.get() or {}
        history: Any = config.get("configurable", {}).get("message_history")
        window, messages, scope = self.window, _messages_of(input), scope_in(config)
        if hasattr(history, "_behind") and (log := history._behind(messages := list(messages))):
            inherited: Any = {name: value for name, value in history.window.options.items() if name not in _OWN}
            window, messages = ContextWindow(**{**inherited, **window.options}), log
        return (
            window,
            messages,
            {"tools": self._tools, "format": MESSAGES, "scope": window.options.get("scope", scope)},
        )


def _trim(input: LanguageModelInput, **kwargs: Any) -> list[BaseMessage]:
    trimmer: ContextTrimmer = kwargs["trimmer"]
    return trimmer.fit(input).messages


async def _atrim(input: LanguageModelInput, **kwargs: Any) -> list[BaseMessage]:
    trimmer: ContextTrimmer = kwargs["trimmer"]
    return (await trimmer.afit(input)).messages


# LangChain inspects a step's signature twice in every call, which otherwise takes a fifth of a turn.
for _step in (_trim, _atrim):
    vars(_step)["__signature__"] = inspect.signature(_step)


def _messages_of(input: LanguageModelInput) -> Iterable[Any]:
    if isinstance(input, PromptValue):
        return input.to_messages()
    return [input] if isinstance(input, str) else input
