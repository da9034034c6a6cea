"""Solves an assignment with few kinds of item exactly, by counting bins as well as items.

A pattern is a way to fill a bin so that nothing more fits. Deciding how many bins follow each
pattern takes a few variables however many bins there are, and has no symmetry left to search.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from overlay.solve.cpsat import solver as cpsat
from overlay.solve.flat.domains import Domains
from overlay.solve.flat.effort import Effort, Result
from overlay.solve.flat.linear import of, total
from overlay.solve.flat.model import Flat, Relation, Row
from overlay.solve.packing import Problem

KINDS_MAX = 12
STEPS_MAX = 150_000
PATTERNS_MAX = 5_000

Pattern = tuple[int, ...]


class Plan(Struct, frozen=True):
    bound: float = 0
    """On the problem's cost; infinite if it has no solution."""
    copies: list[int] | None = None
    """An assignment, as the packing module gives them."""


class _TooMany(Exception):
    pass


def plan(problem: Problem, effort: Effort) -> Plan:
    """Empty if the patterns are too many. Quickest with the smallest kind of item last."""
    if len(problem.items) > KINDS_MAX:
        return Plan()
    try:
        alike = _Filler(problem).sort_bins()
    except _TooMany:
        return Plan()
    if sum(len(patterns) for patterns, _ in alike) > PATTERNS_MAX:
        return Plan()
    flat = Flat(Domains())
    uses: list[tuple[int, Pattern, int, list[int]]] = []
    for (patterns, cost), bins in alike.items():
        counts = [flat.domains.add(0, len(bins)) for _ in patterns]
        flat.rows.append(Row(total(map(of, counts)) - len(bins), Relation.AT_MOST))
        uses += ((count, p, cost, bins) for count, p in zip(counts, patterns, strict=True))
    for kind, item in enumerate(problem.items):
        held = total(of(count) * pattern[kind] for count, pattern, _, _ in uses)
        flat.rows.append(Row(item.count - held, Relation.AT_MOST))
    flat.objective = total(of(count) * cost for count, _, cost, _ in uses)
    result = cpsat.run(flat, effort.silent(), Result(), brief=True)
    if result.values is None:
        return Plan(max(0, result.bound))
    slots: list[list[int]] = [[] for _ in problem.items]
    for count, pattern, _, bins in uses:
        for _ in range(result.values[count]):
            bin = bins.pop(0)
            for kind, number in enumerate(pattern):
                slots[kind] += [bin] * number
    taken = (each[: item.count] for each, item in zip(slots, problem.items, strict=True))
    return Plan(result.bound, [bin for bins in taken for bin in bins])


class _Filler:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._steps = 0
        self._sizes = [
            (*item.size, *(int(kind in group) for group in problem.apart))
            for kind, item in enumerate(problem.items)
        ]

    def sort_bins(self) -> dict[tuple[tuple[Pattern, ...], int], list[int]]:
        """The copies of bins, by their patterns and cost."""
        problem = self._problem
        alike: dict[tuple[tuple[Pattern, ...], int], list[int]] = defaultdict(list)
        start = 0
        for sort, bin in enumerate(problem.bins):
            limits = [i.count * (i.allowed is None or sort in i.allowed) for i in problem.items]
            room = (*bin.capacity, *(1 for _ in problem.apart))
            patterns = tuple(self._fill((), room, limits))
            alike[patterns, bin.cost] += range(start, start + bin.count)
            start += bin.count
        return alike

    def _fitting(self, kind: int, room: Sequence[int]) -> float:
        pairs = zip(room, self._sizes[kind], strict=True)
        return min((left // size for left, size in pairs if size), default=math.inf)

    def _fill(self, chosen: Pattern, room: Sequence[int], limits: list[int]) -> Iterator[Pattern]:
        self._steps += 1
        if self._steps > STEPS_MAX:
            raise _TooMany
        kind = len(chosen)
        if kind == len(limits):
            if not any(n < limits[k] and self._fitting(k, room) for k, n in enumerate(chosen)):
                yield chosen
            return
        most = int(min(limits[kind], self._fitting(kind, room)))
        for number in range(most if kind == len(limits) - 1 else 0, most + 1):
            left = [r - number * size for r, size in zip(room, self._sizes[kind], strict=True)]
            yield from self._fill((*chosen, number), left, limits)
