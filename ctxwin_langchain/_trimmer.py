"""This Runnable goes between a chain's prompt and its model, where it sees the whole request."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig, RunnableSerializable
from langchain_core.runnables.config import ensure_config, get_callback_manager_for_config
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import create_model
from typing_extensions import Unpack

from ctxwin_core import ContextWindow, Fitted, WindowOptions
from ctxwin_core.agents import binds_thinking, inherit
from ctxwin_core.formats import BUDGET_OPTIONS

from ._format import MESSAGES
from ._options import USER_KEY, run_setting, scope_in, translated

_RECENT_MESSAGES = 64
_OPTIONS: dict[str, Any] = dict.fromkeys(WindowOptions.__optional_keys__, (Any, None))
_Trimming = RunnableSerializable[LanguageModelInput, list[BaseMessage]]
if TYPE_CHECKING:
    _WithOptions = _Trimming
else:
    # `configurable_fields` takes only the names of fields.
    _WithOptions = create_model("_WithOptions", __base__=_Trimming, **_OPTIONS)


class ContextTrimmer(_WithOptions):
    """This step fits a prompt into a token budget: `prompt | ContextTrimmer(max_tokens=4000) | llm`.

    Args:
        window: A ready window, whose options `options` may override.
        tools: The tools that the model is bound to, in any form that `bind_tools` takes.
        options: See `ctxwin_core.WindowOptions`.
    """

    # A config's JSON schema has no way to state its class.
    if TYPE_CHECKING:
        window: ContextWindow
    else:
        window: Any
    tools: list[dict[str, Any]]

    def __init__(
        self,
        window: ContextWindow | None = None,
        *,
        tools: Iterable[Any] | None = None,
        name: str | None = None,
        **options: Unpack[WindowOptions],
    ) -> None:
        schemas = [convert_to_openai_tool(tool) for tool in tools or ()]
        fields: Any = {"window": ContextWindow(window, **translated(options)), "tools": schemas, "name": name}
        super().__init__(**fields)
        # A configured copy is built from the fields, of which the window must be the only one with the options.
        for option in _OPTIONS:
            del vars(self)[option]

    def __getattr__(self, name: str) -> Any:
        return self.window.options.get(name) if name in _OPTIONS else super().__getattr__(name)  # type: ignore[misc]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS:
            name, value = "window", ContextWindow(self.window, **translated({name: value}))
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"ContextTrimmer({self.window!r})"

    __str__ = __repr__

    def fit(self, input: LanguageModelInput, config: RunnableConfig | None = None) -> Fitted[BaseMessage]:
        """Like `invoke`, with the token count and the report."""
        return self._fit(input, ensure_config(config))

    async def afit(self, input: LanguageModelInput, config: RunnableConfig | None = None) -> Fitted[BaseMessage]:
        return await self._afit(input, ensure_config(config))

    def record(self, input: LanguageModelInput, config: RunnableConfig | None = None) -> None:
        """Store a conversation for its user, with the last reply, which no fit has seen."""
        window, messages, given = self._request(input, ensure_config(config))
        window.record(messages, scope=given["scope"], user=given["user"], format=MESSAGES)

    async def arecord(self, input: LanguageModelInput, config: RunnableConfig | None = None) -> None:
        window, messages, given = self._request(input, ensure_config(config))
        await window.arecord(messages, scope=given["scope"], user=given["user"], format=MESSAGES)

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        config = ensure_config(config)
        # With nobody listening, starting a traced run would only add a third to a short turn.
        if not get_callback_manager_for_config(config).handlers:
            return self._fit(input, config).messages
        return self._call_with_config(lambda value: self._fit(value, config).messages, input, config)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[BaseMessage]:
        config = ensure_config(config)

        async def trim(value: LanguageModelInput) -> list[BaseMessage]:
            return (await self._afit(value, config)).messages

        if not get_callback_manager_for_config(config).handlers:
            return await trim(input)
        return await self._acall_with_config(trim, input, config)

    def _fit(self, input: LanguageModelInput, config: RunnableConfig) -> Fitted[BaseMessage]:
        window, messages, arguments = self._request(input, config)
        return window.fit(messages, **arguments)

    async def _afit(self, input: LanguageModelInput, config: RunnableConfig) -> Fitted[BaseMessage]:
        window, messages, arguments = self._request(input, config)
        return await window.afit(messages, **arguments)

    def _request(
        self, input: LanguageModelInput, config: RunnableConfig
    ) -> tuple[ContextWindow, list[Any], dict[str, Any]]:
        """Work out a request's options and scope, and give its window, its log and the other arguments of `fit`.

        After a windowed history, that history's full log is fitted. Recall needs the question, known only here.
        """
        window, messages = self.window, _messages_of(input)
        history: Any = config["configurable"].get("message_history")
        if hasattr(history, "_with_full_log") and (found := history._with_full_log(messages)):
            of_history, messages = found
            # A trimmer always has a budget of its own, and the history has reported its fit already.
            window = ContextWindow(**inherit(of_history.options, window.options, but=[*BUDGET_OPTIONS, "on_fit"]))
        if "model" not in window.options and binds_thinking(model := _last_model(messages)):
            # Such a model would refuse the request, so it must be known even if the caller did not name it.
            window = ContextWindow(window, model=model)
        scope = None if "scope" in window.options else scope_in(config)
        user = None if "user" in window.options else run_setting(USER_KEY, config, _graph_runtime(config))
        return window, messages, {"tools": self.tools, "format": MESSAGES, "scope": scope, "user": user}


def _last_model(messages: list[Any]) -> str | None:
    """The model that wrote the latest reply, if that reply has blocks, as one with thinking does."""
    for message in reversed(messages[-_RECENT_MESSAGES:]):
        if getattr(message, "type", None) == "ai":
            return message.response_metadata.get("model_name") if isinstance(message.content, list) else None
    return None


def _graph_runtime(config: RunnableConfig) -> Any:
    """LangGraph's runtime, if the trimmer is called in a node of a graph."""
    if "langgraph_node" not in config["metadata"]:
        return None
    from langgraph.runtime import get_runtime

    with suppress(RuntimeError):  # Under Python 3.10, an async node cannot reach it.
        return get_runtime()
    return None


def _messages_of(input: LanguageModelInput) -> list[Any]:
    if isinstance(input, list):
        return input
    if isinstance(input, PromptValue):
        return input.to_messages()
    return [input] if isinstance(input, str) else list(input)
