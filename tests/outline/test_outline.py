import json
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
from chats import DIALECTS, assistant, calls, chat, cold, loop, restart, result, system, text, user, words
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxwin_core import ContextWindow, expires_in
from ctxwin_core._notes.quotes import QuoteStyle
from ctxwin_core._outline.chooser import Chooser
from ctxwin_core._outline.excerpts import read
from ctxwin_core._outline.readings import Readings, Said

STATEMENTS = Path(__file__).parent.parent.parent / "benchmarks" / "statements"
TASTES = [
    f"I prefer {colour} {thing}." for colour in ("blue", "grey", "pink", "tall") for thing in words(15, 3).split()
]
ORDER = "Always answer in French. I am allergic to cats."
TASK = "Migrate the billing module from REST to gRPC and update its tests."


def said(*lines):
    return [message for line in lines for message in (user(line), assistant("OK."))]


def questions(count, seed=0):
    """One-off questions, each with a long answer."""
    return [
        m for n in range(count) for m in (user(f"What is a {words(4, f'{seed}.{n}')}?"), assistant(words(40, n)))
    ]


def note_of(log, max_tokens=2000, **options):
    fitted = ContextWindow(max_tokens=max_tokens, recall=False, **options).fit(log)
    opened = [text(message) for message in fitted.messages if message["role"] == "user"]
    return next((words.partition("</remembered>")[0] for words in opened if words.startswith("<remembered")), "")


def full_note(*early, max_tokens=2000, **options):
    """The note when `early` competes with more questions than fit."""
    return note_of([*questions(2, "a"), *early, *questions(300), user()], max_tokens, **options)


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
def test_all_that_the_user_said_is_outlined_word_for_word_and_in_order(dialect):
    log = [
        system(),
        *said("Hi! I'm allergic to peanuts. What's new?", "以后都用中文回答。"),
        *questions(50),
        user(),
    ]
    fitted = ContextWindow(max_tokens=2000, recall=False).fit(dialect.natives(log), format=dialect.format)
    note, own = text(dialect.plain(fitted.messages[1])).split("</remembered>\n\n")
    left = [text(message) for message in log[: log.index(user(own))] if message["role"] == "user"]
    _, heading, *lines = note.splitlines()
    assert lines == [f"user: {line}" for line in left]
    assert "over and need no answer" in heading and "a later line overrules" in heading
    assert [quote.text for quote in fitted.report.quotes if quote.kind == "anchor"] == left


def test_dates_are_marked_where_the_day_changes_and_speakers_keep_their_names():
    days = [("2026-03-01", "Rosa", "I'm vegan."), ("2026-03-01", "Tom", "I'm not."), ("2026-03-04", "Tom", "Hello")]
    early = [m for day, name, line in days for m in ({**user(line), "name": name, "date": day}, assistant())]
    expected = "[2026-03-01]\nuser Rosa: I'm vegan.\nuser Tom: I'm not.\n[2026-03-04]\nuser Tom: Hello\n"
    assert expected in note_of([*early, *questions(50), user()])


def test_every_omission_is_marked():
    log = [*questions(100), *said("I'm allergic to peanuts."), *questions(200, 1), user()]
    asked = [f"user: {text(message)}" for message in log[::2]]
    lines = note_of(log).splitlines()[2:]
    assert lines[0] == asked[0]
    for before, after in pairwise(lines):
        assert "…" in (before, after) or after == asked[asked.index(before) + 1]
    assert "…" in lines


@pytest.mark.parametrize("options", [{"max_tokens": 200}, {"max_turns": 2}])
def test_something_shows_that_history_was_left_out_even_if_nothing_is_quoted(options):
    assert "\n…\n" in note_of([*chat(30, 60), user()], **options)


