"""What lies between emulated machines: delay, loss, cuts, broken links and NAT.

Machines are known by number. Each answer is a pure function of the seed, the faults in force and
its arguments, so it depends neither on the order of the questions nor on which process asks. (The
hash of a tuple of integers is the same in every process.) Imports nothing but `overlay.core`.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from emulator.network.delays import PRIME, Delays, MatrixDelays, SiteDelays, UniformDelays
from emulator.network.topology import Links, grid, random_links
from overlay.core.attributes import Value

__all__ = [
    "MTU_MIN",
    "Cut",
    "Degradation",
    "MatrixDelays",
    "Network",
    "SiteDelays",
    "UniformDelays",
    "grid",
    "random_links",
]

MTU_MIN = 68
"""The least that IPv4 allows."""
HEADER_BYTES = 28
"""Of IPv4 and UDP, which count towards an MTU."""

Side = tuple[bool, ...]
"""For each cut, whether a machine is inside it."""


@dataclass(frozen=True, slots=True)
class Cut:
    """Nothing gets out of `inside`; nothing gets in either, unless the cut is one-way."""

    inside: set[int]
    one_way: bool

    def blocks(self, source: int, destination: int) -> bool:
        if source in self.inside:
            return destination not in self.inside
        return not self.one_way and destination in self.inside


class Degradation(NamedTuple):
    """How much worse all of one machine's links are, both ways."""

    loss: float = 0
    delay: int = 0
    mtu: int | None = None


class Network:
    def __init__(
        self, seed: int, delays: Delays | None = None, loss: float = 0.0, links: Links | None = None
    ) -> None:
        self.links = links
        self._delays = delays = delays or UniformDelays(seed)
        self.delay = delays.between
        self.delay_min = delays.shortest
        """No datagram arrives sooner than this: faults, queues and jitter only add to it."""
        self.loss = loss
        self.cuts: list[Cut] = []
        self.broken: defaultdict[int, Counter[int]] = defaultdict(Counter)
        """For each machine, how many faults hold its link to each other machine broken."""
        self.degraded: dict[int, Degradation] = {}
        self.behind_nat: set[int] = set()
        self.heals = 0
        self._seed = seed

    @property
    def whole(self) -> bool:
        """Whether every machine has a direct link to every other."""
        return not (self.links or self.cuts or self.broken or self.degraded or self.behind_nat)

    def add_machine(self, attributes: Mapping[str, Value]) -> None:
        self._delays.add_machine(attributes)
        if self.links:
            self.links.add_machine()

    def break_link(self, one: int, other: int) -> None:
        self.broken[one][other] += 1
        self.broken[other][one] += 1

    def mend_link(self, one: int, other: int) -> None:
        """Undo one `break_link`."""
        for near, far in ((one, other), (other, one)):
            self.broken[near] -= Counter([far])
            if not self.broken[near]:
                del self.broken[near]

    def heal(self) -> None:
        self.cuts.clear()
        self.broken.clear()
        self.heals += 1

    def side_of(self, machine: int) -> Side:
        return tuple(machine in cut.inside for cut in self.cuts)

    def fate(self, source: int, destination: int, serial: int, size_bytes: int) -> int | str:
        """The delay of the source's datagram with this serial number, or why it is dropped."""
        if self.links and destination not in self.links.of[source]:
            return "no_link"
        for cut in self.cuts:
            if cut.blocks(source, destination):
                return "partition"
        if destination in self.broken.get(source, ()):
            return "broken_link"
        loss, delay = self.loss, self.delay(source, destination)
        if self.degraded:
            for end in filter(None, map(self.degraded.get, (source, destination))):
                if end.mtu is not None and size_bytes + HEADER_BYTES > end.mtu:
                    return "mtu"
                loss, delay = 1 - (1 - loss) * (1 - end.loss), delay + end.delay
        lost = loss and hash((self._seed, source, destination, serial)) % PRIME < loss * PRIME
        return "loss" if lost else delay
