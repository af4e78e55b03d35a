"""A result's outcome is what it shows of how its call went. The work log, stubs and recalled values all give it.

A call is said to have failed only on plain evidence: the format's flag, a status or error field, an exit code, or
an error that opens or ends the result. It is never said to have succeeded. Its own words are quoted instead.
"""

from __future__ import annotations

import json
import re
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from .._messages.message import OBSERVATION
from .data import data_in
from .error_lines import COLOURS, ERROR_WORDS, FAILED_STATUS, error_in, error_lines

_SHORT_RESULT = 200
_LONGEST_PIECE = 120
_END_CHARACTERS, _END_LINES = 600, 3
_MOST_NESTED = 2
_LONGEST_GLIMPSE = 80

_LABEL = re.compile(rf"\s*(?:{OBSERVATION}\s*)?", re.IGNORECASE)
_DOT_LEADER = re.compile(r"\.{5,}")
_NUMBER = re.compile(r"[:：=> ]-?\d")
_EXIT_CODE = re.compile(
    r"""[\[<(]?[a-z ]{0,40}(?:exit(?:ed)?(?: with)?(?: exit)?[ _]?(?:code|status)|return[ _]?code|退出码)"""
    r"[:：=> ]{1,3}(-?\d+)",
    re.IGNORECASE,
)
_OPENS_FAILED = re.compile(
    rf"\W{{0,4}}(?:(?:\w{{1,20}}[ _]){{0,2}}(?<!no )(?<!\d )(?:{ERROR_WORDS}|exception|fatal|failed|failure)"
    r"(?: ?[:：!>\]]| \d{3}\b)|[\w.]{1,60}(?:Error|Exception)[:(]|Traceback \(|(?:failed|unable) to "
    r"|(?:an )?error (?:occurred|while|when|executing|calling|invoking)|could not |cannot "
    rf"|HTTP\S* [45]\d\d\b|status ?[:=] ?(?:{FAILED_STATUS})|(?!没有|未|无)\w{{0,8}}(?:失败|失敗))",
    re.IGNORECASE,
)
_ENDS_FAILED = re.compile(
    r"[\w.]{1,60}(?:Error|Exception): |\W*(?:BUILD )?FAIL|(?:=+ |Tests?: +)?[1-9]\d* (?:failed|failing)\b"
    r"|(?:Command|Process) (?:aborted|timed out|failed|killed)|make\S* \*\*\*"
)
# These words are too common to judge by, but a short result that has one is worth quoting in full.
_TROUBLE = re.compile(
    # The first line changes no match. It passes over most characters at once.
    r"(?:\b(?=\w)|(?=[错失无不未실]))"
    rf"(?<!\bno )(?<!\b0 )(?<![未无有])(?:\b(?!没有)(?:{ERROR_WORDS}|{FAILED_STATUS}|no such|cannot|unable"
    r"|insufficient|exceeded|expired|unavailable|missing|(?:is|was|were|does|could|has|ca) ?n[o'’]t"
    r"|not (?:allowed|enough)|nicht|impossible|no se|não|не)\b|错误|失败|失敗|无法|不足|不存在|未能|실패)",
    re.IGNORECASE,
)
_STOPPED = re.compile(
    r"(?<!\d )\b(?:(?:reject|den[iy]|declin|refus|cancell?|interrupt|abort|block|stopp|terminat|disallow)ed"
    r"""|keyboardinterrupt|(?:not|n['’]t|never) (?:been |be )?(?:run|executed|approved|allowed|permitted|granted)"""
    r"""|(?:requires?|needs?|awaiting|pending|for) (?:\w+ )?(?:approval|permission|confirmation))\b(?!": ?false)"""
    r"""|"(?:approved|allowed|executed)": ?false|^\^C"""
    r"|拒绝|拒絕|驳回|取消|中断|中斷|中止|终止|拦截|阻止|[未不没]有?被?(?:执行|執行|批准|允许|同意|授权)",
    re.IGNORECASE,
)
_STOP_FIELDS = frozenset("rejected denied cancelled canceled interrupted aborted blocked".split())
_SENTENCE = re.compile(r"(?:\S+ ){0,3}?(?:(?:[^\W\d_]|['’])+[,.:]? ){3}[^\W\d_]|.{0,20}[\u3040-\u9fff]{5}")
_FAILED_STATUS = re.compile(FAILED_STATUS, re.IGNORECASE)
_HTTP_ERROR = re.compile(r"[45]\d\d")
_FAILED_FIELD = re.compile(rf'"stat(?:us|e)": ?"(?i:{FAILED_STATUS})"')