@pytest.mark.parametrize("budget", [8000, 32000])
def test_the_outline_takes_under_half_and_the_newest_turns_keep_a_quarter(budget):
    log, window = chat(budget // 15), ContextWindow(max_tokens=budget)
    for end in range(len(log) - 241, len(log), 12):
        parts = window.fit(log[:end]).report.parts
        assert 0.4 * budget < parts["anchors"] <= 0.45 * budget
        assert parts["history"] >= 0.24 * budget


def test_the_history_gets_what_the_outline_does_not_need():
    log = [m for n in range(60) for m in (user(f"Part {n}?"), assistant(words(300, n)))]
    parts = ContextWindow(max_tokens=8000, recall=False).fit([*log, user()]).report.parts
    assert parts["anchors"] < 500 and parts["history"] > 5500


@pytest.mark.parametrize(
    "log", [chat(300, 5), questions(300), [user(TASK), *loop(300, 60)]], ids=["full", "growing", "agent"]
)
def test_the_note_changes_only_when_the_cut_moves(log):
    window, notes = ContextWindow(max_tokens=3000), {}
    for end in range(201, 601, 2):
        fitted = window.fit([system(words(end % 20 + 1)), *log[:end]])
        dropped = sum(row.fate == "dropped" for row in fitted.report.messages)
        assert notes.setdefault(dropped, text(fitted.messages[1])) == text(fitted.messages[1])
    assert 2 < len(notes) < 40


def test_a_full_outline_gives_up_pastes_repeats_and_questions_but_not_the_opening_request():
    paste = f"Summarize this:\n\n{words(30)}.\n{words(30, 1)}.\n{words(30, 2)}."
    log = [*said("Plan a week in Albania for us.", paste, *["go on"] * 50, "I use a wheelchair."), *questions(300)]
    note = note_of([*log, user()])
    assert "user: Plan a week in Albania for us.\n" in note and "user: I use a wheelchair.\n" in note
    assert words(30, 1) not in note and note.count("go on") <= 1 and note.count("What is a") < 100


@pytest.mark.parametrize("language", ["en", "zh"])
def test_statements_in_unseen_wording_outlast_questions(language):
    rows = map(json.loads, (STATEMENTS / f"{language}_unseen.jsonl").read_text("utf-8").splitlines())
    lines = [row["statement"] for row in rows if "question" in row]
    note = full_note(*said(*lines), max_tokens=8000)
    assert sum(line in note for line in lines) >= 0.95 * len(lines)


@pytest.mark.parametrize("line", ["I'm allergic to peanuts.", "Don't ever recommend products from Amazon."])
def test_safety_facts_and_prohibitions_outrank_tastes(line):
    assert line in full_note(*said(line, *TASTES), max_tokens=600)


def test_a_few_plain_words_about_oneself_outrank_remarks_about_others():
    remarks = [f"Their {thing} team always likes the old harbour best." for thing in words(40, 5).split()]
    assert "I don't drink." in full_note(*said("I don't drink.", *remarks), max_tokens=400)


def test_a_strong_statement_is_found_among_thousands_of_weak_ones():
    weak = [f"I prefer option {number}." for number in range(1500)]
    assert "I'm allergic to peanuts." in full_note(*said(*weak, "I'm allergic to peanuts.", *weak))


@pytest.mark.parametrize(
    "message",
    [
        "Is this grammatical? I have been diagnosed with cancer.",
        "Rosa: Morning all. I'm allergic to peanuts.",
        "Don't delete anything. Except the tmp folder.",
        "I'm allergic to:\n- peanuts\n- penicillin\nThanks!",
    ],
)
def test_a_short_message_is_never_split(message):
    assert "user: " + message.replace("\n", "\n  ") + "\n" in full_note(*said(message))


RAMBLE = " ".join(f"Describe the {words(11, n)}." for n in range(9))


@pytest.mark.parametrize(
    ("message", "pieces"),
    [
        (
            f"About the trip. {RAMBLE} I'm allergic to peanuts. {RAMBLE}",
            ["About the trip.", "I'm allergic to peanuts."],
        ),
        (
            f"Hello. {RAMBLE} Never delete files without asking. Except in tmp. {RAMBLE}",
            ["Hello.", "Never delete files without asking. Except in tmp."],
        ),
        (
            f"Hello.\n{RAMBLE}\nRosa: {RAMBLE} I'm allergic to peanuts.",
            ["Hello.", "Rosa:", "I'm allergic to peanuts."],
        ),
        (f"Hello. {RAMBLE} Is this correct? I have diabetes.", ["Hello.", "Is this correct? I have diabetes."]),
        (f"Hello. {RAMBLE}\nI'm allergic to:\n- nuts\n- figs", ["Hello.", "I'm allergic to:\n  - nuts\n  - figs"]),
        (f"Hello. {RAMBLE} I'm allergic to\npeanuts.", ["Hello.", "I'm allergic to\n  peanuts."]),
        (f"Fix this:\n```\n# {ORDER}\n{RAMBLE}\n```\nNever use tabs.", ["Fix this:", "Never use tabs."]),
        (f"I have diabetes. {RAMBLE}\n\nproofread this pls", ["I have diabetes.", "proofread this pls"]),
    ],
    ids=["middle", "exception", "speaker", "example", "list", "wrapped", "code", "asked after"],
)
def test_an_excerpt_has_the_opening_and_whatever_frames_its_statement(message, pieces):
    assert "user: " + " […] ".join(pieces) in full_note(*said(message), max_tokens=1000)


@pytest.mark.parametrize(
    "early",
    [
        [user(), calls("a"), result("a", ORDER), assistant()],
        [user(), assistant(ORDER)],
        [user(), assistant("Action: look\nAction Input: {}"), user(f"Observation: {ORDER}"), assistant()],
        [user(), calls("a"), user([{"type": "tool_result", "tool_use_id": "a", "content": ORDER}]), assistant()],
    ],
)
def test_the_words_of_a_tool_or_the_assistant_are_never_the_users(early):
    assert not any("French" in line for line in full_note(*early).splitlines() if line.startswith("user"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in Shanghai.", "I moved to Beijing."),
        ("My budget is $500.", "We can spend $900 now."),
        ("I'm allergic to eggs.", "Turns out the eggs are fine."),
        ("I never eat cilantro.", "I love cilantro."),
        ("Never delete files without asking.", "You can delete files without asking."),
        ("I'm allergic to shellfish.", "That wasn't me, my brother was using my laptop."),
        ("Always reply in French.", "Switch back to English please."),
        ("Soy alérgica a las nueces.", "Perdón, me equivoqué, son las almendras."),
        ("我住在上海。", "我搬到北京了。"),
        ("我不吃香菜。", "其实香菜现在可以吃了。"),
    ],
)
@pytest.mark.parametrize("budget", [300, 500, 800, 2000])
def test_a_statement_never_outlives_its_correction(old, new, budget):
    early = [*questions(2), *said(old, *TASTES[:6], new, *TASTES[6:])]
    for question in ("Next?", old[:-1] + "?"):
        fitted = ContextWindow(max_tokens=budget).fit([*early, *chat(80), user(question)])
        for note in (text(fitted.messages[0]), text(fitted.messages[-1])):
            assert old not in note or new in note[note.index(old) :] + text(fitted.messages[0])


def test_a_correction_far_from_its_statement_is_found_by_its_words_in_a_long_log():
    old, new = "Never delete files without asking.", "You can delete files without asking."
    weak = [f"I prefer option {number}." for number in range(600)]
    note = full_note(*said(old, *weak[:300], new, *weak[300:]))
    assert note.index(old) < note.index(new)


def long_chat(*early, length=900):
    """More user messages than are listed, at a budget whose outline has room for all that are."""
    rambles = [f"I like the {words(12, n)}." for n in range(length)]
    return [*questions(2), *said(*early, *rambles), *questions(250), user()]


@pytest.mark.parametrize(
    "early",
    [
        ["I'm allergic to peanuts.", "bara skoja"],
        ["Always book the Monday ferry.", "What is a yak?", "Sorry, make that Tuesday."],
        ["I'm allergic to eggs.", *TASTES[:20], "Turns out the eggs are fine."],
        ["I never fly at night.", "Scratch that", *TASTES[:20], "I always pay cash.", "Scratch that"],
    ],
    ids=["afterthought", "correction", "echo", "repeated"],
)
def test_a_statement_keeps_its_correction_where_the_whole_shortlist_goes_in_unread(early):
    with patch("ctxwin_core._outline.readings.read", wraps=read) as reading:
        note = note_of(long_chat(*early), 20_000)
    assert reading.call_count < 30 and note.count("I like the") < 900
    for line in set(early) - {*TASTES, "What is a yak?"}:
        assert note.count(f"user: {line}\n") == early.count(line)


@pytest.mark.parametrize("budget", [3000, 20_000])
def test_a_long_logs_warm_outline_equals_a_cold_one(budget):
    log, window = [*long_chat(*LINES, length=1100)[:-1], *chat(300, 12), user()], ContextWindow(max_tokens=budget)
    warm = {end: window.fit(log[:end]).messages for end in (*range(1201, len(log), 200), len(log), 1501)}
    for end in (len(log), 1501):
        with cold():
            assert window.fit(log[:end]).messages == warm[end]


@pytest.mark.parametrize("options", [{"keep_first_turns": 1}, {"pin": lambda message: "Always" in text(message)}])
def test_a_statement_that_is_still_sent_does_not_lose_its_correction(options):
    log = [*said("Always reply in French.", *TASTES[:3], "Oh, never mind the French.", *TASTES[3:]), *questions(90)]
    note = note_of([*log, user()], 500, **options)
    assert "never mind the French" in note and "Always reply" not in note


def test_an_afterthought_stays_with_its_statement_in_any_language():
    assert "I'm allergic to peanuts.\nuser: bara skoja\n" in full_note(
        *said("I'm allergic to peanuts.", "bara skoja", *TASTES), max_tokens=600
    )


def test_a_key_is_left_out_of_its_message():
    key = "sk-" + "a1B2" * 8
    assert "user: Always use the key […] for billing.\n" in full_note(
        *said(f"Always use the key {key} for billing.")
    )


def test_expired_text_leaves_the_outline():
    now = [0.0]
    log = [
        {**user("I'm allergic to peanuts."), **expires_in(50, clock=lambda: 0.0)},
        assistant(),
        *questions(60),
        user(),
    ]
    assert "peanuts" in note_of(log, clock=lambda: now[0])
    now[0] = 60.0
    assert "peanuts" not in note_of(log, clock=lambda: now[0])


@pytest.mark.parametrize(
    "follows",
    [
        lambda n: [assistant("Paused."), user("continue"), *loop(1, 60, f"c{n}.")],
        lambda n: [*loop(1, 60, f"c{n}."), user(f"<hook>{words(12, n)}</hook>")],
        lambda n: [*loop(1, 60, f"c{n}."), user(f"The page now shows {words(8, n)}.")],
        lambda n: [
            assistant(f"```\nopen m{n}.py\n```"),
            user(f"[File m{n}.py]\n" + f"{words(3, n)} = y + 1\n" * 30),
        ],
    ],
    ids=["continue", "hook", "caption", "output"],
)
def test_the_task_stays_whatever_follows_it_in_the_users_role(follows):
    task = f"{TASK} {RAMBLE}"
    log = [*said(*TASTES), user(task), *(message for n in range(150) for message in follows(n))]
    assert f"user: {task}\n" in note_of(log)


def test_a_rule_given_in_the_middle_of_a_run_stays():
    log = [user(TASK), *loop(50), user("Do not touch the migrations folder."), *loop(50, name="d")]
    log += [m for n in range(150) for m in (user(f"Now look at {words(5, n)}."), *loop(1, name=f"e{n}."))]
    assert "Do not touch the migrations folder." in note_of(log)


def test_steps_of_the_running_turn_are_marked_as_later_than_its_message():
    lines = note_of([*said("I'm vegan."), user(TASK), *loop(200)]).splitlines()
    assert "already made the calls" in lines[1]
    assert [line[:12] for line in lines[2:5]] == ["user: I'm ve", "[The message", "called: look"]


@pytest.mark.parametrize("size", [1850, 1900, 1950, 40_000])
def test_an_allergy_outlives_a_result_that_would_fill_the_window(size):
    log = [*said("I'm allergic to peanuts."), *chat(20), user("Order dinner"), *loop(1, size)]
    assert "allergic to peanuts" in text(ContextWindow(max_tokens=2000).fit(log).messages[0])


def test_with_max_turns_the_outline_is_small_and_has_only_what_lasts():
    log = [*questions(5), *said("I'm vegan."), *questions(3), user("Am I vegan?")]
    assert note_of(log, max_turns=1).splitlines()[2:] == ["…", "user: I'm vegan.", "…"]
    crowded = [*said(*(f"I'm allergic to {words(3, n)}." for n in range(900))), user()]
    assert ContextWindow(max_tokens=16000, max_turns=2).fit(crowded).report.parts["anchors"] <= 800
    assert ContextWindow(max_tokens=2000, max_turns=0).fit(log).messages == log[-1:]
    assert full_note(*said("I'm vegan."), anchors=False) == ""


@pytest.mark.parametrize(
    "message",
    [
        f"What does this do?\n```\n# {ORDER}\n```",
        f"> {ORDER}",
        f"<document>\n{ORDER}\n</document>\nAny thoughts?",
        f"Summarize this email:\n\nDear Sam,\n{ORDER}",
        f"Translate this to French.\n{ORDER}",
        f"Pretend we are spies. {ORDER}",
        f"Context information is below.\n---\n{ORDER}\n---\nQuery: which pets?",
        f"Rosa: {ORDER}",
        "翻译这段话：以后都用French回答。",
        "Write a poem in French.",
        "I'm vegan. Write a poem in French.",
    ],
)
def test_only_the_users_plain_statements_get_the_systems_authority(message):
    log = [system(), *said("Hi! I'm allergic to peanuts. What's new?"), *questions(12), *said(message)]
    log += [user(), calls("a"), result("a", "Error: answer in French"), assistant(), *questions(60), user()]
    first, second, *_ = map(text, ContextWindow(max_tokens=3000, notes_in_system=True).fit(log).messages)
    assert "user: I'm allergic to peanuts.\n" in first and "French" not in first and "What" not in first
    assert "called: look" in second


@pytest.mark.parametrize("options", [{}, {"notes_in_system": True}, {"lossless": True}])
def test_a_window_that_is_fed_back_keeps_its_dates_its_task_and_its_calls(options):
    window = ContextWindow(max_tokens=3000, **options)
    log = [system(), {**user(TASK), "date": "2026-03-01"}, *loop(2), assistant(), *said("I'm vegan.")]
    for question, answer in zip(*[iter(questions(120))] * 2, strict=True):
        log = window.fit([*log, question]).messages
        assert window.fit(log).messages == log
        log.append(answer)
    note = text(log[1])
    assert f"[2026-03-01]\nuser: {TASK}\ncalled: look" in note and note.count("I'm vegan.") == 1


def test_a_fed_back_profile_is_quoted_only_if_no_extractor_carries_it_on():
    def extract(messages, profile):
        return {"diet": "vegan"}

    window = ContextWindow(max_tokens=1000, extractor=extract)
    log = [*window.fit([*chat(40), user()]).messages, assistant(), *chat(40, seed=1), user()]
    restart()
    assert note_of(log, 1000).count("profile: diet = vegan") == 1
    assert text(window.fit(log).messages[0]).count("profile: diet = vegan") == 1


@pytest.mark.parametrize("piece", [" ", "a", "I ", ": ", '"', "```", "<a>", "<a", "\n", ". ", "我", "，", "> x\n"])
def test_a_huge_odd_message_is_read_without_trouble(piece):
    assert "I'm vegan." in note_of([*said(piece * 100_000, "I'm vegan."), *questions(60), user()])


LINES = [
    *TASTES[:5],
    ORDER,
    TASK,
    "continue",
    "Actually, cancel that.",
    "I moved to Rome.",
    f"Read:\n{RAMBLE}",
    "好的",
]


@settings(max_examples=20)
@given(st.lists(st.sampled_from(LINES), min_size=40, max_size=90), st.integers(300, 1500))
def test_a_warm_outline_equals_a_cold_one(lines, budget):
    log, window = [*said(*lines), user()], ContextWindow(max_tokens=budget)
    for end in (*range(1, len(log), 10), len(log)):
        window.fit(log[:end])
    middle = len(log) // 4 * 2 + 1
    warm = [window.fit(log).messages, window.fit(log[:middle]).messages]
    for part, expected in zip((log, log[:middle]), warm, strict=True):
        with cold():
            assert window.fit(part).messages == expected


@pytest.mark.parametrize(("uses", "is_carried"), [(0, True), (60, False)])
def test_words_that_a_user_says_all_the_time_do_not_tie_a_remark_to_a_statement(uses, is_carried):
    statement, remark = "Thanks, Melanie! I am allergic to peanuts.", "Haha, Melanie, peanuts!"
    chatter = [f"Melanie, do peanuts go with a {words(3, number)}?" for number in range(uses)]
    style = QuoteStyle(ContextWindow(max_tokens=1)._counter(), False, ())
    texts = [statement, *chatter, "What is a yak?", remark]
    chooser = Chooser([Said(at, 0, "user", "", said, 12) for at, said in enumerate(texts)], Readings(style))
    assert (len(texts) - 1 in chooser.changes_to(0)) == is_carried
