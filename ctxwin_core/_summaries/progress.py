"""This module says under which keys a summary or a profile is stored, and finds the best one for a log.

A state is filed under a digest of all the messages that it covers. So it reaches only a log that holds every one
of them, and an edit, a rewind or another user's chat never gets the wrong one.

There is one exception. A store may drop a conversation's oldest messages, which makes its log a rolling log. If the
caller has named the conversation, its latest state is carried on to a log that overlaps the one it was made from.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .._messages.snapshot import unchanged
from .._runtime.identity import digest_of
from .._runtime.plans import Plan
from .._storage.access import ScopedCache
from .chunks import Chunk
from .digests import SHORT, Digests

_MOST_RECENT = 4_096
# An overlap that runs to the end of the earlier log needs fewer messages than one that an edit cuts short.
_LEAST_OVERLAP, _LEAST_BROKEN_OVERLAP = 2, 4
_MOST_ALIGNMENTS = 64
_MOST_EARLIER = 3

Earlier = tuple[tuple[str, int], ...]
"""Some states that came before one, oldest first, each with the position that it had reached."""


class Progress(NamedTuple):
    """A state of the summary or the profile, and how far into the history it has read."""

    state: str
    position: int
    """The state covers the messages before this."""
    offset: int = 0
    """And this many characters of the step that starts there."""
    is_carried: bool = False
    """It also covers messages that the log no longer has."""
    earlier: Earlier = ()
    """A rolling log cannot be read again from its start, so after an edit it goes back to one of these."""

    def advanced(self, state: str, position: int, offset: int) -> Progress:
        earlier = [*self.earlier, *[(self.state, self.position)] * (not self.offset)]
        # The last state that covers none of this log's messages survives any edit.
        fallback = [pair for pair in earlier if pair[1] <= 0][-1:]
        recent = [pair for pair in earlier if pair[1] > 0][-_MOST_EARLIER:]
        return Progress(state, position, offset, self.is_carried, (*fallback, *recent))


class Latest(NamedTuple):
    """A scope's latest state as it is stored, with what identifies the log that it was made from."""

    state: str
    position: int
    offset: int
    is_carried: bool
    checked: int
    chain: str
    """The digest of the first `checked` messages."""
    length: int
    recent: str
    """The digests of the last messages of a log of `length`."""
    earlier: Earlier = ()
    user: str = ""
    """A digest of the user, in case two of them have conversations of the same name."""


class Filing(NamedTuple):
    """Where the state after one chunk is stored. A job in another process has no log to work this out from."""

    key: str | None
    """The key that only a log with the very same messages finds."""
    latest_key: str | None = None
    checked: int = 0
    """This field and those below are stored as the fields of `Latest` with the same names."""
    chain: str = ""
    length: int = 0
    recent: str = ""
    user: str = ""

    def entries(self, progress: Progress) -> dict[str, Any]:
        state, position, offset, is_carried, earlier = progress
        log = self.checked, self.chain, self.length, self.recent
        latest = Latest(state, position, offset, is_carried, *log, earlier if self.recent else (), self.user)
        return {key: value for key, value in ((self.key, progress.state), (self.latest_key, latest)) if key}


def latest_key(name: str) -> str:
    return f"latest-{name}"


