"""The values that each variable can still take. A bound is an int, or an infinity."""

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

from overlay.solve.flat.linear import Linear, Term

BOUND_MAX = 2**128
"""A bound beyond this is forgotten, which is sound and keeps ints comparable with infinities."""

Shape: TypeAlias = tuple[float, float, frozenset[int] | None]
"""A domain in a hashable form."""


class Contradiction(Exception):
    """The constraints so far have no solution."""


class Domains:
    def __init__(self) -> None:
        self.low: list[float] = []
        self.high: list[float] = []
        # The values of domains that have holes. Each set holds both bounds, and may be shared.
        self.among: dict[int, frozenset[int]] = {}

    def copy(self) -> "Domains":
        twin = Domains()
        twin.low, twin.high, twin.among = self.low.copy(), self.high.copy(), self.among.copy()
        return twin

    def add(self, low: float, high: float) -> int:
        if low > high:
            raise Contradiction
        self.low.append(low if abs(low) < BOUND_MAX else -math.inf)
        self.high.append(high if abs(high) < BOUND_MAX else math.inf)
        return len(self.low) - 1

    def narrow(self, variable: int, low: float, high: float) -> bool:
        """Tightens a variable's bounds, and says whether that removed a value."""
        old_low, old_high = self.low[variable], self.high[variable]
        if low > old_high or high < old_low or low > high:
            raise Contradiction
        low = low if low > old_low and abs(low) < BOUND_MAX else old_low
        high = high if high < old_high and abs(high) < BOUND_MAX else old_high
        if low == old_low and high == old_high:
            return False
        among = self.among.get(variable)
        if among and not (low in among and high in among):
            low, high, _ = _within((low, high, None), among)
        self.low[variable], self.high[variable] = low, high
        return True

    def restrict(self, variable: int, allowed: frozenset[int]) -> None:
        shape = _within(self.shape(variable), allowed)
        self.low[variable], self.high[variable], self.among[variable] = shape

    def fixed(self, variable: int) -> bool:
        return self.low[variable] == self.high[variable]

    def allows(self, variable: int, value: int) -> bool:
        among = self.among.get(variable)
        return self.low[variable] <= value <= self.high[variable] and (not among or value in among)

    def shape(self, variable: int) -> Shape:
        return self.low[variable], self.high[variable], self.among.get(variable)

    def values(self, variable: int) -> Sequence[int]:
        """In rising order. The domain must be finite."""
        return _values(self.shape(variable))

    def size(self, variable: int) -> float:
        if variable in self.among:
            return len(self.values(variable))
        return self.high[variable] - self.low[variable] + 1

    def nearest_zero(self, variable: int) -> int:
        if variable in self.among and not self.fixed(variable):
            return min(self.values(variable), key=abs)
        return int(min(max(0, self.low[variable]), self.high[variable]))

    def span(self, term: Term) -> tuple[float, float]:
        if isinstance(term, int):
            return term, term
        low: float = term.constant
        high = low
        for variable, weight in term.summands:
            least, most = weight * self.low[variable], weight * self.high[variable]
            if weight < 0:
                least, most = most, least
            low, high = low + least, high + most
        return low, high

    def simplify(self, term: Term) -> Term:
        """With constants for the variables that have one value left."""
        if isinstance(term, int):
            return term
        offset, free = term.constant, []
        for variable, weight in term.summands:
            if self.low[variable] == self.high[variable]:
                offset += weight * int(self.low[variable])
            else:
                free.append((variable, weight))
        if len(free) == len(term.summands):
            return term
        return Linear(tuple(free), offset) if free else offset


@functools.lru_cache(maxsize=256)
def _within(shape: Shape, allowed: frozenset[int]) -> tuple[int, int, frozenset[int]]:
    low, high, among = shape
    left = frozenset(v for v in (allowed & among if among else allowed) if low <= v <= high)
    if not left:
        raise Contradiction
    same = [each for each in (among, allowed) if each and len(each) == len(left)]
    return min(left), max(left), same[0] if same else left


@functools.lru_cache(maxsize=256)
def _values(shape: Shape) -> Sequence[int]:
    low, high, among = shape
    if among:
        return sorted(value for value in among if low <= value <= high)
    return range(int(low), int(high) + 1)
