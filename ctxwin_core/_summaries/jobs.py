"""The process keeps track of its running jobs, so that a stretch is read once however many requests race for it."""

from __future__ import annotations

import functools
import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .._runtime.drivers import caller_loop, is_async_only, run
from .._runtime.plans import Plan, Wait, only
from .._runtime.threads import in_thread
from .._storage.access import ScopedCache, StoreAccess
from .background import in_background, release
from .job import Job, is_paused, work
from .kinds import Kind
from .progress import Progress

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

_MOST_IN_BACKGROUND = 64

_log = logging.getLogger("ctxwin")


class _Running(NamedTuple):
    """Other requests wait on this record of a running job."""

    until: float
    done: Future[bool]
    """Its result is True if the job was cut off, as by a cancelled request. One that waits then takes it over."""
    is_background: bool
    loop: AbstractEventLoop | None
    """The caller's event loop, if the job needs it for an async function."""
    at_exit: Callable[[], Plan[None]] | None


class Jobs:
    """The running jobs of this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Hashable, _Running] = {}

    def run(self, job: Job, kind: Kind, cache: ScopedCache, background: Any) -> Plan[Progress | None]:
        """Gives the progress that this very call made. A result of another request's is found in the cache."""
        key, access, seconds = (cache.access.generation, cache.maker, job.name), cache.access, job.seconds(kind)
        if key not in self._running and is_paused(job, cache):
            return None
        if background:
            cache = access.for_background().cache(kind.function)
            plan = in_background(job, kind, cache, background if callable(background) else None)
            self.start(
                key,
                plan,
                kind,
                seconds,
                access,
                functools.partial(release, job, cache.access) if cache.is_stored else None,
            )
            return None
        deadline, is_undone = time.monotonic() + seconds, True
        while is_undone:
            with self._lock:
                running = self._running.setdefault(key, own := _running_for(seconds))
            if running is own:
                return (yield from self._tracked(key, work(job, kind, cache)))
            waiting = only(Wait(running.done, max(0, deadline - time.monotonic())))
            is_undone = bool((yield from access.attempt(kind.role, waiting)))
        return None

    def start(
        self,
        key: Hashable,
        plan: Plan[object],
        kind: Kind,
        seconds: float,
        access: StoreAccess,
        at_exit: Callable[[], Plan[None]] | None = None,
    ) -> None:
        """Run a plan in the background, unless one with the same key is running.

        The thread is started here and not by the driver, because a cancelled request never gets back to its driver.
        """
        loop = caller_loop.get() if is_async_only(kind.function) else None
        with self._lock:
            if key in self._running:
                return
            if sum(job.is_background for job in self._running.values()) >= _MOST_IN_BACKGROUND:
                access.problems.append(
                    f"{_MOST_IN_BACKGROUND} background jobs are running, so the {kind.role} waits"
                )
                return
            self._running[key] = _running_for(seconds)._replace(is_background=True, loop=loop, at_exit=at_exit)
        try:
            in_thread(run, self._tracked(key, plan), loop)
        except RuntimeError:
            self._finish(key, is_cut_off=True)
            access.problems.append(f"no thread could be started for the {kind.role}")

    def wait(self, timeout: float | None) -> bool:
        with self._lock:
            running = list(self._running.values())
        if any(_is_this_threads(job.loop) for job in running):
            raise RuntimeError("Jobs are running on this event loop: use `await asyncio.to_thread(window.wait)`.")
        longest = max((job.until for job in running), default=0) - time.monotonic()
        return not wait([job.done for job in running], max(0, longest if timeout is None else timeout)).not_done

    def abandon(self) -> None:
        """At exit, give up the claims of the jobs that are cut off, so that the next process can do them."""
        with self._lock:
            cut_off = [running for running in self._running.values() if running.is_background]
        if cut_off:
            _log.warning("%d background jobs were cut off at exit. Call window.wait() before that.", len(cut_off))
        for running in cut_off:
            if running.at_exit:
                run(running.at_exit())

    def _tracked(self, key: Hashable, plan: Plan[T]) -> Plan[T]:
        is_cut_off = True
        try:
            outcome = yield from plan
            is_cut_off = False
            return outcome
        finally:
            self._finish(key, is_cut_off)

    def _finish(self, key: Hashable, is_cut_off: bool) -> None:
        with self._lock:
            running = self._running.pop(key)
        running.done.set_result(is_cut_off)


def _running_for(seconds: float) -> _Running:
    done: Future[bool] = Future()
    # So that a waiter who gives up cannot cancel it.
    done.set_running_or_notify_cancel()
    return _Running(time.monotonic() + seconds, done, is_background=False, loop=None, at_exit=None)


def _is_this_threads(loop: AbstractEventLoop | None) -> bool:
    if loop is None:
        return False
    from asyncio import get_running_loop

    with suppress(RuntimeError):
        return loop is get_running_loop()
    return False
