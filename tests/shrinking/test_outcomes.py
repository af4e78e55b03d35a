import json

import pytest
from chats import assistant, chat, text, user, words
from hypothesis import given
from hypothesis import strategies as st
from runs import reads, step

from ctxwin_core import ContextWindow
from ctxwin_core._recall.values import records
from ctxwin_core._shrinking.outcomes import Sign, outcome_of

NOISE = "".join(f"step {n} {words(6, n)}\n" for n in range(60))


@pytest.mark.parametrize(
    ("output", "quoted"),
    [
        ("Error: not enough seats", "Error: not enough seats"),
        ("Observation: Error: no such user", "Error: no such user"),
        ("Error invoking tool 'pay' with kwargs {}", "Error invoking tool"),
        ("<tool_use_error>File has not been read yet.</tool_use_error>", "has not been read"),
        ("Could not find the exact text in a.py.", "Could not find"),
        ("ValueError('bad date')", "bad date"),
        ("HTTP 503 Service Unavailable", "503"),
        ("错误：余额不足", "余额不足"),
        ("支付失败，请重试", "支付失败"),
        ("Ошибка: файл не найден", "файл не найден"),
        ("Fehler: Datei fehlt", "Datei fehlt"),
        (f"{NOISE}a.ts(2,1): error TS2304: No name 'x'.\n{NOISE}Command exited with code 2", "TS2304"),
        (f"Exit code: 127\nWall time: 1s\nOutput:\nbash: foo: command not found\n{NOISE}", "command not found"),
        (f"<returncode>1</returncode>\n<output>\n{NOISE}</output>", "<returncode>1"),
        (f"{NOISE}Traceback (most recent call last):\n  File 'a.py'\nKeyError: 'db'\n", "KeyError: 'db'"),
        (
            f"{NOISE}\x1b[31mFAILED\x1b[0m t.py::test_fee\n{NOISE}=== 1 failed, 9 passed ===",
            "FAILED t.py::test_fee",
        ),
        (json.dumps({"items": NOISE, "status": "DECLINED", "reason": "card expired"}), "card expired"),
        (str({"items": NOISE, "ok": False, "error": "it's gone"}), "it's gone"),
        (json.dumps({"items": NOISE, "errcode": 40001, "errmsg": "凭证无效"}), "凭证无效"),
        (json.dumps({"data": {"items": NOISE, "success": False}}), '"success": false'),
        (json.dumps({"statusCode": 404, "body": NOISE}), "404"),
        (json.dumps([{"stdout": f"{NOISE}fatal: no remote\n", "outcome": {"exit_code": 128}}]), "128"),
    ],
)
def test_a_failure_is_told_with_the_piece_that_shows_it(output, quoted):
    outcome = outcome_of(output)
    assert str(outcome).startswith("failed: ")
    assert quoted in outcome.quote


@pytest.mark.parametrize(
    "output",
    [
        "No errors found.",
        "12 passed, 0 failed",
        "没有失败的任务",
        f"Error handling in Rust\n{NOISE}",
        f"{NOISE}Process exited with code 0",
        f"try:\n    go()\nexcept ValueError:\n    log(logging.ERROR, 'ERROR: no')\n    raise KeyError()\n{NOISE}",
        f"interface Result {{\n  error: string;\n  isError: boolean;\n}}\n{NOISE}",
        json.dumps({"error": None, "errors": [], "errcode": 0, "errmsg": "ok", "state": "TX", "items": NOISE}),
        json.dumps({"status": "cancelled"}),
    ],
)
def test_a_mention_of_errors_is_no_failure(output):
    assert outcome_of(output).sign < Sign.ERROR_LINE


