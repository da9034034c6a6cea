"""One node: the services, put together on a `Runtime`. Synchronous, and free of I/O.

A service is whatever a callable builds from a node. It serves its messages on the endpoint, and
listens for the node's start and departure. Overlay's own and the user's are added alike.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from overlay.consensus.service import Consensus
from overlay.core.attributes import Attributes, Value
from overlay.core.contact import BOOT_BYTES, WILL_NOT_LEAD, Address, hash_id, make_contact
from overlay.core.endpoint import Endpoint
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.round_trips import RoundTrips
from overlay.core.runtime import SECOND, Runtime
from overlay.core.storage import NoStorage, Storage
from overlay.dht.service import Dht
from overlay.discovery.service import Discovery
from overlay.events.service import EventLog
from overlay.membership.hints import Hints
from overlay.membership.service import Membership
from overlay.persistence.service import Persistence
from overlay.policy.fleet.service import Policies
from overlay.registry.service import Registry
from overlay.roster.forgetting import forget_failed
from overlay.roster.service import Roster
from overlay.settings import Settings
from overlay.tree.service import Tree

if TYPE_CHECKING:
    from overlay.execution.outcome import Runner
    from overlay.execution.service import Execution

NEIGHBOURS_MIN = 20
FORGET_TIMEOUT = 100 * SECOND
BASELINE_TAGS = range(100, 108)

T = TypeVar("T")
Service = Callable[[Any], object]
"""It is given a `Node`, or a `BareNode`."""


class BareNode:
    """An endpoint and the user's services, with none of Overlay's: `overlay.builtin = false`."""

    _FIRST_INCARNATION = 1

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        address: Address,
        settings: Settings,
        attributes: Mapping[str, Value],
        seeds: Sequence[Address],
        services: Mapping[str, Service] = {},
        storage: Storage | None = None,
    ) -> None:
        self.runtime = runtime
        self.storage = storage or NoStorage()
        self.name = name
        self.settings = settings
        self.attributes = Attributes(name, attributes, settings.share)
        flags = 0 if settings.tree.lead else WILL_NOT_LEAD
        boot = runtime.stream("membership").randbytes(BOOT_BYTES)
        me = make_contact(hash_id(name), self._FIRST_INCARNATION, boot, address, flags)
        round_trips = RoundTrips(settings.routing.slack, settings.routing.patience)
        self.endpoint = Endpoint(runtime, me, round_trips)
        self.receive = self.endpoint.receive
        self.seeds = list(seeds)
        self.founds = not seeds or seeds[0] == address
        """Whether it is the one that begins the overlay, should nobody answer."""
        self.on_start: Listeners[[]] = Listeners()
        """It is about to join; `membership.on_joined` tells when it has."""
        self.on_leave: Listeners[[]] = Listeners()
        """It has been told to leave, and is about to hand its records over."""
        self.on_goodbye: Listeners[[]] = Listeners()
        """The last chance to send, before it stops."""
        self.services: dict[str, Any] = {}
        self._add_builtin()
        for service_name, service in services.items():
            self.add(service_name, service)

    def add(self, name: str, service: Callable[[Self], T]) -> T:
        """Build a service, before the node starts. It may use those that were added earlier."""
        if name in self.services:
            raise InputError(f"the node has a service called {name!r} already; choose another name")
        self.services[name] = built = service(self)
        return built

    def start(self) -> None:
        self.on_start()

    def leave(self) -> Operation[None]:
        self.on_leave()
        self.on_goodbye()
        return Sleep(self.runtime, 0)

    def _add_builtin(self) -> None:
        pass


class Node(BareNode):
    _FIRST_INCARNATION = 0  # a guest, until it knows that its name is free

    def _add_builtin(self) -> None:
        runtime, settings, seeds = self.runtime, self.settings, self.seeds
        neighbours = max(settings.dht.replicas, NEIGHBOURS_MIN)
        confined = bool(settings.tree.neighbours)
        self.membership = Membership(self.endpoint, seeds, neighbours, settings.routing, confined)
        Hints(self.membership)
        self.dht = self.add("dht", _dht)
        self.tree = self.add("tree", _tree)
        self.consensus = self.add("consensus", _consensus)
        self.quorum = self.consensus.quorum
        self.quorum.may_found = self.founds
        self.discovery = self.add("discovery", _discovery)
        self.events = self.add("events", _events)
        self.roster = self.add("roster", _roster)
        self.registry = self.add("registry", _registry)
        self.policies = self.add("policies", _policies)
        self.persistence = self.add("persistence", _persistence)
        self.runner: Runner | None = None
        """The host's way to run commands. With none, it refuses every order."""
        self._booted_at = runtime.now
        self.tree.offer_family(".exec", lambda question: self.execution.resolve(question))
        self.membership.partners.append(lambda: (each.contact for each in self.dht.neighbours))
        self.membership.majority.cut_off = lambda: self.cut_off
        self.membership.majority.quorum = None if confined else self.quorum

    @cached_property
    def execution(self) -> "Execution":
        from overlay.execution.service import Execution  # most fleets never use it

        return Execution(self.tree, self.roster, self.storage, self._booted_at, lambda: self.runner)

    @property
    def cut_off(self) -> bool:
        """Whether a majority of the voters is out of reach. Confined hosts have no voters."""
        if self.membership.confined:
            return self.tree.fleet_size() is None
        return self.quorum.cut_off

    def start(self) -> None:
        """Join through the seeds. With none, found a new overlay."""
        self.on_start()
        self.membership.start()

    def leave(self) -> Operation[None]:
        """Hand records over and say goodbye. Stop the node when this is done."""
        self.on_leave()
        resigning, handing_over = self.consensus.resign(), self.dht.hand_over()

        def steps() -> Steps[None]:
            yield resigning
            if not handing_over.done:
                yield handing_over
                yield self.consensus.resign()  # a successor may have been out of reach till now
            handing_over.result()

        leaving = Procedure(self.runtime, handing_over.timeout + 2 * resigning.timeout, steps())
        leaving.when_done(lambda _: self.membership.say_goodbye())
        leaving.when_done(lambda _: self.on_goodbye())
        return leaving

    def forget_failed(self) -> Operation[list[str]]:
        """Take the hosts that are out of reach for dead, restore the quorum, and name them."""
        self.membership.require_routing("forgetting hosts")

        def steps() -> Steps[list[str]]:
            yield from result_of(self.consensus.restore_quorum())
            return (yield from forget_failed(self.roster, self.dht, self.tree))

        return Procedure(self.runtime, FORGET_TIMEOUT, steps())


