"""The outline stands for all that left the window: the user's own words, in order, with the gaps marked."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import filterfalse
from typing import NamedTuple

from .._history.ledger import Ledger
from .._history.structure import Span
from .._layout.hidden import Hidden
from .._notes import markup
from .._notes.markup import GAP, OMISSION, SENT_HERE, Line
from .._notes.quotes import OUTLINE_TOKENS, WORK_TOKENS, Quoted
from .chooser import Chooser
from .excerpts import outside
from .readings import Form, Said
from .tasks import Tasks
from .user_messages import UserMessages
from .work_log import PLAN_LABEL, WorkLog

FULL_HEADING_FROM = 150
"""In a smaller share, the heading that explains an outline would leave no room for one."""
# The parts of the room that a request may take before anything is ranked.
_RUN_CLAIM, _OPENING_CLAIM, _LATEST_CLAIM = 2 / 3, 1 / 3, 1 / 12
# When both want more than there is, the work log can do without its details, and the user's words keep this much.
_NEEDED_OF_WORK, _LEAST_FOR_WORDS = 0.6, 0.38
# Only a shortlist of the messages is compared by its words, which costs more.
_BYTES_A_MESSAGE, _BYTES_IF_COMPARED, _MOST_CHARGED_AS_COMPARED = 150, 250, 5_000


class Written(NamedTuple):
    """The lines of an outline, and the verbatim pieces of messages that they hold."""

    lines: list[Line]
    quotes: list[Quoted]
    has_calls: bool


class Left(NamedTuple):
    """What an outline depends on. It changes only when the cut moves, or when a statement is shortened away."""

    gone: tuple[Span, ...]
    shortened: tuple[int, ...]
    carrier: int
    """The message that the note opens, if steps that followed it are gone. Otherwise -1."""


def left_out(ledger: Ledger, hidden: Hidden) -> Left:
    known = ledger.derived(UserMessages)
    changed = (
        said
        for at in sorted(hidden.changed)
        if ledger.structure.is_users(at)
        for said in known.between(ledger, at, at + 1)
    )
    shortened = tuple(said.position for said in changed if known.readings(ledger).reading(said).lasting > 0)
    follows = ledger.transcript.old_notes or (hidden.gone and hidden.carrier < hidden.gone[-1][0])
    return Left(hidden.gone, shortened, hidden.carrier if follows else -1)


def tokens_needed(ledger: Ledger, cut: int, for_words: int, most: int) -> int:
    """The room that an outline of all before `cut` can use: up to `for_words`, or `most` with a work log."""
    known = ledger.derived(UserMessages)
    carried = known.carried(ledger)
    words = known.tokens_before(ledger, cut, for_words) + carried.tokens + OUTLINE_TOKENS
    work = _work_tokens(ledger, cut, most) + sum(quote.tokens for quote in carried.others if _is_work(quote))
    return min(most, min(for_words, max(FULL_HEADING_FROM, words)) + (work and work + WORK_TOKENS))


def _work_tokens(ledger: Ledger, stop: int, most: int) -> int:
    return ledger.derived(WorkLog).tokens_before(ledger, stop, most) if ledger.transcript.actions else 0


def _is_work(quote: Quoted) -> bool:
    return quote.kind == "work"


def _first_within(quotes: Iterable[Quoted], room: int) -> list[Quoted]:
    return [quote for quote in quotes if quote.tokens <= room and (room := room - quote.tokens) >= 0]


class Outline:
    """All that one cut leaves out, ready to be written in any room."""

    def __init__(self, ledger: Ledger, left: Left, rewritten: Collection[str]) -> None:
        """A fed-back line is not carried if its label is among `rewritten`, because a model has its text."""
        self._ledger, self._left, known = ledger, left, ledger.derived(UserMessages)
        self._readings, self._carried = known.readings(ledger), known.carried(ledger)
        self._others = [quote for quote in self._carried.others if quote.line.label not in rewritten]
        messages = known.between(ledger, 0, left.gone[-1][1]) if left.gone else []
        # First turns and pinned messages are sent, and a message that is gone may correct them.
        sent = (
            known.between(ledger, *span) for span in outside(left.gone, (0, left.gone[-1][1] if left.gone else 0))
        )
        shown = [said for part in sent for said in part if said.position not in left.shortened]
        if left.shortened or self._carried.messages:
            shortened = (
                self._excerpted(said) for at in left.shortened for said in known.between(ledger, at, at + 1)
            )
            others = (said for said in messages if said.position not in left.shortened)
            messages = sorted([*others, *shortened, *self._carried.messages])
        self._messages, self._shown = messages, {bisect_left(messages, said) for said in shown}
        self._chooser = Chooser(messages, self._readings, self._shown)

    @property
    def bytes_held(self) -> int:
        return _BYTES_A_MESSAGE * len(self._messages) + _BYTES_IF_COMPARED * min(
            len(self._messages), _MOST_CHARGED_AS_COMPARED
        )

    def write(self, room: int, excess: Callable[[Written], int], *, lasting_only: bool) -> Written:
        """The lines that fit in about `room` tokens. `excess` says by how much they are really too large."""
        ledger, gone = self._ledger, self._left.gone
        if not (gone or self._left.shortened):
            # A note that is fed back stays as it is until the cut moves, so that the prompt's start holds still.
            forms = {at: self._readings.whole(said) for at, said in enumerate(self._messages)}
            if excess(written := self._written(forms, self._others)) <= 0:
                return written
        background = _first_within(filterfalse(_is_work, self._others), room)
        room -= sum(quote.tokens for quote in background)
        carried = list(filter(_is_work, self._others))
        work = _work_tokens(ledger, gone[-1][1], 2 * room) if gone else 0
        work += sum(quote.tokens for quote in carried)
        room -= WORK_TOKENS * bool(work and room >= FULL_HEADING_FROM)
        for_words = int(max(room - max(work * _NEEDED_OF_WORK, min(work, room / 4)), room * _LEAST_FOR_WORDS))
        choice = self._chooser.best(for_words, self._claims(for_words, lasting_only), lasting_only=lasting_only)
        room -= for_words - choice.left
        steps = self._steps(room, carried) if work else []
        while (over := excess(written := self._written(choice.forms, [*background, *steps]))) > 0:
            spent = sum(quote.tokens for quote in steps)
            if steps and (spent > for_words - choice.left or not choice.forms):
                steps = self._steps(spent - over, carried)
            elif choice.forms:
                choice.give_up(over)
            elif background:
                background.pop()
            else:
                return Written([], [], has_calls=False)
        return written

    def statements(self, room: int, excess: Callable[[Written], int]) -> Written:
        """Only the user's lasting statements, with no marks. They may go where they have the system's authority."""
        choice = self._chooser.statements(room)
        while True:
            quotes = [quote for at in sorted(choice.forms) for quote in self._pieces(at, choice.forms[at].line)]
            written = Written([quote.line for quote in quotes], quotes, has_calls=False)
            if not quotes or (over := excess(written)) <= 0:
                return written
            choice.give_up(over)

    def corrections_to(self, position: int, passage: str) -> list[Quoted]:
        """What must be quoted with a recalled passage, so that it does not read as the last word."""
        at = bisect_left(self._messages, (position, 0))
        if at == len(self._messages) or self._messages[at].position != position:
            return []
        quotes = []
        for later, form in self._chooser.changes_to(at).items():
            said = self._messages[later]
            line = Line(markup.label(said.label, "", said.date), form.line.text, form.line.is_fenced)
            quotes.append(Quoted(said.position, said.order, "recall", line, form.tokens))
        return quotes

    def _steps(self, room: int, carried: Sequence[Quoted]) -> list[Quoted]:
        """The work log, and in what room it leaves, the newest lines of one that was fed back."""
        steps = self._ledger.derived(WorkLog).lines(self._ledger, self._left.gone, room) if room > 0 else []
        has_plan = any(quote.line.label == PLAN_LABEL for quote in steps)
        older = (quote for quote in reversed(carried) if not (has_plan and quote.line.label == PLAN_LABEL))
        return [*_first_within(older, room - sum(quote.tokens for quote in steps)), *steps]

    def _excerpted(self, said: Said) -> Said:
        """The window shows part of this message, so the outline has no more than its excerpt."""
        form = self._readings.form(said, self._readings.reading(said).excerpt)
        return said._replace(text=form.line.text, tokens=form.tokens)

    def _claims(self, room: int, lasting_only: bool) -> Iterator[tuple[int, int]]:
        """The task and the opening request, each with the most tokens that it may take."""
        tasks = Tasks(self._ledger, self._messages, self._readings, self._left.gone)
        for number, at in enumerate(tasks.of_run, 1):
            yield at, int(room * _RUN_CLAIM / number)
        if tasks.of_run or not lasting_only:
            yield from ((at, int(room * (_RUN_CLAIM if tasks.of_run else _OPENING_CLAIM))) for at in tasks.opening)
            yield from ((at, int(room * _LATEST_CLAIM)) for at in tasks.latest)

    def _written(self, forms: Mapping[int, Form], others: Sequence[Quoted]) -> Written:
        messages, kept = self._messages, sorted(forms)
        missing = {at + 1 for at in (-1, *kept, *self._shown)}.difference(kept, self._shown, [len(messages)])
        marks = [(*place, GAP) for place in (*(messages[at][:2] for at in missing), *self._carried.gaps)]
        last = max([(-1, 0), *(quote[:2] for quote in others), *(messages[at][:2] for at in kept[-1:])])
        if self._left.carrier >= 0 and last > (self._left.carrier, 0):
            marks.append((self._left.carrier, 0, SENT_HERE))
        date = ""
        for at in kept:
            said = messages[at]
            if said.date and said.date != date:
                marks.append((said.position, said.order - 0.5, markup.date_mark(date := said.date)))
        rows = [(*messages[at][:2], forms[at].line) for at in kept]
        lines: list[Line] = []
        for _, _, line in merge(rows, sorted([*marks, *((*quote[:2], quote.line) for quote in others)])):
            if line != GAP or lines[-1:] != [GAP]:
                lines.append(line)
        quotes = [quote for at in kept for quote in self._pieces(at, forms[at].line)]
        # A log that was cut in the middle of a step opens with debris, which is no history to speak of.
        is_debris = self._left.gone == ((0, self._ledger.structure.first_turn()),)
        lines = lines or [GAP] * bool(
            self._left.gone and not (is_debris and self._ledger.treatments.entry(0).omitted)
        )
        return Written(lines, sorted([*quotes, *others]) if others else quotes, any(map(_is_work, others)))

    def _pieces(self, at: int, line: Line) -> list[Quoted]:
        position, order = self._messages[at][:2]
        if OMISSION not in line.text:
            return [Quoted(position, order, "anchor", line, 0)]
        pieces = filter(None, map(str.strip, line.text.split(OMISSION)))
        return [
            Quoted(position, order + n / 1e3, "anchor", Line(line.label, piece, line.is_fenced), 0)
            for n, piece in enumerate(pieces)
        ]
