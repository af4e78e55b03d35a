"""One fit or job reaches what is stored for its conversation through a `StoreAccess`.

It keeps three rules:

- A store that is down or slow costs a fit at most `STORE_SECONDS` in all, and never fails it.
- Forgetting is final. A fit begins by reading the scope's generation, and drops what this process has of an
  earlier one. A write succeeds only if the generation is still the same.
- Only a scope that the caller chose says that two different logs are one conversation.
"""

from __future__ import annotations

import copy
import functools
import logging
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from time import monotonic
from typing import Any, TypeVar, cast

from .._errors import BadReplyError
from .._runtime.forks import without_forks
from .._runtime.identity import Identity, digest_of
from .._runtime.plans import Hook, Invocation, Plan
from .cache import Place, ResultCache
from .entries import decoded, encoded, parsed
from .memo_store import GENERATION_KEY, MemoStore, new_generation, text_of

T = TypeVar("T")

STORE_SECONDS = 2.0
USER_PREFIX = "user-"

_log = logging.getLogger("ctxwin")


class DefaultScope(str):
    """A scope that an adapter made up, or a framework's default. Different users' conversations may share it."""

    __slots__ = ()


class _Time:
    """The seconds that are left for the store, which all the accesses of one fit share."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds


class StoreAccess:
    """What one fit or job has at hand: the store, the scope, and the list of what went wrong."""

    def __init__(
        self, results: ResultCache, store: MemoStore | None, scope: str | None, user: str | None = None
    ) -> None:
        self.results, self.store, self.scope, self.user = results, store, scope, user
        self.problems: list[str] = []
        self.raises = False
        """Set outside a fit, where a store that fails is an error and one that is slow is waited for."""
        self._time = _Time(STORE_SECONDS)
        # A digest, so that no scope is a prefix of another or is syntax to a store.
        self._enter(None if scope is None else digest_of(scope))

    def _enter(self, stored_scope: str | None) -> None:
        self.stored_scope = stored_scope or ""
        # A store's wrapper may be made anew for each request, so it goes by what it wraps.
        owner = None if self.store is None else Identity(getattr(self.store, "owner", self.store))
        self.place: Place = (owner, stored_scope)
        self.generation = self.results.generation(self.place)
        self.is_verified = self.store is None
        """Whether the store has shown, during this fit, that the scope was not forgotten."""
        self.began_generation = self._may_be_stale = self._has_waited = False

    def for_stored_scope(self, stored_scope: str) -> StoreAccess:
        """An access to another part of the store, which shares this one's time and its list of problems."""
        twin = copy.copy(self)
        twin._enter(stored_scope)
        return twin

    def for_user(self, user: str | None = None) -> StoreAccess:
        """The part of the store that has a user's conversations. No scope can be spelled like it."""
        return self.for_stored_scope(USER_PREFIX + digest_of(self.user if user is None else user))

    def for_scope(self, scope: str, home: str | None) -> StoreAccess:
        twin = self.for_stored_scope(digest_of(scope))
        twin.scope, store = scope, cast(Any, self.store)
        twin.store = store.at(home) if home is not None and hasattr(store, "at") else store
        return twin

    @property
    def is_short_of_time(self) -> bool:
        return not self.raises and self._time.left < STORE_SECONDS / 2

    @property
    def is_named(self) -> bool:
        return bool(self.scope) and not isinstance(self.scope, DefaultScope)

    @property
    def is_forgotten(self) -> bool:
        return self.generation.is_over

    @property
    def takes_embeddings(self) -> bool:
        return self.store is not None and not getattr(self.store, "is_small", False)

    def for_background(self) -> StoreAccess:
        """Nobody waits for a background job, so each of its calls has the whole time-out."""
        twin = copy.copy(self)
        twin.problems, twin._time = [], _Time(math.inf)
        return twin

    def cache(self, maker: object, *, is_bulky: bool = False) -> ScopedCache:
        """For what `maker` makes. With no store to say otherwise, two makers never share an entry."""
        if is_bulky:
            return ScopedCache(self, maker, Identity(maker), self.takes_embeddings)
        return ScopedCache(
            self, maker, Identity(maker, by_code=True) if self.store is None else None, self.store is not None
        )

    def open(self, *, creates: bool = True, keys: Sequence[str] = ()) -> Plan[Mapping[str, Any]]:
        """Join the scope's present generation, or start one. `keys` are fetched in the same call, and are given."""
        answers = yield from self.ask("load", [GENERATION_KEY, *keys])
        token = next(map(_token_in, answers), None)
        if token == "" and creates and not self.generation.was_forgotten_here:
            token, self.began_generation = (yield from self._new_token()), True
        if token is None or self.generation.was_forgotten_here:
            self.is_verified = False
            return {}
        if self.generation.token not in (None, token):
            self.results.end(self.generation)
            if self.is_verified:
                return {}  # It was forgotten since this very fit began.
        # Another request may have noticed the new generation first. If it noticed a later one, this fit is too old.
        present = self.results.generation(self.place)
        if token and present.token in (None, token):
            present.token, self.generation, self.is_verified = token, present, True
        return dict(answers[0])

    def is_still_wanted(self, after: StoreAccess | None = None) -> Plan[bool]:
        """False once the scope has been forgotten. The store is asked again only after a wait for a model.

        `after` is another access of the same fit, whose waits count too.
        """
        self._may_be_stale = self._may_be_stale or bool(after and after._has_waited)
        if self._may_be_stale and self.is_verified and self.store is not None and not self.is_forgotten:
            self._may_be_stale = False
            if (yield from self._stored_token()) not in (None, self.generation.token):
                self.results.end(self.generation)
        return not self.is_forgotten

    def write(self, texts: Mapping[str, str]) -> Plan[bool]:
        """Save entries in the store, unless the scope has been forgotten or that cannot be told."""
        if self.is_forgotten or not self.is_verified:
            return False
        answer = yield from self.ask("save_unless_forgotten", texts, self.generation.token)
        if answer == [False]:
            self.results.end(self.generation)
        self._may_be_stale = self._may_be_stale and not answer
        return answer == [True]

    def attempt(self, name: str, step: Plan[T]) -> Plan[T | None]:
        """Run an optional step that calls a function of the user's. It gives None if it fails."""
        self._may_be_stale = self._has_waited = True
        return None if self.is_forgotten else (yield from self._reported(name, step))

    def ask(self, method: str, *arguments: Any) -> Plan[list[Any]]:
        """The store's answer in a list, which is empty if the store is down or this fit's time for it is up."""

        def call() -> Plan[list[Any]]:
            if self._time.left <= 0:
                raise TimeoutError
            asking = functools.partial(without_forks, getattr(self.store, method), self.stored_scope)
            return [
                (yield Invocation(Hook(self.store, asking, None), arguments, min(STORE_SECONDS, self._time.left)))
            ]

        if self.raises:
            return [without_forks(getattr(self.store, method), self.stored_scope, *arguments)]
        if self.results.is_paused(self.place[0]):
            self.problems.append("the memo store failed a moment ago")
            return []
        started = monotonic()
        if (answer := (yield from self._reported("memo store", call()))) is None:
            self.results.pause(self.place[0])
        self._time.left -= monotonic() - started
        return answer or []

    def forget(self) -> None:
        """Unlike everything else here, this raises if the store fails."""
        self.generation.was_forgotten_here = True
        self.results.end(self.generation)
        if self.store is not None:
            # The generation goes first, so that a write which slips past the sweep sees that it must be taken back.
            without_forks(self.store.delete, self.stored_scope, [GENERATION_KEY])
            without_forks(self.store.forget, self.stored_scope)
            # A fit that began meanwhile may have read entries that were not yet deleted.
            self.results.end(self.results.generation(self.place))

    def _stored_token(self) -> Plan[str | None]:
        """It is None if the store does not answer."""
        return next(map(_token_in, (yield from self.ask("load", [GENERATION_KEY]))), None)

    def _new_token(self) -> Plan[str | None]:
        new = new_generation()
        if (yield from self.ask("add", GENERATION_KEY, new)) == [True]:
            return new
        if (token := (yield from self._stored_token())) != "":
            return token  # Another request was first.
        return new if (yield from self.ask("save", {GENERATION_KEY: new})) else None

    def _reported(self, name: str, step: Plan[T]) -> Plan[T | None]:
        try:
            return (yield from step)
        except Exception as error:
            # Another's error text may quote the conversation.
            cause = str(error) if isinstance(error, BadReplyError) else type(error).__name__
            self.problems.append(f"the {name} failed ({cause})")
            _log.warning("The %s failed (%s); the request goes ahead without it.", name, cause)
            return None


