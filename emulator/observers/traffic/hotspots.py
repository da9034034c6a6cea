"""Follows what the busiest hosts receive, and their part in the tree: hotspots.csv.

Which hosts end up busiest is known only at the end. So each interval has rows for those that are
busiest in it, and for those that have been busiest in the window so far.
"""

from collections.abc import Callable
from heapq import nlargest

from emulator.fleet import Fleet, Host
from emulator.observers.raw import RawFiles, as_text
from emulator.playback.timeline import BACKGROUND, Timeline
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, kind_name
from overlay.node import Node

BUSIEST_NOW = 5
BUSIEST_SO_FAR = 20

_Kinds = dict[type[Message], int]


class HotspotObserver:
    def __init__(
        self, fleet: Fleet, timeline: Timeline, window: range, ticks: range, raw: RawFiles
    ):
        self._fleet = fleet
        self._window = window
        columns = "from_s", "to_s", "node", "role", "children", "kind", "received"
        self._write = raw.table("hotspots.csv", *columns)
        self._looked_at = 0
        self._received: dict[Host, int] = {}
        self._before_window: dict[Host, int] = {}
        self._kinds: dict[Host, tuple[Node, _Kinds]] = {}
        """What each node of this rank had received by the last look."""
        timeline.follow(((when, self._look) for when in ticks), BACKGROUND)

    def _look(self) -> None:
        fleet, now = self._fleet, self._fleet.engine.now
        received = fleet.ask(fleet.live, lambda host: host.machine.received)
        busiest = nlargest(BUSIEST_NOW, received, _growth(received, self._received))
        busiest += nlargest(BUSIEST_SO_FAR, received, _growth(received, self._before_window))
        for host, rows in fleet.ask(list(dict.fromkeys(busiest)), self._rows).items():
            for row in rows:
                self._write((self._looked_at / SECOND, now / SECOND, as_text(host.name), *row))
        self._looked_at = now
        self._received |= received
        if now <= self._window.start:
            self._before_window = dict(self._received)
        for host in fleet.live:
            if host.here:
                self._kinds[host] = host.node, dict(host.node.endpoint.received_by_kind)

    def _rows(self, host: Host) -> list[tuple[str, int, str, int]]:
        node, before = self._kinds.get(host, (None, {}))
        before = before if node is host.node else {}
        tree = host.node.tree
        children = sum(len(vertex.slots) for vertex in tree.vertices.values())
        return [
            (tree.role, children, kind_name(kind), count - before.get(kind, 0))
            for kind, count in host.node.endpoint.received_by_kind.items()
            if count > before.get(kind, 0)
        ]


def _growth(now: dict[Host, int], before: dict[Host, int]) -> Callable[[Host], int]:
    return lambda host: now[host] - before.get(host, 0)
