"""Emulated hosts, the verbs that act on them, and the truth about them.

A host is *up* from the moment it starts until it is killed, paused or told to leave. Nodes get
what an operator would give them: a name, attributes, settings and a few seed addresses. They learn
nothing else from here. Verbs pass over hosts to which they do not apply, such as a dead one.

On several ranks, each verb is applied on all of them, so all know the truth. A node exists on one
rank only: the others learn of it through `ask` and `channel`.
"""

from bisect import bisect_right
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Concatenate, ParamSpec, TypeVar

from msgspec.structs import replace

from emulator.engine.events import Engine, address_of
from emulator.engine.ranks import Ranks
from emulator.hosts.deployment import name_the_tree, settings_of_host
from emulator.hosts.host import Host
from emulator.network import Network, Side
from overlay.core.attributes import Attributes, Value
from overlay.core.contact import Address
from overlay.core.errors import InputError, Unreachable
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.discovery.settings import DiscoverySettings
from overlay.loading.plugins import load_services
from overlay.node import Node
from overlay.settings import Settings

__all__ = ["Fleet", "Host"]

SEEDS = 3
RESEED_AFTER = 5 * SECOND
"""A node that has not joined by then is given seeds afresh, as its first ones may have died."""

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
    ) -> None:
        self.engine = Engine(seed, network, ranks)
        self.ranks = self.engine.ranks
        settings = settings or Settings()
        self.settings = replace(settings, roster=bool(settings.roster))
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
        self.on_rewired: Listeners[[]] = Listeners()
        """Links were cut, broken, degraded or mended."""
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

    def add(self, name: str | None = None, attributes: Mapping[str, Value] = {}) -> Host:
        """Add a host, without starting it."""
        name = name or f"node-{len(self.hosts)}"
        if name in self.hosts:
            raise InputError(f"the fleet has a host called {name!r} already; choose another name")
        self.hosts[name] = host = Host(name, self.engine.add_machine(), attributes)
        self.numbered.append(host)
        if self.engine.network.links:
            self.engine.network.links.add_machine()
        return host

    def join(
        self,
        count: int,
        over_s: float = 0,
        attributes: Callable[[int], Mapping[str, Value]] = lambda _: {},
    ) -> list[Host]:
        """Add hosts, whose `attributes` follow from their numbers, and start them evenly."""
        hosts = [self.add(None, attributes(len(self.hosts))) for _ in range(count)]
        for turn, host in enumerate(hosts):
            if delay := round(over_s * SECOND * turn / count):
                self.engine.call_at(self.engine.now + delay, partial(self.start, host))
            else:
                self.start(host)
        return hosts

    def start(self, *hosts: Host) -> None:
        """Boot a new node, with nothing stored, on each host that is neither up nor paused."""
        for host in hosts:
            if host.up or host.machine.paused:
                continue
            self.kill(host)  # it may still be leaving
            host.machine.boot()
            host.boots += 1
            self._sense(host)
            if host.here:
                self._boot_node(host)
            self._came_up(host)
            if host.here:
                self._start_node(host)

    def reconfigure(self, discovery: DiscoverySettings) -> None:
        """Give other discovery settings to the hosts that start from now on."""
        self.settings = replace(self.settings, discovery=discovery)
        self._named_settings = replace(self._named_settings, discovery=discovery)

    def restart(self, *hosts: Host) -> None:
        """Start the hosts again, killing first any that still run."""
        self.kill(*hosts)
        self.start(*hosts)

    def kill(self, *hosts: Host) -> None:
        for host in hosts:
            host.machine.kill()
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

    def partition(self, *hosts: Host, one_way: bool = False) -> None:
        """Cut these hosts off from the rest. With `one_way`, they still hear the rest."""
        self.engine.network.cut((host.machine.index for host in hosts), one_way)
        self._forget_counts()
        self.on_rewired()

    def heal(self) -> None:
        self.engine.network.heal()
        self._forget_counts()
        self.on_rewired()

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

    def reaches(self, host: Host, other: Host) -> bool:
        """Whether `other` is up, and the two can hold a conversation, if only through others."""
        network = self.engine.network
        if network.links:
            return other.machine.index in self._islands.get(host.machine.index, ())
        return other.up_since is not None and (
            not network.cuts or network.connected(host.machine.index, other.machine.index)
        )

    def live_count(self, host: Host) -> int:
        """How many hosts this one reaches, itself included."""
        network, number = self.engine.network, host.machine.index
        if network.links:
            return len(self._islands.get(number, ()))
        return self._live_by_side[network.side_of(number)] if network.cuts else len(self._up)

    @cached_property
    def _live_by_side(self) -> Counter[Side]:
        return Counter(self.engine.network.side_of(host.machine.index) for host in self._up)

    @cached_property
    def _islands(self) -> dict[int, set[int]]:
        return self.engine.network.islands({host.machine.index for host in self._up})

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

    def _boot_node(self, host: Host) -> None:
        machine, seeds = host.machine, self._seeds_for(host)
        listed = seeds if self.engine.network.links else ()
        settings = settings_of_host(self._named_settings, host.terms, listed)
        host.node = Node(
            machine, host.name, machine.address, settings, host.attributes, seeds, self.services
        )
        machine.deliver = host.node.receive
        host.node.attributes.on_change.append(partial(self._report_attributes, host))
        self.on_boot(host)

    def _start_node(self, host: Host) -> None:
        if host.node.attributes.own != host.attributes:  # a service has set some of its own
            self._report_attributes(host)
        host.node.start()
        self._reseed_later(host, host.node)

    def _switch_off(self, host: Host) -> None:
        host.machine.kill()
        self._note_gone(host)

    def _seeds_for(self, host: Host) -> list[Address]:
        """What an operator would name: the longest-running nodes, within reach if possible."""
        if links := self.engine.network.links:
            return [address_of(other) for other in links.of[host.machine.index]]
        within_reach = (other for other in self._up if self.reaches(host, other))
        seeds = list(islice(within_reach, SEEDS)) or [*self._up, *self._paused][:SEEDS]
        return [seed.machine.address for seed in seeds]

    def _reseed_later(self, host: Host, node: Node) -> None:
        self.engine.call_at(self.engine.now + RESEED_AFTER, partial(self._reseed, host, node))

    def _reseed(self, host: Host, node: Node) -> None:
        if host.node is node and not host.dead and not node.membership.joined:
            # The list may now name the node itself, which lets it found an overlay if need be.
            node.membership.joining.seeds[:] = self._seeds_for(host)
            self._reseed_later(host, node)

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
        vars(self).pop("_live_by_side", None)
        vars(self).pop("_islands", None)
