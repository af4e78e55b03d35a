"""Logic that needs I/O is written once, as a generator that yields its calls. Two small drivers run it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Invocation(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


Plan = Generator[Invocation, Any, T]
"""Is sent the result of each call that it yields, or is thrown its failure."""


@dataclass(frozen=True, eq=False)
class Hook:
    """A framework's object as a function that has a sync and an async form."""

    owner: object
    call: Callable[..., Any]
    acall: Callable[..., Any] | None
    for_query: Hook | None = None
    """For an embedder that treats a query differently from a passage."""

    def __call__(self, *arguments: Any) -> Any:
        return self.call(*arguments)

    def __eq__(self, other: object) -> bool:
        # Adapters that are built for each request must still share what was cached for this object.
        return isinstance(other, Hook) and other.owner is self.owner

    def __hash__(self) -> int:
        return id(self.owner)


def run(plan: Plan[T]) -> T:
    step = _advance(plan.send, None)
    while isinstance(step, Invocation):
        try:
            result = step.function(*step.arguments)
            if inspect.isawaitable(result):
                result = _wait(result)
        except Exception as error:
            step = _advance(plan.throw, error)
        else:
            step = _advance(plan.send, result)
    result_of_plan: T = step[0]
    return result_of_plan


async def arun(plan: Plan[T]) -> T:
    """The plan's own work goes to a thread too: a first call may load a vocabulary and read a long log."""
    from asyncio import to_thread

    step = await to_thread(_advance, plan.send, None)
    while isinstance(step, Invocation):
        function = (isinstance(step.function, Hook) and step.function.acall) or step.function
        try:
            is_async = inspect.iscoroutinefunction(function)
            result = function(*step.arguments) if is_async else await to_thread(function, *step.arguments)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            step = await to_thread(_advance, plan.throw, error)
        else:
            step = await to_thread(_advance, plan.send, result)
    result_of_plan: T = step[0]
    return result_of_plan


def _advance(resume: Callable[[Any], Invocation], value: Any) -> Invocation | list[Any]:
    """The plan's next call, or its result in a list."""
    try:
        return resume(value)
    except StopIteration as done:
        return [done.value]


def _wait(awaitable: Awaitable[T]) -> T:
    """Await from sync code, on another thread because this one may have a running loop, as in a notebook."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor
    from contextvars import copy_context

    async def outcome() -> T:
        return await awaitable

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, asyncio.run, outcome()).result()
