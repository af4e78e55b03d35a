"""Most requests are a short log that fits. It is sent as it is, which needs no ledger, layout or thread.

This shortcut gives exactly what the pipeline would, and a property test holds it to that.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from .._counting.counter import is_plain
from .._history.reader import NOT_PLAIN, plain_talk
from .._messages.message import Message, Role
from .._reporting.report import Fitted, Report
from .._reporting.rows import MessageReport
from .._runtime.plans import Plan
from .._settings import Settings
from .._shrinking.tidy import tidied
from .._storage.access import StoreAccess
from .._summaries.updater import NEARLY_FULL, may_carry_state
from .assembly import text_at
from .envelope import Envelope

# Counting is quicker than a ledger up to about here, and quick enough to be done on an event loop.
_MOST_MESSAGES, _MOST_CHARACTERS = 64, 100_000
_NO_NOTES = {"anchors": 0, "summary": 0, "recall": 0}


class _Measured(NamedTuple):
    """This is all that a report needs to know of the history."""

    roles: list[Role]
    sizes: list[int]
    results: set[int]
    """The positions of the tool results."""
    is_plain: bool


def may_go_as_it_is(settings: Settings, messages: object) -> bool:
    """False under the options that are likely to change or add to a log even if it fits."""
    if not isinstance(messages, list) or not 0 < len(messages) <= _MOST_MESSAGES:
        return False
    limits = settings.max_turns is not None or settings.max_message_tokens or settings.token_counter
    return not limits and not settings.facts and settings.compressor is None


def as_it_is(envelope: Envelope, access: StoreAccess) -> Plan[Fitted[Any] | None]:
    """The log as its own window, or None if it takes the pipeline to tell. It waits only for a store."""
    request, settings, room = envelope.request, envelope.settings, envelope.limit - envelope.fixed
    if request.counts_whole or envelope.has_user:
        return None
    if not all(is_plain(lead) and not lead.is_marked for lead in envelope.given_system):
        return None
    measured = _measured(envelope, room * NEARLY_FULL if settings.background else room)
    if not measured or (settings.has_summaries and (yield from may_carry_state(settings, request.counter, access))):
        return None
    return _fitted(envelope, measured)


def _measured(envelope: Envelope, room: float) -> _Measured | None:
    """None unless the history fits in `room` and no message of it needs any treatment."""
    history, settings, counter = envelope.history, envelope.settings, envelope.request.counter
    roles, texts = plain_talk(format := envelope.request.format, history)
    if (characters := sum(map(len, texts))) > _MOST_CHARACTERS:
        return None
    if settings.compress and (len(texts) < len(history) or list(map(tidied, texts)) != texts):
        return None
    sizes = [counter.framing + size for size in counter.texts(texts)]
    room, waiting, results, are_plain = room - sum(sizes), list[str](), set[int](), True
    for at in range(len(texts), len(history)):
        try:
            message = format.describe(history[at])
            format.snapshot(history[at])  # It is what enforces the limit on nesting.
        except Exception:
            return None  # The pipeline says what is wrong, and where.
        for body in message.bodies:
            # Calls that are answered at once and in order need no repair.
            if body.answers != (waiting.pop(0) if waiting else None) or body.media:
                return None
            characters += len(body.text)
        for call in message.calls:
            waiting.append(call.id)
            characters += len(call.arguments)
        characters += len(message.other) + len(message.reasoning or "")
        if room < 0 or characters > _MOST_CHARACTERS or not _is_ordinary(message):
            return None
        if message.is_result:
            results.add(at)
        roles.append(message.role)
        sizes.append(counter.message(message))
        room, are_plain = room - sizes[-1], are_plain and is_plain(message)
    if waiting or room < 0 or (results and settings.drop_tool_steps):
        return None
    return _Measured(roles, sizes, results, are_plain)


def _is_ordinary(message: Message) -> bool:
    """Whether it is a question, a reply or only results, with no mark, note or tie to another step."""
    if message.is_marked or message.is_item or message.attached or message.stays or message.opens or message.refers:
        return False
    if message.role == "assistant":
        return not message.is_result
    if message.calls or message.role == "system":
        return False
    last = message.bodies[-1]
    return last.answers is not None if message.is_result else not last.text.startswith(NOT_PLAIN)


def _fitted(envelope: Envelope, measured: _Measured) -> Fitted[Any]:
    request, counter, budget = envelope.request, envelope.request.counter, envelope.budget
    whole = envelope.fixed + sum(measured.sizes)
    asked = measured.sizes.pop() if envelope.is_pending else 0
    tokens, reserved = whole - asked, envelope.reserved + asked
    in_system, in_tools = envelope.fixed - envelope.overhead, counter.tools(request.tools)
    report = Report(
        budget=budget.tokens,
        reserved=reserved,
        tokens_before=tokens,
        tokens_after=tokens,
        messages_before=len(request.log),
        messages_after=len(request.log),
        exact=request.is_exact(request.log, measured.is_plain),
        counter=request.counter_name,
        backlog=0,
        problems=(),
        parts={
            "system": in_system,
            "tools": in_tools,
            **_NO_NOTES,
            "history": tokens - in_system - in_tools,
            "reserved": reserved,
            "free": budget.tokens - reserved - tokens,
        },
        _quoted=tuple,
        _expand=partial(_rows, list(map(counter.message, envelope.given_system)), measured, envelope.chosen()),
    )
    return Fitted(
        request.format.export(request.log.copy()),
        tokens,
        budget.left_for_answer(whole + envelope.reserved),
        report,
        stable=len(request.log),
        needs_drop_block=False,
        _text_at=partial(text_at, request.format, request.log[: envelope.offset], envelope.history),
    )


def _rows(system: Sequence[int], measured: _Measured, chosen: Collection[int]) -> list[MessageReport]:
    roles, sizes, results, _ = measured
    steps = list(accumulate(at not in results for at in range(len(roles))))
    pinned = {steps[at] for at in chosen}
    question = max((at for at, role in enumerate(roles) if role == "user" and at not in results), default=-1)
    rows = [MessageReport(at, "system", "kept", "system prompt", size, size) for at, size in enumerate(system)]
    for at, size in enumerate(sizes):
        reason = "latest user message" if at == question else "pinned" if steps[at] in pinned else "fits"
        rows.append(MessageReport(len(rows), roles[at], "kept", reason, size, size))
    return rows
