"""The promises, over generated histories and options, in all three formats."""

import asyncio
import copy
import json
from itertools import pairwise

import pytest
from chats import DIALECTS, assert_valid, assistant, calls, chat, cold, is_paired, result, system, text, user, words
from hypothesis import example, given
from hypothesis import strategies as st

from ctxwin_core import PIN, BudgetError, ContextWindow, MessageError

dialects = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


STATEMENTS = [
    "I'm allergic to peanuts.",
    "I live in Oslo.",
    "Actually I moved to Rome.",
    "不要香菜。",
    '{"order": "A-1"}',
    json.dumps([{"id": n, "city": "北京"} for n in range(20)], indent=2),
    "Too   many spaces.  \n\n\n\n" * 12,
]


def texts(*sizes):
    english = st.builds(words, st.sampled_from(sizes), st.integers(0, 9))
    chinese = st.builds(lambda size: "我想订一张去北京的票。"[: size + 1] * (1 + size // 9), st.sampled_from(sizes))
    return st.one_of(english, english, st.sampled_from(STATEMENTS), chinese, st.text(min_size=1, max_size=20))


speech, output = texts(1, 5, 20, 60, 300), texts(1, 30, 120, 400, 3000)


@st.composite
def steps(draw):
    ids = draw(st.lists(st.sampled_from("abc"), min_size=1, max_size=3))
    extra = draw(st.sampled_from([{}, {}, {"content": "Looking."}, {"reasoning_content": words(30)}]))
    return [calls(*ids, **extra), *(result(key, draw(output)) for key in draw(st.permutations(ids)))]


@st.composite
def histories(draw):
    log = [system(draw(speech)) for _ in range(draw(st.integers(0, 2)))]
    for _ in range(draw(st.integers(1, 10))):
        log.append(user(draw(speech)))
        log += [message for step in draw(st.lists(steps(), max_size=3)) for message in step]
        log.append(assistant(draw(speech)))
    for at in draw(st.lists(st.integers(0, len(log) * 4), max_size=2)):
        log[at : at + 1] = [{**message, **PIN} for message in log[at : at + 1]]
    return log[:-1]


@st.composite
def expiring(draw, logs):
    """Some messages get a time to live, and a secret that must go with them."""
    log = draw(logs)
    for at in draw(st.sets(st.integers(0, len(log) - 1))) if log else ():
        deadline = draw(st.sampled_from([10, 20]))
        secret = f"I always use the code secret{deadline}."
        log[at] = {**log[at], "content": f"{secret} {text(log[at])}", "ctxwin_expires": deadline}
        if "tool_calls" in log[at]:
            log[at] |= calls(
                *(call["id"] for call in log[at]["tool_calls"]), arguments=json.dumps({"id": f"secret{deadline}"})
            )
    return log


def first_half(said):
    return said[: len(said) // 2]


def digest(prompt):
    return "A digest of\nwhat came before."


ids = st.sampled_from("ab")
jumbles = st.lists(
    st.one_of(
        st.builds(user, speech),
        st.builds(assistant, speech),
        st.builds(system, speech),
        st.builds(result, ids, output),
        st.builds(
            lambda made, said: calls(*made, content=said), st.lists(ids, min_size=1, max_size=2), st.none() | speech
        ),
    ),
    max_size=14,
)
budgets = st.sampled_from([60, 200, 400, 700, 1200, 2500, 6000])
lossy = st.fixed_dictionaries(
    {"max_tokens": budgets, "drop_block": st.just(True), "summarizer_tokens": st.just(10**6)},
    optional={
        "max_turns": st.integers(1, 4),
        "keep_first_turns": st.integers(0, 2),
        "drop_tool_steps": st.booleans(),
        "max_message_tokens": st.sampled_from([40, 150]),
        "anchors": st.booleans(),
        "recall": st.booleans(),
        "facts": st.just(["Vegan"]),
        "summarizer": st.just(digest),
        "history_tool": st.booleans(),
        "compress": st.booleans(),
        "compressor": st.just(first_half),
        "keep": st.sampled_from(["head", "tail", "both"]),
        "shorten_question": st.booleans(),
        "reserve_prompt": st.integers(0, 50),
        "model": st.sampled_from(["gpt-4", "claude-sonnet-4-5", "claude-opus-5-5"]),
    },
)
NOT_LOSSY = dict.fromkeys(["summarizer", "compress", "compressor", "max_message_tokens", "shorten_question"])
lossless = lossy.map(
    lambda given: {name: value for name, value in given.items() if name not in NOT_LOSSY} | {"lossless": True}
)
options = st.one_of(lossy, lossy, lossy, lossless)


def unmarked(history):
    return [{key: value for key, value in message.items() if key not in PIN} for message in history]


def outcome(window, log, dialect, **request):
    try:
        fitted = window.fit(log, format=dialect.format, **request)
    except (BudgetError, MessageError) as error:
        return str(error)
    return dialect.plains(fitted.messages), fitted.tokens, fitted.report.messages


@dialects
@given(histories(), options)
def test_a_window_fits_is_valid_and_explains_itself(dialect, history, options):
    log, window = dialect.natives(history), ContextWindow(**options)
    before = copy.deepcopy(log)
    try:
        fitted = window.fit(log, format=dialect.format)
    except BudgetError as error:
        assert error.needed == sum(error.parts.values()) > window.budget
        return
    finally:
        assert log == before

    sent, rows = dialect.plains(fitted.messages), fitted.report.messages
    assert fitted.tokens == window.count(fitted.messages, format=dialect.format)
    assert fitted.tokens + options.get("reserve_prompt", 0) <= window.budget
    assert_valid(sent)
    assert sent[-1].get("tool_call_id") == history[-1].get("tool_call_id")

    survivors = [row for row in rows if row.fate != "dropped"]
    assert [row.position for row in rows] == list(range(len(log)))
    assert [row.role for row in survivors] == [message["role"] for message in sent]
    for row, message in zip(survivors, fitted.messages, strict=True):
        assert (message is log[row.position]) == (row.fate == "kept")
    overhead = fitted.report.tokens_before - sum(row.tokens_before for row in rows)
    assert sum(row.tokens_after for row in rows) + overhead == fitted.tokens
    assert sum(fitted.report.parts.values()) == window.budget
    assert min(fitted.report.parts.values()) >= 0
    assert fitted.report.tokens_before == window.count(log, format=dialect.format)

    asked = max(row.position for row in rows if row.role == "user")
    said = "\n".join(map(text, sent))
    for at, message in enumerate(history):
        if (
            message["role"] == "system"
            or "ctxwin_pin" in message
            or (at == asked and not options.get("shorten_question"))
        ):
            assert rows[at].fate in ("kept", "edited")
            assert text(message) in said
    assert "ctxwin_pin" not in repr(fitted.messages)
    assert ("fact: Vegan" in said) == ("facts" in options)
    assert all(quote.position < asked for quote in fitted.report.quotes if quote.kind == "recall")


@given(histories(), budgets)
def test_a_refusal_comes_only_when_the_required_parts_cannot_fit(history, budget):
    history = unmarked(history)
    asked = max(at for at, message in enumerate(history) if message["role"] == "user")
    replies = [at for at in range(asked, len(history)) if history[at]["role"] == "assistant"]
    held = {*replies[-1:], *(at for at in replies[:1] if "reasoning_content" in history[at])}
    required = [m for at, m in enumerate(history) if m["role"] == "system" or at == asked or at in held]
    results = sum(len(message.get("tool_calls", ())) for message in required)
    window = ContextWindow(max_tokens=budget)
    if window.count(required) + 32 * results <= budget:
        assert window.fit(history).tokens <= budget


@dialects
@given(histories(), st.integers(0, 50))
def test_a_history_that_fits_comes_back_as_it_is(dialect, history, slack):
    log = dialect.natives(unmarked(history))
    size = ContextWindow(max_tokens=1).count(log, format=dialect.format)
    sent = ContextWindow(max_tokens=size + slack).fit(log, format=dialect.format).messages
    assert sent is not log
    assert list(map(id, sent)) == list(map(id, log))


@dialects
@given(jumbles, options)
def test_any_jumble_of_messages_gives_whole_tool_pairs(dialect, jumble, options):
    window = ContextWindow(**options)
    found = outcome(window, dialect.natives([*jumble, user()]), dialect)
    if not isinstance(found, str):
        sent, tokens, rows = found
        assert is_paired(sent)
        assert text(sent[-1]).endswith("Next?")
        assert tokens <= window.budget
        assert len(sent) == sum(row.fate != "dropped" for row in rows)


@dialects
@given(st.one_of(histories(), jumbles, expiring(histories() | jumbles)), options, st.data())
def test_warm_equals_cold_through_growth_rewinds_edits_and_time(dialect, history, options, data):
    now, options = 0, {**options, "clock": lambda: now}
    log, window = dialect.natives(history), ContextWindow(**options)
    ends = sorted(data.draw(st.lists(st.integers(0, len(log)), max_size=5)))
    for end in [*ends, len(log), *ends[-2:], len(log)]:
        if log and data.draw(st.booleans()):
            dialect.set_text(data.draw(st.sampled_from(log)), data.draw(output))
        now = data.draw(st.sampled_from([0, 15, 25]))
        question = data.draw(st.sampled_from([None, None, "", "And then?"]))
        warm = outcome(window, log[:end], dialect, question=question)
        with cold():
            assert warm == outcome(ContextWindow(**options), copy.deepcopy(log[:end]), dialect, question=question)


@given(jumbles | expiring(jumbles), options)
@example(
    [calls("a", content=None), user("A long request. " * 80), *[user("More.")] * 4, result("a", "Late.")],
    {"max_tokens": 400, "compressor": first_half},
)
def test_warm_equals_cold_when_messages_come_one_at_a_time(history, options):
    dialect, window = DIALECTS["dicts"], ContextWindow(**{**options, "clock": lambda: 15})
    log = dialect.natives(history)
    warm = [outcome(window, log[:end], dialect) for end in range(1, len(log) + 1)]
    for end, expected in enumerate(warm, 1):
        with cold():
            assert outcome(window, log[:end], dialect) == expected


@dialects
@given(histories(), options)
def test_sync_equals_async(dialect, history, options):
    log, window = dialect.natives(history), ContextWindow(**options)
    try:
        fitted = asyncio.run(window.afit(log, format=dialect.format))
        found = dialect.plains(fitted.messages), fitted.tokens, fitted.report.messages
    except BudgetError as error:
        found = str(error)
    assert found == outcome(window, log, dialect)


@given(histories(), options)
def test_every_format_gives_the_same_window(history, options):
    window = ContextWindow(**options)
    first, *others = (outcome(window, dialect.natives(history), dialect) for dialect in DIALECTS.values())
    assert others == [first, first]


@dialects
@given(histories(), st.data())
def test_an_edit_in_place_is_noticed(dialect, history, data):
    log, window = dialect.natives(history), ContextWindow(max_tokens=100_000)
    before = window.fit(log, format=dialect.format).tokens
    dialect.set_text(data.draw(st.sampled_from(log)), words(5000))
    assert before < window.fit(log, format=dialect.format).tokens == window.count(log, format=dialect.format)


@dialects
@given(
    st.integers(0, 1000), st.lists(st.tuples(st.integers(1, 120), st.integers(1, 120)), min_size=12, max_size=12)
)
def test_a_system_prompt_or_question_of_varying_size_does_not_unsettle_the_cut(dialect, seed, sizes):
    """Twelve turns span less than two steps of the grid. A large prompt may add a finer cut just before each."""
    log, window, starts = dialect.natives(chat(130 + seed % 40, seed=seed)), ContextWindow(max_tokens=5000), set()
    for turn, (lead, asked) in enumerate(sizes):
        first, last = dialect.natives([system(words(lead)), user(words(asked))])
        sent = window.fit([first, *log[: len(log) - 2 * (12 - turn)], last], format=dialect.format).messages
        starts.add(text(dialect.plain(sent[1])))
    assert len(starts) <= 5


@given(st.lists(st.integers(1, 150), min_size=60, max_size=120), st.integers(1, 1500))
def test_the_cut_of_a_growing_chat_never_moves_back(sizes, lead):
    log = [system(words(lead)), *((user, assistant)[at % 2](words(size, at)) for at, size in enumerate(sizes))]
    window = ContextWindow(max_tokens=2400)
    reports = [window.fit(log[:end]).report for end in range(2, len(log), 2)]
    cuts = [report.messages_before - report.messages_after for report in reports]
    assert all(earlier <= later for earlier, later in pairwise(cuts))


@given(histories(), budgets, st.sampled_from([0.02, 0.5, 1, 4]))
def test_a_whole_list_counter_has_the_last_word_and_sees_few_lists_all_valid(history, budget, rate):
    history, seen = unmarked(history), []

    def count(messages):
        seen.append(messages)
        return sum(7 + int(rate * len(text(message))) for message in messages)

    try:
        fitted = ContextWindow(max_tokens=budget, token_counter=count).fit(history)
    except BudgetError as error:
        assert error.needed > budget
        fitted = None
    assert len(seen) <= 16
    for messages in seen:
        assert_valid(messages)
    if fitted:
        assert fitted.tokens == count(fitted.messages) <= budget
    if count(history) <= budget:
        assert fitted.messages == history


@dialects
@given(expiring(histories()), options, st.sampled_from([0, 15, 25]))
def test_nothing_of_an_expired_message_is_sent_and_the_request_stays_valid(dialect, history, options, now):
    prompts, log = [], dialect.natives(history)
    if "summarizer" in options:
        options = {**options, "summarizer": lambda prompt: prompts.append(prompt) or "A digest."}
        options["summarize_oversized"] = True
    for time in (0, now):
        window = ContextWindow(**options, clock=lambda time=time: time)
        if isinstance(found := outcome(window, log, dialect), str):
            assert "tokens are needed" in found
            continue
        fitted = window.fit(log, format=dialect.format)
        assert_valid(found[0])
        assert fitted.tokens == window.count(fitted.messages, format=dialect.format) <= window.budget
        assert len(fitted.messages) == sum(row.fate != "dropped" for row in fitted.report.messages)
        assert "ctxwin_expires" not in repr(fitted.messages)
        for deadline in (10, 20):
            if deadline <= time:
                assert f"secret{deadline}" not in repr(fitted.messages) + fitted.to_html()
    assert not any(f"secret{deadline}" in prompt for deadline in (10, 20) for prompt in prompts)


@given(histories(), lossless)
def test_a_lossless_window_has_no_text_that_the_log_does_not(history, options):
    try:
        fitted = ContextWindow(**options).fit(history)
    except BudgetError:
        return
    rows = [row for row in fitted.report.messages if row.fate != "dropped"]
    for row, message in zip(rows, fitted.messages, strict=True):
        if row.fate == "stubbed":
            assert text(message).startswith("[old tool result omitted")
        else:
            assert text(message).endswith(text(history[row.position]))
    for quote in fitted.report.quotes:
        assert quote.text in "".join(map(text, fitted.messages))
        assert quote.position is None or quote.kind == "work" or quote.text in text(history[quote.position])
