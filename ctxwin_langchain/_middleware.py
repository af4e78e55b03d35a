"""The window as middleware for `create_agent`, where it sees every model call whole."""

from __future__ import annotations

import functools
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, cast

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain_core.messages import SystemMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command
from typing_extensions import NotRequired, Unpack

from ctxwin_core import ContextWindow, WindowOptions
from ctxwin_core.formats import ticket_for
from ctxwin_core.stores import MemoStore

from ._format import MESSAGES
from ._options import scope_in, translated

_MOST_ENTRIES = 8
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
        self._lock = threading.Lock()
        self._memos: dict[str, _Checkpointed] = {}
        self._schemas: dict[str, dict[str, Any]] = {}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = _Call(self, request)
        return call.response(handler(call.request(call.window.fit(call.log, **call.arguments).messages)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        call = _Call(self, request)
        fitted = await call.window.afit(call.log, **call.arguments)
        return call.response(await handler(call.request(fitted.messages)))

    def forget(self, thread_id: str) -> None:
        """Delete what was derived from a thread. What is in its checkpoint goes when that is deleted."""
        self._memos.pop(str(thread_id), None)
        for memo in (self._options.get("memo"), _Checkpointed(self)):
            ContextWindow(max_tokens=1, memo=memo).forget(str(thread_id))

    def _memo_of(self, scope: str, saved: Mapping[str, str]) -> _Checkpointed:
        """It outlives the call, so that what a background job adds reaches a later checkpoint."""
        with self._lock:
            memo = self._memos[scope] = self._memos.pop(scope, None) or _Checkpointed(self)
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
        self._request = request
        options = _with_model(middleware._options, request)
        scope = options.get("scope") or scope_in(var_child_runnable_config.get())
        self._saved = cast("_State", request.state).get("ctxwin_memo") or {}
        self._memo = None
        if (
            scope is not None
            and not options.get("memo")
            and (options.get("summarizer") or options.get("extractor"))
        ):
            options["memo"] = self._memo = middleware._memo_of(scope, self._saved)
        self.window = ContextWindow(**options)
        self.log = [request.system_message, *request.messages] if request.system_message else request.messages
        tools = [*map(middleware._schema_of, request.tools), *_response_schemas(request.response_format)]
        self.arguments: dict[str, Any] = {"tools": tools, "scope": scope, "format": MESSAGES}

    def request(self, messages: list[Any]) -> ModelRequest[Any]:
        if self._request.system_message and isinstance(system := messages[0], SystemMessage):
            return self._request.override(system_message=system, messages=messages[1:])
        return self._request.override(messages=messages)

    def response(self, response: ModelResponse[Any]) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        if self._memo is None or (entries := self._memo.to_save()) == self._saved:
            return response
        return ExtendedModelResponse(response, Command(update={"ctxwin_memo": entries}))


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


class _Checkpointed(MemoStore):
    """The entries in an agent's state. What a call adds goes back into the state with the call's response."""

    is_small = True

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self._entries: dict[str, str] = {}

    def take_in(self, saved: Mapping[str, str]) -> None:
        for key, text in saved.items():
            self._entries.setdefault(key, text)

    def to_save(self) -> dict[str, str]:
        lasting = [entry for entry in self._entries.copy().items() if not entry[0].startswith("claim-")]
        self.delete("", [key for key, _ in lasting[: -2 * _MOST_ENTRIES]])
        return dict(lasting[-_MOST_ENTRIES:])

    def load(self, scope: str, keys: Sequence[str]) -> Mapping[str, str]:
        return {key: self._entries[key] for key in keys if key in self._entries}

    def save(self, scope: str, entries: Mapping[str, str]) -> None:
        self.delete(scope, list(entries))
        self._entries.update(entries)

    def delete(self, scope: str, keys: Sequence[str]) -> None:
        for key in keys:
            self._entries.pop(key, None)

    def forget(self, scope: str) -> None:
        self._entries.clear()
