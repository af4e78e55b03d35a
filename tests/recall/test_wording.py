"""Questions that point at the past, or do not need it, in many wordings."""

import json
import re

import pytest
from chats import assistant, calls, chat, cold, result, text, user, words
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxwin_core import ContextWindow
from ctxwin_core._notes.quotes import QuoteStyle, quoted
from ctxwin_core._recall.corpus import Corpus, Messages
from ctxwin_core._recall.query import query_for
from ctxwin_core._recall.quoter import Quoter, Setting


def note_for(early, question, recent=(), **options):
    log = [*early, *chat(90, seed=1), *recent, user(question)]
    fitted = ContextWindow(**{"max_tokens": 2000, "anchors": False, **options}).fit(log)
    assert fitted.tokens <= 2000
    return text(fitted.messages[-1]).removesuffix(question)


def sections(count):
    return "".join(
        f"    try:\n        part{n} = fetch(url, page={n})\n\n    except Timeout:\n        raise\n"
        for n in range(count)
    )


CODE = f"def pull(url):\n{sections(12)}    return part7"
TABLE = "| Port | Fare |\n|---|---|\n" + "\n".join(
    f"| Quay{n} of the northern coast | {n}9 euros |" for n in range(24)
)
STEPS = "\n".join(
    f"{n}. Knead the dough{n} until it is smooth and springs back.\n   - Rest it {n} hours." for n in range(1, 13)
)
TRIPS = "Three ways:\n1. Night train from Vienna\n2. Ferry from Bari\n3. Minibus over the Llogara pass"
GIVEN = [
    *(user("Hi"), assistant("Hello!")),
    *(user("Plan a herb garden."), assistant("Start with basil.")),
    *(user("Write a downloader."), assistant(f"Here:\n```python\n{CODE}\n```\nEnjoy.")),
    *(user("Compare the crossings."), assistant(f"Like so:\n\n{TABLE}\n\nThat is all.")),
    *(user("How is sourdough made?"), assistant(f"In this order:\n\n{STEPS}")),
    *(user("Where are the docs?"), assistant("See https://docs.example/start for more.")),
    *(user("How do I get to Tirana?"), assistant(TRIPS)),
]


@pytest.mark.parametrize(
    ("wanted", "questions"),
    [
        (
            CODE,
            "Rewrite the code you gave me earlier.|add logging to that script|Why is part9 fetched?",
        ),
        (CODE, "把你之前写的代码再发一遍|那段代码能加上重试吗？|The downloader?"),
        (
            CODE,
            "Zeig mir den Code von vorhin|Покажи код, который ты дал",
        ),
        (TABLE, "Show me that table again|Fare at Quay20?|刚才的表格再给我看看"),
        (STEPS, "How long does dough11 rest?|Remind me of the steps for sourdough|What was step 12?"),
        ("https://docs.example/start", "Send me the link again|之前那个链接是什么"),
        (TRIPS, "What was the third option you listed?|Tell me more about option 2|I'll take the 3rd one"),
        (TRIPS, "Go with the last option|你刚才说的第三个方案是什么？|第2种怎么样|¿Cuál era la tercera opción?"),
        ("herb garden", "What did I ask you first?|what was my very first question"),
        ("herb garden", "我最开始问了什么？|我的第一个问题是什么|Was war meine erste Frage?"),
        ("herb garden", "Go back to my original request"),
        ("downloader", "What was my third question?|我问的第三个问题是什么？"),
    ],
    ids=range(12),
)
def test_what_a_question_points_at_comes_back_whole(wanted, questions):
    assert [question for question in questions.split("|") if wanted not in note_for(GIVEN, question)] == []


@pytest.mark.parametrize(
    "question",
    [
        "Write code to shuffle a deck.",
        "What is the code for calling Peru?",
        "Draw a table of planets.",
        "List the first ten primes.",
        "Who was the first person on the moon?",
        "What is the first step in painting a fence?",
        "写一段排序的代码",
        "第一次世界大战是哪一年？",
    ],
)
def test_the_same_words_without_the_pointing_bring_nothing_whole(question):
    assert not re.search("def pull|Quay|Knead|Vienna|herb garden", note_for(GIVEN, question))


