"""What lies between emulated machines: links, delay, loss and cuts.

Machines are known by number. Each answer is a pure function of the seed and its arguments, so it
does not depend on the order of the questions, nor on which process asks. (The hash of a tuple of
integers is the same in every process.)
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from random import Random
from typing import Protocol

from overlay.core.runtime import MILLISECOND

DELAY_MIN = MILLISECOND // 2
"""Lets parts of one run proceed apart for this long without missing a datagram."""
_PRIME = 2**31 - 1

Side = tuple[bool, ...]
"""For each cut, whether a machine is inside it."""


class Delays(Protocol):
    shortest: int
    """No answer of `between` is below this."""

    def between(self, source: int, destination: int) -> int:
        """The one-way delay in microseconds."""


class UniformDelays:
    """Fixed for each pair, and the same both ways."""

    def __init__(self, seed: int, low: int = 20 * MILLISECOND, high: int = 80 * MILLISECOND):
        self._seed = seed
        self.shortest = max(low, DELAY_MIN)
        self._span = max(high - self.shortest, 0) + 1

    def between(self, source: int, destination: int) -> int:
        pair = hash((self._seed, source + destination, source * destination))
        return self.shortest + pair % self._span


class MatrixDelays:
    """Measured one-way delays in microseconds. Machines past the last row share rows.

    The seed picks the first machine's row, unless the rows are `in_order`.
    """

    def __init__(self, seed: int, one_way: Sequence[Sequence[int]], in_order: bool = False) -> None:
        self._one_way = one_way
        self._shift = 0 if in_order else hash((seed, len(one_way))) % _PRIME
        self.shortest = max(min(map(min, one_way)), DELAY_MIN)

    def between(self, source: int, destination: int) -> int:
        rows, shift = self._one_way, self._shift
        delay = rows[(source + shift) % len(rows)][(destination + shift) % len(rows)]
        return max(delay, DELAY_MIN)


@dataclass(frozen=True, slots=True)
class Cut:
    """Nothing gets out of `inside`; nothing gets in either, unless the cut is one-way."""

    inside: frozenset[int]
    one_way: bool

    def blocks(self, source: int, destination: int) -> bool:
        if source in self.inside:
            return destination not in self.inside
        return not self.one_way and destination in self.inside


class Links:
    """Which machines can reach each other, in a network where not all can. Links are two-way."""

    def __init__(self, earlier: Callable[[int], Iterable[int]]) -> None:
        """`earlier` gives the machines of lower numbers to which a new one is linked."""
        self.of: list[list[int]] = []
        self._earlier = earlier

    def add_machine(self) -> None:
        number = len(self.of)
        self.of.append(sorted(set(self._earlier(number))))
        for other in self.of[number]:
            self.of[other].append(number)


def grid(columns: int) -> Links:
    """Filled row by row. One column makes a line."""

    def left_and_above(number: int) -> Iterator[int]:
        if number % columns:
            yield number - 1
        if number >= columns:
            yield number - columns

    return Links(left_and_above)


def random_links(seed: int, count: int) -> Links:
    """Each machine is linked to `count` earlier ones, so all are connected."""
    return Links(lambda n: Random(f"links {seed} {n}").sample(range(n), min(count, n)))


class Network:
    def __init__(
        self, seed: int, delays: Delays | None = None, loss: float = 0.0, links: Links | None = None
    ) -> None:
        self.links = links
        delays = delays or UniformDelays(seed)
        self.delay = delays.between
        self.delay_min = delays.shortest
        """No datagram arrives sooner than this: queues, jitter and reordering only add to it."""
        self.loss = loss
        self.cuts: list[Cut] = []
        self._seed = seed

    def cut(self, inside: Iterable[int], one_way: bool = False) -> None:
        self.cuts.append(Cut(frozenset(inside), one_way))

    def heal(self) -> None:
        self.cuts.clear()

    def connected(self, one: int, other: int) -> bool:
        """Whether two machines can hold a conversation."""
        return not any(cut.blocks(one, other) or cut.blocks(other, one) for cut in self.cuts)

    def side_of(self, machine: int) -> Side:
        return tuple(machine in cut.inside for cut in self.cuts)

    def islands(self, live: Set[int]) -> dict[int, set[int]]:
        """For each live machine, those to which a path of live machines and uncut links leads."""
        assert self.links
        islands: dict[int, set[int]] = {}
        for first in (machine for machine in live if machine not in islands):
            islands[first] = island = {first}
            frontier = [first]
            for machine in frontier:
                for other in self.links.of[machine]:
                    if other in live and other not in island and self.connected(machine, other):
                        island.add(other)
                        islands[other] = island
                        frontier.append(other)
        return islands

    def drops(self, source: int, destination: int, serial: int) -> bool:
        """Whether the source's datagram with this serial number is lost on this link."""
        if self.links and destination not in self.links.of[source]:
            return True
        for cut in self.cuts:
            if cut.blocks(source, destination):
                return True
        return hash((self._seed, source, destination, serial)) % _PRIME < self.loss * _PRIME

    def cause_of_drop(self, source: int, destination: int) -> str:
        """Why a datagram that `drops` condemned was lost."""
        if self.links and destination not in self.links.of[source]:
            return "no_link"
        return "partition" if any(cut.blocks(source, destination) for cut in self.cuts) else "loss"
