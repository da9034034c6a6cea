"""One-way delays between machines, in microseconds. Each is fixed for its pair."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from mypy_extensions import mypyc_attr

from overlay.core.attributes import Value
from overlay.core.runtime import MILLISECOND

DELAY_MIN = 50
"""Ranks run apart for as long as the shortest delay, so it cannot be zero."""
MATRIX_DELAY_MIN = MILLISECOND // 2
"""A matrix has zeros on its diagonal, which would otherwise set the ranks' pace."""
PRIME = 2**31 - 1


@mypyc_attr(allow_interpreted_subclasses=True)
class Delays(ABC):
    shortest: int
    """No answer of `between` is below this."""

    @abstractmethod
    def between(self, source: int, destination: int) -> int: ...

    def add_machine(self, attributes: Mapping[str, Value]) -> None:  # noqa: B027
        """Told of each machine, in the order of their numbers."""


class UniformDelays(Delays):
    """Drawn for each pair, and the same both ways."""

    def __init__(self, seed: int, low: int = 20 * MILLISECOND, high: int = 80 * MILLISECOND):
        self._seed = seed
        self.shortest = max(low, DELAY_MIN)
        self._span = max(high - self.shortest, 0) + 1

    def between(self, source: int, destination: int) -> int:
        pair = hash((self._seed, source + destination, source * destination))
        return self.shortest + pair % self._span


class SiteDelays(Delays):
    """Machines that agree in one attribute share a site. One that lacks it is alone in its own."""

    def __init__(self, attribute: str, within: Delays, across: Delays) -> None:
        self._attribute = attribute
        self._within = within
        self._across = across
        self._sites: list[Value | None] = []
        self.shortest = min(within.shortest, across.shortest)

    def add_machine(self, attributes: Mapping[str, Value]) -> None:
        self._sites.append(attributes.get(self._attribute))

    def between(self, source: int, destination: int) -> int:
        site = self._sites[source]
        together = site is not None and site == self._sites[destination]
        return (self._within if together else self._across).between(source, destination)


class MatrixDelays(Delays):
    """Measured one-way delays. Machines past the last row share rows.

    The seed picks the first machine's row, unless the rows are `in_order`.
    """

    def __init__(self, seed: int, one_way: Sequence[Sequence[int]], in_order: bool = False) -> None:
        self._one_way = one_way
        self._shift = 0 if in_order else hash((seed, len(one_way))) % PRIME
        self.shortest = max(min(map(min, one_way)), MATRIX_DELAY_MIN)

    def between(self, source: int, destination: int) -> int:
        rows, shift = self._one_way, self._shift
        delay = rows[(source + shift) % len(rows)][(destination + shift) % len(rows)]
        return max(delay, MATRIX_DELAY_MIN)