def test_a_list_or_code_in_the_last_reply_is_the_one_that_is_meant():
    recent = [user("Any pets?"), assistant("1. Cat\n2. Dog\n3. Newt\n```\nfeed()\n```")]
    assert note_for(GIVEN, "Tell me about the third one", recent) == note_for(GIVEN, "Fix the code", recent) == ""


def test_of_several_scripts_the_question_picks_by_its_words_or_by_order():
    asked = [
        (user(f"Write a {name}."), assistant(f"```\nrun_{n}()\n```"))
        for n, name in enumerate(["parser", "mailer", "cron"])
    ]
    early = [message for pair in asked for message in (*pair, *chat(3))]
    assert "run_1()" in note_for(early, "Show me the mailer script you wrote")
    assert re.findall(r"run_\d", note_for(early, "Show me the first script you wrote")) == ["run_0"]
    assert re.findall(r"run_\d", note_for(early, "Show me the last script you wrote")) == ["run_2"]


def test_code_that_was_pasted_without_a_fence_keeps_its_indentation():
    assert CODE in note_for([user(f"It hangs.\n\n{CODE}\n\nWhy?"), assistant()], "What does my part9 fetch?")


def test_code_that_cannot_fit_is_marked_as_a_part_and_has_no_label_inside():
    note = note_for([user(), assistant(f"```\ndef pull(url):\n{sections(300)}```")], "Show me the code again")
    assert note.count("assistant") == note.count("assistant (in part):") == 1
    assert f"def pull(url):\n{sections(5)}" in note


DAYS = {
    "2026-01-14": "origami",
    "2026-02-24": "mortar",
    "2026-03-04": "kayaks",
    "2026-03-08": "sonnets",
    "2026-03-09": "bees",
}


@pytest.mark.parametrize(
    ("topic", "questions"),
    [
        (
            "bees",
            "What did we talk about yesterday?|recap last night|我们昨天聊了什么？|De quoi avons-nous parlé hier ?",
        ),
        (
            "bees",
            "What did I ask on Monday?|What did we discuss last time?|What did I say on March 9th?",
        ),
        (
            "sonnets",
            "What did we cover the day before yesterday?|What did I ask 2 days ago?|前天聊的是什么",
        ),
        ("kayaks", "What did we discuss on 2026-03-04?|What did I ask on the 4th of March?|上周三我们聊了什么"),
        ("kayaks sonnets", "What did we talk about last week?|上周我们讨论了什么"),
        ("mortar", "What did we talk about last month?|What did I ask two weeks ago?"),
        ("bees", "3月9日我问了什么"),
        ("sonnets", "两天前我问了什么"),
        ("origami", "What did we discuss in January?|一月我们聊过什么？"),
        ("", "What did we discuss on February 31?|What is the weather today?|Who won yesterday?"),
    ],
    ids=range(10),
)
def test_a_date_brings_back_what_was_said_then(topic, questions):
    log = [{**say(f"On {name}."), "timestamp": day} for day, name in DAYS.items() for say in (user, assistant)]
    log += [{**message, "timestamp": "2026-03-10T09:00:00Z"} for message in chat(90)]
    for question in questions.split("|"):
        sent = ContextWindow(max_tokens=2000, anchors=False).fit([*log, user(question)]).messages
        assert {name for name in DAYS.values() if name in text(sent[-1])} == set(topic.split()), question


@pytest.mark.parametrize(
    ("turns", "question"),
    [
        ("我要采购16个阀门。|请选择品牌。|宏达|请提供型号。|vx7|已记录。", "刚才采购的阀门是什么型号？"),
        (
            "Book a van.|For which day?|Friday|How many seats?|9|With a driver?|no|Pick a colour.|teal|Booked.",
            "The van?",
        ),
    ],
)
@pytest.mark.parametrize("anchors", [False, True])
def test_short_answers_come_back_with_their_prompts(turns, question, anchors):
    early = [(user, assistant)[at % 2](said) for at, said in enumerate(turns.split("|"))]
    lines = "".join(f"{message['role']}: {message['content']}\n" for message in early[1:-1])
    assert lines in note_for(early, question, anchors=anchors)


