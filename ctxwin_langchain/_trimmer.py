"""The trimming step of a chain."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.utils.function_calling import convert_to_openai_tool
from typing_extensions import Unpack

from ctxwin_core import ContextWindow, Fitted, WindowOptions

from ._format import MESSAGES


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
        self.window = ContextWindow(window, **options)
        self._tools = [convert_to_openai_tool(tool) for tool in tools or ()]

    def fit(self, input: LanguageModelInput) -> Fitted[BaseMessage]:
        """Like `invoke`, with the token count and the report."""
        return self.window.fit(_messages_of(input), tools=self._tools, format=MESSAGES)

    async def afit(self, input: LanguageModelInput) -> Fitted[BaseMessage]:
        return await self.window.afit(_messages_of(input), tools=self._tools, format=MESSAGES)

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        return self._call_with_config(self._trim, input, config)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        return await self._acall_with_config(self._atrim, input, config)

    def _trim(self, input: LanguageModelInput) -> list[BaseMessage]:
        return self.fit(input).messages

    async def _atrim(self, input: LanguageModelInput) -> list[BaseMessage]:
        return (await self.afit(input)).messages


def _messages_of(input: LanguageModelInput) -> Iterable[Any]:
    if isinstance(input, PromptValue):
        return input.to_messages()
    return [input] if isinstance(input, str) else input
