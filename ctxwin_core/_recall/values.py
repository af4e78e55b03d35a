"""Recall quotes the labelled exact values in a tool's output: ids, amounts, dates, paths and URLs. Never its prose.

An id and an amount alone would make a declined refund read as paid. So values come with the status of their record,
under a label that names the tool and says if its call failed.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator

from .._history.ledger import Ledger
from .._notes.markup import label
from .._shrinking.outcomes import field_sign, is_telling, verdict_of

_VALUES_A_RECORD = 8
_CONTEXT_CHARACTERS = 400
_DEEPEST = 8

_AMOUNT = r"(?:[$€£¥￥] ?)?-?\d{1,3}(?:,\d{3})+(?:\.\d+)?"
# A phone number, an IBAN, or a date with its time.
_GROUPS = (
    r"[+(]?[A-Z]{0,3}\d[\w():-]{0,24}(?: (?:[A-Z]{0,4}[\d(][\d():A-Z-]{0,11}|[AaPp][Mm]|UTC|GMT)(?![a-z])){1,8}"
)
_SPACED_PATH = r"(?:~?/|[A-Za-z]:\\)(?:[\w.-]{1,40}(?: [\w.-]{1,40}){0,2}[/\\]){1,12}[\w.-]{1,60}"
# One unbroken run of ASCII, so that no sentence can pass for a value.
_WORD = r"[$€£¥￥]?[\w#~./\\@+-][\w#~./\\@+:%$-]{0,299}(?:\?[\w=&%.+-]{1,200})?"
_UNIT = r"(?: ?(?:USD|EUR|GBP|CNY|RMB|JPY|[元%]))?"
_VALUE = rf"(?a:{_AMOUNT}|{_GROUPS}|{_SPACED_PATH}|{_WORD}){_UNIT}"
_EXACT = re.compile(r"\d|^(?:https?://|[~.]{0,2}/\w|[A-Za-z]:\\)|\w@\w|\w/\w+[/.]\w|^[A-Z]{3,8}$")
_NAME = re.compile(r"(?:[A-Z][a-z'&.-]{1,14} ?){1,4}|[\u4e00-\u9fff()（）]{2,10}")

# Each branch opens with a literal, so the search can skip to the next of those characters.
_END = r"\{|\}|\n[ \t]{0,8}\n"
_AFTER_SIGN = r"(?!//|\\)[ \t]{0,4}"
_LINK = (
    rf":{_AFTER_SIGN}|={_AFTER_SIGN}|：{_AFTER_SIGN}|是|为| (?! )(?:is |was |(?=#)"
    r"|(?<=[Dder] )(?:(?<=\b[Ii][Dd] )|(?<=\b[Cc]ode )|(?<=\b[Nn]umber )|(?<=\b[Oo]rder )))"
)
# The end of a record, or a value with what joins it to its label.
_FIELD = re.compile(
    rf"(?:{_END}|{_LINK})(?:(?<=[{{}}\n])"
    rf"""|\[(?P<many>[^\[\]{{}}]{{1,600}})\]|["'](?P<quoted>[^"'\n]{{1,300}})["']|(?P<bare>{_VALUE}))"""
)
# These two read the text backwards from a field, which spares them a search for their start.
_LABEL = re.compile(
    r"""(?:(?<=[:=：])[ \t]{0,4}["']?)?"""
    r"([\w.-]{0,31}[A-Za-z](?: [\w.-]{0,23}[A-Za-z])?|(?:(?![的个])[\u4e00-\u9fff]){1,4})",
    re.ASCII,
)
_OWNER = re.compile(r""" ?:["']([\w-]{0,31}[A-Za-z])["']""", re.ASCII)
# Most values are one word, so that is tried first.
_WHOLE_VALUE = re.compile(rf"(?a:{_WORD}|{_AMOUNT}|{_GROUPS}|{_SPACED_PATH}){_UNIT}")
# "Suites: 1 failed" means nothing without its last word, and "fee.go:12:" is a place in a file.
_NO_VALUE = re.compile(r"\d{1,6}(?: (?:fail|pass|skip|error|warning|total)|:\s)")
_STATUS_WORDS = re.compile(r"[\w-]{1,24}(?: \w{1,12})?")


class _Object:
    """An object that is still open. Its status may come after its values, and holds for the objects in it too."""

    __slots__ = ("owner", "records", "statuses")

    def __init__(self, owner: str = "") -> None:
        self.owner = owner
        self.statuses: list[str] = []
        self.records: list[tuple[str, str]] = []

    def closed(self) -> list[tuple[str, str]]:
        if not (self.records and self.statuses):
            return self.records
        # In plain text, a status that comes twice belongs to two records.
        names = [status.partition("=")[0] for status in self.statuses]
        statuses = self.statuses if len(set(names)) == len(names) else []
        return [
            (", ".join([*(status for status in statuses if status not in text), text]), around)
            for text, around in self.records
        ]


def source_of(ledger: Ledger, position: int) -> str:
    """The label of the values at a position, which are a result's or the arguments of a reply's calls."""
    actions, is_result = ledger.transcript.actions, ledger.structure.is_result(position)
    stop = position + 1 if is_result else ledger.structure.next_step(position + 1, len(ledger))
    made = actions[bisect_left(actions, (position,)) : bisect_left(actions, (stop,))]
    verdicts = [verdict for action in made if (verdict := verdict_of(action.outcome))]
    verdict = f"{len(verdicts)} of {len(made)} failed" if verdicts and len(made) > 1 else "".join(verdicts)
    return label("tool" if is_result else "call", "/".join(dict.fromkeys(action.tool for action in made)), verdict)


def records(output: str) -> Iterator[tuple[str, str]]:
    """Values that belong together, as one line, each with the text around them to be searched but not shown."""
    fields: list[str] = []
    objects = [_Object()]
    start, stop, has_value, length, backwards = 0, 0, False, len(output), output[::-1]
    for found in _FIELD.finditer(output):
        inner, kind, taken, (at, stop) = objects[-1], found.lastgroup, stop, found.span()
        if kind:
            labelled = _LABEL.match(backwards, length - at)
            # A quotation mark that closed the last value does not close a label too.
            if not labelled or labelled.start(1) > length - taken:
                continue
            name, given = labelled[1][::-1], found[kind]
            if is_telling(name.rpartition(" ")[2]) and (status := _status_in(name, found)):
                fields.append(f"{inner.owner}{name}={status}")
                inner.statuses.append(fields[-1])
            elif kind == "bare" and _NO_VALUE.match(output, found.start(kind)):
                continue
            elif value := _exact_in(given, kind):
                fields.append(f"{inner.owner}{name}={value}")
                has_value = True
            elif kind == "quoted" and name.lower().endswith(("name", "title", "名称")) and _NAME.fullmatch(given):
                # A short proper name says whose values these are.
                fields.append(f"{name}={given}")
            if len(fields) < _VALUES_A_RECORD:
                continue
        end = "" if kind else output[at]
        if has_value:
            inner.records.append((", ".join(fields), output[max(start, stop - _CONTEXT_CHARACTERS) : stop]))
        if has_value or end != "{":
            fields, start, has_value = [], stop, False
        if end == "{":
            # The key of an inner object tells the sender's account from the recipient's.
            owner = _OWNER.match(backwards, length - at)
            objects.append(_Object(f"{owner[1][::-1]}." if owner else ""))
        elif end == "}" and len(objects) > 1:
            objects.pop()
            objects[min(len(objects), _DEEPEST) - 1].records += inner.closed()
        elif end and len(objects) == 1:
            yield from objects.pop().closed()
            objects.append(_Object())
    if has_value:
        objects[-1].records.append((", ".join(fields), output[start : start + _CONTEXT_CHARACTERS]))
    for unclosed in objects:
        yield from unclosed.closed()


def _status_in(name: str, found: re.Match[str]) -> str:
    """A word or two, so that no order can pass for a status."""
    value = found["quoted"] or (found["bare"] or "").rstrip(".")
    return value if field_sign(name.rpartition(" ")[2], value) and _STATUS_WORDS.fullmatch(value) else ""


def _exact_in(given: str, kind: str) -> str:
    if kind == "bare":
        return value if _EXACT.search(value := given.rstrip(".:?")) else ""
    return _if_exact(given) if kind == "quoted" else " ".join(filter(None, map(_if_exact, given.split(","))))


def _if_exact(candidate: str) -> str:
    value = candidate.strip(" \t\r\n\"'")
    # In this order, because prose fails the first test at once, and the second only at its end.
    return value if _WHOLE_VALUE.fullmatch(value) and _EXACT.search(value) else ""
