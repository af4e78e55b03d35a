"""One fit: the fixed order of steps from a log to a window.

1. Bring the conversation's ledger up to date.
2. Set the notes' shares aside, and lay the history out in the rest.
3. Bring the summary and the profile up to the cut, and fill the notes from what the layout hides.
4. Put it all together, and report.
"""

from __future__ import annotations

from functools import partial
from itertools import compress, count
from typing import Any, NamedTuple

from . import _notes
from ._budget import Budget
from ._counter import is_plain
from ._cut import Rules
from ._errors import BoundThinkingError, BudgetError, MessageError
from ._fates import Fates
from ._folds.folded import NOTHING_FOLDED, Folded, summary_tokens
from ._folds.shelf import Desk
from ._layout import Layout, Layouts
from ._ledger import MARKED, Ledger, Shape
from ._ledgers import LEDGERS
from ._message import Edit, describe
from ._models import binds_thinking
from ._plan import Plan
from ._remember.note_writer import NO_NOTE, SEAM_TOKENS, Note, NoteWriter, facts_of, hidden_by
from ._remember.shares import Shares, Wanted, full_shares, shares_for
from ._report import Fitted, MessageReport, Quote, Report
from ._request import Request
from ._search import search
from ._thinking import extends, has_running_thinking

_ACKNOWLEDGEMENT = "OK."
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


class Placed(NamedTuple):
    layouts: Layouts
    layout: Layout
    tokens: int
    """Of the whole request, less its notes."""
    shares: Shares


class Built(NamedTuple):
    messages: list[Any]
    tokens: int
    noted: dict[int, int]
    """The tokens that notes add at each position."""
    in_system: int


