"""A cost that no assignment can beat. Whatever decides the bound is computed in integers."""

from fractions import Fraction
from math import ceil, gcd

import numpy as np

from overlay.solve.packing.problem import Arrays, Problem


def lower_bound(problem: Problem) -> int:
    arrays = problem.arrays
    step = gcd(*arrays.costs.tolist())
    if not step or not arrays.item_count:
        return 0
    demands = arrays.sizes.sum(axis=1).tolist()
    fewest = max(
        _conflict_clique_size(arrays),
        *map(len, arrays.groups),
        *map(_bins_to_hold, demands, arrays.capacities.tolist()),
        1,
    )
    by_count = int(np.sort(arrays.costs)[:fewest].sum())
    by_volume = (_cost_to_hold(problem, row, demand) for row, demand in enumerate(demands))
    return step * ceil(Fraction(max([by_count, *by_volume]), step))


def _bins_to_hold(demand: int, capacities: list[int]) -> int:
    return int(np.searchsorted(np.cumsum(sorted(capacities, reverse=True)), demand)) + 1


def _cost_to_hold(problem: Problem, dimension: int, demand: int) -> int:
    """A bound from one dimension, by the relaxation in which bins and items may be divided."""
    offers = sorted(
        (Fraction(bin.cost, capacity), capacity * bin.count)
        for bin in problem.bins
        if (capacity := bin.capacity[dimension])
    )
    cost = Fraction(0)
    for price, supply in offers:
        bought = min(demand, supply)
        cost += price * bought
        demand -= bought
    return ceil(cost)


def _conflict_clique_size(arrays: Arrays) -> int:
    """The size of a set of items, found greedily, of which no two can share a bin."""
    largest = arrays.capacities.max(axis=1, keepdims=True)
    candidates, count = np.argsort(-arrays.bulk, kind="stable"), 0
    while len(candidates):
        item, others = candidates[0], candidates[1:]
        too_big = arrays.sizes.take(others, axis=1) > largest - arrays.sizes[:, [item]]
        candidates = others[too_big.any(axis=0) | arrays.rivals(item)[others]]
        count += 1
    return count
