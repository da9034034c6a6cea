"""How async code runs a node's operations, whether the node is real or emulated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import trio

from overlay.core.errors import Unreachable
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.node import Node
from overlay.registry.records import Check, Offer, Service

T = TypeVar("T")


class Driver(ABC):
    """Whatever runs a node, as handles see it."""

    nursery: trio.Nursery
    """For tasks that outlast a call."""

    def __init__(self) -> None:
        self.on_abort: Listeners[[]] = Listeners()
        self._waiters: dict[trio.Event, None] = {}

    @abstractmethod
    async def node(self) -> Node:
        """A checkpoint that gives the node once it can run, or raises Unreachable."""

    @abstractmethod
    def leave(self, node: Node) -> Operation[None]:
        """Start the node's departure, and stop it when that is done."""

    @abstractmethod
    def save_offers(self, offers: Sequence[Offer]) -> None:
        """Keep the host's services for its next start, if it keeps anything."""

    @abstractmethod
    async def probe(self, check: Check, service: Service) -> str | None:
        """Why one of the host's services fails its check, or None if it passes."""

    def abort(self) -> None:
        """The node has stopped, so the operations in progress will never end."""
        self.on_abort()
        for waiter in self._waiters:
            self.wake(waiter)

    def wake(self, waiter: trio.Event) -> None:
        waiter.set()

    async def complete(self, start: Callable[[Node], Operation[T]]) -> T:
        node = await self.node()
        operation, waiter = start(node), trio.Event()
        operation.when_done(lambda _: self.wake(waiter))
        self._waiters[waiter] = None
        try:
            await waiter.wait()
        finally:
            del self._waiters[waiter]
            if not waiter.is_set():
                operation.cancel()
        if not operation.done:
            raise Unreachable(f"{node.name} stopped before it had an answer")
        return operation.result()
