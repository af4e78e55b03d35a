"""This module lists what the user said in a ledger, and in the notes that were fed back with it."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from itertools import compress
from typing import NamedTuple

from .._history.ledger import Ledger
from .._notes import markup
from .._notes.markup import GAP
from .._notes.quotes import Quoted
from .._reporting.rows import QuoteKind
from .._text.secrets import is_bare_secret
from .chooser import longest_whole
from .readings import DATE_TOKENS, LINE_TOKENS, Readings, Said
from .work_log import LABEL, PLAN_LABEL

_BYTES_A_MESSAGE = 200
_EXCERPT_TOKENS = 120
_BATCH = 256


class Carried(NamedTuple):
    """What the notes of a window that was fed back have, by kind."""

    messages: list[Said]
    gaps: list[tuple[int, float]]
    """The position and order of each mark of omission."""
    others: list[Quoted]
    """The lines that are not the user's: a summary, a profile, tool calls."""
    tokens: int
    """Of all the lines."""


class UserMessages:
    """The user's messages, as far as they have been needed. Like the ledger, it is only a cache."""

    def __init__(self) -> None:
        self._messages: list[Said] = []
        self._scanned = self._given = 0
        self._readings: Readings | None = None
        self._sums, self._longest = array("q", [0]), 0
        self._carried: tuple[object, Carried] = {}, Carried([], [], [], 0)

    @property
    def bytes_held(self) -> int:
        return _BYTES_A_MESSAGE * len(self._messages) + (self._readings.bytes_held if self._readings else 0)

    def truncate(self, ledger: Ledger, length: int) -> None:
        if length < self._scanned:
            del self._messages[bisect_left(self._messages, (length,)) :], self._sums[len(self._messages) + 1 :]
            self._scanned = length
        if length < self._given or any(at >= length for at in ledger.transcript.old_notes):
            # The readings are kept by text, and a text that was edited or has expired must not linger.
            self._readings, self._given, self._carried = None, 0, ({}, Carried([], [], [], 0))

    def readings(self, ledger: Ledger) -> Readings:
        self._readings = self._readings or Readings(ledger.config.quote_style, ledger.transcript.words)
        return self._readings

    def between(self, ledger: Ledger, start: int, stop: int) -> list[Said]:
        self._scan(ledger, stop)
        found = self._messages[bisect_left(self._messages, (start,)) : bisect_left(self._messages, (stop,))]
        self._given = max(self._given, found[-1].position + 1 if found else 0)
        return found

    def tokens_before(self, ledger: Ledger, stop: int, most: int) -> int:
        """About what an outline of `most` tokens could use for the messages before `stop`."""
        messages, longest = self._messages, longest_whole(most)
        if longest != self._longest:
            self._sums, self._longest = array("q", [0]), longest
        sums = self._sums
        while sums[-1] < most and (len(sums) <= len(messages) or self._scanned < stop):
            self._scan(ledger, min(stop, self._scanned + _BATCH))
            for at in range(len(sums) - 1, len(messages)):
                _, _, label, date, text, tokens = messages[at]
                # The opening request may be longer than the rest and still stay whole.
                size = tokens + text.count("\n") if tokens <= longest or not at else _EXCERPT_TOKENS
                is_dated = date and (not at or date != messages[at - 1].date)
                sums.append(
                    sums[-1] + min(size, most // 2) + LINE_TOKENS + len(label) // 2 + DATE_TOKENS * bool(is_dated)
                )
        return min(most, sums[min(len(sums) - 1, bisect_left(messages, (stop,)))])

    def carried(self, ledger: Ledger) -> Carried:
        if self._carried[0] != ledger.transcript.old_notes:
            self._carried = dict(ledger.transcript.old_notes), _carried(ledger)
        return self._carried[1]

    def _scan(self, ledger: Ledger, stop: int) -> None:
        start, transcript, counter = self._scanned, ledger.transcript, ledger.config.counter
        if stop <= start:
            return
        words, names, dates = transcript.words, transcript.names, transcript.dates
        sums, framing = ledger.originals.tokens, counter.framing
        is_plain = ledger.originals.is_plain(start, stop) and not transcript.old_notes
        for at in compress(range(start, stop), ledger.structure.users_flags(start, stop)):
            if (text := words[at].strip()) and (" " in text or not is_bare_secret(words, at)):
                # A plain message is its words, so the ledger has their size.
                is_counted, label = is_plain and not names[at], "user"
                tokens = sums[at + 1] - sums[at] - framing if is_counted else counter.text(words[at])
                if names[at] and not ledger.structure.is_aside(at):
                    label = markup.label("user", names[at])
                self._messages.append(Said(at, 0, label, dates[at], text, tokens))
        self._scanned = stop


def _carried(ledger: Ledger) -> Carried:
    messages, gaps, others, tokens = list[Said](), list[tuple[int, float]](), list[Quoted](), 0
    count, notes = ledger.config.counter.text, ledger.transcript.old_notes
    for position, (lines, _) in notes.items():
        lines = markup.not_repeated(lines, [line for at in notes if at > position for line in notes[at].remembered])
        # The lines before this mark are older than the message that the note opened, and those after it newer.
        date, own = "", lines.index(markup.SENT_HERE) if markup.SENT_HERE in lines else len(lines)
        for order, line in enumerate(lines, -own):
            size = count(markup.written(line))
            tokens += size + 1
            if line == GAP:
                gaps.append((position, order))
            elif not line.label:
                date = date if line == markup.SENT_HERE else line.text[1:-1]
            elif line.label.partition(" ")[0] != "user":
                kind: QuoteKind = "work" if line.label in (LABEL, PLAN_LABEL) else "anchor"
                others.append(Quoted(position, order, kind, line, size))
            elif text := line.text.strip():
                messages.append(Said(position, order, line.label, date, text, count(text)))
    return Carried(messages, gaps, others, tokens)
