"""A keyed profile of the user, built by an extractor that reads each of their old messages once."""

from __future__ import annotations

import hashlib
from bisect import bisect_left
from collections.abc import Mapping
from time import monotonic
from typing import Any

from .._ledger import Ledger
from .._memo import MEMO, Identity
from .._message import as_text
from .._plan import Invocation, Plan
from .memory import Memory, user_positions
from .recall import Attempt

_MOST_CALLS = 2
_CHUNK_CHARACTERS = 12_000
_MOST_KEYS = 100
_LONGEST_VALUE = 300
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 600.0


def profile_before(ledger: Ledger, limit: int, extractor: Any, attempt: Attempt) -> Plan[dict[str, str]]:
    """The profile from the user's messages before `limit`, or from as many as a few calls can read."""
    digests, owner = _digests(ledger, limit), Identity(extractor)
    read, profile = len(digests), None
    while read and (profile := MEMO.get((owner, digests[read - 1][1]))) is None:
        read -= 1
    known: dict[str, str] = profile or {}
    for _ in range(_MOST_CALLS):
        if read == len(digests):
            break
        texts, size = list[str](), 0
        while read + len(texts) < len(digests) and size < _CHUNK_CHARACTERS:
            texts.append(ledger.words[digests[read + len(texts)][0]][:_CHUNK_CHARACTERS])
            size += len(texts[-1])
        pause_key = (owner, digests[read][1], "pause")
        if (updated := (yield from attempt("extractor", _updated(extractor, texts, known, pause_key)))) is None:
            break
        read, known = read + len(texts), updated
        MEMO.put((owner, digests[read - 1][1]), known, 2 * len(as_text(known)))
    return known


def _updated(extractor: Any, texts: list[str], profile: dict[str, str], pause_key: object) -> Plan[dict[str, str]]:
    until, pause = MEMO.get(pause_key) or (0.0, _FIRST_PAUSE / 2)
    if monotonic() < until:
        raise TimeoutError("The extractor failed a moment ago.")
    try:
        changes = yield Invocation(extractor, (list(texts), dict(profile)))
        if not isinstance(changes, Mapping):
            raise TypeError("An extractor must return a mapping.")
    except Exception:
        pause = min(2 * pause, _LONGEST_PAUSE)
        MEMO.put(pause_key, (monotonic() + pause, pause))
        raise
    updated = dict(profile)
    for name, value in changes.items():
        updated.pop(key := str(name).strip().casefold()[:_LONGEST_VALUE], None)
        if value is not None and value != "":
            updated[key] = as_text(value)[:_LONGEST_VALUE]
    return dict(list(updated.items())[-_MOST_KEYS:])


def _digests(ledger: Ledger, limit: int) -> list[tuple[int, bytes]]:
    """A profile is filed under a digest of all that it was made from, so it serves no other conversation."""
    digests = Memory.of(ledger).digests
    last, digest = digests[-1] if digests else (-1, b"")
    for position in user_positions(ledger, last + 1, limit):
        digest = hashlib.blake2b(
            ledger.words[position].encode(errors="replace"), digest_size=16, key=digest
        ).digest()
        digests.append((position, digest))
    return digests[: bisect_left(digests, (limit,))]
