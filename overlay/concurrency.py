"""Many async calls at once, within a bound."""

from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

import trio

from overlay.core.errors import OverlayError

T = TypeVar("T")


async def for_each(
    items: Collection[T], call: Callable[[T], Awaitable[object]], at_once: int
) -> None:
    """The first failure cancels the other calls, and is raised as itself."""
    waiting = iter(items)
    failures: list[OverlayError] = []

    async def work() -> None:
        try:
            for item in waiting:
                await call(item)
        except OverlayError as error:
            failures.append(error)
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for _ in range(min(len(items), at_once)):
            nursery.start_soon(work)
    if failures:
        raise failures[0]