# Field names are in lower case, without their underscores.
_ERROR_FIELDS = frozenset(
    "error errors err errormessage errormsg errmsg errorcode errcode errno exception iserror timedout 错误".split()
)
_SUCCESS_FIELDS = frozenset("success ok succeeded successful issuccess 成功".split())
_EXIT_FIELDS = frozenset("exitcode returncode exitstatus".split())
_STATUS_FIELDS = frozenset("status state statuscode httpstatus 状态".split())
_TELLING_FIELDS = _ERROR_FIELDS | _SUCCESS_FIELDS | _EXIT_FIELDS | _STATUS_FIELDS
_REASON_FIELDS = frozenset("code message msg reason detail 原因".split())
_OUTPUT_FIELDS = frozenset(
    "stderr stdout output outcome result response data body content text metadata message msg detail".split()
)
_ID_FIELD = re.compile(r"(?:^|_)id$|^number$|[a-z]I[Dd]$")
_NO_ERROR = ("", "0", "ok", "none", "null", "false", "success")


class Sign(IntEnum):
    """What an outcome rests on, from the least telling to the most."""

    NONE = 0
    SHORT = 1
    """The result is short enough to speak for itself."""
    STATUS = 2
    """It has a status or an exit code that is no failure."""
    ERROR_LINE = 3
    """It has an error or a refusal somewhere, which may be only what the call was asked to read."""
    TROUBLE = 4
    """It is short, and its wording suggests a failure."""
    FAILED = 5


class Outcome(NamedTuple):
    """What a result shows, with the piece of it that does."""

    sign: Sign = Sign.NONE
    quote: str = ""
    """One short line of untrusted text."""
    opening: str = ""
    """How a long result starts. Like `ending`, it is untrusted, and is no evidence by itself."""
    ending: str = ""

    def __str__(self) -> str:
        quote = self.quote and in_quotes(self.quote)
        return f"failed{': ' * bool(quote)}{quote}" if self.sign is Sign.FAILED else quote


NO_OUTCOME = Outcome()


def outcome_of(result: str, is_error: bool = False) -> Outcome:
    """`is_error` is the format's own flag."""
    outcome = _outcome(result, is_error, _MOST_NESTED)
    return Outcome(Sign.FAILED, outcome.quote) if is_error else outcome


def verdict_of(outcome: Outcome) -> str:
    """One word for a failure, where nothing may be quoted."""
    if outcome.sign is Sign.TROUBLE and (word := _FAILED_STATUS.search(outcome.quote)):
        return word[0].lower()
    return "failed" if outcome.sign is Sign.FAILED else ""


def tells_of_stop(line: str) -> bool:
    """The line has a common word for a call that was refused, interrupted or cancelled."""
    return bool(_STOPPED.search(line))


def is_prose(line: str) -> bool:
    return bool(_SENTENCE.match(line))


def in_quotes(line: str) -> str:
    """The text cannot close its own quotation marks. It is not escaped, so that it reads as it was written."""
    return f"«{line.replace('»', '›')}»" if '"' in line else f'"{line}"'


def one_line(text: str, most: int = _LONGEST_PIECE) -> str:
    line = " ".join(COLOURS.sub("", text[: 8 * most]).split())
    line = _DOT_LEADER.sub("...", line) if "....." in line else line
    return line if len(line) <= most and len(text) <= 8 * most else line[:most].rstrip() + "…"


