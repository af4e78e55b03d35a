"""A bound on every model call of an agent. No memory can give one: the tool loop stays out of it until the end."""

from collections.abc import AsyncIterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from llama_index.core.agent.utils import messages_to_xml_format
from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent
from llama_index.core.base.llms.types import ChatMessage, MessageRole
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.tools import FunctionTool
from llama_index.core.workflow import Context
from typing_extensions import Unpack

from ctxwin_core import ContextWindow, WindowOptions
from ctxwin_core.agents import BETA, TOOL_DESCRIPTION, TOOL_NAME, Attempts, expired_in, with_drop_block
from ctxwin_core.formats import BUDGET_OPTIONS, options_of

from ._format import CHAT_MESSAGES
from ._memory import ContextWindowMemory
from ._options import defaults_for, translated

Agent = TypeVar("Agent", bound=BaseWorkflowAgent | AgentWorkflow)

_memory: ContextVar[Any] = ContextVar("ctxwin_agent_memory", default=None)
_expired: ContextVar[Sequence[str]] = ContextVar("ctxwin_expired_transcript", default=())


def with_context_window(
    agent: Agent, window: ContextWindow | None = None, **options: Unpack[WindowOptions]
) -> Agent:
    """Fit every step of an agent, or of all the agents of a workflow, and return it. It is changed in place.

    What `window` and `options` leave out is taken from the run's `ContextWindowMemory`, and then from the LLM.
    """
    given: Any = {**options_of(window), **translated(options)}
    if not isinstance(agent, (AgentWorkflow, BaseWorkflowAgent)):
        raise TypeError(f"Expected an agent or an AgentWorkflow, not {type(agent).__name__}.")
    for member in agent.agents.values() if isinstance(agent, AgentWorkflow) else [agent]:
        _Hook(member, agent, {name: value for name, value in given.items() if value is not None})
    return agent


