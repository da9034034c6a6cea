"""The addresses that emulated nodes are given to join through.

*Fixed* seeds are what real fleets have: the first addresses of the first few hosts, whatever
becomes of those. *Live* seeds are kinder: a node is handed hosts that are up and within its reach,
afresh until it has joined. Nothing tells when a bare node has, so its seeds stay fresh.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Protocol

from emulator.engine.events import Engine
from emulator.hosts.host import Host
from emulator.network.addresses import address_of
from overlay.core.contact import Address
from overlay.core.runtime import SECOND
from overlay.membership.joining import FOUND_AFTER, GIVEN, REMEMBERED
from overlay.node import Node

LIVE_SEEDS = 3
RESEED_AFTER = 5 * SECOND


class Truth(Protocol):
    """What an operator knows of a fleet."""

    engine: Engine
    numbered: list[Host]

    def running(self) -> Iterator[Host]: ...

    def linked(self, host: Host, other: Host) -> bool: ...


class Seeding:
    def __init__(self, fleet: Truth, fixed: int | None) -> None:
        self.fixed = fixed
        self._fleet = fleet

    def seeds_for(self, host: Host) -> list[Address]:
        if links := self._fleet.engine.network.links:
            return [address_of(other) for other in links.of[host.machine.index]]
        if self.fixed:
            return [address_of(number) for number in range(self.fixed)]
        return [seed.machine.address for seed in self._live_seeds(host)]

    def start(self, host: Host) -> None:
        """Start the host's node as a real host would, with the peers it remembers as seeds too."""
        node, machine = host.node, host.machine
        if not host.builtin:
            node.start()
            self._reseed_later(host)
            return
        joining, given = node.membership.joining, node.seeds
        remembered = [] if node.membership.confined else node.persistence.contacts.addresses
        joining.expects_seeds = bool(given or remembered)
        node.start()
        joining.offer(REMEMBERED, remembered)
        if joining.seeds and (not given or machine.address in given):
            machine.call_at(machine.now + FOUND_AFTER, joining.found_if_alone)
        self._reseed_later(host)

    def _reseed_later(self, host: Host) -> None:
        if not self.fixed:
            engine = self._fleet.engine
            engine.call_at(engine.now + RESEED_AFTER, partial(self._reseed, host, host.node))

    def _live_seeds(self, host: Host) -> list[Host]:
        """The longest-running hosts that can be dialled, within reach if possible."""
        fleet = self._fleet
        near = (other for other in fleet.running() if other.dialable and fleet.linked(host, other))
        far = (other for other in fleet.running() if other.dialable)
        seeds = list(islice(near, LIVE_SEEDS)) or list(islice(far, LIVE_SEEDS))
        return seeds or ([] if host.dialable else fleet.numbered[:1])

    def _reseed(self, host: Host, node: Node) -> None:
        if host.node is not node or host.dead or (host.builtin and node.membership.joined):
            return
        # The list may now name the node itself, which lets it found an overlay if need be.
        node.seeds[:] = seeds = self.seeds_for(host)
        node.founds = not seeds or seeds[0] == host.machine.address
        if host.builtin:
            node.membership.joining.offer(GIVEN, seeds)
            node.quorum.may_found = node.founds
        self._reseed_later(host)
