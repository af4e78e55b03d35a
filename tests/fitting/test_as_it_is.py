"""The shortcut for a short log that fits gives what the pipeline gives."""

import asyncio
from itertools import chain
from unittest import mock

import pytest
from chats import DIALECTS, assistant, calls, chat, cold, loop, result, system, user, words
from dictionary_store import Dictionary
from hypothesis import given
from hypothesis import strategies as st

from ctxwin_core import PIN, BoundThinkingError, BudgetError, ContextWindow, MessageError, _window

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {}}}]
texts = st.sampled_from(
    ["", " ", "Hi", "Hi,  you.", "<b>", "Observation: 1", "Action: a", "你好", words(30), words(90)]
)
talk = st.builds(
    lambda speaker, text, fields: [{**speaker(text), **fields}],
    st.sampled_from([user, user, user, assistant, assistant, assistant, system]),
    texts,
    st.sampled_from(
        [{}] * 9 + [{"name": "Mei"}, {"timestamp": "2026-03-02"}, {"reasoning_content": "Hm"}, dict(PIN)]
    ),
)
ids = st.lists(st.sampled_from("ab"), min_size=1, max_size=2)
steps = st.builds(
    lambda made, answered, text: [calls(*made), *(result(key, text) for key in answered or made)],
    ids,
    st.one_of(st.none(), st.none(), ids),
    texts,
)
logs = st.lists(st.one_of(talk, talk, steps), max_size=6).map(lambda parts: list(chain(*parts)))
options = st.fixed_dictionaries(
    {"max_tokens": st.integers(70, 900)},
    optional={
        "model": st.sampled_from(["gpt-4o", "claude-opus-5-5", "qwen-plus"]),
        "reserve_prompt": st.integers(0, 20),
        "keep_first_turns": st.integers(0, 2),
        "pin": st.just(lambda message: "Hi" in str(message)),
        "summarizer": st.just(lambda prompt: "So far."),
        **dict.fromkeys(("compress", "anchors", "notes_in_system", "drop_tool_steps", "lossless"), st.booleans()),
    },
).filter(lambda given: not (given.get("lossless") and {"summarizer", "compress"} & given.keys()))
requests = st.fixed_dictionaries(
    {}, optional={"question": st.sampled_from(["", "Why?"]), "reserve": st.integers(0, 20), "tools": st.just(TOOLS)}
)


def no_shortcut():
    return mock.patch.object(_window, "may_go_as_it_is", return_value=False)


def assert_same(window, log, **request):
    def outcome():
        try:
            fitted = window.fit(log, **request)
        except (BudgetError, MessageError, BoundThinkingError) as error:
            return str(error)
        return fitted, fitted.report.messages, fitted.report.quotes, fitted.to_html()

    with no_shortcut():
        expected = outcome()
    assert outcome() == expected


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
@given(logs, options, requests)
def test_the_shortcut_changes_nothing(dialect, log, given_options, request):
    assert_same(ContextWindow(**given_options), dialect.natives(log), format=dialect.format, **request)


USE, RESULT = (
    {"type": "tool_use", "id": "a", "name": "look", "input": {}},
    {"type": "tool_result", "tool_use_id": "a"},
)
TEXT, THOUGHT = {"type": "text", "text": "Hi"}, {"type": "thinking", "thinking": "Hm", "signature": "s"}
PICTURE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
blocks = st.sampled_from(
    [[user([TEXT])], [user([PICTURE])], [assistant([THOUGHT, TEXT])], [assistant([USE])], [user([RESULT])]]
    + [[assistant([THOUGHT, USE]), user(said)] for said in ([RESULT], [RESULT], [RESULT, TEXT], [RESULT] * 2)]
    + [[assistant([USE] * 2), user([RESULT] * 2)]]
)


@given(st.lists(blocks, max_size=4), options, requests)
def test_the_shortcut_changes_nothing_for_blocks(parts, given_options, request):
    assert_same(ContextWindow(**given_options), list(chain(*parts)), **request)


def test_a_short_tool_log_needs_no_ledger_and_one_read_of_a_store_of_summaries():
    store, log = Dictionary(), [user(), *loop(3)]
    window = ContextWindow(max_tokens=2000, summarizer=print, memo=store, pin=bool, scope="a")
    with cold() as ledgers, mock.patch.object(store, "load", wraps=store.load) as load:
        assert window.fit(log).messages == log
    assert (ledgers.bytes_held, load.call_count) == (0, 1) and not any(store.scopes.values())


def test_a_short_chat_needs_no_thread_and_one_that_does_not_fit_keeps_its_tools():
    window, log = ContextWindow(max_tokens=500), [system(), *chat(3), user()]
    expected = window.fit(log)
    with mock.patch("asyncio.to_thread", side_effect=AssertionError):
        fitted = asyncio.run(window.afit(log))
    assert fitted == expected and fitted.messages is not log
    log = [*chat(20), user()]
    with mock.patch.object(_window, "as_it_is", wraps=_window.as_it_is) as shortcut:
        fitted = asyncio.run(window.afit(log, tools=iter(TOOLS)))
    assert shortcut.call_count == 1 and fitted == window.fit(log, tools=TOOLS)
