"""A user's new conversation is told of their others, and of nobody else's."""

import asyncio
import json
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from chats import assert_valid, assistant, calls, chat, cold, loop, restart, result, system, text, user, words
from dictionary_store import Dictionary
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxwin_core import ContextWindow, expires_in
from ctxwin_core._storage.access import USER_PREFIX
from ctxwin_core._storage.memo_store import GENERATION_KEY, new_generation
from ctxwin_core._users import recording

MONDAY = [
    user("I'm allergic to peanuts."),
    assistant("Noted."),
    user("Where can I have my bicycle repaired?"),
    assistant("Try Spokes on Mill Road, and ask for Ingrid."),
]
QUESTION = "Who did you tell me to ask for about my bicycle?"


def sent(window, *log, scope="new", who="dana"):
    fitted = window.fit([system(), *(log or [user("Remember me?")])], scope=scope, user=who)
    assert_valid(fitted.messages)
    assert fitted.messages[0] == system() and fitted.tokens == window.count(fitted.messages) <= window.budget
    return "\n".join(map(text, fitted.messages))


def stored(window, who="dana"):
    conversations = window.held_about(who)["conversations"]
    return {held["scope"]: [message["content"] for message in held["messages"]] for held in conversations}


@pytest.fixture
def store():
    return Dictionary()


@pytest.fixture
def window(store):
    return ContextWindow(max_tokens=4000, memo=store)


def test_every_store_remembers_and_forgets_a_user(memo):
    window, who = ContextWindow(max_tokens=4000, memo=memo), str(uuid.uuid4())
    window.record(MONDAY, scope=f"{who} monday", user=who)
    restart()
    seen = sent(window, user(QUESTION), scope=f"{who} tuesday", who=who)
    assert "peanuts" in seen and "Ingrid" in seen and time.strftime("%Y-%m-%d") in seen
    window.forget(f"{who} monday")
    assert list(stored(window, who)) == [f"{who} tuesday"]
    window.forget(user=who)
    assert sent(window, user("Hello"), scope=f"{who} friday", who=who) == f"{text(system())}\nHello"


def test_forgetting_a_user_by_the_argument_for_a_scope_is_refused(window):
    window.record(MONDAY, scope="monday", user="dana")
    for forgetting in (window, ContextWindow(window, user="dana")):
        with pytest.raises(ValueError, match=r"Call forget\(user="):
            forgetting.forget("dana")
    window.forget("dana", user="mei")
    window.forget("nobody")
    ContextWindow(window, scope="dana").forget()
    assert list(stored(window)) == ["monday"]


def test_a_conversation_that_is_named_after_its_user_is_forgotten_alone(window):
    for scope in ("dana", "monday"):
        window.record(MONDAY, scope=scope, user="dana")
    window.forget("dana")
    assert list(stored(window)) == ["monday"]


def test_a_reply_with_no_date_is_of_the_day_of_its_question(window):
    log = [{**user("Who repairs bicycles?"), "date": "2026-03-02"}, assistant("Ingrid.")]
    for end in (1, 2):
        window.record(log[:end], scope="monday", user="dana")
    (held,) = window.held_about("dana")["conversations"]
    assert [message["date"] for message in held["messages"]] == ["2026-03-02"] * 2


def test_async_gives_the_same_window(window):
    asyncio.run(window.arecord(MONDAY, scope="monday", user="dana"))
    fitted = asyncio.run(window.afit([user(QUESTION)], scope="new", user="dana"))
    with cold():
        restart()
        assert fitted.messages == window.fit([user(QUESTION)], scope="new", user="dana").messages