class Fit:
    def __init__(self, request: Request, budget: Budget, reserve: int, question: str | None, desk: Desk) -> None:
        """`question` follows the window without being part of it. It is fitted with the rest, then taken off."""
        self._request, self._budget, self._desk = request, budget, desk
        options, counter, format = request.options, request.counter, request.format
        self._system = request.system()
        self._lead = [
            format.edit(native, Edit({})) if message.is_marked else native
            for native, message in zip(request.log, self._system, strict=False)
        ]
        self._history = request.log[len(self._lead) :]
        self._length = len(self._history)
        self._in_system = bool(options.get("notes_in_system"))
        if self._in_system and self._system and self._history:
            self._take_note_off_system()
        self._is_pending = question is not None and not (question == "" and self._awaits_results())
        if self._is_pending:
            self._history.append(format.new("user", question or "?"))
        self._question = question
        self._is_empty = not (request.log or request.tools or options.get("facts"))
        self._overhead = 0 if self._is_empty else counter.overhead(request.tools)
        self._fixed = sum(map(counter.message, self._system)) + self._overhead

        standing = options.get("reserve_prompt", budget.default_prompt_reserve if question == "" else 0) or 0
        # A template's framing is not known in advance, and may be longer than OpenAI's.
        framing = counter.framing * (2 if request.counts_whole else 1)
        self._reserved = standing + (reserve + framing if reserve else 0)

        remembers = options.get("max_turns") != 0
        self._wanted = Wanted(
            remembers and bool(options.get("anchors", True)),
            summary_tokens(options, budget.tokens) if remembers and "summarizer" in options else 0,
            remembers and bool(options.get("recall", True)) and question != "",
        )
        facts = _notes.write("remembered", [fact.line for fact in facts_of(options)], format.placeholders)
        self._facts = counter.text(facts) + SEAM_TOKENS if facts else 0
        # With no user message of ours to open, notes need an exchange of their own.
        self._exchange = 2 * framing + counter.text(_ACKNOWLEDGEMENT) if self._is_pending or not self._length else 0

    def plan(self) -> Plan[Fitted[Any]]:
        request, limit = self._request, self._budget.tokens - self._reserved
        shape, chosen, was_as_is = self._shape(), self._chosen(), False
        if binds_thinking(request.options.get("model")):
            # Thinking is kept only while the log is sent exactly as it is.
            with LEDGERS.lend(shape, self._history, len(self._lead), chosen, self._desk.place) as ledger:
                placed = self._place(ledger, len(ledger))
                if not self._is_as_is(placed):
                    newest, asked = placed.layouts.cutter.newest, placed.layouts.cutter.question
                    has_shed = any(entry.has_reasoning for entry in ledger.entries_in(0, max(0, asked)))
                    was_as_is = has_shed and self._is_as_is(self._place(ledger, newest))
                    shape = shape._replace(sheds_reasoning=True)
        with LEDGERS.lend(shape, self._history, len(self._lead), chosen, self._desk.place) as ledger:
            placed = self._place(ledger, len(ledger))
            is_empty = self._is_empty and not self._question
            if placed.tokens > limit and not is_empty:
                raise self._refusal(placed, placed.tokens + self._facts)

            folded = NOTHING_FOLDED
            if "summarizer" in request.options or "extractor" in request.options:
                from ._folds.folder import Folder

                folder = Folder(request.options, request.counter, self._budget.tokens, self._desk, placed.layouts)
                folded = yield from folder.fold(placed.layout, self._wanted, limit - self._fixed)
                layout = yield from folder.with_summarized_messages(placed.layout)
                change = 0 if request.counts_whole else layout.tokens - placed.layout.tokens
                placed = placed._replace(layout=layout, tokens=placed.tokens + change)

            writer, shares = NoteWriter(ledger, request.options, self._desk), placed.shares
            while True:
                notes = yield from self._notes(writer, placed, shares, folded)
                built = self._build(placed, *notes)
                if built.tokens <= limit or is_empty:
                    break
                if not sum(shares):
                    raise self._refusal(placed, built.tokens)
                # The counter gave more for the whole than for its parts.
                shares = shares.within(min(sum(shares) * 3 // 4, sum(shares) - (built.tokens - limit)))
            is_stale = shape.sheds_reasoning and has_running_thinking(placed.layouts, placed.layout)
            if is_stale and not request.options.get("drop_block"):
                # The request before this one was the log up to its newest step.
                before = self._place(ledger, placed.layouts.cutter.newest)
                notes_before = yield from self._notes(writer, before, before.shares, folded)
                if was_as_is or notes_before != notes or not extends(placed[:2], before[:2]):
                    raise BoundThinkingError
                is_stale = False
            return self._fitted(placed, built, notes, folded.backlog, is_stale)

    def _is_as_is(self, placed: Placed) -> bool:
        is_edited = any(
            edit or entry.repair or entry.omitted for entry, edit in placed.layouts.changes(placed.layout)
        )
        return placed.layout.spans == ((0, placed.layouts.cutter.end),) and not (is_edited or self._facts)

    def _take_note_off_system(self) -> None:
        """A note that is fed back in the system message is moved to where the ledger looks for old notes."""
        format, message = self._request.format, self._system[-1]
        text, note = _notes.split_off_last(message.bodies[0].text)
        if note and describe(format, self._history[0], len(self._lead)).role == "user":
            edit = Edit({0: message.bodies[0]._replace(text=text)})
            self._system[-1], self._lead[-1] = message.edited(edit), format.edit(self._lead[-1], edit)
            self._history[0] = format.with_note(self._history[0], note)

    def _with_system_note(self, note: str) -> tuple[list[Any], int]:
        """The system messages with the note at their end, and the tokens that it adds."""
        format, count = self._request.format, self._request.counter.message
        if not self._lead:
            return [new := format.new("system", note)], count(format.describe(new))
        last = self._system[-1]
        edit = Edit({0: last.bodies[0]._replace(text="\n\n".join(filter(None, (last.bodies[0].text, note))))})
        return [*self._lead[:-1], format.edit(self._lead[-1], edit)], count(last.edited(edit)) - count(last)

    def _awaits_results(self) -> bool:
        """Whether the log ends on calls, so that what the caller adds will be their results."""
        answered = 0
        for at in reversed(range(self._length)):
            message = describe(self._request.format, self._history[at], len(self._lead) + at)
            if not message.is_result:
                return len(message.calls) > answered
            answered += len(message.bodies)
        return False

    def _shape(self) -> Shape:
        request, options = self._request, self._request.options
        tags: dict[_notes.Tag, object] = {
            "remembered": options.get("anchors", True) or self._facts or "summarizer" in options,
            "recalled": options.get("recall", True),
        }
        return Shape(
            request.format,
            request.counter,
            bool(options.get("drop_tool_steps")),
            options.get("max_message_tokens"),
            bool(options.get("shorten_question")),
            options.get("keep") or "both",
            tuple(filter(tags.get, tags)),
            self._question == "",
            bool(options.get("history_tool")),
        )

    def _chosen(self) -> frozenset[int]:
        """The predicate is asked every time: it may read fields or state that no snapshot covers."""
        if not (pin := self._request.options.get("pin")):
            return frozenset()
        return frozenset(compress(count(), map(pin, self._request.format.export(self._history[: self._length]))))

    def _place(self, ledger: Ledger, end: int) -> Placed:
        request, options, budget = self._request, self._request.options, self._budget.tokens
        may_shorten = bool(options.get("shorten_question")) and not self._is_pending
        for_notes = sum(full_shares(budget, self._wanted))
        rules = Rules(
            budget, for_notes, options.get("max_turns"), options.get("keep_first_turns") or 0, may_shorten
        )
        layouts = Layouts(ledger, self._history, rules, end)

        limit = budget - self._reserved - (self._facts and self._facts + self._exchange)
        room, uncut = limit - self._fixed, layouts.uncut
        shares = shares_for(layouts, budget, room, self._wanted)
        # A history that is sent whole needs no room for notes, other than those it came with.
        aside = sum(shares) if layouts.hides_turns else (shares.anchors + shares.summary) * ledger.has_old_anchors
        if request.counts_whole:

            def measure(layout: Layout) -> int:
                return request.measure(self._lead + layouts.render(layout, {}))

            layout, tokens = search(layouts.within, measure, uncut, self._fixed, limit - sum(shares), limit - aside)
        else:
            layout = uncut if uncut.tokens + aside <= room else layouts.within(room - sum(shares))
            tokens = self._fixed + layout.tokens
        return Placed(layouts, layout, tokens, shares.within(limit - tokens))

    def _notes(self, writer: NoteWriter, placed: Placed, shares: Shares, folded: Folded) -> Plan[tuple[Note, Note]]:
        layouts, layout = placed.layouts, placed.layout
        ledger, question = layouts.ledger, layouts.cutter.question
        hidden = hidden_by(layouts, layout)
        if not (hidden.limit or ledger.old_notes or self._facts or folded.summary):
            return NO_NOTE, NO_NOTE
        _, last = layouts.carriers(layout, self._length)
        if last < 0 and not self._facts:
            shares = shares.within(sum(shares) - self._exchange)
        remembered = anchored = writer.remembered(hidden, shares, folded.summary, folded.profile)

        share = shares.recall
        if share and question + 1 < layouts.cutter.end:
            # Recall sees the window as it was when the question came, so it holds still through a tool loop.
            asked = self._place(ledger, question + 1)
            if (hidden_then := hidden_by(asked.layouts, asked.layout)).limit:
                hidden, share = hidden_then, min(share, asked.shares.recall)
                anchored = writer.remembered(hidden, asked.shares, "", {})
        carrier = layouts.words_at(layout, last) if last >= 0 else ""
        return remembered, (yield from writer.recalled(question, hidden, share, carrier, anchored.quotes))

    def _build(self, placed: Placed, remembered: Note, recalled: Note) -> Built:
        request, layouts, layout = self._request, placed.layouts, placed.layout
        count, format = request.counter.text, request.format
        notes: dict[int, str] = {}
        lead, in_system = self._lead, 0
        if self._in_system and remembered.text:
            (lead, in_system), remembered = self._with_system_note(remembered.text), NO_NOTE
        if remembered.text or recalled.text:
            for at, note in zip(layouts.carriers(layout, self._length), (remembered, recalled), strict=True):
                notes[at] = _notes.opened_with(notes.get(at, ""), note.text)
        exchange, tokens = [], placed.tokens + in_system
        if alone := notes.pop(-1, ""):
            exchange = [format.new("user", alone), format.new("assistant", _ACKNOWLEDGEMENT)][
                : 1 + self._is_pending
            ]
            tokens += sum(request.counter.message(format.describe(message)) for message in exchange)
        words = {at: layouts.words_at(layout, at) for at, note in notes.items() if note}
        noted = {at: count(_notes.opened_with(notes[at], text)) - count(text) for at, text in words.items()}
        messages = [*lead, *exchange, *layouts.render(layout, notes)]
        if request.counts_whole and (noted or exchange or in_system or request.options.get("summarize_oversized")):
            return Built(messages, request.measure(messages), noted, in_system)
        return Built(messages, tokens + sum(noted.values()), noted, in_system)

    def _fitted(
        self, placed: Placed, built: Built, notes: tuple[Note, Note], backlog: int, is_stale: bool
    ) -> Fitted[Any]:
        request, ledger, lead = self._request, placed.layouts.ledger, len(self._lead)
        sent, tokens, reserved = built.messages, built.tokens, self._reserved
        if request.log and not sent:
            raise MessageError(0, "it is part of a broken tool pair, and there is nothing else to send")
        scale = placed.tokens / max(1, self._fixed + placed.layout.tokens)
        if self._is_pending:
            sent.pop()
            asked = round((ledger.full[-1] - ledger.full[-2]) * scale)
            tokens, reserved = tokens - asked, reserved + asked
        plain = all(map(is_plain, self._system)) and all(ledger.plain.find(0, *s) < 0 for s in placed.layout.spans)
        system = [
            MessageReport(at, "system", *(("edited", MARKED) if m.is_marked else ("kept", "system prompt")), n, n)
            for at, (m, n) in enumerate(zip(self._system, map(request.counter.message, self._system), strict=True))
        ]
        if built.in_system and system:
            tokens_after = system[-1].tokens_after + built.in_system
            system[-1] = system[-1]._replace(fate="edited", reason="a note ends it", tokens_after=tokens_after)
        report = Report(
            budget=self._budget.tokens,
            reserved=reserved,
            tokens_before=round((self._fixed + ledger.given[self._length]) * scale),
            tokens_after=tokens,
            messages_before=len(request.log),
            messages_after=len(sent),
            exact=request.is_exact(sent, plain) and not (request.counts_whole and self._is_pending),
            counter=request.counter_name,
            backlog=backlog,
            problems=tuple(dict.fromkeys(self._desk.problems)),
            _quoted=partial(_quotes, notes, lead),
            _expand=Fates(placed.layouts, placed.layout, built.noted, system, self._length),
        )
        # The recall note is gone by the next turn, so what follows it will differ.
        carrier = placed.layouts.carriers(placed.layout, self._length)[1] if notes[1].text else len(ledger)
        moving = sum(stop - max(start, carrier) for start, stop in placed.layout.spans if stop > carrier)
        stable = max(0, len(sent) - max(0, moving - self._is_pending))
        answer_tokens = self._budget.left_for_answer(tokens + reserved)
        return Fitted(request.format.export(sent), tokens, answer_tokens, report, stable, is_stale)

    def _refusal(self, smallest: Placed, tokens: int) -> BudgetError:
        request, layouts = self._request, smallest.layouts
        cutter = layouts.cutter
        asked = layouts.tokens_at(smallest.layout, cutter.question) if cutter.question >= 0 else 0
        running = (at for at in layouts.ledger.pinned if at > cutter.question)
        pinned = layouts.pin_tokens + cutter.full(*((at, at + 1) for at in running))
        parts = {
            "system prompt": self._fixed - self._overhead,
            "tool schemas": request.counter.tools(request.tools),
            "facts": tokens - smallest.tokens,
            "pinned messages": pinned,
            "latest user message": asked,
            "newest step": smallest.layout.tokens - asked - pinned,
            "reserved": self._reserved,
            "framing": request.counter.overhead(()),
        }
        largest = max(parts, key=parts.__getitem__)
        advice = "Raise the budget, or " + _ADVICE[largest]
        if largest == "latest user message" and not (self._is_pending or request.options.get("shorten_question")):
            advice += ", or pass shorten_question=True"
        sizes = {name: size for name, size in parts.items() if size}
        return BudgetError(tokens + self._reserved, self._budget.tokens, sizes, advice + ".")


def _quotes(notes: tuple[Note, Note], lead: int) -> list[Quote]:
    quoted = (quote for note in notes for quote in note.quotes)
    return [Quote(q.kind, lead + q.position if q.position >= 0 else None, q.line.text) for q in quoted]
