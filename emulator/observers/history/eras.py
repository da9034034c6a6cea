"""Which hosts can be expected to agree on the order of their writes.

A host that boots within reach of a live one enters that one's era; alone, it begins a new era. No
clock ties two eras together until they have met, so until then their writes are concurrent.
"""

from dataclasses import dataclass
from itertools import combinations, count

from emulator.fleet import Fleet, Host
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.runtime import SECOND

MEETING = 10 * SECOND
"""Two eras have met once they have been within reach of each other for this long."""
LOOK_EVERY = SECOND


@dataclass(eq=False, slots=True)
class Era:
    number: int
    met: frozenset[int]
    """The numbers of the eras that it has met, its own included."""


class Eras:
    def __init__(self, fleet: Fleet, timeline: Timeline) -> None:
        self.of: dict[Host, Era] = {}
        self._fleet = fleet
        self._numbers = count()
        self._boots: dict[Host, int] = {}
        self._within_reach: dict[tuple[Era, Era], int] = {}
        """Since when."""
        self._returned: dict[Host, Era] = {}
        """Hosts that have just booted into another era, and the one that each was in before."""
        fleet.on_change.append(self._on_change)
        timeline.follow(((when, self._look) for when in count(0, LOOK_EVERY)), OBSERVERS)

    def _on_change(self, host: Host) -> None:
        fleet = self._fleet
        if not host.up or self._boots.get(host) == host.boots:
            return
        self._boots[host] = host.boots
        peers = (other for other in fleet.live if other is not host and fleet.reaches(host, other))
        if peer := next(peers, None):
            era = self.of[peer]
        else:
            era = Era(number := next(self._numbers), frozenset([number]))
        if (former := self.of.get(host, era)) is not era:
            self._returned[host] = former
        self.of[host] = era

    def _look(self) -> None:
        now = self._fleet.engine.now
        self._inherit(now)
        self._within_reach = {pair: self._within_reach.get(pair, now) for pair in self._meetings()}
        for (older, newer), since in self._within_reach.items():
            if now - since >= MEETING:
                older.met |= newer.met
                self.of |= {host: older for host, era in self.of.items() if era is newer}
                break  # the other pairs may name the era that has just ended

    def _meetings(self) -> list[tuple[Era, Era]]:
        fleet, side_of = self._fleet, self._fleet.engine.network.side_of
        if len({self.of[host] for host in fleet.live}) < 2:
            return []
        envoys = {(self.of[host], side_of(host.machine.index)): host for host in fleet.live}
        in_order = sorted(envoys.values(), key=lambda host: self.of[host].number)
        return [
            (self.of[one], self.of[other])
            for one, other in combinations(in_order, 2)
            if self.of[one] is not self.of[other] and fleet.reaches(one, other)
        ]

    def _inherit(self, now: int) -> None:
        """An era whose hosts all went down lives on in those that came back."""
        for host, former in list(self._returned.items()):
            if host.up_since is not None and now - host.up_since >= MEETING:
                del self._returned[host]
                if all(other.dead for other, era in self.of.items() if era is former):
                    self.of[host].met |= former.met
