"""The envelope is what surrounds the history in a request: system messages, reserves and a question to come."""

from __future__ import annotations

from contextlib import AbstractContextManager
from itertools import compress, count
from typing import Any

from .._history.cache import LedgerCache
from .._history.ledger import Ledger, LedgerConfig
from .._layout.shares import WantedNotes
from .._messages.expiry import now_by
from .._messages.message import Edit, describe
from .._notes import markup
from .._runtime.identity import Identity
from .._shrinking.shorten import ShrinkRules
from .._storage.access import StoreAccess
from .note_writer import SEAM_TOKENS, facts_of
from .request import Request

ACKNOWLEDGEMENT = "OK."


class Envelope:
    """Splits a request into the history, which can be cut, and all that surrounds it, which cannot."""

    def __init__(self, request: Request, reserve: int, question: str | None, *, has_user: bool = False) -> None:
        settings, counter, format = request.settings, request.counter, request.format
        self.request, self.settings, self._question = request, settings, question
        self.budget = budget = settings.budget
        self.now = now_by(settings.clock)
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
        if settings.notes_in_system and self.system and self.history:
            self._take_note_off_system()
        self.is_pending = question is not None and not (question == "" and self._awaits_results())
        """Whether a question will follow the window. It is fitted with the rest, then taken off."""
        if self.is_pending:
            self.history.append(format.new("user", question or "?"))

        has_content = bool(request.log or request.tools or settings.facts or has_user)
        self.is_empty = not (has_content or question)
        self.overhead = counter.overhead(request.tools) if has_content else 0
        self.fixed = sum(map(counter.message, self.system)) + self.overhead
        if (standing := settings.reserve_prompt) is None:
            standing = budget.default_prompt_reserve if question == "" else 0
        # A template's framing is not known in advance, and may be longer than OpenAI's.
        framing = counter.framing * (2 if request.counts_whole else 1)
        self.reserved = standing + (reserve + framing if reserve else 0)
        self.limit = budget.tokens - self.reserved
        self.has_user, self.for_sections = has_user, 0
        """The pipeline sets this much of the limit aside for what comes from the user's other conversations."""

        remembers = settings.max_turns != 0
        self.wanted = WantedNotes(
            remembers and settings.anchors,
            settings.summary_tokens if remembers and settings.summarizer is not None else 0,
            remembers and settings.recall and question != "",
            is_brief=settings.max_turns is not None,
        )
        facts = markup.write("remembered", [fact.line for fact in facts_of(settings)], format.placeholders)
        self.facts = counter.text(facts) + SEAM_TOKENS if facts else 0
        self.exchange = 2 * framing + counter.text(ACKNOWLEDGEMENT) if self.is_pending or not self.length else 0
        """What notes cost on top if there is no user message for them to open."""

    def ledger(
        self, ledgers: LedgerCache, access: StoreAccess, *, sheds_reasoning: bool = False
    ) -> AbstractContextManager[Ledger]:
        """Borrow the ledger of this history, brought up to date."""
        request, settings = self.request, self.settings
        tags: dict[markup.Tag, object] = {
            "remembered": settings.anchors or self.facts or settings.summarizer is not None,
            "recalled": settings.recall,
        }
        config = LedgerConfig(
            request.format,
            ShrinkRules(
                request.counter,
                keep=settings.keep,
                max_message_tokens=settings.max_message_tokens,
                shorten_question=settings.shorten_question,
                references=settings.history_tool,
                lossless=settings.lossless,
                tidies=settings.compress,
            ),
            drop_tool_steps=settings.drop_tool_steps,
            note_tags=tuple(filter(tags.get, tags)),
            may_end_open=self._question == "",
            compressor=None if settings.compressor is None else Identity(settings.compressor),
            sheds_reasoning=sheds_reasoning,
        )
        return ledgers.lend(config, self.history, self.offset, self.chosen(), self.now, access.place)

    def lead_with_note(self, note: str) -> tuple[list[Any], int]:
        """The system messages with the note at their end, and the tokens that it adds."""
        format, size = self.request.format, self.request.counter.message
        if not self.lead or self.system[-1].is_item:
            return [*self.lead, new := format.new("system", note)], size(format.describe(new))
        last = self.system[-1]
        edit = Edit({0: last.bodies[0]._replace(text="\n\n".join(filter(None, (last.bodies[0].text, note))))})
        return [*self.lead[:-1], format.edit(self.lead[-1], edit)], size(last.edited(edit)) - size(last)

    def _take_note_off_system(self) -> None:
        """A note that is fed back in the system message is moved to where the ledger looks for old notes."""
        format, message = self.request.format, self.system[-1]
        text, note = markup.split_off_last(message.bodies[0].text)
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

    def chosen(self) -> frozenset[int]:
        """The predicate is asked every time: it may read fields or state that no snapshot covers."""
        if not (pin := self.settings.pin):
            return frozenset()
        return frozenset(compress(count(), map(pin, self.request.format.export(self.history[: self.length]))))