def _outcome_of_record(value: Any, depth: int) -> Outcome:
    """The outcome that an object's own fields show, or else the output that it wraps."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return NO_OUTCOME
    sign, inner = Sign.NONE, NO_OUTCOME
    # The id of what a call made is what the agent will need next.
    ids = (key for key, field in value.items() if _ID_FIELD.search(key) and isinstance(field, (str, int)))
    shown = {key: value[key] for key in islice(ids, 1) if len(str(value[key])) <= _LONGEST_PIECE // 2}
    for key, field in value.items():
        name = key.lower().replace("_", "")
        found = field_sign(name, field) if name in _TELLING_FIELDS else Sign.NONE
        if field is True and name in _STOP_FIELDS:
            found = max(found, Sign.STATUS)
        if found or (name in _REASON_FIELDS and isinstance(field, (str, int))):
            sign, shown[key] = max(sign, found), field
        if depth and name in _OUTPUT_FIELDS:
            is_text = isinstance(field, str)
            wrapped = _outcome(field, False, depth - 1) if is_text else _outcome_of_record(field, depth - 1)
            if wrapped.sign > Sign.SHORT and key in shown:
                sign = max(sign, min(wrapped.sign, Sign.TROUBLE))
            elif wrapped.sign > max(inner.sign, Sign.SHORT) or (wrapped.ending and inner == NO_OUTCOME):
                inner = wrapped
    if not sign and (inner.sign or not shown):
        return inner
    own = one_line(json.dumps(shown, ensure_ascii=False), _SHORT_RESULT)
    # An exit code of 0 or a plain status outweighs the wording of the output, but does not hide it.
    wrapped_sign = min(inner.sign, Sign.TROUBLE)
    return inner._replace(sign=max(sign, wrapped_sign), quote=f"{own} … {inner.quote}" if inner.quote else own)


def is_telling(name: str) -> bool:
    """Whether a field with this name can show how a call went."""
    return name.lower().replace("_", "") in _TELLING_FIELDS


def field_sign(name: str, field: Any) -> Sign:
    """What one field of a record shows."""
    name = name.lower().replace("_", "")
    if name in _ERROR_FIELDS:
        is_empty = not field or (isinstance(field, str) and field.lower() in _NO_ERROR)
        return Sign.NONE if is_empty else Sign.FAILED
    if not isinstance(field, (str, int)):
        return Sign.NONE
    if name in _SUCCESS_FIELDS:
        has_failed = str(field).lower() in ("false", "0")
    elif name in _EXIT_FIELDS:
        has_failed = str(field) != "0"
    elif name in _STATUS_FIELDS:
        has_failed = bool(_FAILED_STATUS.fullmatch(str(field)) or _HTTP_ERROR.fullmatch(str(field)))
        if name == "state" and not has_failed:
            return Sign.NONE  # It is as likely to be part of an address.
    else:
        return Sign.NONE
    return Sign.FAILED if has_failed else Sign.STATUS


def _outcome(result: str, is_error: bool, depth: int) -> Outcome:
    text = result[label.end() :] if (label := _LABEL.match(result)) else result
    if data := data_in(text):
        outcome = _outcome_of_record(data.value, depth)
        if outcome.sign < Sign.ERROR_LINE and (field := _FAILED_FIELD.search(data.json)):
            outcome = Outcome(Sign.ERROR_LINE, f"{outcome.quote} … {one_line(field[0])} …".lstrip())
    else:
        outcome = _outcome_of_text(text, is_error)
    is_short = len(text) <= _SHORT_RESULT
    is_sentence = is_short and not data and text.strip().count("\n") < _END_LINES
    if is_sentence and (outcome.sign is Sign.ERROR_LINE or (not outcome.sign and _TROUBLE.search(text))):
        outcome = Outcome(Sign.TROUBLE)
    if is_sentence or (is_short and (data or not outcome.sign)) or (is_error and not outcome.sign):
        line = one_line(text, _SHORT_RESULT)
        return Outcome(max(outcome.sign, Sign.SHORT), line) if line else outcome
    if data:
        return outcome if outcome != NO_OUTCOME else Outcome(opening=one_line(text))
    return outcome if outcome.sign is Sign.FAILED else _with_ends(outcome, text)


def _with_ends(outcome: Outcome, text: str) -> Outcome:
    """A refusal opens a result and an interruption ends it. Their wording varies, so both ends are kept."""
    tail = (line.strip("=-_* \t") for line in reversed(COLOURS.sub("", text[-_END_CHARACTERS:]).splitlines()))
    ending = " ".join(next((line for line in tail if line and not _EXIT_CODE.match(line)), "").split())
    if len(ending) > _SHORT_RESULT:
        ending = "…" + ending[1 - _LONGEST_GLIMPSE :].split(" ", 1)[-1]
    first = one_line(text[:_END_CHARACTERS].lstrip().partition("\n")[0], _SHORT_RESULT)
    for line in (first, ending):
        if found := _STOPPED.search(line):
            piece = one_line(line, max(_LONGEST_GLIMPSE, found.end()))
            if outcome.quote[:_LONGEST_GLIMPSE] not in piece:
                piece = f"{piece} … {outcome.quote}".replace("… …", "…")
            outcome = Outcome(Sign.ERROR_LINE, piece)
            break
    return Outcome(outcome.sign, outcome.quote, first, ending)


def _outcome_of_text(text: str, is_error: bool) -> Outcome:
    head = COLOURS.sub("", text[:_END_CHARACTERS]).splitlines()[:_END_LINES]
    tail = COLOURS.sub("", text[-_END_CHARACTERS:]).rstrip().splitlines()[-_END_LINES:]
    if not (head and tail):
        return NO_OUTCOME
    numbered = (line for line in (*reversed(tail), *head) if len(line) <= _SHORT_RESULT and _NUMBER.search(line))
    code = next(filter(None, map(_EXIT_CODE.match, numbered)), None)
    opening = head[0] if _OPENS_FAILED.match(head[0]) else ""
    ending = tail[-1] if _ENDS_FAILED.match(tail[-1]) else ""
    has_failed = is_error or (code[1] != "0" if code else bool(opening or ending))

    errors = [text[start:stop] for start, stop in error_lines(text)[:1]]
    if opening and not opening.startswith("Traceback"):
        errors = [opening]
    if has_failed and not errors:
        errors = [next(filter(_TROUBLE.search, (*head, *tail)), head[0])]
    closing = code.string if code else ending
    pieces = dict.fromkeys(_error_piece(line) for line in (*errors, closing) if line)
    sign = Sign.FAILED if has_failed else Sign.ERROR_LINE if errors else Sign.STATUS if code else Sign.NONE
    return Outcome(sign, " … ".join(pieces).replace("… …", "…"))


def _error_piece(line: str) -> str:
    """A long path or timestamp before the error must not crowd it out."""
    line = COLOURS.sub("", line)
    if (at := error_in(line)) > _LONGEST_PIECE * 3 // 4:
        return f"{one_line(line[:at], _LONGEST_PIECE // 2)} {one_line(line[at:], _LONGEST_PIECE * 3 // 4)}"
    return one_line(line)
