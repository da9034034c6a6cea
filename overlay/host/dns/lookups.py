"""Asks the fleet for services and hosts, and keeps each answer for as long as it holds.

Services are fetched a bucket of names at a time, so no stream of unknown names can load the fleet.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import trio
from cachetools import LRUCache

from overlay.core.errors import OverlayError, Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import SECOND
from overlay.discovery.service import QUERY_TIMEOUT
from overlay.expr import parse, quote_value
from overlay.handle import Driver
from overlay.node import Node
from overlay.registry.service import FoundRows, Query, bucket_of

ANSWERS_KEPT = 4096
FETCHES_MAX = 64
HOST_LIFETIME = 10 * SECOND
"""Unless the fleet's size changes sooner."""

T = TypeVar("T")


class _Host(NamedTuple):
    address: str | None
    fleet_size: int | None
    found_at: int


class Lookups:
    """Each call raises `Unreachable` if it cannot be sure."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._answers: LRUCache[Hashable, Any] = LRUCache(ANSWERS_KEPT)
        self._fetches: dict[Hashable, trio.Event] = {}

    async def services(self, name: str) -> FoundRows:
        """Of that name, in any case."""
        query = Query(bucket_of(name), with_attributes=False)
        found: FoundRows = await self._cached(
            query, lambda node: node.registry.find(query), _services_hold
        )
        if not found.complete:
            raise Unreachable("some hosts did not answer")
        rows = [row for row in found.rows if row.service.name.lower() == name.lower()]
        return replace(found, rows=rows)

    async def still_holds(self, found: FoundRows) -> bool:
        return _services_hold(await self._driver.node(), found)

    async def address(self, name: str) -> str | None:
        """Of the live host whose name is this, or this in lower case."""

        def start(node: Node) -> Operation[_Host]:
            return Procedure(node.runtime, QUERY_TIMEOUT, _find_host(node, name))

        return (await self._cached(name, start, _host_holds)).address

    async def _cached(
        self, key: Hashable, start: Callable[[Node], Operation[T]], holds: Callable[[Node, T], bool]
    ) -> T:
        node = await self._driver.node()
        if key not in self._answers or not holds(node, self._answers[key]):
            if key not in self._fetches and len(self._fetches) < FETCHES_MAX:
                self._fetches[key] = trio.Event()
                self._driver.nursery.start_soon(self._fetch, key, start)
            self._answers.pop(key, None)
            if key in self._fetches:
                await self._fetches[key].wait()
        if key not in self._answers:
            raise Unreachable("the fleet gave no answer")
        return cast(T, self._answers[key])

    async def _fetch(self, key: Hashable, start: Callable[[Node], Operation[Any]]) -> None:
        """It runs on when a query gives up, so that the next one finds the answer."""
        with suppress(OverlayError):
            self._answers[key] = await self._driver.complete(start)
        self._fetches.pop(key).set()


def _services_hold(node: Node, found: FoundRows) -> bool:
    return node.registry.still_holds(found)


def _host_holds(node: Node, host: _Host) -> bool:
    fresh = node.runtime.now - host.found_at < HOST_LIFETIME
    return fresh and host.fleet_size == node.registry.hosts_staying() and not node.cut_off


def _find_host(node: Node, name: str) -> Steps[_Host]:
    size, where = (
        node.registry.hosts_staying(),
        f"name in ({quote_value(name)}, {quote_value(name.lower())})",
    )
    found = yield from result_of(node.discovery.find(parse(where)))
    if not found.hosts:
        if not found.complete:
            raise Unreachable("some hosts did not answer")
        yield from result_of(node.quorum.confirm())  # or it may be beyond a partition
        return _Host(None, size, node.runtime.now)
    host = min(found.hosts, key=lambda each: each.name != name)
    return _Host(str(host.attributes.get("address", "")), size, node.runtime.now)