def _dht(node: Node) -> Dht:
    return Dht(node.membership, node.settings.dht)


def _tree(node: Node) -> Tree:
    return Tree(node.membership, node.attributes, node.settings.tree)


def _consensus(node: Node) -> Consensus:
    return Consensus(node.membership, node.storage, node.dht, node.tree)


def _discovery(node: Node) -> Discovery:
    discovery = Discovery(node.membership, node.attributes, node.settings.discovery)

    def load_baselines() -> None:
        from overlay.baselines.service import equip

        equip(node.membership, node.attributes, node.dht, discovery, node.settings.discovery)

    def withdraw() -> None:
        discovery.leaving = True

    if node.settings.discovery.method == "walk":  # peers with another method still store here
        node.endpoint.serve_on_demand(BASELINE_TAGS, load_baselines)
    else:
        load_baselines()
    node.on_leave.append(withdraw)
    return discovery


def _events(node: Node) -> EventLog:
    return EventLog(node.name, node.tree, node.dht, node.settings.dht.replicas, node.storage)


def _registry(node: Node) -> Registry:
    registry = Registry(node.tree, node.quorum, node.attributes)
    node.on_leave.append(registry.withdraw)
    return registry


def _policies(node: Node) -> Policies:
    return Policies(node.tree, node.attributes, node.settings.policy)


def _persistence(node: Node) -> Persistence:
    persistence = Persistence(node.storage, node.membership, node.dht, node.tree.standing)
    node.on_start.append(persistence.start)
    node.on_goodbye.append(persistence.stop)
    return persistence


def _roster(node: Node) -> Roster:
    roster = Roster(node.name, node.membership, node.dht, node.tree)
    if node.settings.roster and not node.membership.confined:
        roster.start(enlists=node.storage.durable)
        roster.on_noted.append(node.events.note_change)
        roster.on_enlisted.append(node.events.note_joined)
        node.on_goodbye.append(node.events.note_stopped)
    return roster
