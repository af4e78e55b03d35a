"""A visit is one fit's dealings with its user's stored conversations."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from .._counting.counter import Counter
from .._history.ledger import Ledger
from .._notes.quotes import QuoteStyle
from .._runtime.plans import Plan
from .._settings import Settings
from .._storage.access import StoreAccess
from .._summaries.jobs import Jobs
from .._summaries.kinds import Profile
from .archive import Archive, keys_to_watch, with_current_heads, with_pages
from .past import Past
from .profiles import learn
from .recording import Recorder
from .records import Conversation, StoredMessage
from .storable import Storable

_MOST_GENERATIONS = 4


class Visit:
    """Call `open` before any other work, so that a `forget` which comes later is noticed."""

    def __init__(self, settings: Settings, access: StoreAccess, now: float) -> None:
        self._settings, self._access, self._users = settings, access, access.for_user()
        self._scope, self.day = str(access.scope), date.fromtimestamp(now).isoformat()
        self._key = ("archive", settings.extractor is not None)
        self._archive: Archive | None = None
        self._is_new = False
        self.as_of = time.time()

    def open(self, *, creates: bool = True) -> Plan[None]:
        """Bring the list of the user's conversations up to date. With the store down, there are none."""
        users, with_profiles, earlier = self._users, self._key[1], self._users.generation
        known: Archive = users.results.get(earlier, self._key) or Archive()
        keys = keys_to_watch(known, [own.slot for own in known.of_scope(self._scope)], with_profiles)
        answer = yield from users.open(creates=creates, keys=keys)
        known = known if users.generation is earlier else Archive()
        self._archive = (
            (yield from with_current_heads(known, users, keys, answer, with_profiles))
            if users.is_verified
            else None
        )

    def record(self, ledger: Ledger, length: int) -> Plan[None]:
        """Store the first `length` messages of the history as this conversation."""
        log = ledger.derived(Storable).before(ledger, length)
        was_known = bool(self._own())
        yield from self._record(log)
        users = self._users
        # The generation also ends when another of the user's conversations is forgotten, or when first requests
        # each begin one in a store with nothing atomic. Neither may cost this conversation its write.
        for _ in range(_MOST_GENERATIONS):
            if not self._users.is_forgotten:
                break
            may_begin, self._users = was_known or self._users.began_generation, self._access.for_user()
            yield from self.open(creates=may_begin)
            if self._own() or not was_known:
                yield from self._record(log)
            else:
                self._archive = None
        if (self._archive is None and users.is_forgotten) or self._users.is_forgotten:
            self._archive = None
            users.results.end(self._access.generation)

    def others(self, counter: Counter, jobs: Jobs) -> Plan[list[Conversation]]:
        """The user's other conversations, as far as they can be fetched in time."""
        if (archive := self._archive) is None:
            return []
        if missing := [other for other in archive.conversations.values() if not other.is_fetched]:
            newest_first = sorted(missing, key=lambda other: -other.head.updated)
            self._keep((yield from with_pages(archive, self._users, newest_first)))
        # The profile grows only when a conversation begins, so that it holds still through one.
        if self._is_new and self._settings.extractor is not None:
            yield from self._learn(Profile(self._settings, counter), counter, jobs)
        return self._others()

    def is_still_wanted(self) -> Plan[bool]:
        return self._users.is_still_wanted(after=self._access)

    @contextmanager
    def past(self, others: list[Conversation], style: QuoteStyle) -> Iterator[Past]:
        results, generation = self._users.results, self._users.generation
        past: Past = results.take(generation, style) or Past(style)
        past.follow(others)
        yield past
        results.put(generation, style, past, past.bytes_held)

    def _own(self) -> Conversation | None:
        return min(self._archive.of_scope(self._scope), default=None) if self._archive else None

    def _others(self) -> list[Conversation]:
        conversations = self._archive.conversations.values() if self._archive else ()
        return [other for other in conversations if other.head.scope != self._scope]

    def _record(self, log: list[StoredMessage]) -> Plan[None]:
        if self._archive is None:
            return
        if own := self._own():
            self._archive = yield from with_pages(self._archive, self._users, [own])
            own = self._own()
        if own.is_fetched if own else log:
            self._archive = yield from Recorder(self._access, self._users, self.day).record(self._archive, own, log)
        self._keep(self._archive)
        stored = self._own()
        self.as_of = stored.head.as_of if stored else self.as_of
        self._is_new = own is None or self.as_of != own.head.as_of

    def _learn(self, kind: Profile, counter: Counter, jobs: Jobs) -> Plan[None]:
        if self._settings.background:
            plan = learn(self._others(), kind, counter, self._users.for_background())
            jobs.start((self._users.generation, kind.name), plan, kind, 2 * kind.seconds, self._users)
        elif self._archive:
            self._keep(self._archive.with_changes((yield from learn(self._others(), kind, counter, self._users))))

    def _keep(self, archive: Archive) -> None:
        self._archive = archive
        self._users.results.put(self._users.generation, self._key, archive, archive.bytes_held)