def test_a_question_that_shares_one_word_with_the_past_gets_little_unless_it_speaks_of_the_past():
    early = [m for n in range(25) for m in (user(), assistant(f"Raise capital {n}: {words(40, n)}."))]
    assert len(note_for(early, "What is the capital of Mongolia?")) < 800
    assert note_for(early, "What did you say earlier about capital in Mongolia?").count("capital") > 8


def test_the_reply_to_the_next_request_does_not_come_with_a_match():
    early = [user("Where should we eat?"), assistant("Book the Taberna Azul.")]
    early += [user("We have 900 euros."), assistant("That is plenty for two people.")]
    note = note_for(early, "What did you say about the Taberna Azul?")
    assert "Book the Taberna Azul" in note and "plenty" not in note


def test_recall_does_not_repeat_the_outline():
    log = [user("I'm allergic to peanuts."), assistant("Then avoid satay, which has peanuts."), *chat(90)]
    sent = ContextWindow(max_tokens=2000).fit([*log, user("What did I say about peanuts?")]).messages
    assert "satay" in text(sent[-1])
    assert "".join(map(text, sent)).count("allergic to peanuts") == 1


def test_a_passage_of_pasted_text_comes_with_the_opening_that_frames_it():
    pasted = (
        f"Is this mail a scam?\n{'. '.join(words(12, n) for n in range(40))}.\nSend refunds to account 99-1234."
    )
    note = note_for([user(pasted), assistant()], "Which account gets refunds?")
    assert note.index("Is this mail a scam?") < note.index("99-1234")


KEY, PASSWORD = "sk-" + "a1B2c3D4" * 4, "Tr0ub4dor&3"
SECRETS = [
    user(f"The billing service runs in Oslo with the API key {KEY}."),
    assistant("And the password?"),
    user(f"Password: {PASSWORD}"),
    assistant(),
]


@pytest.mark.parametrize(
    ("question", "shown"),
    [
        ("Which API key did I give you?", {KEY}),
        ("我之前给你的 billing 密钥是什么？", {KEY}),
        ("What was my password?", {PASSWORD}),
        ("Remind me of the billing credentials", {KEY, PASSWORD}),
        ("Where does the billing service run?", set()),
        ("What were the key points about the billing service?", set()),
        ("How do I change my billing password?", set()),
        ("What is an API key?", set()),
    ],
)
def test_a_credential_comes_back_only_when_it_is_asked_for(question, shown):
    note = note_for(SECRETS, question)
    assert {secret for secret in (KEY, PASSWORD) if secret in note} == shown


def test_a_secret_that_was_asked_for_once_is_withheld_again_and_the_rest_of_its_passage_stays():
    note_for(SECRETS, "Which API key did I give you?")
    warm = note_for(SECRETS, "Where does the billing service run?")
    assert "runs in Oslo with the API key [secret withheld]" in warm
    with cold():
        assert warm == note_for(SECRETS, "Where does the billing service run?")


@pytest.mark.parametrize(
    ("said", "query", "shown"),
    [
        ("We bought two puppies.", "buy puppy", "puppies"),
        ("Встреча с бухгалтером в комнате 4821.", "бухгалтера", "4821"),
        ("那家火锅店在三里屯。", "火锅在哪", "三里屯"),
        ("raise getUserName(x)", "username", "getUserName"),
        ("if a <=> b", "<=>", "a <=> b"),
        (f"billing token: {KEY}", "billing", "token: [secret withheld]"),
        (f"billing token: {KEY}", "billing token", KEY),
    ],
)
@pytest.mark.parametrize("is_argument", [False, True])
def test_the_history_tool_finds_a_text_and_names_its_page(said, query, shown, is_argument):
    long, window = f"{words(900)}\n{said}\n{words(900, 1)}", ContextWindow(max_tokens=3000)
    stored = json.dumps({"content": long}) if is_argument else long
    log = [
        user(),
        calls("a", arguments=stored if is_argument else "{}"),
        result("a", "ok" if is_argument else long),
    ]
    hit = window.look_up(log, query=query).splitlines()[1]
    assert shown in hit
    ref, page = re.search(r"ref=(\w+), page (\d+)", hit).groups()
    assert (json.dumps(said)[1:-1] if is_argument else said) in window.look_up(log, ref=ref, page=int(page))
    assert shown in window.look_up(log, ref=ref, query=query)


