"""The work log tells an agent what it did in the steps that have left the window.

    called: read_file ×3 (a.py; b.py ×2)
    called: bash("pytest -q") → failed: "FAILED test_fee.py::test_rounding"

Within a turn, repeats of a call are counted at the place of the last, and a run of one tool shares a line.
When room is short, things go in the reverse of this order, the oldest first, and a line counts the calls that went:

1. The latest plan.
2. Changes and failures, with their identifying arguments, what may have gone wrong, and how a retry ended.
3. Reads.
4. The other short arguments of changes, and their short results.
5. Calls that were made again in a later turn.
6. The other short arguments of reads, and their short results.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from sys import getsizeof
from typing import NamedTuple

from .._history.ledger import Ledger
from .._history.structure import Span
from .._history.transcript import Action
from .._notes.markup import escaped
from .._notes.quotes import Quoted, QuoteStyle, quoted
from .._shrinking.outcomes import NO_OUTCOME, Outcome, Sign, in_quotes, is_prose, one_line, tells_of_stop
from .._shrinking.shorten import largest_within
from .calls import Argument, only_reads, parsed, plain_name, short_arguments, without_secrets
from .plans import is_done, plan_in_call, plan_in_words

LABEL, PLAN_LABEL = "called", "plan"

_LONGEST_RUN = 20
_LONGEST_DETAIL = 80
_LEAST_ECHO = 12
_MOST_TALLIED = 5
_PLAN_SHARE = 3
# A written plan is an agent's only if a call follows within so many messages.
_PLAN_REACH = 6
_BYTES_A_CALL, _BYTES_AN_ARGUMENT = 500, 200


class _Call(NamedTuple):
    """An action in the form in which it is written."""

    position: int
    turn: int
    """The position at which the user last spoke."""
    tool: str
    arguments: tuple[Argument, ...]
    identifying: tuple[Argument, ...]
    trouble: Outcome
    """What may have gone wrong, or how a retry ended. It is never left off."""
    detail: str
    """What a result with no sign of trouble said."""
    is_read: bool
    plan: tuple[str, ...]


class _Doubt(Outcome):
    """A sign of trouble where no part of a result may be quoted."""

    def __str__(self) -> str:
        return "may have failed"


class _Mention(NamedTuple):
    """A call and its repeats in one turn."""

    last: _Call
    arguments: tuple[Argument, ...]
    outcome: str
    times: int


_Selected = tuple[int, bool]
"""The index of a call, and whether it is given in detail."""


class WorkLog:
    """The calls of one ledger, each of which is read when it is first needed."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._tokens = [0]
        """For each number of calls, about what their lines take."""
        self._first_of: dict[object, int] = {}
        """For each call that `_tokens` covers, where it was first made in its turn."""
        self._first_trouble: dict[object, int] = {}
        """For each call that has gone wrong, where it first did."""
        self._plan_tokens = [0]
        """For each number of calls, the size of the largest plan among them."""
        self.bytes_held = 0

    def truncate(self, ledger: Ledger, length: int) -> None:
        kept = bisect_left(self._calls, (length,))
        self.bytes_held -= sum(map(_bytes_of, self._calls[kept:]))
        del self._calls[kept:], self._tokens[kept + 1 :], self._plan_tokens[kept + 1 :]
        for positions in (self._first_of, self._first_trouble):
            while positions and next(reversed(positions.values())) >= length:
                positions.popitem()

    def tokens_before(self, ledger: Ledger, stop: int, most: int) -> int:
        """About what the lines of all steps before `stop` take, up to `most`. It never falls as `stop` grows."""
        count, style = bisect_left(ledger.transcript.actions, (stop,)), ledger.config.quote_style
        while (known := len(self._tokens) - 1) < count and self._tokens[-1] < most:
            self._read(ledger, known + 1)
            call, before = self._calls[known], self._calls[known - 1] if known else None
            mention = _Mention(call, call.arguments, str(call.trouble) or call.detail, 1)
            if (key := (call.turn, call.tool, call.arguments, call.trouble)) in self._first_of:
                tokens = 2
            elif before and known % _LONGEST_RUN and _run_of(call) == _run_of(before):
                tokens = style.counter.text(_written_arguments(mention, ())) + 2
            else:
                tokens = _line(style, [mention]).tokens
            self._first_of.setdefault(key, call.position)
            self._tokens.append(self._tokens[-1] + tokens)
            plan = _plan_line(style, call, call.plan).tokens if call.plan else 0
            self._plan_tokens.append(max(plan, self._plan_tokens[-1]))
        count = min(count, len(self._tokens) - 1)
        return min(most, self._tokens[count] + self._plan_tokens[count])

    def lines(self, ledger: Ledger, gone: Sequence[Span], room: int) -> list[Quoted]:
        """The best lines within `room` tokens for the steps in `gone`, in the order of the conversation."""
        actions, style = ledger.transcript.actions, ledger.config.quote_style
        floor = ledger.structure.last_turn() if ledger.config.drop_tool_steps else 0
        spans = [
            (bisect_left(actions, (max(floor, start),)), bisect_left(actions, (stop,))) for start, stop in gone
        ]
        self._read(ledger, max((stop for start, stop in spans if start < stop), default=0))
        if not (calls := [call for start, stop in spans for call in self._calls[start:stop]]):
            return []
        ranking, kinds = _ranked(calls), [(call.tool, _verdict(call.trouble.sign)) for call in calls]
        everything, drafts = Counter(kinds), _Drafts(style, calls)

        def chosen(count: int) -> list[Quoted]:
            is_detailed = {at: detailed for repeats, detailed in ranking[:count] for at in repeats}
            lines = drafts.lines(sorted(is_detailed.items()))
            if len(is_detailed) < len(calls):
                unlisted = everything - Counter(map(kinds.__getitem__, is_detailed))
                first = next(call for at, call in enumerate(calls) if at not in is_detailed)
                lines.append(quoted(style, first.position, -1, "work", LABEL, _tally(unlisted)))
            return lines

        # No mention takes less than two tokens.
        most, plan = min(len(ranking), room), []
        lines = chosen(most)
        if planning := next((call for call in reversed(calls) if call.plan), None):
            plan = _plan_within(style, planning, max(room // _PLAN_SHARE, room - _tokens_of(lines)))
            room -= _tokens_of(plan)
        if _tokens_of(lines) > room:
            lines = largest_within(chosen, most, _tokens_of(lines), room, _tokens_of)
        lines = [line if line.order else Quoted(line[0], order, *line[2:]) for order, line in enumerate(lines)]
        return sorted(plan + lines) if _tokens_of(lines) <= room else plan

    def _read(self, ledger: Ledger, count: int) -> None:
        for action in ledger.transcript.actions[len(self._calls) : count]:
            call = _call_of(ledger, action, self._calls[-1] if self._calls else None, self._first_trouble)
            if call.trouble.sign >= Sign.ERROR_LINE:
                self._first_trouble.setdefault((call.tool, call.identifying), call.position)
            self._calls.append(call)
            self.bytes_held += _bytes_of(call)


def _call_of(ledger: Ledger, action: Action, before: _Call | None, troubled: Container[object]) -> _Call:
    structure, style, outcome = ledger.structure, ledger.config.quote_style, action.outcome
    start, turn = (before.position, before.turn) if before else (0, -1)
    turn = max(turn, structure.last_turn(start, action.position), structure.last_aside(start, action.position))
    given = parsed(action.arguments)
    is_read, plan = only_reads(action.tool, given), plan_in_call(action.tool, given)
    arguments = () if plan else short_arguments(given, is_read=is_read, whole_only=style.lossless)
    if outcome.sign is Sign.FAILED:
        plan = []
    elif plan and not tells_of_stop(outcome.quote):
        outcome = NO_OUTCOME
    for at in reversed(range(max(start, action.position - _PLAN_REACH), action.position)):
        if not (plan or structure.is_users(at)):
            plan = plan_in_words(ledger.transcript.words[at])
    if style.lossless:
        arguments = tuple(each for each in arguments if escaped(each.value, style.placeholders) == each.value)
        plan = []
    identifying = tuple(argument for argument in arguments if argument.identifies)
    tool = plain_name(action.tool) or "tool"
    trouble, detail = _told(outcome, identifying, is_read=is_read, is_retry=(tool, identifying) in troubled)
    if style.lossless:
        doubt = _Doubt(trouble.sign) if trouble.sign >= Sign.ERROR_LINE else NO_OUTCOME
        trouble, detail = Outcome(Sign.FAILED) if trouble.sign is Sign.FAILED else doubt, ""
    return _Call(
        action.position,
        turn,
        tool,
        arguments,
        identifying,
        trouble,
        detail,
        is_read,
        tuple(map(without_secrets, plan)),
    )


def _told(outcome: Outcome, arguments: Sequence[Argument], *, is_read: bool, is_retry: bool) -> tuple[Outcome, str]:
    """What a call's line must say of its result, or else what it says if there is room."""
    sign, quote, opening, ending = outcome
    if not is_read and tells_of_stop(quote):
        sign = max(sign, Sign.ERROR_LINE)
    if sign >= (Sign.TROUBLE if is_read else Sign.ERROR_LINE):
        # A run that passes may still log an error, and only its ending tells it from the run that failed.
        if is_retry and ending and ending[:_LEAST_ECHO] not in quote:
            quote = f"{quote} … {_piece(ending, ())}"
        return Outcome(sign, without_secrets(quote)), ""
    if is_retry:
        pieces = [_piece(text, arguments) for text in (ending, quote) if text] or [_piece(opening, arguments)]
        return Outcome(Sign.STATUS, " … ".join(pieces)) if pieces[0] else NO_OUTCOME, ""
    if not (sign or quote) and is_read:
        return NO_OUTCOME, ""
    is_long_prose = not quote and bool(ending) and is_prose(opening)
    piece = _piece(quote or (opening if is_long_prose else ending or opening), arguments)
    # A sentence may be a refusal in any words. A short one with a figure is a receipt, which would break up a run.
    is_remark = sign is Sign.SHORT and is_prose(piece) and not any(map(str.isdigit, piece))
    if not is_read and (is_long_prose or is_remark):
        return Outcome(Sign.SHORT, piece), ""
    return NO_OUTCOME, piece and in_quotes(piece)


def _piece(text: str, arguments: Iterable[Argument]) -> str:
    """Without its echo of a path or an address, a result is shorter, and often the same for a whole run."""
    quote = text and without_secrets(text)
    for argument in arguments:
        if len(argument.value) >= _LEAST_ECHO and quote != argument.value:
            quote = quote.replace(argument.value, "…")
    return one_line(quote, _LONGEST_DETAIL)


def _tokens_of(lines: Iterable[Quoted]) -> int:
    return sum(line.tokens for line in lines)


def _bytes_of(call: _Call) -> int:
    texts = (call.detail, call.trouble.quote, *call.plan, *(argument.value for argument in call.arguments))
    return _BYTES_A_CALL + _BYTES_AN_ARGUMENT * len(call.arguments) + sum(map(getsizeof, texts))


def _ranked(calls: Sequence[_Call]) -> list[tuple[list[int], bool]]:
    """The indexes of each call's repeats in a turn, twice: to be mentioned at all, and to be given in detail."""
    groups: dict[object, list[int]] = {}
    for at in reversed(range(len(calls))):
        call = calls[at]
        groups.setdefault((call.turn, call.tool, call.identifying, call.trouble), []).append(at)
    # A failure must not outlast the later call that put it right.
    troubled = {(call.tool, call.identifying) for call in calls if call.trouble.sign}
    ranks, later = list[tuple[int, list[int], bool]](), set[object]()
    for repeats in groups.values():
        call = calls[repeats[0]]
        matters = not call.is_read or (call.tool, call.identifying) in troubled
        failure = call.trouble if call.trouble.sign is Sign.FAILED else call.trouble.sign
        is_repeat = (key := (call.tool, call.identifying, failure)) in later
        later.add(key)
        ranks.append((5 if is_repeat else 2 if matters else 3, repeats, False))
        if call.detail or call.arguments != call.identifying:
            ranks.append((4 if matters and not is_repeat else 6, repeats, True))
    return [(repeats, is_detailed) for _, repeats, is_detailed in sorted(ranks, key=lambda rank: rank[0])]


class _Drafts:
    """The search for what fits tries many selections of the same calls, which share most of their lines."""

    def __init__(self, style: QuoteStyle, calls: Sequence[_Call]) -> None:
        self._style, self._calls = style, calls
        self._identities: dict[object, int] = {}
        self._forms: dict[_Selected, tuple[int, tuple[int, str, str]]] = {}
        self._lines: dict[object, Quoted] = {}

    def lines(self, selection: Iterable[_Selected]) -> list[Quoted]:
        """Repeats of a call make one mention, and a run of mentions with one heading makes one line."""
        mentions: dict[int, tuple[tuple[int, str, str], _Selected, int]] = {}
        for selected in selection:
            identity, heading = self._forms.get(selected) or self._form(selected)
            earlier = mentions.pop(identity, None)
            if earlier and heading[2] and earlier[0] != heading:
                heading = (*heading[:2], f"last {heading[2]}")
            mentions[identity] = heading, selected, earlier[2] + 1 if earlier else 1
        lines: list[Quoted] = []
        for _, group in groupby(mentions.values(), itemgetter(0)):
            alike = tuple(group)
            for start in range(0, len(alike), _LONGEST_RUN):
                if not (line := self._lines.get(run := alike[start : start + _LONGEST_RUN])):
                    written = [self._mention(*selected, heading[2], times) for heading, selected, times in run]
                    line = self._lines[run] = _line(self._style, written)
                lines.append(line)
        return lines

    def _form(self, selected: _Selected) -> tuple[int, tuple[int, str, str]]:
        """A number that a call shares with its repeats, and its heading: the turn, the tool and the outcome."""
        call, is_detailed = self._calls[selected[0]], selected[1]
        key = (call.turn, call.tool, call.arguments if is_detailed else call.identifying, call.trouble)
        outcome = str(call.trouble) if call.trouble.sign else call.detail * is_detailed
        self._forms[selected] = self._identities.setdefault(key, len(self._identities)), (*key[:2], outcome)
        return self._forms[selected]

    def _mention(self, at: int, is_detailed: bool, outcome: str, times: int) -> _Mention:
        call = self._calls[at]
        return _Mention(call, call.arguments if is_detailed else call.identifying, outcome, times)


def _run_of(call: _Call) -> object:
    return call.turn, call.tool, call.trouble, call.detail


def _line(style: QuoteStyle, run: Sequence[_Mention]) -> Quoted:
    first = run[0]
    if len(run) == 1:
        text = f"{first.last.tool}({_written_arguments(first, ())}){_times(first.times)}"
    else:
        shared = [each for each in first.arguments if all(each in mention.arguments for mention in run)]
        if shared and any(len(mention.arguments) <= len(shared) for mention in run):
            shared = []
        listed = "; ".join(_written_arguments(mention, shared) + _times(mention.times) for mention in run)
        text = f"{first.last.tool}{_times(sum(mention.times for mention in run))} ({listed})"
        text += f", each with {', '.join(map(_named, shared))}" if shared else ""
    text += f" → {first.outcome}" if first.outcome else ""
    return quoted(style, first.last.position, 0, "work", LABEL, text)


def _written_arguments(mention: _Mention, shared: Sequence[Argument]) -> str:
    """A text that is the only argument needs no name."""
    arguments = mention.arguments
    if len(arguments) == 1 and not arguments[0].value.lstrip("-")[:1].isdigit():
        return arguments[0].value if arguments[0].value not in ("true", "false") else _named(arguments[0])
    return ", ".join([_named(argument) for argument in arguments if argument not in shared])


def _named(argument: Argument) -> str:
    return f"{argument.name}={argument.value}" if argument.name else argument.value


def _times(count: int) -> str:
    return f" ×{count}" if count > 1 else ""


def _verdict(sign: Sign) -> str:
    return "failed" if sign is Sign.FAILED else str(_Doubt()) if sign >= Sign.ERROR_LINE else ""


def _tally(unlisted: Counter[tuple[str, str]]) -> str:
    """The doubtful calls are counted too, or "1 failed" would say that all the others went well."""
    tools, verdicts = Counter[str](), dict[str, list[str]]()
    for (tool, verdict), count in sorted(unlisted.items()):
        tools[tool] += count
        if verdict:
            verdicts.setdefault(tool, []).append(f"{count} {verdict}")
    told = [
        f"{tool} ×{count}" + (f" ({', '.join(verdicts[tool])})" if tool in verdicts else "")
        for tool, count in tools.most_common(_MOST_TALLIED)
    ]
    others = " and others" * (len(tools) > len(told))
    return f"{tools.total()} more that are not listed: {', '.join(told)}{others}"


def _plan_line(style: QuoteStyle, call: _Call, items: Sequence[str]) -> Quoted:
    return quoted(style, call.position, -2, "work", PLAN_LABEL, in_quotes("; ".join(items)))


def _plan_within(style: QuoteStyle, call: _Call, room: int) -> list[Quoted]:
    """What is done goes first, and then what is furthest off."""
    items = list(call.plan)
    while items:
        missing = [f"{len(call.plan) - len(items)} items omitted"] * (len(items) < len(call.plan))
        if (line := _plan_line(style, call, items + missing)).tokens <= room:
            return [line]
        del items[next((at for at, item in enumerate(items) if is_done(item)), -1)]
    return []