@settings(max_examples=40)
@given(
    st.lists(
        st.text("ab*:/%_\0 中\ud800", min_size=1, max_size=4).filter(str.strip), min_size=2, max_size=4, unique=True
    )
)
def test_no_id_reaches_the_text_of_another(ids):
    window = ContextWindow(max_tokens=2000, memo=Dictionary())
    for number, who in enumerate(ids):
        # Everyone calls their conversation by the first user's id.
        window.record([user(f"My name is Owner{number}."), assistant()], scope=ids[0], user=who)
    window.forget(user=ids[0])
    for number, who in enumerate(ids):
        seen = sent(window, user("What is my name?"), who=who)
        assert [f"Owner{other}" in seen for other in range(len(ids))] == [
            0 < other == number for other in range(len(ids))
        ]
    window.forget(ids[0])
    assert not any("Owner" in str(stored(window, who)) for who in ids)


def test_the_section_holds_still_while_another_conversation_goes_on_and_recall_does_not(window):
    window.record(MONDAY, scope="monday", user="dana")
    log = [user("Good morning."), assistant("Hello."), user("Name a colour.")]
    before = window.fit(log, scope="new", user="dana").messages[0]
    window.record([user("My locker code is 7731."), assistant()], scope="other", user="dana")
    later = window.fit(
        [*log, assistant("Red."), user("What is my locker code?")], scope="new", user="dana"
    ).messages
    assert later[0] == before and "peanuts" in text(before)
    assert "7731" in text(later[-1])


def test_a_conversation_that_is_resumed_later_catches_up(window, monkeypatch):
    window.record(MONDAY, scope="monday", user="dana")
    window.record([user("I live in Porto."), assistant()], scope="tuesday", user="dana")
    assert "Porto" not in sent(window, *MONDAY, user("Name a colour."), scope="monday")
    monkeypatch.setattr(recording, "_IDLE_SECONDS", 0)
    assert "Porto" in sent(window, *MONDAY, user("Name a colour."), scope="monday")


def test_a_statement_comes_with_its_correction_from_a_later_conversation(window):
    window.record([user("I live in Porto."), assistant(), *chat(30)], scope="1", user="dana")
    window.record(
        [
            *chat(30, seed=1),
            user("I don't live in Porto any more, I moved to Graz."),
            assistant(),
            *chat(30, seed=2),
        ],
        scope="2",
        user="dana",
    )
    seen = sent(ContextWindow(window, max_tokens=1500))
    assert seen.rindex("Graz") > seen.find("I live in Porto.")


@pytest.mark.parametrize("greeting", ["Hello", "Hi, do you remember me?", "你还记得我吗？"])
def test_a_greeting_costs_little_whatever_the_budget(window, greeting):
    for number in range(40):
        facts = [
            m
            for n in range(10)
            for m in (user(f"Remember, I never eat {words(6, f'{number}.{n}')}."), assistant("Hello, I remember."))
        ]
        window.record(facts, scope=str(number), user="dana")
    assert (
        500
        < ContextWindow(window, max_tokens=200_000).fit([user(greeting)], scope="new", user="dana").tokens
        <= 2500
    )


@settings(max_examples=40)
@given(st.integers(150, 5000), st.integers(0, 60), st.integers(1, 110), st.integers(0, 6), st.booleans())
def test_the_request_is_sound_at_any_budget(budget, turns, size, steps, in_system):
    window = ContextWindow(max_tokens=budget, memo=Dictionary(), notes_in_system=in_system)
    window.record([*MONDAY, *chat(20)], scope="monday", user="dana")
    log = [system(), *chat(turns, seed=1), user(f"{QUESTION} {words(size)}"), *loop(steps, 80)]
    try:
        ContextWindow(max_tokens=budget).fit(log)
    except ValueError:
        return
    fitted = window.fit(log, scope="new", user="dana")
    assert_valid(fitted.messages)
    assert fitted.tokens == window.count(fitted.messages) <= budget
    assert "bicycle repaired" not in text(fitted.messages[0])