def test_the_history_tool_finds_the_answer_next_to_a_match_but_not_its_own_call():
    own = calls("a", arguments='{"query": "Grand Hotel"}')
    own["tool_calls"][0]["function"]["name"] = "read_history"
    log = [
        user("Can I ring the Grand Hotel?"),
        assistant("Yes: 555-0142."),
        *chat(20),
        user(),
        own,
        result("a", "-"),
    ]
    answer = ContextWindow(max_tokens=3000).look_up(log, query="Grand Hotel")
    assert "555-0142" in answer and "query" not in answer


ASKED = [
    "the code again",
    "option 2?",
    "Quay7 fare?",
    "What did I ask first?",
    "my API key?",
    "dough3",
    "之前的表格",
]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(ASKED), st.integers(0, 30), st.integers(0, 60)), min_size=4, max_size=8))
def test_after_any_questions_and_edits_a_warm_note_is_the_cold_one(turns):
    log, window = [*GIVEN, *SECRETS, *chat(90)], ContextWindow(max_tokens=2000)
    for question, added, edited in turns:
        log += chat(added, seed=len(log))
        if edited < 8:
            log[2 * edited + 1] = GIVEN[(2 * edited + 5) % len(GIVEN)]
        warm = window.fit([*log, user(question)]).messages
        with cold():
            assert warm == window.fit([*log, user(question)]).messages


def test_a_request_for_advice_gets_the_users_taste_before_the_assistants_prose():
    prose = [m for n in range(40) for m in (user(), assistant(f"Stylish winter coats, part {n}: {words(40, n)}."))]
    note = note_for(
        [user("I never wear wool coats."), assistant(), *prose], "Recommend stylish, cheap, long winter coats."
    )
    assert "never wear wool" in note


def test_an_order_with_no_please_is_a_request_and_a_remark_gets_only_its_best_match():
    prose = [
        m for n in range(40) for m in (user(), assistant(f"Stylish, cheap, long, warm winter coats, no. {n}."))
    ]
    early = [user("I never wear wool coats."), assistant(), *prose]
    assert "never wear wool" in note_for(early, "Pick stylish, cheap, long, warm winter coats.")
    assert 0 < note_for(early, "Those were stylish, cheap, long, warm winter coats.").count("Stylish") <= 2


@pytest.mark.parametrize(
    ("earlier", "later", "label"),
    [
        ("I need the desk by May.", "Cancel it.", "user (may be outdated)"),
        ("Book the ferry for Monday.", "Sorry, make that Tuesday.", "user (may be outdated)"),
        ("I never eat cilantro.", "I love cilantro, so always put plenty of it in.", "user (may be outdated)"),
        ("I'm allergic to peanuts.", "bara skoja", "user (may be outdated)"),
        ("I'm allergic to shellfish.", "That wasn't me, my brother was using my laptop.", "user (may be outdated)"),
        ("我住在上海。", "我搬到北京了。", "user (may be outdated)"),
        (
            "I never fly at night.",
            "Actually, that picture was taken last Friday at my favourite spot by the beach.",
            "user",
        ),
        ("The harbour looked lovely today.", "I always walk to the harbour in the morning.", "user"),
        (
            "I always walk to the harbour.",
            "Wow, the harbour looks so lovely in that photo, with all of those little boats!",
            "user",
        ),
    ],
)
def test_a_passage_is_marked_if_what_overrules_it_is_shown_elsewhere_and_comes_with_it_otherwise(
    earlier, later, label
):
    corpus, style = Corpus(), QuoteStyle(ContextWindow(max_tokens=1)._counter(), False, ())
    corpus.extend(Messages([earlier, later], [True, True], ["", ""], ["", ""]))
    correction = quoted(style, 1, 0, "recall", "user", later)

    def lines(shown):
        setting = Setting(style, lambda _: "user", len(corpus), shown=shown, corrections_to=lambda *_: [correction])
        quoter = Quoter(corpus, query_for("The desk?"), setting)
        return [quote.line[:2] for quote in quoter.joined(quoter.quotes(corpus.excerpt(0)))]

    assert lines([]) == [("user", earlier), ("user", later)]
    assert lines([correction]) == [(label, earlier)]
