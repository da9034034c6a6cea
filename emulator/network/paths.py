"""The truth about which machines can hold a conversation, for observers and never for nodes.

Two machines have a *direct link* if datagrams can pass both ways and at least one of them can be
dialled. They have a *path* if they have a direct link, or each has one to a third that is up. In a
sparse topology, a path may have any length. Sets of machines are the bits of an integer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from emulator.network import Network, Side


class Paths:
    """Valid until the network changes, or a machine comes up or goes down."""

    def __init__(self, network: Network, up: Iterable[int]) -> None:
        self._network = network
        self._up = list(up)
        self._reached: dict[int, int] = {}

    def exists(self, one: int, other: int) -> bool:
        """Whether `other` is up, and `one` has a path to it."""
        return bool(self._reached_from(one) >> other & 1)

    def count(self, machine: int) -> int:
        """To how many machines it has a path, itself included if it is up."""
        return self._reached_from(machine).bit_count()

    def is_direct(self, one: int, other: int) -> bool:
        return bool(self._linked_to(one) >> other & 1)

    def _reached_from(self, machine: int) -> int:
        if machine not in self._reached:
            if self._network.links:
                island = self._island_of(machine)
                self._reached |= {machine: island} | dict.fromkeys(_members(island), island)
            else:
                self._reached[machine] = self._within_two_links(machine)
        return self._reached[machine]

    def _within_two_links(self, machine: int) -> int:
        reached, side = self._linked_to(machine), self._up_beside(machine)
        for relay in _members(reached):
            if reached == side:
                break
            reached |= self._linked_to(relay)
        return side if reached == side else reached  # most machines then share one integer

    def _island_of(self, machine: int) -> int:
        island = frontier = self._up_beside(machine) & 1 << machine
        while frontier:
            before = island
            for member in _members(frontier):
                island |= self._linked_to(member)
            frontier = island & ~before
        return island

    def _linked_to(self, machine: int) -> int:
        network, itself = self._network, 1 << machine
        barred = self._silent | _bits(network.broken.get(machine, ()))
        if self._silent & itself:
            barred = -1
        if machine in network.behind_nat:
            barred |= self._behind_nat
        if network.links:
            barred |= ~_bits(network.links.of[machine])
        return self._up_beside(machine) & (~barred | itself)

    def _up_beside(self, machine: int) -> int:
        return self._up_by_side[self._network.side_of(machine)]

    @cached_property
    def _up_by_side(self) -> defaultdict[Side, int]:
        sides: defaultdict[Side, int] = defaultdict(int)
        for machine in self._up:
            sides[self._network.side_of(machine)] |= 1 << machine
        return sides

    @cached_property
    def _silent(self) -> int:
        """Those that lose every datagram."""
        return _bits(number for number, end in self._network.degraded.items() if end.loss == 1)

    @cached_property
    def _behind_nat(self) -> int:
        return _bits(self._network.behind_nat)


def _bits(machines: Iterable[int]) -> int:
    return sum(1 << machine for machine in machines)


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
