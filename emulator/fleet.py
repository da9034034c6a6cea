"""Emulated hosts, the verbs that act on them, and the truth about them.

A host is *up* from the moment it starts until it is killed, paused or told to leave. Nodes get
what an operator would give them: a name, attributes, settings and a few seed addresses. They learn
nothing else from here. Verbs pass over hosts to which they do not apply, such as a dead one.

On several ranks, each verb is applied on all of them, so all know the truth. A node exists on one
rank only: the others learn of it through `ask` and `channel`.
"""

from bisect import bisect_right
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from math import inf
from typing import Concatenate, ParamSpec, TypeVar, cast

from msgspec.structs import replace

from emulator.engine.events import Engine
from emulator.engine.ranks import Ranks
from emulator.hosts.deployment import name_the_tree, services_of_host, settings_of_host
from emulator.hosts.disk import Disk
from emulator.hosts.host import Host
from emulator.hosts.seeding import Seeding
from emulator.network import MTU_MIN, Cut, Degradation, Network
from emulator.network.nat import Nat
from emulator.network.paths import Paths
from overlay.core.attributes import Attributes, Value
from overlay.core.errors import InputError, Unreachable
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.discovery.settings import DiscoverySettings
from overlay.loading.plugins import load_services
from overlay.membership.reachability import ADDRESS_CHECK_EVERY
from overlay.node import BareNode, Node
from overlay.settings import Settings

__all__ = ["Fleet", "Host"]

P = ParamSpec("P")
T = TypeVar("T")


