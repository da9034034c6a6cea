"""Sparse networks, in which a machine is linked to a few others only."""

from collections.abc import Callable, Iterable, Iterator
from random import Random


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
