"""Rearranges a packing to meet constraints of which it knew nothing, such as "in unlike racks".

Items are fixed one by one, and each choice is propagated; an item whose bin leads to a
contradiction moves, or changes places with a later one. No choice is taken back, and propagation
sees only short constraints, so the outcome is a candidate for CP-SAT to check.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from overlay.solve.flat.domains import Contradiction
from overlay.solve.flat.effort import Effort
from overlay.solve.flat.linear import Term, summands
from overlay.solve.flat.model import Flat, Pick, Table, Tally
from overlay.solve.flat.propagate import PROBE_VISITS_MAX, VISITS_MAX, Propagator
from overlay.solve.packing import Draft
from overlay.solve.strategies.assignment import Assignment

ATTEMPTS_MAX = 4
"""Items that found no bin in one attempt go first in the next."""
STUCK_MAX = 64
ROW_MAX = 128


def rearranged(
    flat: Flat, found: Assignment, bins: dict[int, int], effort: Effort
) -> dict[int, int] | None:
    """The cheapest of a few attempts, unless in each some item found no bin."""
    problem, constrained = found.problem, flat.constrained()
    copies = [copy for copy in found.copies_of(bins) if copy is not None]
    order = sorted(range(len(copies)), key=lambda copy: found.items[copy] not in constrained)
    best: list[int] | None = None
    for attempt in range(ATTEMPTS_MAX):
        draft, judge, stuck = Draft(problem, copies, attempt), _Judge(flat, found.bins), []
        for copy in order:
            item = found.items[copy]
            if effort.spent() or not draft.settle(
                copy, partial(judge.accept, item), partial(judge.candidate_bins, item)
            ):
                stuck.append(copy)
                if len(stuck) > STUCK_MAX:
                    break
        if not stuck:
            best = min(filter(None, (best, draft.where.tolist())), key=problem.cost)
        if effort.spent() or (best and problem.cost(best) <= problem.cost(copies)):
            break
        order = list(dict.fromkeys([*stuck, *order]))
    return found.values_of(best, compact=False) if best else None


class _Judge:
    """Accepts or refuses each item's bin, by propagating the choice through the constraints."""

    def __init__(self, flat: Flat, bins: Sequence[int]) -> None:
        self._domains = domains = flat.domains.copy()
        self._propagator = Propagator(flat, domains, ROW_MAX)
        self._bins = bins
        self._column = cache(self._as_column)
        self._picks: dict[int, list[Pick]] = defaultdict(list)
        for pick in flat.picks:
            self._picks[pick.selector].append(pick)
        self._tallies: dict[int, list[tuple[Tally, float]]] = defaultdict(list)
        self._groups: dict[int, list[tuple[int, Term]]] = defaultdict(list)
        # What is fixed so far: the weight on each load, and the terms with each value in a group.
        self._amounts: dict[Hashable, float] = defaultdict(int)
        for tally in flat.tallies:
            least = {item: domains.span(weight)[0] for item, weight in tally.weights.items()}
            for item, weight in least.items() if min(least.values()) >= 0 else ():
                if domains.fixed(item):
                    self._amounts[tally, domains.low[item]] += weight
                else:
                    self._tallies[item].append((tally, weight))
        for number, group in enumerate(flat.distinct):
            for term in map(domains.simplify, group):
                if isinstance(term, int):
                    self._amounts[number, term] = 1
                elif len(summands(term)) == 1:
                    self._groups[term.summands[0][0]].append((number, term))

    def accept(self, item: int, copy: int) -> bool:
        """Fixes the item at that copy of a bin, unless it cannot be there."""
        propagator, bin = self._propagator, self._bins[copy]
        amounts: dict[Hashable, float] = {}
        followed: set[int] = set()
        try:
            propagator.narrow(item, bin, bin)
            narrowed = [item]
            while narrowed:
                woken = propagator.watching(narrowed)
                propagator.run(woken, PROBE_VISITS_MAX + VISITS_MAX * len(woken))
                fixed = [
                    v for v in propagator.trail if v not in followed and self._domains.fixed(v)
                ]
                followed.update(fixed)
                narrowed = [other for v in fixed for other in self._follow(v, amounts)]
        except Contradiction:
            propagator.undo()
            return False
        propagator.trail.clear()
        self._amounts.update(amounts)
        return True

    def _follow(self, variable: int, amounts: dict[Hashable, float]) -> Iterator[int]:
        """The variables that narrow now that this one is fixed."""
        domains, narrow = self._domains, self._propagator.narrow
        value = int(domains.low[variable])

        def add(key: Hashable, amount: float) -> float:
            amounts[key] = amounts.get(key, self._amounts.get(key, 0)) + amount
            return amounts[key]

        for number, term in self._groups.get(variable, ()):
            if add((number, domains.simplify(term)), 1) > 1:
                raise Contradiction
        for pick in self._picks.get(variable, ()):
            if narrow(pick.target, *domains.span(pick.table.entries[value])):
                yield pick.target
        for tally, weight in self._tallies.get(variable, ()):
            load = tally.loads.get(value)
            if load is not None and narrow(load, add((tally, value), weight), math.inf):
                yield load

    def candidate_bins(self, item: int) -> NDArray[np.bool_]:
        """The bins that agree with what is known of the item, and of what is read through it."""
        known = [(item, None), *((pick.target, pick.table) for pick in self._picks.get(item, ()))]
        hopeless = np.zeros(len(self._bins), bool)
        for variable, table in known:
            column = self._column(table)
            hopeless |= column < float(self._domains.low[variable])
            hopeless |= column > float(self._domains.high[variable])
        return ~hopeless

    def _as_column(self, table: Table | None) -> NDArray[np.float64]:
        """The table's constant for each bin, or NaN. With no table, the bin itself."""
        entries = map(table.entries.get, self._bins) if table else self._bins
        return np.array([each if isinstance(each, int) else math.nan for each in entries], float)
