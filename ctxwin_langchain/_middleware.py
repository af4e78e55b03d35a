"""This middleware hooks the window into `create_agent`, where it sees the whole of every model call."""

import copy
import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NamedTuple, cast

from cachetools import LRUCache
from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import Command
from typing_extensions import NotRequired, Self, Unpack

from ctxwin_core import ContextWindow, WindowOptions
from ctxwin_core.agents import TOOL_DESCRIPTION, TOOL_NAME, afit_and_send, fit_and_send, with_model_limits
from ctxwin_core.formats import holder_of, id_of, options_of, ticket_for

from ._format import MESSAGES
from ._options import USER_KEY, run_setting, scope_in, translated
from ._providers import fitted_request, is_anthropic, limits_in
from ._stores import CheckpointMemo, memo_from

_MOST_WAITING_REPLIES = 64
_MOST_THREADS = 1_024
_MOST_TOOLS = 1_024

_Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class _State(AgentState[Any]):
    """The agent's state gains one private key, so that a thread's summary is saved in its checkpoint."""

    ctxwin_memo: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]


class _ModelCall(NamedTuple):
    """One model call is fitted with this window, from this log."""

    window: ContextWindow
    log: list[Any]
    tools: list[dict[str, Any]]


class ContextWindowMiddleware(AgentMiddleware[_State, Any, Any]):
    """This middleware fits every model call of an agent, and leaves the agent's own messages whole.

    Put it last in the list. The model's name and limits come from each request, unless the options give them.
    A summary is kept in the agent's checkpoint unless there is a `memo`.

    Args:
        window: A ready window, whose options `options` may override.
        options: See `ctxwin_core.WindowOptions`.
    """

    state_schema = _State

    def __init__(self, window: ContextWindow | None = None, **options: Unpack[WindowOptions]) -> None:
        super().__init__()
        given = {**options_of(window), **options}
        self._given = {name: value for name, value in given.items() if value is not None}
        self._start()
        # Wrong options are refused now, though the limit may come only with the request.
        ContextWindow(**{"context_window": 10**9, **self._options})

    def _start(self) -> None:
        """Make the parts that belong to this object in this process, which a copy does not take over."""
        self._options = translated(self._given)
        self.tools = [self._history_tool()] if self._options.get("history_tool") else []
        self._lock = threading.Lock()
        # A memo outlives its call, so that what a background job adds reaches a later checkpoint.
        self._memos: LRUCache[str, CheckpointMemo] = LRUCache(_MOST_THREADS)
        # A reply that asks for the history tool has an entry for each time it asks, until the tool has run.
        self._waiting: LRUCache[object, list[_ModelCall]] = LRUCache(_MOST_WAITING_REPLIES)

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("_options", "tools", "_lock", "_memos", "_waiting")
        return {name: value for name, value in vars(self).items() if name not in rebuilt}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The options never change, and the models and stores in them hold connections, so a copy shares them."""
        memo[id(self._given)] = self._given
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> _Response:
        window, log, tools = call = self._call_for(request)
        response = fit_and_send(
            window, log, lambda fitted: handler(fitted_request(request, fitted)), tools=tools, format=MESSAGES
        )
        if finished := _finished_log(call, response):
            window.record(finished, format=MESSAGES)
        return self._finish(call, request, response)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> _Response:
        window, log, tools = call = self._call_for(request)
        response = await afit_and_send(
            window, log, lambda fitted: handler(fitted_request(request, fitted)), tools=tools, format=MESSAGES
        )
        if finished := _finished_log(call, response):
            await window.arecord(finished, format=MESSAGES)
        return self._finish(call, request, response)

    def held_about(self, agent: Any, user: str) -> dict[str, Any]:
        """What the `memo` or the agent's store has of a user, as plain JSON values."""
        return self._stored_by(agent).held_about(user)

    def forget(self, agent: Any, thread_id: str | None = None, *, user: str | None = None) -> None:
        """Delete what was derived from one thread of `agent`, or from all the threads of a `user`.

        It goes from this process, from the `memo` or the agent's store, and from the thread's latest checkpoint.
        """
        stored = self._stored_by(agent)
        if thread_id is None:
            return stored.forget(user=user)
        config = {"configurable": {"thread_id": thread_id}}
        if agent.checkpointer and agent.get_state(config).values:
            agent.update_state(config, {"ctxwin_memo": CheckpointMemo.forgotten()})
        ContextWindow(max_tokens=1, memo=self._memo_of(str(thread_id))).forget(thread_id)
        return stored.forget(thread_id, user=user)

    def _stored_by(self, agent: Any) -> ContextWindow:
        return ContextWindow(max_tokens=1, memo=self._options.get("memo") or memo_from(agent.store))

    def _window_for(self, request: ModelRequest[Any]) -> ContextWindow:
        """Work out a request's options and scope."""
        config, limits = ensure_config(), limits_in(request)
        options = with_model_limits(_configured_options(config, request.runtime) or self._options, limits)
        if hasattr(request.model, "num_ctx") and options.keys().isdisjoint(("max_tokens", "context_window")):
            raise ValueError("Ollama silently cuts a prompt to num_ctx. Set that on the model, or pass max_tokens.")
        options["history_tool"] = bool(self.tools)
        options["drop_block"] = options.get("drop_block") or is_anthropic(request.model)
        # Under Python 3.10, an async run's config cannot be reached from here.
        thread = getattr(getattr(request.runtime, "execution_info", None), "thread_id", None)
        scope = options["scope"] = options.get("scope") or scope_in(config) or (thread and str(thread))
        if "user" not in options and (user := run_setting(USER_KEY, config, request.runtime)) is not None:
            options["user"] = id_of("user", user)
        if "user" in options:
            options.setdefault("memo", memo_from(getattr(request.runtime, "store", None)))
        elif scope is not None and "memo" not in options and ("summarizer" in options or "extractor" in options):
            options["memo"] = self._memo_of(scope)
            has_checkpointer = bool(config["configurable"].get(CONFIG_KEY_CHECKPOINTER, thread))
            options["memo"].take_in(_saved_in(request), has_checkpointer=has_checkpointer)
        return ContextWindow(**options)

    def _call_for(self, request: ModelRequest[Any]) -> _ModelCall:
        log = [request.system_message, *request.messages] if request.system_message else request.messages
        tools = [tool if isinstance(tool, dict) else _schema_of(ticket_for(tool)) for tool in request.tools]
        return _ModelCall(self._window_for(request), log, tools + _response_schemas(request.response_format))

    def _finish(self, call: _ModelCall, request: ModelRequest[Any], response: ModelResponse[Any]) -> _Response:
        """Keep the log for the history tool if the reply asks for it, and add a new summary to the state."""
        for reply in response.result if self.tools else ():
            if reads := [call for asked in getattr(reply, "tool_calls", ()) if asked["name"] == TOOL_NAME]:
                with self._lock:
                    self._waiting[_reply_key(request.state["messages"], reply)] = reads
        memo = call.window.options.get("memo")
        if not isinstance(memo, CheckpointMemo) or (entries := memo.to_save()) == _saved_in(request):
            return response
        return ExtendedModelResponse(response, Command(update={"ctxwin_memo": entries}))

    def _memo_of(self, scope: str) -> CheckpointMemo:
        with self._lock:
            return self._memos.setdefault(scope, CheckpointMemo(self))

    def _history_tool(self) -> StructuredTool:
        def read(runtime: ToolRuntime[Any, Any], query: str = "", ref: str = "", page: int = 1) -> str:
            # It reads what the model was reading, so that another middleware's redactions hold here too.
            messages = runtime.state["messages"]
            key = _reply_key(messages, next(reply for reply in reversed(messages) if isinstance(reply, AIMessage)))
            with self._lock:
                if not (reads := self._waiting.pop(key, None)):
                    return "The history is not at hand just now. Call this tool again."
                if reads[1:]:
                    self._waiting[key] = reads[1:]
            return reads[0].window.look_up(reads[0].log, query=query, ref=ref, page=page, format=MESSAGES)

        return StructuredTool.from_function(read, name=TOOL_NAME, description=TOOL_DESCRIPTION)