def test_an_error_in_what_was_read_is_quoted_with_no_verdict():
    assert str(outcome_of(f"{NOISE}12:00 ERROR disk full\n{NOISE}")) == '"12:00 ERROR disk full"'


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        ("black" + "." * 130 + "Failed", "black... Failed"),
        ("CONFLICT (content): Merge conflict in fee.py", "CONFLICT"),
        ("<html><head><title>502 Bad Gateway</title></head>", "502 Bad Gateway"),
    ],
)
def test_a_check_that_failed_is_not_hidden_by_later_ones_that_passed(line, quoted):
    outcome = outcome_of(f"{NOISE}{line}\n{NOISE}mypy{'.' * 60}Passed")
    assert outcome.sign >= Sign.ERROR_LINE and quoted in outcome.quote


def test_a_count_is_not_recalled_without_its_word_nor_a_line_number_as_a_value():
    output = "fee_test.go:12: got 1\nTest Suites: 1 failed, 60 passed\nbuild_id: B-77"
    assert [values for values, _ in records(output)] == ["build_id=B-77"]


def test_a_result_that_shows_nothing_is_not_called_a_success():
    assert str(outcome_of(NOISE)) == str(outcome_of("")) == ""
    assert str(outcome_of(json.dumps({"items": NOISE, "status": "pending"}))) == '«{"status": "pending"}»'


@given(
    st.lists(st.sampled_from(['"', "»", "\n", "Error: ", "{", "}", "'", "\\", " ", "x" * 90]) | st.text(max_size=3))
)
def test_a_quote_is_one_short_line_that_cannot_close_itself(parts):
    told = str(outcome_of("".join(parts), is_error=True)).removeprefix("failed").removeprefix(": ")
    assert len(told.splitlines()) <= 1
    assert len(told) < 500
    assert not told or told[-1] not in told[1:-1]


def stub_of(steps, **options):
    return str(ContextWindow(max_tokens=2000, **options).fit([user("Go."), *steps, *reads(12)]).messages[2])


def test_a_stub_keeps_the_outcome_of_its_result():
    failed = step("test", {}, f"{NOISE}FAILED test_fee\n{NOISE}exit status 1")
    assert 'characters; failed: "FAILED test_fee … exit status 1"]' in stub_of(failed)
    assert "characters; failed]" in stub_of(failed, lossless=True)


def test_the_formats_own_flag_is_enough():
    use = {"type": "tool_use", "id": "a", "name": "pay", "input": {}}
    refusal = {"type": "tool_result", "tool_use_id": "a", "content": f"Sem saldo\n{NOISE}", "is_error": True}
    assert 'failed: "Sem saldo"' in stub_of([assistant([use]), user([refusal])])


@pytest.mark.parametrize(
    "output",
    [
        json.dumps({"refund_id": "RF-5521", "amount": 59.9, "status": "declined"}),
        json.dumps({"refund": {"refund_id": "RF-5521"}, "status": "declined"}),
        json.dumps([{"refund_id": "RF-1", "status": "paid"}, {"refund_id": "RF-5521", "status": "declined"}]),
        json.dumps({"status": "declined", **{f"n{at}": at for at in range(12)}, "refund_id": "RF-5521"}),
        "refund_id: RF-5521\nstatus: declined",
        "The bank declined it. refund_id: RF-5521",
    ],
)
def test_a_recalled_value_comes_with_its_tool_and_its_status(output):
    log = [user("Refund it."), *step("refund", {}, output), assistant(), *chat(200), user("What is the refund id?")]
    recalled = text(ContextWindow(max_tokens=2000, anchors=False).fit(log).messages[-1])
    (line,) = [line for line in recalled.splitlines() if "RF-5521" in line]
    assert line.startswith("tool refund")
    assert "declined" in line
    assert "paid" not in line


def test_the_recalled_arguments_of_a_call_say_that_it_failed():
    log = [user("Refund it."), *step("refund", {"amount": 59.9}, "Error: no."), assistant(), *chat(200)]
    sent = ContextWindow(max_tokens=2000, anchors=False).fit([*log, user("What was the amount?")]).messages
    assert "call refund (failed): amount=59.9" in text(sent[-1])
