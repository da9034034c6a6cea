"""Prometheus service discovery: the hosts or services that match, as scrape targets.

Prometheus drops every target that a list leaves out, and keeps its old list on an error. So only a
complete answer, from a node that is in touch with its fleet, is ever given as a list.
"""

import re
from collections.abc import Mapping
from typing import TypedDict

import trio

from overlay.core.attributes import Value
from overlay.core.errors import OverlayError, Unreachable
from overlay.host.agent import Agent
from overlay.host.network.addresses import HTTP_PORT, HostPort

QUERIES_BURST = 100
QUERIES_PER_S = 20
VISITS_PER_S = 2000
"""A query may visit every host, so a large fleet allows fewer of them a second."""
RUNNING_MAX = 8
DEADLINE_S = 25
"""Prometheus gives up on a request after its refresh interval, so answer before then."""

_UNFIT_FOR_LABEL = re.compile(r"[^a-zA-Z0-9_]")


class TargetGroup(TypedDict):
    targets: list[str]
    labels: dict[str, str]


class TooManyQueries(OverlayError):
    """Anyone who can reach `/sd` may ask, and the whole fleet does the work."""


class Targets:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._running = trio.CapacityLimiter(RUNNING_MAX)
        self._allowance = float(QUERIES_BURST)
        self._refilled_at = trio.current_time()

    async def find(
        self, where: str, port: int | None, service: str | None = None
    ) -> list[TargetGroup]:
        self._require_fleet()
        self._spend_allowance()
        groups = None
        with trio.move_on_after(DEADLINE_S):
            async with self._running:
                if service is None:
                    groups = await self._hosts(where, port or HTTP_PORT)
                else:
                    groups = await self._services(service, where, port)
        self._require_fleet()
        if groups is None:
            raise Unreachable("some hosts did not answer, so the list may be incomplete; try again")
        return groups

    async def _hosts(self, where: str, port: int) -> list[TargetGroup] | None:
        found = await self._agent.handle.find(where)
        groups = [_group(host.name, host.attributes, port) for host in found.hosts]
        return groups if found.complete else None

    async def _services(self, name: str, where: str, port: int | None) -> list[TargetGroup]:
        groups = []
        services = await self._agent.handle.services.find(name, where)
        if not services.complete:
            raise Unreachable("too few hosts answered to be sure of every service; try again")
        for service in services:
            groups.append(group := _group(service.host, service.facts(), port or service.port))
            group["labels"]["__meta_overlay_service"] = service.name
        return groups

    def _require_fleet(self) -> None:
        if self._agent.local.cut_off:
            raise Unreachable(
                "this node is cut off from its fleet; ask another, "
                "or if the other hosts are gone for good, run `overlay forget --failed`"
            )

    def _spend_allowance(self) -> None:
        now = trio.current_time()
        per_s = min(QUERIES_PER_S, VISITS_PER_S / (self._agent.local.tree.fleet_size() or 1))
        self._allowance = min(self._allowance + (now - self._refilled_at) * per_s, QUERIES_BURST)
        self._refilled_at = now
        if self._allowance < 1:
            raise TooManyQueries(
                f"this node answers {per_s:.2g} such queries a second; raise refresh_interval"
            )
        self._allowance -= 1


def _group(host: str, attributes: Mapping[str, Value], port: int) -> TargetGroup:
    """Only `__meta_` labels: others would start a new series at each change of an attribute."""
    labels = {
        f"__meta_overlay_attribute_{_UNFIT_FOR_LABEL.sub('_', name)}": str(value)
        for name, value in attributes.items()
    }
    target = str(HostPort(str(attributes.get("address", host)), port))
    return {"targets": [target], "labels": {"__meta_overlay_name": host, **labels}}
