"""Sharing a request's room between the history and the notes, or saying why it cannot be done."""

from __future__ import annotations

from typing import NamedTuple

from ._cut import Rules
from ._errors import BudgetError
from ._frame import Frame
from ._layout import Layout, Layouts
from ._ledger import Ledger
from ._remember.shares import Shares, full_shares, shares_for
from ._search import search

_ADVICE = {
    "system prompt": "shorten the system prompt",
    "tool schemas": "bind fewer tools",
    "facts": "give fewer facts",
    "pinned messages": "pin fewer messages",
    "latest user message": "send a shorter message",
    "newest step": "have the model write less at a time: calls and reasoning cannot be shortened",
    "reserved": "lower reserve_prompt or initial_token_count",
    "framing": "leave out model= if it is not the one in use",
}
_SETTLED = ("shorten_question", "lossless")


class Placed(NamedTuple):
    layouts: Layouts
    layout: Layout
    tokens: int
    """Of the whole request, less its notes."""
    shares: Shares


def place(frame: Frame, ledger: Ledger, end: int) -> Placed:
    """The layout of the positions before `end`. It is over the limit only if the smallest one is."""
    request, options, budget = frame.request, frame.request.options, frame.budget.tokens
    rules = Rules(
        budget,
        for_notes=sum(full_shares(budget, frame.wanted)),
        max_turns=options.get("max_turns"),
        first_turns=options.get("keep_first_turns") or 0,
        may_shorten_question=bool(options.get("shorten_question")) and not frame.is_pending,
    )
    layouts = Layouts(ledger, frame.history, rules, end)
    limit = frame.limit - (frame.facts and frame.facts + frame.exchange)
    room, uncut = limit - frame.fixed, layouts.uncut
    shares = shares_for(layouts, budget, room, frame.wanted)
    # A history that is sent whole needs no room for notes, other than those it came with.
    aside = sum(shares) if layouts.hides_turns else (shares.anchors + shares.summary) * ledger.needs_anchors
    if request.counts_whole:

        def measure(layout: Layout) -> int:
            return request.measure(frame.lead + layouts.render(layout, {}))

        layout, tokens = search(layouts.within, measure, uncut, frame.fixed, limit - sum(shares), limit - aside)
    else:
        layout = uncut if uncut.tokens + aside <= room else layouts.within(room - sum(shares))
        tokens = frame.fixed + layout.tokens
    return Placed(layouts, layout, tokens, shares.within(limit - tokens))


def refusal(frame: Frame, smallest: Placed, tokens: int) -> BudgetError:
    request, layouts, cutter = frame.request, smallest.layouts, smallest.layouts.cutter
    asked = layouts.tokens_at(smallest.layout, cutter.question) if cutter.question >= 0 else 0
    running = (at for at in layouts.ledger.pinned if at > cutter.question)
    pinned = layouts.pin_tokens + cutter.full(*((at, at + 1) for at in running))
    parts = {
        "system prompt": frame.fixed - frame.overhead,
        "tool schemas": request.counter.tools(request.tools),
        "facts": tokens - smallest.tokens,
        "pinned messages": pinned,
        "latest user message": asked,
        "newest step": smallest.layout.tokens - asked - pinned,
        "reserved": frame.reserved,
        "framing": request.counter.overhead(()),
    }
    largest = max(parts, key=parts.__getitem__)
    advice = "Raise the budget, or " + _ADVICE[largest]
    if request.options.get("lossless") and largest == "newest step":
        advice = "Raise the budget, or have tools return less at a time: lossless=True shortens nothing"
    elif largest == "latest user message" and not (frame.is_pending or any(map(request.options.get, _SETTLED))):
        advice += ", or pass shorten_question=True"
    sizes = {name: size for name, size in parts.items() if size}
    return BudgetError(tokens + frame.reserved, frame.budget.tokens, sizes, advice + ".")
