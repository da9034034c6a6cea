"""The events that change which hosts are up, or which can reach each other.

An event chooses its victims when it begins, from the seed and the truth alone. The one exception is
`who = "root"`, which has to ask the nodes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from emulator.fleet import Fleet, Host
from emulator.playback.population import Population
from emulator.playback.timeline import BACKGROUND, Action, Timeline, evenly
from emulator.scenario import events
from overlay.expr import Expression


class Faults:
    """Carries out one event, each time that it begins."""

    def __init__(
        self,
        event: events.Fault,
        priority: int,
        fleet: Fleet,
        timeline: Timeline,
        population: Population,
    ) -> None:
        self._event = event
        self._priority = priority
        self._fleet = fleet
        self._timeline = timeline
        self._population = population
        self._random = timeline.stream("event", event.name, "victims")

    def begin(self) -> None:
        actions = self._plan()
        times = evenly(self._fleet.engine.now, self._event.over, len(actions))
        self._timeline.follow(zip(times, actions, strict=True), self._priority)

    def _plan(self) -> list[Action]:
        fleet, event = self._fleet, self._event
        match event:
            case events.Kill():
                return _each(fleet.kill, self._victims(event))
            case events.Leave():
                return _each(fleet.leave, self._victims(event))
            case events.Pause():
                return _each(partial(self._pause, event.length), self._victims(event))
            case events.Restart():
                dead = [host for host in fleet.hosts.values() if host.dead]
                return _each(fleet.start, self._draw(dead, event.count, event.fraction))
            case events.Join():
                count = _how_many(len(fleet.live), event.count, event.fraction)
                return [self._population.join] * count
            case events.Partition():
                return [partial(fleet.partition, *self._far_side(event), one_way=event.one_way)]
        assert isinstance(event, events.Heal)
        return [fleet.heal]

    def _victims(self, event: events.Outage) -> list[Host]:
        if event.who:
            return main_root(self._fleet)
        return choose(self._random, self._fleet.live, event.where, event.count, event.fraction)

    def _far_side(self, event: events.Partition) -> list[Host]:
        """Hosts that are down are divided too, so that they come back on their own side."""
        hosts = self._fleet.hosts.values()
        if event.where:
            return [host for host in hosts if event.where.matches(host.attributes)]
        down = [host for host in hosts if not host.up]
        return [
            *self._draw(self._fleet.live, None, event.fraction),
            *self._draw(down, None, event.fraction),
        ]

    def _draw(self, hosts: Sequence[Host], count: int | None, fraction: float | None) -> list[Host]:
        return choose(self._random, hosts, None, count, fraction)

    def _pause(self, length: int, host: Host) -> None:
        if host.up:
            self._fleet.pause(host)
            resume = partial(self._resume, host, host.boots)
            self._timeline.at(self._fleet.engine.now + length, BACKGROUND, resume)

    def _resume(self, host: Host, boots: int) -> None:
        if host.boots == boots:
            self._fleet.resume(host)


def choose(
    random: Random,
    hosts: Sequence[Host],
    where: Expression | None,
    count: int | None,
    fraction: float | None,
) -> list[Host]:
    """Those that match `where`, or else so many at random."""
    if where:
        return [host for host in hosts if where.matches(host.attributes)]
    return random.sample(hosts, min(_how_many(len(hosts), count, fraction), len(hosts)))


def main_root(fleet: Fleet) -> list[Host]:
    """The root that counts the most hosts, if there is any."""
    counts = fleet.ask(fleet.live, _count_if_root)
    return sorted(counts, key=lambda root: -counts[root])[:1]


def _count_if_root(host: Host) -> int | None:
    tree = host.node.tree
    return (tree.fleet_size() or 0) if tree.is_root else None


def _how_many(total: int, count: int | None, fraction: float | None) -> int:
    return round(total * fraction) if fraction is not None else count or 0


def _each(verb: Callable[[Host], object], hosts: list[Host]) -> list[Action]:
    return [partial(verb, host) for host in hosts]