def read_state(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("a state is text")
    return value


def _read_latest(value: Any) -> Latest:
    latest = Latest(*value)
    if tuple(map(type, latest[:8])) != (str, int, int, bool, int, str, int, str) or min(latest[1:3]) < 0:
        raise TypeError("not a latest entry")
    return latest._replace(earlier=tuple((read_state(state), int(position)) for state, position in latest.earlier))


class Finder:
    """Finds and files the states of one kind for one log."""

    def __init__(self, cache: ScopedCache, name: str, digests: Digests) -> None:
        """`name` stands for the kind of state and the options that shape it."""
        self.cache, self.name, self._digests = cache, name, digests
        self._is_named = cache.access.is_named
        self._user = "" if cache.access.user is None else digest_of(cache.access.user)
        # The last message is left out: a chain often stores the question in another form than it sends.
        self._length = max(0, len(digests.own) - 1)
        self._looked_up: list[Progress | None] = []

    @property
    def conversation(self) -> str:
        """A key for what is the same through one conversation. Unnamed ones that open alike share it."""
        return self.name if self._is_named else self.key(min(self._length, _LEAST_BROKEN_OVERLAP))

    def key(self, position: int) -> str:
        return f"{self.name}-{self._digest(position)}"

    def filing(self, chunk: Chunk, is_carried: bool) -> Filing:
        """A state that stops inside a step has no key of its own, because it is not one that a window wants."""
        key = None if chunk.offset or is_carried else self.key(chunk.position)
        latest = None if self.cache.access.scope is None else latest_key(self.name)
        if chunk.offset and not self._is_named:
            latest = f"partial-{self.key(chunk.checked)}"
        recent = "".join(self._digests.own[max(0, self._length - _MOST_RECENT) : self._length] * self._is_named)
        return Filing(key, latest, chunk.checked, self._digest(chunk.checked), self._length, recent, self._user)

    def find(self, cut: int, likely: Sequence[int]) -> Plan[Progress | None]:
        """The first state that reaches `cut`, or else the one that comes nearest.

        The store is asked only about the `likely` positions, of which the first is the one to prefer.
        """
        if found := self._cached(likely[:1]):
            return found
        yield from self.cache.load(list(map(self.key, likely)), read_state)
        if found := self._cached([likely[0], *range(cut, self._length + 1)]):
            return found
        behind = self._cached(reversed(range(1, cut)))
        candidates = [(yield from self.latest()), behind, self._partial(behind.position if behind else 0)]
        return max(
            filter(None, candidates), key=lambda progress: (progress.is_carried, *progress[1:3]), default=None
        )

    def latest(self) -> Plan[Progress | None]:
        """The scope's latest state, if it is one of this log. The store is asked once."""
        if not self._looked_up and self.cache.access.scope is not None:
            entries = yield from self.cache.load([latest_key(self.name)], _read_latest, fresh=True)
            self._looked_up = [self._exact(latest) or self._carried(latest) for latest in entries.values()] or [
                None
            ]
        return next(iter(self._looked_up), None)

    def look_again(self) -> None:
        self._looked_up = []

    def _digest(self, length: int) -> str:
        """Two users may have the same words, but a summary also tells when they were said."""
        chain, dates = self._digests.chain[length], self._digests.dates[length]
        return digest_of(chain, dates) if dates and not self._is_named else chain

    def _cached(self, positions: Iterable[int]) -> Progress | None:
        states = ((self.cache.peek(self.key(at)), at) for at in positions)
        return next((Progress(state, at) for state, at in states if state is not None), None)

    def _partial(self, after: int) -> Progress | None:
        ends = () if self._is_named else reversed(range(after + 1, len(self._digests.chain)))
        entries = filter(None, (self.cache.peek(f"partial-{self.key(end)}") for end in ends))
        return next(map(self._exact, map(_read_latest, entries)), None)

    def _exact(self, latest: Latest) -> Progress | None:
        is_within = not latest.is_carried and latest.position <= latest.checked < len(self._digests.chain)
        if is_within and self._digest(latest.checked) == latest.chain:
            return Progress(*latest[:4], latest.earlier)
        return None

    def _carried(self, latest: Latest) -> Progress | None:
        """The newest state that fits this log, if this log is that one less its oldest messages."""
        is_anothers = self._user and latest.user not in ("", self._user)
        if is_anothers or not self._is_named or not (overlap := self._overlap(latest.recent)):
            return None
        start, shared = overlap
        dropped = latest.length - len(latest.recent) // SHORT + start
        if not (dropped or latest.is_carried):
            return None
        # The earlier log had one more message than `recent` has.
        same = min(shared + (dropped + shared == latest.length), len(self._digests.own))
        earlier = tuple((state, max(0, at - dropped)) for state, at in latest.earlier if at - dropped <= same)
        if max(latest.position, latest.checked) - dropped <= same:
            position = latest.position - dropped
            return Progress(latest.state, max(0, position), latest.offset * (position >= 0), True, earlier)
        return Progress(*earlier[-1], 0, True, earlier[:-1]) if earlier else None

    def _overlap(self, recent: str) -> tuple[int, int] | None:
        """Where among the `recent` messages this log starts, and how many messages they share from there."""
        own, best = "".join(self._digests.own[: _MOST_RECENT + 1]), None
        if len(opening := own[: _LEAST_OVERLAP * SHORT]) < _LEAST_OVERLAP * SHORT:
            return None
        for tried, found in enumerate(re.finditer(f"(?={opening})", recent)):
            start, rest = found.start() // SHORT, recent[found.start() :]
            if own.startswith(rest):
                return start, len(rest) // SHORT
            shared = unchanged(rest, own, len(own)) // SHORT if tried < _MOST_ALIGNMENTS else 0
            if shared >= (best[1] + 1 if best else _LEAST_BROKEN_OVERLAP):
                best = start, shared
        return best