def _token_in(answer: Mapping[str, Any]) -> str:
    """It is "" if the scope has no readable generation."""
    text = text_of(answer.get(GENERATION_KEY)) or ""
    return text if decoded(text) else ""


class ScopedCache:
    """What one function made for one conversation: in the process's cache, in front of the user's store."""

    def __init__(self, access: StoreAccess, function: Any, maker: Hashable, is_stored: bool) -> None:
        self.access, self.function, self.maker, self.is_stored = access, function, maker, is_stored

    def local(self) -> ScopedCache:
        return ScopedCache(self.access, self.function, self.maker, is_stored=False)

    def peek(self, key: str) -> Any:
        """What this process has."""
        return self.access.results.get(self.access.generation, (self.maker, key))

    def keep(self, key: str, value: Any) -> None:
        self.access.results.put(self.access.generation, (self.maker, key), value)

    def discard(self, key: str) -> None:
        self.access.results.take(self.access.generation, (self.maker, key))

    def load(self, keys: Sequence[str], read: Callable[[Any], T], *, fresh: bool = False) -> Plan[dict[str, T]]:
        """The entries that exist and that `read` accepts. With `fresh`, a store that answers has the last word."""
        values = {key: value for key in keys if (value := self.peek(key)) is not None}
        asked = [key for key in keys if fresh or key not in values]
        for stored in (yield from self.access.ask("load", asked)) if self.is_stored and asked else ():
            for key in asked:
                if parsed(stored.get(key), read) is None:
                    values.pop(key, None)
                else:
                    values[key] = decoded(stored[key])
                    self.keep(key, values[key])
        return {key: read(value) for key, value in values.items()}

    def save(self, values: Mapping[str, Any]) -> Plan[None]:
        for key, value in values.items():
            self.keep(key, value)
        if self.is_stored and values:
            yield from self.access.write({key: encoded(value) for key, value in values.items()})
