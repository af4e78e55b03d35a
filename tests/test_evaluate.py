import io
from itertools import pairwise

import pytest
from chats import PLAIN, assistant, calls, chat, result, system, text, user

from ctxwin_core import ContextWindow
from ctxwin_core.evaluate import _policies, compare, replay

WINDOW = ContextWindow(max_tokens=1000)
LOG = [system(), user("I'm allergic to peanuts."), assistant("酒店的地址是建国路88号。"), *chat(80)]
ASKED = {
    "messages": LOG,
    "questions": [{"question": "What snack?", "answer": "Peanuts"}, {"question": "酒店的地址？", "evidence": [2]}],
}


def sliding(log):
    return [log[0], *log[1:][-31:]]


def test_a_replay_bills_what_each_window_really_sends():
    run = replay(LOG, {"ctxwin": WINDOW, "sliding": sliding})
    full, ours, theirs = run.summary
    rows = [row for row in run.to_records() if row["window"] == "ctxwin"]
    fits = [WINDOW.fit(LOG[: row["position"] + 1]) for row in rows]
    assert [row["position"] for row in rows] == list(range(1, len(LOG), 2))
    assert [row["tokens"] for row in rows] == [fitted.tokens for fitted in fits]
    assert ours["cuts"] == sum(a.messages[1] != b.messages[1] for a, b in pairwise(fits)) > 0
    assert (full["cuts"], full["relative_cost"], theirs["cuts"]) == (0, 1, 65)
    assert full["largest"] == WINDOW.count(LOG[:-1])
    assert theirs["cache_reuse"] < 0.2 < 0.5 < ours["cache_reuse"]


def test_the_bill_of_a_small_tool_loop():
    log = [user(), calls("a", "b"), result("a"), result("b")]
    first, second = WINDOW.count(log[:1]), WINDOW.count(log)
    rows = replay(log, WINDOW, cached_price=0.5).to_records()[1::2]
    assert [(row["cached"], row["billed"]) for row in rows] == [(0, first), (first, second - first / 2)]


def test_a_replay_plots_and_prints():
    import matplotlib

    matplotlib.use("agg")
    run = replay(LOG, {"$5 plan$": WINDOW})
    figure = run.plot()
    figure.savefig(io.BytesIO())
    assert list(figure.axes[0].lines[1].get_ydata()) == [row["tokens"] for row in run.to_records()[1::2]]
    assert repr(run).splitlines()[0].split()[-2:] == ["relative", "cost"]


def test_with_no_model_a_comparison_says_what_reached_the_prompt():
    table = compare([ASKED], {"ctxwin": WINDOW, "plain": ContextWindow(WINDOW, **PLAIN)})
    assert [(row["window"], row["found"]) for row in table.summary] == [
        ("full history", 1),
        ("ctxwin", 1),
        ("plain", 0),
    ]
    assert len(table.to_records()) == 6
    assert table._repr_html_().count("✗ missing") == 2


def test_neither_the_question_nor_part_of_a_number_is_evidence():
    questions = [{"question": "Was it Rome?", "answer": "Rome"}, {"question": "When?", "answer": 12}]
    questions += [{"question": "?", "answer": answer} for answer in ("5", "3.5", "C#")]
    asked = {"messages": [user("It was -3.5 in 2012, in C++."), assistant()], "questions": questions}
    assert [row["found"] for row in compare([asked], WINDOW).summary] == [0, 0]


def test_answers_stand_side_by_side_and_a_refusal_loses_nothing():
    async def model(messages):
        if len(messages) > 100:
            raise RuntimeError("too long")
        return "No PEANUTS!" if "peanuts" in "".join(map(text, messages)) else "Anything."

    windows = {"ctxwin": WINDOW, "sliding": sliding, "tiny": ContextWindow(max_tokens=5)}
    table = compare([ASKED], windows, model=model)
    assert [(row["correct"], row["errors"]) for row in table.summary] == [(0, 2), (1, 0), (0, 0), (0, 2)]
    assert [row["answer"] for row in table.to_records()[:4]] == [None, "No PEANUTS!", "Anything.", None]
    assert "RuntimeError: too long" in table._repr_html_()


def test_no_window_sends_an_expired_message():
    asked = {"messages": [{**user("Code 4821"), "ctxwin_expires": 1}, assistant()], "questions": ["Code?"]}
    table = compare([asked], {"function": list, "method": WINDOW.fit}, model=repr)
    assert all("4821" not in row["answer"] for row in table.to_records())


def test_only_a_long_run_shows_a_progress_bar(capsys, monkeypatch):
    compare([ASKED], WINDOW)
    assert not capsys.readouterr().err
    monkeypatch.setattr(_policies, "_QUIET_SECONDS", 0)
    compare([ASKED], WINDOW, progress=False)
    assert not capsys.readouterr().err
    compare([ASKED], WINDOW)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: compare([LOG], WINDOW), 'with "messages" and "questions"'),
        (lambda: compare([ASKED], {"a": 4000}), "'a' is int"),
        (lambda: compare([ASKED], WINDOW, model=lambda messages: messages), "must return text"),
        (lambda: compare([{**ASKED, "messages": []}], WINDOW), "has no message 2"),
        (lambda: compare([{**ASKED, "questions": [{"question": "?", "answers": 1}]}], WINDOW), 'no "answer"'),
        (lambda: replay(LOG, {"tiny": ContextWindow(max_tokens=5)}), "window 'tiny', at message 1"),
        (lambda: replay([system()], WINDOW), "nothing to replay"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
