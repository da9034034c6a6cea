"""Remembers who could reach whom of late, so that a fleet is judged only on what it could know."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count

from emulator.fleet import Fleet, Host
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.runtime import SECOND

STEADY = 30 * SECOND
"""A host that has been up, undegraded and reachable for this long must not be overlooked."""
MEMORY = 600 * SECOND
LOOK_EVERY = SECOND


@dataclass(slots=True)
class _Partition:
    sides: dict[Host, Hashable]
    until: int


class Reachability:
    """Partitions are remembered exactly. Of other gaps, only the hosts at their ends are."""

    def __init__(self, fleet: Fleet, timeline: Timeline) -> None:
        self._fleet = fleet
        self._partitions: deque[_Partition] = deque()
        self._present: _Partition | None = None
        self._degraded = _Spells()
        self._isolated = _Spells()
        """Hosts that lack a path to some live host on their own side."""
        fleet.on_rewired.append(self._look)
        timeline.follow(((when, self._look) for when in count(0, LOOK_EVERY)), OBSERVERS)

    def steady(self, host: Host, other: Host, since: int) -> bool:
        """Whether `other` has been up, undegraded and within reach of `host` ever since then."""
        return (
            other.up_since is not None
            and other.up_since <= since
            and self._fleet.reaches(host, other)
            and not self._degraded.since(other, since)
            and not (self._isolated.since(host, since) and self._isolated.since(other, since))
            and all(
                past.sides.get(host) == past.sides.get(other)
                for past in self._partitions
                if past.until > since
            )
        )

    def _look(self) -> None:
        fleet, network, now = self._fleet, self._fleet.engine.network, self._fleet.engine.now
        sides: dict[Host, Hashable] = {}
        if network.cuts:
            sides = {host: network.side_of(host.machine.index) for host in fleet.numbered}
        self._note_partition(sides, now)
        sizes = Counter(map(sides.get, fleet.live))
        isolated = [host for host in fleet.live if fleet.live_count(host) < sizes[sides.get(host)]]
        self._isolated.note(isolated, now)
        self._degraded.note([host for host in fleet.live if host.degraded], now)

    def _note_partition(self, sides: dict[Host, Hashable], now: int) -> None:
        present = self._present
        if present and present.sides.items() <= sides.items():
            present.sides = sides
            return
        if present:
            present.until = now
            self._partitions.append(present)
        while self._partitions and self._partitions[0].until < now - MEMORY:
            self._partitions.popleft()
        self._present = _Partition(sides, now) if sides else None


class _Spells:
    """Which hosts are in some state, and when the others last were."""

    def __init__(self) -> None:
        self._present: set[Host] = set()
        self._ended: dict[Host, int] = {}

    def note(self, hosts: list[Host], now: int) -> None:
        self._ended |= dict.fromkeys(self._present, now)
        self._present = set(hosts)

    def since(self, host: Host, when: int) -> bool:
        return host in self._present or self._ended.get(host, when) > when
