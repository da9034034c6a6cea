"""Follows what the busiest hosts receive, and their part in the tree: hotspots.csv.

Which hosts end up busiest is known only at the end. So each interval has rows for those that are
busiest in it, and for those that have been busiest in the window so far. A host that enters that
set first gets rows for the whole stretch of the window in which it was not followed.
"""

from collections.abc import Callable
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

from emulator.fleet import Fleet, Host
from emulator.observers.raw import RawFiles, as_text
from emulator.playback.timeline import BACKGROUND, Timeline
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, kind_name
from overlay.node import Node

BUSIEST_NOW = 5
BUSIEST_SO_FAR = 20


class _Reading(NamedTuple):
    """What a node had received by some time."""

    at: int
    node: Node
    kinds: dict[type[Message], int]


_Row = tuple[float, float, str, str, int, str, int]


class HotspotObserver:
    def __init__(
        self, fleet: Fleet, timeline: Timeline, window: range, ticks: range, raw: RawFiles
    ) -> None:
        self._fleet = fleet
        self._window = window
        columns = "from_s", "to_s", "node", "role", "children", "kind", "received"
        self._write = raw.table("hotspots.csv", *columns)
        self._received: dict[Host, int] = {}
        self._before_window: dict[Host, int] = {}
        self._latest: dict[Host, _Reading] = {}
        self._written: dict[Host, _Reading] = {}
        """How far the rows of each host of this rank reach."""
        timeline.follow(((when, self._look) for when in ticks), BACKGROUND)

    def _look(self) -> None:
        fleet, now = self._fleet, self._fleet.engine.now
        received = fleet.ask(fleet.live, lambda host: host.machine.received)
        busiest = nlargest(BUSIEST_NOW, received, _growth(received, self._received))
        busiest += nlargest(BUSIEST_SO_FAR, received, _growth(received, self._before_window))
        for rows in fleet.ask(list(dict.fromkeys(busiest)), self._rows).values():
            for row in rows:
                self._write(row)
        self._received |= received
        self._latest |= {host: self._read(host) for host in fleet.live if host.here}
        if now <= self._window.start:
            self._before_window, self._written = dict(self._received), dict(self._latest)

    def _read(self, host: Host) -> _Reading:
        kinds = dict(host.node.endpoint.received_by_kind)
        return _Reading(self._fleet.engine.now, host.node, kinds)

    def _rows(self, host: Host) -> list[_Row]:
        name, role, children = as_text(host.name), "none", 0
        if host.builtin:
            role = host.node.tree.role
            children = sum(len(vertex.slots) for vertex in host.node.tree.vertices.values())
        earlier = self._written.get(host), self._latest.get(host)
        readings = [each for each in earlier if each and each.node is host.node]
        if not readings or readings[0] is not earlier[0]:  # it has booted since its last row
            readings.insert(0, _Reading(host.up_since or 0, host.node, {}))
        self._written[host] = present = self._read(host)
        return [
            (old.at / SECOND, new.at / SECOND, name, role, children, kind_name(kind), growth)
            for old, new in pairwise([*readings, present])
            for kind, count in new.kinds.items()
            if new.at > old.at and (growth := count - old.kinds.get(kind, 0))
        ]


def _growth(now: dict[Host, int], before: dict[Host, int]) -> Callable[[Host], int]:
    return lambda host: now[host] - before.get(host, 0)
