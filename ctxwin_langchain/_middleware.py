"""The window as middleware for `create_agent`, where it sees every model call whole."""

import functools
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, cast

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command
from typing_extensions import NotRequired, Unpack

from ctxwin_core import BudgetError, ContextWindow, Fitted, WindowOptions
from ctxwin_core.agents import MOST_RETRIES, TOOL_DESCRIPTION, TOOL_NAME, is_overflow, smaller_budget
from ctxwin_core.formats import ticket_for

from ._format import MESSAGES
from ._options import scope_in, translated
from ._providers import is_anthropic, with_cache_breakpoint, with_dropped_blocks
from ._stores import CheckpointMemo

_MOST_ASKING = 64
_LIMITS = ("max_tokens", "context_window")
_MOST_SCHEMAS = _MOST_THREADS = 1_024


class _State(AgentState[Any]):
    ctxwin_memo: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]


class ContextWindowMiddleware(AgentMiddleware[_State, Any, Any]):
    """Fits every model call of an agent, and leaves the agent's own messages whole. Put it last in the list.

    What is not given is taken from the request's model: its name and its limits. A summary is kept in the
    agent's checkpoint unless there is a `memo`.

    Args:
        window: A ready window, whose options `options` may override.
        options: See `ctxwin_core.WindowOptions`.
    """

    state_schema = _State

    def __init__(self, window: ContextWindow | None = None, **options: Unpack[WindowOptions]) -> None:
        super().__init__()
        given: Any = {**(window.options if window else {}), **translated(options)}
        self._options: WindowOptions = given
        # Wrong options are refused now, though the limit may come only with the request.
        ContextWindow(
            **{"context_window": 10**9, **{name: value for name, value in given.items() if value is not None}}
        )
        self.tools = [self._history_tool()] if given.get("history_tool") else []
        self._asked: dict[object, _Call] = {}
        self._lock = threading.Lock()
        self._memos: dict[str, CheckpointMemo] = {}
        self._schemas: dict[str, dict[str, Any]] = {}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = _Call(self, request)
        while True:
            try:
                return call.response(handler(call.request(call.window.fit(call.log, **call.arguments))))
            except Exception as error:
                call.shrink_or_raise(error)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = _Call(self, request)
        while True:
            try:
                return call.response(
                    await handler(call.request(await call.window.afit(call.log, **call.arguments)))
                )
            except Exception as error:
                call.shrink_or_raise(error)

    def forget(self, agent: Any, thread_id: str) -> None:
        """Delete what was derived from one thread of `agent`: here, in the `memo`, and in its latest checkpoint."""
        config = {"configurable": {"thread_id": thread_id}}
        if agent.checkpointer and agent.get_state(config).values:
            agent.update_state(config, {"ctxwin_memo": {}})
        with self._lock, suppress(KeyError):
            del self._memos[str(thread_id)]
        for memo in (self._options.get("memo"), CheckpointMemo(self)):
            ContextWindow(max_tokens=1, memo=memo).forget(str(thread_id))

    def _history_tool(self) -> StructuredTool:
        def read(runtime: ToolRuntime[Any, Any], query: str = "", ref: str = "", page: int = 1) -> str:
            # It reads what the model was reading, so that another middleware's redactions hold here too.
            log = runtime.state["messages"]
            reply = next(message for message in reversed(log) if isinstance(message, AIMessage))
            if call := self._asked.get((log[0].id, reply.id)):
                return call.window.look_up(call.log, query=query, ref=ref, page=page, format=MESSAGES)
            return "The history is not at hand just now. Call this tool again."

        return StructuredTool.from_function(read, name=TOOL_NAME, description=TOOL_DESCRIPTION)

    def _note_asking(self, call: "_Call", reply: Any) -> None:
        if self.tools and any(asked["name"] == TOOL_NAME for asked in getattr(reply, "tool_calls", ())):
            with self._lock:
                self._asked[call.opening_id, reply.id] = call
                if len(self._asked) > _MOST_ASKING:
                    del self._asked[next(iter(self._asked))]

    def _memo_of(self, scope: str, saved: Mapping[str, str]) -> CheckpointMemo:
        """It outlives the call, so that what a background job adds reaches a later checkpoint."""
        with self._lock:
            memo = self._memos[scope] = self._memos.pop(scope, CheckpointMemo(self))
            if len(self._memos) > _MOST_THREADS:
                del self._memos[next(iter(self._memos))]
        memo.take_in(saved)
        return memo

    def _schema_of(self, tool: Any) -> dict[str, Any]:
        """Converting a tool takes about a millisecond, so it is done once for each."""
        if isinstance(tool, dict):
            return tool
        if (schema := self._schemas.get(ticket := ticket_for(tool))) is None:
            if len(self._schemas) >= _MOST_SCHEMAS:
                self._schemas = {}
            schema = self._schemas[ticket] = convert_to_openai_tool(tool)
        return schema