def test_tool_prose_expiring_messages_and_credentials_are_never_stored(window, store):
    key = "sk-" + random.Random(0).randbytes(20).hex()
    log = [
        user(f"Use my key {key}, and charge 4111 1111 1111 1111."),
        calls("a", arguments='{"note": "ARGUMENT"}'),
        result("a", "PROSE"),
        assistant("What is your password?"),
        user("hunter2x"),
        assistant(f"I have used {key}."),
        {**user("The gate code is BRIEF."), **expires_in(600)},
        assistant("Done."),
    ]
    window.record(log, scope="monday", user="dana")
    assert "Use my key" in str(store.scopes)
    assert not [
        secret
        for secret in (key, "4111 1111", "ARGUMENT", "PROSE", "hunter2x", "BRIEF")
        if secret in str(store.scopes)
    ]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["grow", "edit", "shorten", "restart"]), st.integers(0, 30)), max_size=12)
)
def test_what_is_stored_follows_the_log_through_edits(changes):
    window, log = ContextWindow(max_tokens=4000, memo=(store := Dictionary())), chat(3)
    for number, (change, at) in enumerate([("grow", 0), *changes]):
        earlier = list(map(text, log))
        if change == "grow":
            log = [*log, *chat(1 + at % 3, seed=f"more{number}")]
        elif change == "edit":
            log[at % len(log)] = {**log[at % len(log)], "content": f"Edited {number}."}
        elif change == "shorten":
            log = log[: 2 + at % len(log) // 2 * 2]
        else:
            restart()
        window.record(log, scope="monday", user="dana")
        assert stored(window)["monday"] == list(map(text, log))
        assert not [gone for gone in set(earlier) - set(map(text, log)) if gone in str(store.scopes)]
        seen = sent(window, user(f"What did I say of {earlier[at % len(earlier)][:-1]}?"))
        assert not [gone for gone in set(earlier) - set(map(text, log)) if f": {gone}" in seen]
        window.record([], scope="new", user="dana")


def test_a_rolling_log_keeps_what_its_store_has_dropped(window):
    log = [*MONDAY, *chat(20)]
    for end in range(1, len(log) + 1):
        window.record(log[max(0, end - 9) // 2 * 2 : end], scope="monday", user="dana")
    assert stored(window) == {"monday": list(map(text, log))}


def test_a_turn_writes_only_what_is_new(window, store):
    log, written = chat(60), []
    store.before_save = lambda entries: written.append(str(entries))
    for end in range(1, 120, 2):
        written.clear()
        window.fit(log[:end], scope="monday", user="dana")
    assert [text(message) in "".join(written) for message in log[:119]] == [False] * 117 + [True] * 2
    written.clear()
    window.fit(log[:119], scope="monday", user="dana")
    assert not written


def test_conversations_that_begin_at_once_all_get_a_place_in_a_store_with_nothing_atomic(store):
    store.before_save = lambda entries: time.sleep(random.random() / 500)

    def talk(number):
        ContextWindow(max_tokens=4000, memo=store).record(chat(1, seed=number), scope=str(number), user="dana")

    # Requests that race to be a user's very first may have to wait for their next turn.
    talk(0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(talk, range(1, 40)))
    expected = {str(number): list(map(text, chat(1, seed=number))) for number in range(40)}
    assert stored(ContextWindow(max_tokens=1, memo=store)) == expected


def test_a_conversation_is_stored_although_other_first_requests_replace_the_generation(window, store):
    window.record(MONDAY, scope="monday", user="dana")
    (entries,) = (entries for scope, entries in store.scopes.items() if scope.startswith(USER_PREFIX))
    late = [new_generation(), new_generation()]

    def replace_generation(saved):
        if late and any(key.startswith("asked-") for key in saved):
            entries[GENERATION_KEY] = late.pop()

    store.before_save = replace_generation
    window.record(chat(1), scope="tuesday", user="dana")
    assert not late and stored(window).keys() == {"monday", "tuesday"}


def test_a_fit_in_flight_neither_sends_nor_stores_a_user_who_is_forgotten(window, store):
    window.record(MONDAY, scope="monday", user="dana")
    forgetting = ContextWindow(window, summarizer=lambda prompt: window.forget(user="dana") or "Late.")
    assert "peanuts" not in sent(forgetting, *chat(100), user("Go on"))
    assert all(entries.keys() <= {"forgotten"} for entries in store.scopes.values())


def test_a_store_that_is_down_costs_the_request_only_the_other_conversations(window, store):
    window.record(MONDAY, scope="monday", user="dana")
    store.is_down = True
    fitted = window.fit([user("Hello")], scope="new", user="dana")
    assert (fitted.messages, fitted.report.problems[0]) == (
        [user("Hello")],
        "the memo store failed (ConnectionError)",
    )
    with pytest.raises(ConnectionError):
        window.forget(user="dana")


def test_past_the_limit_the_conversation_that_was_idle_longest_goes(window, store, monkeypatch):
    monkeypatch.setattr(recording, "MOST_CONVERSATIONS", 3)
    for scope, turns in (("a", 1), ("b", 1), ("c", 1), ("a", 2), ("d", 1), ("e", 1)):
        window.record(chat(turns, seed=scope), scope=scope, user="dana")
    assert list(stored(window)) == ["a", "d", "e"]
    assert "b.0" not in str(store.scopes)


@pytest.mark.parametrize("background", [False, True])
def test_the_profile_spans_conversations_and_goes_with_the_one_that_it_came_from(window, background):
    read = []

    def extract(messages, profile):
        read.extend(messages)
        return {"city": messages[-1].split()[-1]} if "live in" in messages[-1] else {}

    window = ContextWindow(window, extractor=extract, background=background)
    for scope, said in (("1", "I live in Porto"), ("2", "Now I live in Graz"), ("3", "Hello")):
        sent(window, user(said), scope=scope)
        assert window.wait(10)
    assert "profile: city = Graz" in sent(window, user("Hello"), scope="3")
    assert read == ["I live in Porto", "Now I live in Graz"]
    assert json.loads(json.dumps(window.held_about("dana")))["profile"] == {"city": "Graz"}
    window.forget("2")
    assert window.held_about("dana")["profile"] == {"city": "Porto"}


def test_a_fed_back_window_does_not_carry_the_other_conversations_along(window):
    window.record(MONDAY, scope="monday", user="dana")
    log = []
    for question in (QUESTION, "And then?", "Go on."):
        log = [*window.fit([*log, user(question)], scope="new", user="dana").messages, assistant()]
    assert [str(log).count(part) for part in ("<remembered", "peanuts")] == [1, 1]
    assert stored(window)["new"] == [QUESTION, "Done.", "And then?", "Done.", "Go on."]
    window.forget("monday")
    assert "peanuts" not in sent(window, *log, user("More."))


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({}, {"scope": "a", "user": "dana"}, "pass memo="),
        ({"memo": Dictionary()}, {"user": "dana"}, "needs a scope"),
        ({"memo": Dictionary()}, {"scope": "a", "user": " "}, "user is empty"),
        ({"memo": Dictionary()}, {"scope": "a", "user": object()}, "the user's id"),
    ],
)
def test_a_user_who_cannot_be_kept_is_refused_with_the_remedy(options, arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ContextWindow(max_tokens=1000, **options).fit([user()], **arguments)


def test_a_chat_that_goes_on_after_its_user_was_forgotten_is_not_stored_again(window, store):
    log = [*MONDAY, user("Please forget me.")]
    for ending in ([assistant("Done."), user("Thanks.")], [assistant("Bye."), user("Bye.")]):
        sent(window, *log, scope="monday")
        window.forget(user="dana")
        sent(window, *(log := log + ending), scope="monday")
        assert stored(window) == {} and "peanuts" not in sent(window, scope="tuesday")
    sent(window, user("I'm vegan."), scope="monday")
    assert stored(window)["monday"] == ["I'm vegan."]
