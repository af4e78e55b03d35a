"""Every interface tells a returning user's new conversation of the last one, its final reply included."""

import asyncio
import sys
from dataclasses import dataclass

import pytest
from dictionary_store import Dictionary
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import convert_to_messages
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.chat_engine import ContextChatEngine, SimpleChatEngine
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.storage.chat_store import SimpleChatStore
from llama_index.storage.chat_store.sqlite import SQLiteChatStore

from ctxwin_core import ContextWindow, capture
from ctxwin_langchain import ContextTrimmer, ContextWindowMiddleware, WindowedChatMessageHistory
from ctxwin_llamaindex import ContextWindowMemory, with_context_window

SAID, REPLY = "I'm allergic to peanuts. Who repairs bicycles?", "Ingrid repairs bicycles, on Mill Road."
ASKED = "Who did you say repairs bicycles?"


class Replier(CustomLLM):
    @property
    def metadata(self):
        return LLMMetadata(context_window=16_000)

    def complete(self, prompt, **options):
        return CompletionResponse(text=f"Thought: I know.\nAnswer: {REPLY}" if "Thought:" in prompt else REPLY)

    def stream_complete(self, prompt, **options):
        yield self.complete(prompt)


class OnePassage(BaseRetriever):
    def _retrieve(self, query):
        return [NodeWithScore(node=TextNode(text="Opening hours."), score=1)]


@dataclass
class Context:
    ctxwin_user: str


def invoked(runnable, is_async, *arguments, **named):
    return asyncio.run(runnable.ainvoke(*arguments, **named)) if is_async else runnable.invoke(*arguments, **named)


def middleware(is_async):
    hook = ContextWindowMiddleware(max_tokens=4000)
    agent = create_agent(
        FakeListChatModel(responses=[REPLY]), [], middleware=[hook], store=InMemoryStore(), context_schema=Context
    )

    def say(words, scope, who):
        invoked(
            agent, is_async, {"messages": [words]}, {"configurable": {"thread_id": scope}}, context=Context(who)
        )

    return say, lambda who: hook.forget(agent, user=who)


def history_and_trimmer(is_async):
    window, prompt = (
        ContextWindow(max_tokens=4000, memo=Dictionary()),
        ChatPromptTemplate([("placeholder", "{history}"), ("human", "{question}")]),
    )
    chain = RunnableWithMessageHistory(
        prompt | ContextTrimmer(window) | FakeListChatModel(responses=[REPLY]),
        lambda session_id: WindowedChatMessageHistory(window=window, scope=session_id),
        input_messages_key="question",
        history_messages_key="history",
    )

    def say(words, scope, who):
        invoked(chain, is_async, {"question": words}, {"configurable": {"session_id": scope, "ctxwin_user": who}})

    return say, lambda who: window.forget(user=who)


def engine_over(store, build):
    def memory(scope, who):
        return ContextWindowMemory.from_defaults(token_limit=4000, chat_store=store, chat_store_key=scope, user=who)

    return lambda words, scope, who: build(memory(scope, who), words), lambda who: memory("any", who).forget_user()


def simple_engine(is_async):
    def chat(memory, words):
        engine = SimpleChatEngine.from_defaults(llm=Replier(), memory=memory)
        return asyncio.run(engine.achat(words)) if is_async else engine.chat(words)

    return engine_over(SimpleChatStore(), chat)


def context_engine(is_async):
    def chat(memory, words):
        engine = ContextChatEngine.from_defaults(OnePassage(), llm=Replier(), memory=memory)
        return asyncio.run(engine.achat(words)) if is_async else engine.chat(words)

    return engine_over(SimpleChatStore(), chat)


def llamaindex_agent(user_is_on_the_hook):
    store = SimpleChatStore()

    async def run(memory, words):
        options = {"user": memory.window.options["user"]} if user_is_on_the_hook else {}
        if user_is_on_the_hook:
            memory = ChatMemoryBuffer.from_defaults(chat_store=store, chat_store_key=memory.chat_store_key)
        agent = with_context_window(
            ReActAgent(llm=Replier(), tools=[], streaming=False), max_tokens=4000, **options
        )
        await agent.run(words, memory=memory)

    return engine_over(store, lambda memory, words: asyncio.run(run(memory, words)))


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("variant", [False, True])
@pytest.mark.parametrize(
    "interface", [middleware, history_and_trimmer, simple_engine, context_engine, llamaindex_agent]
)
def test_a_returning_user_is_remembered_until_forgotten(interface, variant):
    if interface is history_and_trimmer and variant and sys.version_info < (3, 11):
        pytest.skip("Python 3.10 hides an async run's config from a history")
    say, forget = interface(variant)

    def seen(scope, who):
        with capture() as fits:
            say(ASKED, scope, who)
        return str([fitted.report.quotes for fitted in fits])

    say(SAID, "monday", "dana")
    assert "peanuts" in (sent := seen("tuesday", "dana")) and "Ingrid" in sent
    assert "Ingrid" not in seen("wednesday", "omar")
    forget("dana")
    assert "Ingrid" not in seen("thursday", "dana")


def test_a_trimmer_in_a_graph_takes_the_user_from_the_context_and_no_other_key_will_do():
    trimmer, graph = (
        ContextTrimmer(max_tokens=4000, memo=InMemoryStore()),
        StateGraph(MessagesState, context_schema=Context),
    )
    graph.add_node("trim", lambda state: trimmer.invoke(state["messages"]) and None).add_edge(START, "trim")
    graph.compile().invoke({"messages": [SAID]}, {"configurable": {"thread_id": "monday"}}, context=Context("dana"))
    for key, is_remembered in (("user_id", False), ("user", False), ("ctxwin_user", True)):
        sent = trimmer.invoke(ASKED, {"configurable": {"thread_id": key, key: "dana"}})
        assert ("peanuts" in str(sent)) == is_remembered


@pytest.mark.parametrize("is_async", [False, True])
def test_a_trimmer_records_a_last_reply(is_async):
    trimmer = ContextTrimmer(max_tokens=4000, memo=InMemoryStore())
    monday, tuesday = ({"configurable": {"thread_id": day, "ctxwin_user": "dana"}} for day in ("monday", "tuesday"))
    log = convert_to_messages([("human", SAID), ("ai", REPLY)])
    asyncio.run(trimmer.arecord(log, monday)) if is_async else trimmer.record(log, monday)
    assert REPLY in str(trimmer.invoke(ASKED, tuesday))


def test_a_database_chat_store_keeps_nothing_derived_of_a_forgotten_user(tmp_path):
    store = SQLiteChatStore.from_params(str(tmp_path / "chat.db"))
    say, forget = engine_over(
        store, lambda memory, words: SimpleChatEngine.from_defaults(llm=Replier(), memory=memory).chat(words)
    )
    say(SAID, "monday", "dana")
    with capture() as fits:
        say(ASKED, "tuesday", "dana")
    assert "Ingrid" in str(fits[-1].messages)
    forget("dana")
    left = [store.get_messages(key) for key in store.get_keys() if key not in ("monday", "tuesday")]
    assert len(left) == 2 and not any(word in str(left) for word in ("peanuts", "Ingrid", "dana"))


def test_the_default_chat_store_key_does_not_name_a_conversation():
    with pytest.raises(ValueError, match="chat_store_key"):
        ContextWindowMemory.from_defaults(user="dana").get()