class _Call:
    """One model call, as the window is asked about it."""

    def __init__(self, middleware: ContextWindowMiddleware, request: ModelRequest[Any]) -> None:
        self._middleware, self._request = middleware, request
        self.opening_id = next((message.id for message in request.state["messages"]), None)
        config = var_child_runnable_config.get()
        options = _with_model(_configured(config) or middleware._options, request)
        options["history_tool"] = bool(middleware.tools)
        scope = options.get("scope") or scope_in(config)
        self._saved = cast("_State", request.state).get("ctxwin_memo") or {}
        self._memo = None
        if (
            scope is not None
            and not options.get("memo")
            and (options.get("summarizer") or options.get("extractor"))
        ):
            options["memo"] = self._memo = middleware._memo_of(scope, self._saved)
        options["drop_block"] = options.get("drop_block") or is_anthropic(request.model)
        self.window = ContextWindow(**options)
        self._sent: list[int] = []
        self._overflow: Exception | None = None
        self.log = [request.system_message, *request.messages] if request.system_message else request.messages
        tools = [*map(middleware._schema_of, request.tools), *_response_schemas(request.response_format)]
        self.arguments: dict[str, Any] = {"tools": tools, "scope": scope, "format": MESSAGES}

    def request(self, fitted: Fitted[Any]) -> ModelRequest[Any]:
        self._sent.append(fitted.tokens + fitted.report.reserved)
        request = with_dropped_blocks(self._request) if fitted.needs_drop_block else self._request
        messages = with_cache_breakpoint(request, fitted)
        if request.system_message and isinstance(system := messages[0], SystemMessage):
            return request.override(system_message=system, messages=messages[1:])
        return request.override(messages=messages)

    def shrink_or_raise(self, error: Exception) -> None:
        if isinstance(error, BudgetError) and self._overflow:
            raise self._overflow from error
        if not (self._sent and is_overflow(error)) or len(self._sent) > MOST_RETRIES:
            raise error
        self._overflow = error
        budget = max(smaller_budget(self._sent[-1]), (self.window.options.get("reserve_prompt") or 0) + 1)
        self.window = ContextWindow(self.window, max_tokens=budget)

    def response(self, response: ModelResponse[Any]) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        for reply in response.result:
            self._middleware._note_asking(self, reply)
        if self._memo is None or (entries := self._memo.to_save()) == self._saved:
            return response
        return ExtendedModelResponse(response, Command(update={"ctxwin_memo": entries}))


def _configured(config: RunnableConfig | None) -> WindowOptions | None:
    """Only a window will do: a server lets its clients put any JSON in a config."""
    window = (config or {}).get("configurable", {}).get("ctxwin_window")
    if window is not None and not isinstance(window, ContextWindow):
        raise TypeError(f"ctxwin_window must be a ContextWindow, not {type(window).__name__}.")
    return None if window is None else window.options


def _with_model(given: WindowOptions, request: ModelRequest[Any]) -> WindowOptions:
    options, model = given.copy(), request.model
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    options["model"] = options.get("model") or next((name for name in names if isinstance(name, str)), None)
    if any(options.get(limit) for limit in _LIMITS):
        return options
    answer = request.model_settings.get("max_tokens") or getattr(model, "max_tokens", None)
    if options.get("reserve_output") is None and isinstance(answer, int):
        options["reserve_output"] = answer
    if not _is_known(options["model"]):
        # Some profiles give the whole window here, so it is safest to take it as that.
        options["context_window"] = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    return options


@functools.lru_cache(maxsize=64)
def _is_known(model: str | None) -> bool:
    try:
        return bool(ContextWindow(model=model))
    except ValueError:
        return False


def _response_schemas(response_format: Any) -> list[dict[str, Any]]:
    """A response format reaches the model as a tool or as a schema, at about the same cost."""
    if response_format is None:
        return []
    specs = getattr(response_format, "schema_specs", None) or [getattr(response_format, "schema_spec", None)]
    if specs == [None]:
        from langchain.agents.structured_output import ToolStrategy

        specs = ToolStrategy(response_format.schema).schema_specs
    return [{"name": spec.name, "description": spec.description, "parameters": spec.json_schema} for spec in specs]