class _Hook:
    """Stands between one agent and its LLM."""

    def __init__(self, agent: Any, workflow: Any, options: dict[str, Any]) -> None:
        if "take_step" in vars(agent):
            raise ValueError(f"The agent {agent.name!r} has a context window already.")
        self._agent, self._llm, self._take_step, self._options = agent, agent.llm, agent.take_step, options
        self._window(None)  # Wrong options are refused now.
        # A copy is of the LLM's own class, and the user's own stays unbounded for their other uses of it.
        agent.llm = self._llm.model_copy()
        for method in ("achat", "astream_chat"):
            vars(agent.llm)[method] = self._fitting(method, "messages")
            vars(agent.llm)[f"{method}_with_tools"] = self._fitting(f"{method}_with_tools", "chat_history")
        vars(agent.llm)["acomplete"] = self._complete
        self._finalize, self._workflow = agent.finalize, workflow
        vars(agent).update(take_step=self._step, finalize=self._finish)
        if options.get("history_tool"):
            tool = FunctionTool.from_defaults(async_fn=self._read, name=TOOL_NAME, description=TOOL_DESCRIPTION)
            agent.tools = [*(agent.tools or ()), tool]

    def _window(self, memory: Any) -> ContextWindow:
        inherited: Any = memory._scoped().options if isinstance(memory, ContextWindowMemory) else {}
        if not self._options.keys().isdisjoint(BUDGET_OPTIONS):
            inherited = {name: value for name, value in inherited.items() if name not in BUDGET_OPTIONS}
        # A memory's reserve stands for what this hook sees, and only the hook can give the agent a tool.
        for name in ("reserve_prompt", "history_tool"):
            inherited.pop(name, None)
        if memory is None and not self._options.get("lossless"):
            # Outside a step, as for `output_cls`, the framework sends the whole transcript as one user message.
            inherited["shorten_question"] = True
        given = {**inherited, **self._options}
        if memory is None and "scope" not in given:
            given.pop("memo", None)
        elif "scope" not in given and "memo" in given:
            given["scope"] = getattr(memory, "chat_store_key", None) or getattr(memory, "session_id", None)
        defaults = {"drop_block": self._is_anthropic, **defaults_for(self._llm, set(given))}
        return ContextWindow(**{**defaults, **given})

    @property
    def _is_anthropic(self) -> bool:
        return hasattr(self._llm, "thinking_dict")

    async def _step(self, ctx: Context, llm_input: list[ChatMessage], tools: Sequence[Any], memory: Any) -> Any:
        token = _memory.set(memory)
        try:
            return await self._take_step(ctx, await self._with_full_log(llm_input, memory), tools, memory)
        finally:
            _memory.reset(token)

    async def _finish(self, ctx: Context, output: Any, memory: Any) -> Any:
        """For `output_cls`, the framework next writes its memory out as one text, in which no mark can be seen."""
        output = await self._finalize(ctx, output, memory)
        if self._agent.output_cls or self._workflow.output_cls:
            log, clock = await memory.aget_all(), self._window(memory).options.get("clock")
            _expired.set([_in_transcript(log[at]) for at in expired_in(log, CHAT_MESSAGES, clock)])
        return output

    async def _complete(self, prompt: str, *positional: Any, **named: Any) -> Any:
        """Only `output_cls` calls this, on an LLM that is not a chat model."""
        fitted = await self._window(None).afit(_unexpired([ChatMessage(prompt)]), format=CHAT_MESSAGES)
        return await self._llm.acomplete(fitted.messages[0].content, *positional, **named)

    async def _with_full_log(self, llm_input: list[ChatMessage], memory: Any) -> list[ChatMessage]:
        """The input with the whole log in place of the memory's view. Other memories add to theirs, so it stays."""
        if not isinstance(memory, ChatMemoryBuffer) or not (log := await memory.aget_all()):
            return llm_input
        # The view ends with the stored question, perhaps wrapped in the agent's state. Retry messages may follow.
        asked = log[-1].content or ""
        ends = (at for at, m in enumerate(llm_input) if m.role == log[-1].role and asked in (m.content or ""))
        if log[-1].role != MessageRole.USER or (end := max(ends, default=-1)) < 0:
            return llm_input
        blocks = llm_input[end].blocks[-len(log[-1].blocks) :]
        question = log[-1].model_copy(update={"blocks": blocks})
        return [*llm_input[: bool(self._agent.system_prompt)], *log[:-1], question, *llm_input[end + 1 :]]

    def _fitting(self, method: str, argument: str) -> Any:
        async def call(*positional: Any, **named: Any) -> Any:
            if positional and argument == "messages":
                named["messages"], positional = positional[0], positional[1:]
            tools = named.get("tools") or (positional[0] if positional else ())
            schemas = [
                tool.metadata.to_openai_tool(skip_length_check=True) if hasattr(tool, "metadata") else tool
                for tool in tools
            ]
            attempts, log = Attempts(self._window(_memory.get())), _unexpired(named.get(argument) or [])
            while True:
                try:
                    attempts.sent(fitted := await attempts.window.afit(log, tools=schemas, format=CHAT_MESSAGES))
                    settings = self._dropping_blocks() if fitted.needs_drop_block and self._is_anthropic else {}
                    reply = await getattr(self._llm, method)(
                        *positional, **{**named, **settings, argument: fitted.messages}
                    )
                    # A stream makes its request, and so fails, only when it is first read.
                    return _resumed(await anext(reply, None), reply) if "stream" in method else reply
                except Exception as error:
                    attempts.failed(error)

        return call

    def _dropping_blocks(self) -> dict[str, Any]:
        return {"thinking": with_drop_block(self._llm.thinking_dict), "extra_headers": {"anthropic-beta": BETA}}

    async def _read(self, ctx: Context, query: str = "", ref: str = "", page: int = 1) -> str:
        memory = await ctx.store.get("memory")
        log = [
            *await memory.aget_all(),
            *await ctx.store.get(getattr(self._agent, "scratchpad_key", "scratchpad"), []),
        ]
        if key := getattr(self._agent, "reasoning_key", None):
            log += [
                ChatMessage(step.get_content(), role="assistant") for step in (await ctx.store.get(key, []))[:-1]
            ]
        return self._window(memory).look_up(log, query=query, ref=ref, page=page, format=CHAT_MESSAGES)


async def _resumed(first: Any, rest: AsyncIterator[Any]) -> AsyncIterator[Any]:
    if first is not None:
        yield first
    async for chunk in rest:
        yield chunk


def _in_transcript(message: ChatMessage) -> str:
    transcript = messages_to_xml_format([message])[-1].content or ""
    return transcript.partition("\n")[2].rpartition("</current_conversation>")[0]


def _unexpired(messages: list[ChatMessage]) -> list[ChatMessage]:
    for expired in _expired.get():
        messages = [
            ChatMessage(text.replace(expired, ""), role=message.role)
            if expired in (text := message.content or "")
            else message
            for message in messages
        ]
    return messages
