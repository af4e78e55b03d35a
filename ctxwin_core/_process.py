"""All that ctxwin keeps between calls is in one object, which a test can replace. All of it is a cache."""

from __future__ import annotations

import atexit
import os

from ._counting.counter import Counters
from ._history.cache import LedgerCache
from ._runtime.forks import after_fork
from ._storage.access import StoreAccess
from ._storage.cache import ResultCache
from ._summaries.jobs import Jobs


class ProcessState:
    """The caches and the running jobs that every window of this process shares."""

    def __init__(self, max_bytes: int) -> None:
        # What these two leave of the cap is for the caches of words, and for the allocator.
        self.ledgers = LedgerCache(max_bytes // 2)
        self.results = ResultCache(max_bytes // 4)
        self.counters = Counters()
        self.jobs = Jobs()

    def forget(self, access: StoreAccess) -> None:
        """Drop all that is kept of one conversation, with the caches of words that it may have added to."""
        from ._outline.excerpts import forget_sentences
        from ._text.stems import term_for

        self.ledgers.forget(access.place)
        self.counters.forget_words()
        forget_sentences()
        term_for.cache_clear()
        access.forget()


def process() -> ProcessState:
    return _state


def _cache_bytes() -> int:
    megabytes = os.environ.get("CTXWIN_CACHE_MB", "").strip() or "256"
    if not megabytes.isdecimal():
        raise ValueError(f"CTXWIN_CACHE_MB must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) * 2**20


def _start_afresh() -> None:
    """A forked child has none of the threads that were to finish its parent's jobs."""
    global _state
    _state = ProcessState(CACHE_BYTES)


CACHE_BYTES = _cache_bytes()
_state = ProcessState(CACHE_BYTES)
after_fork(_start_afresh)
atexit.register(lambda: _state.jobs.abandon())
