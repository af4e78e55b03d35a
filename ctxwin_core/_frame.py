"""What surrounds the history in one request: the system messages, a question to come, and what is set aside."""

from __future__ import annotations

from contextlib import AbstractContextManager
from itertools import compress, count
from typing import Any

from . import _notes
from ._budget import Budget
from ._expiry import now_by
from ._folds.folded import summary_tokens
from ._folds.shelf import Desk
from ._ledger import Ledger, Shape
from ._ledgers import LEDGERS
from ._memo import Identity
from ._message import Edit, describe
from ._remember.note_writer import SEAM_TOKENS, facts_of
from ._remember.shares import Wanted
from ._request import Request

ACKNOWLEDGEMENT = "OK."


class Frame:
    def __init__(self, request: Request, budget: Budget, reserve: int, question: str | None) -> None:
        options, counter, format = request.options, request.counter, request.format
        self.request, self.budget, self._question = request, budget, question
        self.now = now_by(options.get("clock"))
        self.given_system = request.system()
        self.offset = len(self.given_system)
        """The index in the log at which the history starts."""
        live = [pair for pair in zip(request.log, self.given_system, strict=False) if pair[1].expires > self.now]
        self.system = [message for _, message in live]
        self.lead = [format.edit(native, Edit({})) if message.is_marked else native for native, message in live]
        """The system messages as they are sent."""
        self.history = request.log[self.offset :]
        self.length = len(self.history)
        """How much of `history` is the caller's."""
        if options.get("notes_in_system") and self.system and self.history:
            self._take_note_off_system()
        self.is_pending = question is not None and not (question == "" and self._awaits_results())
        """Whether a question will follow the window. It is fitted with the rest, then taken off."""
        if self.is_pending:
            self.history.append(format.new("user", question or "?"))

        has_content = bool(request.log or request.tools or options.get("facts"))
        self.is_empty = not (has_content or question)
        self.overhead = counter.overhead(request.tools) if has_content else 0
        self.fixed = sum(map(counter.message, self.system)) + self.overhead
        standing = options.get("reserve_prompt", budget.default_prompt_reserve if question == "" else 0) or 0
        # A template's framing is not known in advance, and may be longer than OpenAI's.
        framing = counter.framing * (2 if request.counts_whole else 1)
        self.reserved = standing + (reserve + framing if reserve else 0)
        self.limit = budget.tokens - self.reserved

        self.compresses = bool(options.get("compress")) or "compressor" in options
        remembers = options.get("max_turns") != 0
        self.wanted = Wanted(
            remembers and bool(options.get("anchors", True)),
            summary_tokens(options, budget.tokens) if remembers and "summarizer" in options else 0,
            remembers and bool(options.get("recall", True)) and question != "",
        )
        facts = _notes.write("remembered", [fact.line for fact in facts_of(options)], format.placeholders)
        self.facts = counter.text(facts) + SEAM_TOKENS if facts else 0
        self.exchange = 2 * framing + counter.text(ACKNOWLEDGEMENT) if self.is_pending or not self.length else 0
        """What notes cost on top if there is no user message for them to open."""

    def ledger(self, desk: Desk, *, sheds_reasoning: bool = False) -> AbstractContextManager[Ledger]:
        request, options = self.request, self.request.options
        tags: dict[_notes.Tag, object] = {
            "remembered": options.get("anchors", True) or self.facts or "summarizer" in options,
            "recalled": options.get("recall", True),
        }
        shape = Shape(
            request.format,
            request.counter,
            drop_tool_steps=bool(options.get("drop_tool_steps")),
            max_message_tokens=options.get("max_message_tokens"),
            shorten_question=bool(options.get("shorten_question")),
            keep=options.get("keep") or "both",
            note_tags=tuple(filter(tags.get, tags)),
            may_end_open=self._question == "",
            references=bool(options.get("history_tool")),
            lossless=bool(options.get("lossless")),
            tidies=bool(options.get("compress")),
            compressor=Identity(options["compressor"]) if "compressor" in options else None,
            sheds_reasoning=sheds_reasoning,
        )
        return LEDGERS.lend(shape, self.history, self.offset, self._chosen(), self.now, desk.place)

    def lead_with_note(self, note: str) -> tuple[list[Any], int]:
        """The system messages with the note at their end, and the tokens that it adds."""
        format, size = self.request.format, self.request.counter.message
        if not self.lead:
            return [new := format.new("system", note)], size(format.describe(new))
        last = self.system[-1]
        edit = Edit({0: last.bodies[0]._replace(text="\n\n".join(filter(None, (last.bodies[0].text, note))))})
        return [*self.lead[:-1], format.edit(self.lead[-1], edit)], size(last.edited(edit)) - size(last)

    def _take_note_off_system(self) -> None:
        """A note that is fed back in the system message is moved to where the ledger looks for old notes."""
        format, message = self.request.format, self.system[-1]
        text, note = _notes.split_off_last(message.bodies[0].text)
        if note and describe(format, self.history[0], self.offset).role == "user":
            edit = Edit({0: message.bodies[0]._replace(text=text)})
            self.system[-1], self.lead[-1] = message.edited(edit), format.edit(self.lead[-1], edit)
            self.history[0] = format.with_note(self.history[0], note)

    def _awaits_results(self) -> bool:
        """Whether the log ends on calls, so that what the caller adds will be their results."""
        answered = 0
        for at in reversed(range(self.length)):
            message = describe(self.request.format, self.history[at], self.offset + at)
            if not message.is_result:
                return len(message.calls) > answered
            answered += len(message.bodies)
        return False

    def _chosen(self) -> frozenset[int]:
        """The predicate is asked every time: it may read fields or state that no snapshot covers."""
        if not (pin := self.request.options.get("pin")):
            return frozenset()
        return frozenset(compress(count(), map(pin, self.request.format.export(self.history[: self.length]))))
