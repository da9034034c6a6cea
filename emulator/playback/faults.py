"""The events that change which hosts are up, or which can reach each other.

An event chooses its victims when it begins, from the seed and the truth alone. The one exception is
`who = "root"`, which has to ask the nodes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import comb, isqrt
from random import Random

from emulator.fleet import Fleet, Host
from emulator.network import Degradation
from emulator.playback.population import Population
from emulator.playback.timeline import BACKGROUND, Action, Timeline, evenly
from emulator.scenario import events
from overlay.core.runtime import SECOND
from overlay.expr import Expression

Pair = tuple[Host, Host]
Plan = tuple[list[Action], int]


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
        self._network = fleet.engine.network
        self._timeline = timeline
        self._population = population
        self._random = timeline.stream("event", event.name, "victims")

    def begin(self) -> int:
        """Returns how many hosts it befalls, or for broken links how many pairs."""
        actions, count = self._plan()
        times = evenly(self._fleet.engine.now, self._event.over, len(actions))
        self._timeline.follow(zip(times, actions, strict=True), self._priority)
        return count

    def _plan(self) -> Plan:
        fleet, event = self._fleet, self._event
        match event:
            case events.Kill():
                return _each(partial(fleet.kill, power=event.power), self._victims(event))
            case events.Leave():
                return _each(fleet.leave, self._victims(event))
            case events.Pause():
                return _each(partial(self._pause, event.length), self._victims(event))
            case events.Restart():
                dead = [host for host in fleet.hosts.values() if host.dead]
                hosts = choose(self._random, dead, event.where, event.count, event.fraction)
                return _each(partial(self._restart, event.wipe), hosts)
            case events.Join():
                count = _how_many(len(fleet.live), event.count, event.fraction)
                return [self._population.join] * count, count
            case events.Partition():
                hosts = self._far_side(event)
                return [partial(self._partition, event, hosts)], sum(host.up for host in hosts)
            case events.BreakLinks():
                pairs = self._pairs(event)
                batches = [[pair] for pair in pairs] if event.over else [pairs]
                return [partial(self._break, event.length, batch) for batch in batches], len(pairs)
            case events.Degrade():
                return _each(partial(self._degrade, event), self._victims(event))
            case events.Forget():
                return _each(fleet.forget_failed, list(fleet.live[:1]))
            case events.Move():
                return _each(fleet.move, self._victims(event))
        assert isinstance(event, events.Heal)
        return [fleet.heal], 0

    def _victims(self, event: events.HostFault) -> list[Host]:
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

    def _partition(self, event: events.Partition, hosts: list[Host]) -> None:
        where = event.where
        later = (lambda host: where.matches(host.attributes)) if where else None
        self._fleet.partition(*hosts, one_way=event.one_way, later=later)

    def _pairs(self, event: events.BreakLinks) -> list[Pair]:
        hosts = self._fleet.live if event.fraction is None else self._fleet.numbered
        total = comb(len(hosts), 2)
        wanted = min(_how_many(total, event.count, event.fraction), total)
        return [_pair(hosts, number) for number in self._random.sample(range(total), wanted)]

    def _break(self, length: int | None, pairs: list[Pair]) -> None:
        self._fleet.break_links(pairs)
        self._after(length, partial(self._mend, pairs, self._network.heals))

    def _mend(self, pairs: list[Pair], heals: int) -> None:
        if self._network.heals == heals:
            self._fleet.mend_links(pairs)

    def _degrade(self, event: events.Degrade, host: Host) -> None:
        self._fleet.degrade(host, loss=event.loss, delay_s=event.delay / SECOND, mtu=event.mtu)
        degradation = self._network.degraded.get(host.machine.index)
        self._after(event.length, partial(self._recover, host, degradation))

    def _recover(self, host: Host, degradation: Degradation | None) -> None:
        """A later event that has degraded the host anew decides when it recovers."""
        if self._network.degraded.get(host.machine.index) is degradation:
            self._fleet.degrade(host)

    def _after(self, length: int | None, action: Action) -> None:
        if length is not None:
            self._timeline.at(self._fleet.engine.now + length, BACKGROUND, action)

    def _draw(self, hosts: Sequence[Host], count: int | None, fraction: float | None) -> list[Host]:
        return choose(self._random, hosts, None, count, fraction)

    def _restart(self, wipe: bool, host: Host) -> None:
        if host.dead:
            self._fleet.restart(host, wipe=wipe)

    def _pause(self, length: int, host: Host) -> None:
        if host.up:
            self._fleet.pause(host)
            self._after(length, partial(self._resume, host, host.boots))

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
    counts = fleet.ask(fleet.live, _count_if_root) if fleet.settings.builtin else {}
    return sorted(counts, key=lambda root: -counts[root])[:1]


def _count_if_root(host: Host) -> int | None:
    tree = host.node.tree
    return (tree.fleet_size() or 0) if tree.is_root else None


def _how_many(total: int, count: int | None, fraction: float | None) -> int:
    return round(total * fraction) if fraction is not None else count or 0


def _pair(hosts: Sequence[Host], number: int) -> Pair:
    """Pairs are numbered in the order (0, 1), (0, 2), (1, 2), (0, 3) and so on."""
    second = (1 + isqrt(1 + 8 * number)) // 2
    return hosts[number - comb(second, 2)], hosts[second]


def _each(verb: Callable[[Host], object], hosts: list[Host]) -> Plan:
    return [partial(verb, host) for host in hosts], len(hosts)