class Fleet:
    """Times are in seconds at this surface, and in microseconds on `engine`."""

    def __init__(
        self,
        seed: int = 1,
        settings: Settings | None = None,
        network: Network | None = None,
        ranks: Ranks | None = None,
        seeds: int | None = None,
    ) -> None:
        """Every node joins through the first `seeds` hosts, or else is handed live ones."""
        self.engine = Engine(seed, network, ranks)
        self.ranks = self.engine.ranks
        self.settings = settings = settings or Settings()
        self.services = load_services(settings.services)
        self.hosts: dict[str, Host] = {}
        self.numbered: list[Host] = self.engine.journal.subjects
        """The same hosts, by their machines' numbers."""
        self.on_boot: Listeners[[Host]] = Listeners()
        """The host has a new node, which is about to start. Told only where that node runs."""
        self.on_change: Listeners[[Host]] = Listeners()
        """The host came up or went down, or its attributes changed."""
        self.on_down: Listeners[[Host, int]] = Listeners()
        """Also told when the host had come up."""
        self.on_killed: Listeners[[Host]] = Listeners()
        """The host's node will never run again."""
        self.on_wipe: Listeners[[Host]] = Listeners()
        """The host has lost its state directory."""
        self.on_rewired: Listeners[[]] = Listeners()
        """Links were cut, broken, degraded or mended."""
        self._seeding = Seeding(self, seeds)
        self._open_cuts: list[tuple[Cut, Callable[[Host], bool]]] = []
        self._up: dict[Host, None] = {}
        self._paused: dict[Host, None] = {}
        self._note_attributes = self.channel(self._take_attributes)
        self._note_gone = self.channel(self.kill)

    # Time

    @property
    def now_s(self) -> float:
        return self.engine.now / SECOND

    def run_for(self, seconds: float) -> None:
        self.engine.run_until(self.engine.now + round(seconds * SECOND))

    def wait(self, operation: Operation[T]) -> T:
        """Run until a node's operation ends, and return its result or raise its error."""
        deadline = self.engine.now + operation.timeout
        while not operation.done:
            when = self.engine.next_event_at
            if when is None or when > deadline:
                raise Unreachable("the node went down before the operation ended")
            self.engine.run_until(when)
        return operation.result()

    # Learning from nodes, wherever they run

    def ask(self, hosts: Sequence[Host], question: Callable[[Host], T | None]) -> dict[Host, T]:
        """The answers that are not None, in the order of `hosts`. Call on all ranks at once."""
        own = {
            place: answer
            for place, host in enumerate(hosts)
            if host.machine.here and (answer := question(host)) is not None
        }
        answers = ChainMap(*self.ranks.gather(own, "answers"))
        return {hosts[place]: answers[place] for place in sorted(answers)}

    def channel(
        self, read: Callable[Concatenate[Host, P], object], everywhere: bool = True
    ) -> Callable[Concatenate[Host, P], None]:
        """Call the result where a host runs, and the journal calls `read` alike on every rank.

        If nothing but a figure depends on it, it need not be `everywhere`, only on the first rank.
        """
        return self.engine.journal.channel(read, everywhere)

    # Verbs

    def add(
        self, name: str | None = None, attributes: Mapping[str, Value] = {}, nat: Nat | None = None
    ) -> Host:
        """Add a host, without starting it."""
        name = name or f"node-{len(self.hosts)}"
        if name in self.hosts:
            raise InputError(f"the fleet has a host called {name!r} already; choose another name")
        if nat and len(self.hosts) < (self._seeding.fixed or 1):
            raise InputError(f"{name} is a seed, so it cannot be behind NAT; add the seeds first")
        machine = self.engine.add_machine(nat)
        self.hosts[name] = host = Host(name, machine, Disk(self.engine, machine), attributes)
        self.numbered.append(host)
        self.engine.network.add_machine(host.attributes)
        return host

    def join(
        self,
        count: int,
        over_s: float = 0,
        attributes: Callable[[int], Mapping[str, Value]] = lambda _: {},
        nat: Nat | None = None,
    ) -> list[Host]:
        """Add hosts, whose `attributes` follow from their numbers, and start them evenly."""
        hosts = [self.add(None, attributes(len(self.hosts)), nat) for _ in range(count)]
        for turn, host in enumerate(hosts):
            if delay := round(over_s * SECOND * turn / count):
                self.engine.call_at(self.engine.now + delay, partial(self.start, host))
            else:
                self.start(host)
        return hosts

    def start(self, *hosts: Host) -> None:
        """Boot a new node, with what its disk holds, on each host that is neither up nor paused."""
        for host in hosts:
            if host.up or host.machine.paused:
                continue
            self.kill(host)  # it may still be leaving
            host.machine.boot()
            host.boots += 1
            self._sense(host)
            host.builtin = self.settings.builtin
            host.services = services_of_host(
                self.settings, self.services, host.attributes, self.engine.seed
            )
            if host.boots == 1:
                self._take_sides(host)
            if host.here:
                self._boot_node(host)
            self._came_up(host)
            if host.here:
                self._start_node(host)

    def reconfigure(self, discovery: DiscoverySettings) -> None:
        """Give other discovery settings to the hosts that start from now on."""
        self.settings = replace(self.settings, discovery=discovery)
        self._named_settings = replace(self._named_settings, discovery=discovery)

    def restart(self, *hosts: Host, wipe: bool = False) -> None:
        """Start the hosts again, killing first any that still run. `wipe` empties their disks."""
        self.kill(*hosts)
        for host in hosts if wipe else ():
            host.disk.wipe()
            self.on_wipe(host)
        self.start(*hosts)

    def kill(self, *hosts: Host, power: bool = False) -> None:
        """With `power`, the hosts also lose what they had not synced to disk."""
        for host in hosts:
            host.machine.kill()
            if power:
                host.disk.cut_power()
            self._paused.pop(host, None)
            self._went_down(host)
            self.on_killed(host)

    def leave(self, *hosts: Host) -> None:
        """Depart politely. A host counts as down at once, and runs on until it has handed over."""
        for host in hosts:
            if host.up and host.here:
                self.depart(host)
            else:
                self._went_down(host)

    def depart(self, host: Host) -> Operation[None]:
        """`leave` for one host that is up, returning the node's operation."""
        self._went_down(host)
        leaving = host.node.leave()
        leaving.when_done(lambda _: self._switch_off(host))
        return leaving

    def forget_failed(self, host: Host) -> None:
        """Have a host run `overlay forget --failed`."""
        if host.up and host.here and host.builtin:
            host.node.forget_failed()

    def pause(self, *hosts: Host) -> None:
        for host in hosts:
            if host.up:
                host.machine.pause()
                self._paused[host] = None
                self._went_down(host)

    def resume(self, *hosts: Host) -> None:
        for host in hosts:
            if host.machine.paused:
                host.machine.resume()
                del self._paused[host]
                self._sense(host)
                if host.here:
                    host.node.attributes.update(host.missed_changes)
                self._came_up(host)

    def partition(
        self, *hosts: Host, one_way: bool = False, later: Callable[[Host], bool] | None = None
    ) -> None:
        """Cut these hosts off from the rest. With `one_way`, they still hear the rest.

        `later` says which of the hosts that first start during the cut are on their side.
        """
        cut = Cut({host.machine.index for host in hosts}, bool(one_way))
        self.engine.network.cuts.append(cut)
        if later:
            self._open_cuts.append((cut, later))
        self._rewired()

    def break_link(self, one: Host, other: Host) -> None:
        self.break_links([(one, other)])

    def break_links(self, pairs: Iterable[tuple[Host, Host]]) -> None:
        """No datagram passes between the hosts of each pair, either way."""
        for one, other in pairs:
            self.engine.network.break_link(one.machine.index, other.machine.index)
        self._rewired()

    def mend_links(self, pairs: Iterable[tuple[Host, Host]]) -> None:
        for one, other in pairs:
            self.engine.network.mend_link(one.machine.index, other.machine.index)
        self._rewired()

    def heal(self) -> None:
        """End every partition, and mend every broken link."""
        self.engine.network.heal()
        self._open_cuts.clear()
        self._rewired()

    def degrade(
        self, *hosts: Host, loss: float = 0, delay_s: float = 0, mtu: int | None = None
    ) -> None:
        """Set how much worse the hosts' links are, both ways. With no values, they recover."""
        if not (0 <= loss <= 1 and 0 <= delay_s < inf and (mtu is None or mtu >= MTU_MIN)):
            raise InputError(
                f"degrade takes a loss from 0 to 1, a delay from 0, and an MTU from {MTU_MIN}"
            )
        degraded = self.engine.network.degraded
        degradation = Degradation(loss, round(delay_s * SECOND), mtu)
        for host in hosts:
            host.degraded = any(degradation)
            if host.degraded:
                degraded[host.machine.index] = degradation
            else:
                degraded.pop(host.machine.index, None)
        self._rewired()

    def move(self, *hosts: Host) -> None:
        """Give the hosts new addresses. Each finds out as late as a real one can."""
        for host in hosts:
            host.machine.move()
            if host.up and host.here and host.builtin:
                check = host.node.membership.reachability.check
                host.machine.call_at(host.machine.now + ADDRESS_CHECK_EVERY, check)
        self._rewired()

    def set_attributes(self, host: Host, changes: Mapping[str, Value | None]) -> None:
        """Change what the host senses. One that is down finds out when it comes back."""
        if not host.up:
            host.missed_changes.update(changes)
        elif host.here:
            host.node.attributes.update(changes)

    # Truth

    @cached_property
    def live(self) -> tuple[Host, ...]:
        """The hosts that are up, those up for longest first."""
        return tuple(self._up)

    def up_by(self, when: int) -> tuple[Host, ...]:
        """The hosts that have been up without a break since this time on the engine's clock."""
        return self.live[: bisect_right(self.live, when, key=lambda host: host.up_since or 0)]

    def running(self) -> Iterator[Host]:
        """The hosts that are up, those up for longest first, and then those that are paused."""
        return chain(self._up, self._paused)

    def reaches(self, host: Host, other: Host) -> bool:
        """Whether `other` is up, and the two can converse, directly or through one other host."""
        if self.engine.network.whole:
            return other.up_since is not None
        return self._paths.exists(host.machine.index, other.machine.index)

    def linked(self, host: Host, other: Host) -> bool:
        """Whether `other` is up, and the two can converse directly."""
        if self.engine.network.whole:
            return other.up_since is not None
        return self._paths.is_direct(host.machine.index, other.machine.index)

    def live_count(self, host: Host) -> int:
        """How many hosts this one reaches, itself included."""
        return len(self._up) if self.engine.network.whole else self._paths.count(host.machine.index)

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self.engine.network, (host.machine.index for host in self._up))

    @cached_property
    def _named_settings(self) -> Settings:
        """Fixed when the first host starts, as running nodes must agree with later ones."""
        return name_the_tree(self.settings, list(self.hosts))

    def _sense(self, host: Host) -> None:
        """Take in the changes that the host missed while it was down."""
        share = settings_of_host(self._named_settings, host.terms, ()).share
        sensed = Attributes(host.name, host.attributes, share)
        sensed.update(host.missed_changes)
        host.attributes, host.shared = sensed.own, sensed.values

    def _take_sides(self, host: Host) -> None:
        for cut, includes in self._open_cuts:
            if includes(host):
                cut.inside.add(host.machine.index)

    def _boot_node(self, host: Host) -> None:
        machine, seeds = host.machine, self._seeding.seeds_for(host)
        listed = seeds if self.engine.network.links else ()
        settings = settings_of_host(self._named_settings, host.terms, listed)
        host.disk.mount()
        build = Node if host.builtin else cast(type[Node], BareNode)
        host.node = build(
            machine,
            host.name,
            machine.address,
            settings,
            host.attributes,
            seeds,
            host.services,
            host.disk,
        )
        machine.deliver = host.node.receive
        host.node.attributes.on_change.append(partial(self._report_attributes, host))
        self.on_boot(host)

    def _start_node(self, host: Host) -> None:
        if host.node.attributes.own != host.attributes:  # a service has set some of its own
            self._report_attributes(host)
        self._seeding.start(host)

    def _switch_off(self, host: Host) -> None:
        host.machine.kill()
        self._note_gone(host)

    def _came_up(self, host: Host) -> None:
        host.up_since = self.engine.now
        host.missed_changes.clear()
        self._up[host] = None
        self._forget_counts()
        self.on_change(host)

    def _went_down(self, host: Host) -> None:
        if host.up_since is not None:
            up_since, host.up_since = host.up_since, None
            del self._up[host]
            self._forget_counts()
            self.on_change(host)
            self.on_down(host, up_since)

    def _report_attributes(self, host: Host, urgent: bool = False) -> None:
        self._note_attributes(host, host.node.attributes.own, host.node.attributes.values)

    def _take_attributes(self, host: Host, own: dict[str, Value], shared: dict[str, Value]) -> None:
        host.attributes, host.shared = own, shared
        self.on_change(host)

    def _forget_counts(self) -> None:
        vars(self).pop("live", None)
        vars(self).pop("_paths", None)

    def _rewired(self) -> None:
        self._forget_counts()
        self.on_rewired()