def _finished_log(call: _ModelCall, response: ModelResponse[Any]) -> list[Any]:
    """With `user`, the log with its reply, unless another model call will follow and record that anyway."""
    is_last = "user" in call.window.options and not any(
        getattr(last, "tool_calls", ()) for last in response.result[-1:]
    )
    return [*call.log, *response.result] if is_last else []


def _reply_key(messages: list[Any], reply: Any) -> object:
    """Some servers repeat the ids of their replies, so the id of the conversation's first message is added."""
    return messages[0].id if messages else None, reply.id


def _saved_in(request: ModelRequest[Any]) -> dict[str, str]:
    return cast("_State", request.state).get("ctxwin_memo") or {}


def _configured_options(config: RunnableConfig, runtime: Any) -> WindowOptions:
    """A run may bring its own options. They must be a window, because a server's clients can send any JSON."""
    window = run_setting("ctxwin_window", config, runtime)
    if window is not None and not isinstance(window, ContextWindow):
        raise TypeError(f"ctxwin_window must be a ContextWindow, not {type(window).__name__}.")
    return options_of(window)


@functools.lru_cache(_MOST_TOOLS)
def _schema_of(ticket: str) -> dict[str, Any]:
    """Converting a tool takes about a millisecond, so it is done once. The ticket does not keep the tool alive."""
    return convert_to_openai_tool(holder_of(ticket))


def _response_schemas(response_format: Any) -> list[dict[str, Any]]:
    """A response format reaches the model as a tool or as a schema, at about the same cost."""
    if response_format is None:
        return []
    specs = getattr(response_format, "schema_specs", None) or [getattr(response_format, "schema_spec", None)]
    if specs == [None]:
        specs = ToolStrategy(response_format.schema).schema_specs
    return [{"name": spec.name, "description": spec.description, "parameters": spec.json_schema} for spec in specs]
