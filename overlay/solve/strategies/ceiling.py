"""For an objective that sets the capacities, as in `load <= peak; minimize peak`.

No bin has a cost of its own, and nothing binds until the objective is capped. So caps are tried:
those that leave the items no room give a bound, and those just above it are worth packing.
"""

import math
from collections.abc import Iterator

from msgspec import structs

from overlay.solve.flat.effort import Effort
from overlay.solve.flat.linear import summands
from overlay.solve.flat.model import Flat
from overlay.solve.flat.propagate import propagated
from overlay.solve.strategies import assignment
from overlay.solve.strategies.assignment import Assignment

DOUBLINGS_MAX = 40


def floor(flat: Flat, bound: float, effort: Effort) -> float:
    """Raises a bound to the least cost at which the items have room, by doubling and halving."""
    if len(summands(flat.objective)) != 1 or abs(bound) == math.inf:
        return bound
    low = high = int(bound)
    for high in _rising(low):
        if effort.spent() or _capped(flat, high):
            break
        low = high + 1
    while low < high and not effort.spent():
        middle = (low + high) // 2
        low, high = (low, middle) if _capped(flat, middle) else (middle + 1, high)
    return low


def tighter(flat: Flat, found: Assignment, bound: float) -> Iterator[tuple[Flat, Assignment]]:
    """The model under looser and looser caps, so long as they narrow its assignment."""
    if len(summands(flat.objective)) != 1 or abs(bound) == math.inf:
        return
    for cost in _rising(int(bound)):
        narrower, within = _capped(flat, cost) or (flat, None)
        if not within or _room(within) == _room(found):
            return
        yield narrower, within


def _rising(least: int) -> Iterator[int]:
    return (least + 2**doublings - 1 for doublings in range(DOUBLINGS_MAX))


def _capped(flat: Flat, cost: int) -> tuple[Flat, Assignment | None] | None:
    """The model with its objective capped, or None if that is seen to have no solution."""
    if not (narrower := propagated(flat.capped(flat.objective, cost))):
        return None
    found = assignment.find(structs.replace(narrower, objective=0))
    return None if found and found.overfull else (narrower, found)


def _room(found: Assignment) -> int:
    return sum(sum(bin.capacity) * bin.count for bin in found.problem.bins)
