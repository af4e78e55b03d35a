"""This module says what is stored of a log: its words, less whatever expires and any credential."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from .._history.ledger import Ledger
from .._history.sizes import running_sum
from .._notes.markup import OMISSION
from .._text.secrets import masked, said_before
from .records import StoredMessage

_MOST_A_MESSAGE = 16_000
# A log that is longer is stored from a later start, as a rolling log would be.
MOST_OF_A_LOG = 1_000_000
_BYTES_A_MESSAGE = 150


class Storable:
    """The storable messages of one ledger, kept with it so that a turn looks only at its new ones."""

    def __init__(self) -> None:
        self._messages: list[StoredMessage] = []
        self._positions: list[int] = []
        self._characters = running_sum()
        self._scanned = 0

    @property
    def bytes_held(self) -> int:
        return _BYTES_A_MESSAGE * len(self._messages)

    def truncate(self, ledger: Ledger, length: int) -> None:
        kept = bisect_left(self._positions, length)
        del self._messages[kept:], self._positions[kept:], self._characters[kept + 1 :]
        self._scanned = min(self._scanned, length)

    def before(self, ledger: Ledger, stop: int) -> list[StoredMessage]:
        transcript, deadlines = ledger.transcript, ledger.treatments.deadlines
        for at in range(self._scanned, stop):
            if at not in deadlines and (
                text := _stored_text(transcript.words[at], said_before(transcript.words, at))
            ):
                # A reply is often appended with no date, and is of the same day as its question.
                is_reply = self._messages and not ledger.structure.is_users(at)
                date = transcript.dates[at] or (self._messages[-1].date if is_reply else "")
                name = "" if ledger.structure.is_aside(at) else transcript.names[at]
                self._messages.append(StoredMessage(ledger.structure.is_users(at), text, name, date))
                self._positions.append(at)
                self._characters.append(self._characters[-1] + len(text))
        self._scanned = max(self._scanned, stop)
        count, half = bisect_left(self._positions, stop), MOST_OF_A_LOG // 2
        # On a grid, so that the start seldom moves.
        return self._messages[bisect_left(self._characters, (self._characters[count] // half - 1) * half) : count]


def _stored_text(words: str, before: Sequence[str]) -> str:
    if len(words) <= _MOST_A_MESSAGE:
        return masked(words.strip(), *before)
    # Secrets are looked for before the cut is made, which could split one.
    head, tail = masked(words[:_MOST_A_MESSAGE]), masked(words[-_MOST_A_MESSAGE:])
    return f"{head[: _MOST_A_MESSAGE // 2].strip()} {OMISSION} {tail[-_MOST_A_MESSAGE // 2 :].strip()}"
