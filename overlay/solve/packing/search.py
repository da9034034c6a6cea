"""Cheaper and cheaper assignments: close bins, crowd their items into the rest, and repair.

The search depends only on the seed; `stop` can cut it short but not change its course.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from overlay.solve.packing.bound import lower_bound
from overlay.solve.packing.greedy import place_what_fits
from overlay.solve.packing.problem import NOWHERE, Arrays, Generator, Ints, Mask, Problem
from overlay.solve.packing.repair import Repair

ATTEMPT_STEPS_PER_ITEM = 10
SETUP_STEPS = 5
WALK_MOVES_PER_STEP = 2
PATIENCE_STEPS_PER_PAIR = 5
"""Patience grows with the pairs of unlike items. With few, an exact solver is the quicker way."""
FIRST_ASSIGNMENT_STEPS_MAX = 5_000
"""The search for a first assignment gives up, as only an exact solver can show that none exists."""
CLOSED_AT_ONCE_MAX = 3


def improve(
    problem: Problem,
    start: Sequence[int] | None,
    *,
    stop: Callable[[], bool] = lambda: False,
    seed: int = 0,
    patience: int | None = None,
) -> Iterator[list[int]]:
    """Yield assignments, each cheaper than the last. With no `start`, first look for any.

    Ends at the lower bound, when `stop` says so, or after `patience` steps without a gain.
    """
    arrays, random = problem.arrays, np.random.default_rng(seed)
    attempt_steps = ATTEMPT_STEPS_PER_ITEM * arrays.item_count
    if patience is None:
        patience = attempt_steps + PATIENCE_STEPS_PER_PAIR * len(set(problem.items)) ** 2
    if start is None:
        repair = Repair(arrays, place_what_fits(arrays), np.ones(arrays.bin_count, bool), random)
        if not repair.run(min(patience, FIRST_ASSIGNMENT_STEPS_MAX), stop):
            return
        start = repair.assignment.tolist()
        yield list(start)

    best, bound = np.array(start, np.int64), lower_bound(problem)
    cost, failures, steps_left = problem.cost(best), 0, patience
    while cost > bound and steps_left > 0 and not stop():
        opened = _cheaper_bins(arrays, best, failures, random)
        repair = Repair(arrays, np.where(opened[best], best, NOWHERE), opened, random)
        if repair.run(min(attempt_steps * (failures + 1), steps_left), stop):
            best = repair.assignment
        else:
            steps_left -= repair.steps + SETUP_STEPS
            _random_walk(arrays, best, WALK_MOVES_PER_STEP * repair.steps, random, stop)
        failures += 1
        if problem.cost(best) < cost:
            cost, failures, steps_left = problem.cost(best), 0, patience
            yield best.tolist()


def _random_walk(
    arrays: Arrays, where: Ints, moves: int, random: Generator, stop: Callable[[], bool]
) -> None:
    """Move items at random among the bins in use, wherever they fit.

    Where a bin holds only an item or two, emptying one takes a chain of such moves. Repair
    misses those, being drawn to the items that nearly fit together.
    """
    free, held = arrays.free(where), np.bincount(where, minlength=arrays.bin_count)
    for item in random.integers(arrays.item_count, size=moves).tolist():
        if stop():
            return
        size = arrays.sizes[:, item]
        fits = (free >= size[:, None]).all(axis=0) & (held > 0) & arrays.open_to(item, where)
        if len(bins := np.flatnonzero(fits)):
            old, where[item] = where[item], bins[random.integers(len(bins))]
            for bin, change in (old, -1), (where[item], 1):
                free[:, bin] -= change * size
                held[bin] += change


def _cheaper_bins(arrays: Arrays, where: Ints, failures: int, random: Generator) -> Mask:
    """Bins that together cost less than those in use.

    The first try drops the bin that does least for its cost, and later ones a few at random.
    Part of the saving is spent on others, so that large bins can replace small or the reverse.
    """
    costs = arrays.costs
    used = np.bincount(where, minlength=arrays.bin_count) > 0
    paid = np.flatnonzero(used & (costs > 0))
    if failures:
        closed = random.permutation(paid)[: random.integers(CLOSED_AT_ONCE_MAX) + 1]
    else:
        load = np.bincount(where, arrays.bulk)
        closed = paid[[np.argmin(load[paid] / costs[paid])]]
    opened: Mask = used | (costs == 0)
    opened[closed] = False
    saved = costs[closed].sum()
    while len(affordable := np.flatnonzero(~opened & (costs < saved))):
        # Draw a price first and then a bin, or a kind with few spare copies would seldom be tried.
        price = random.choice(np.unique(costs[affordable]))
        opened[random.choice(affordable[costs[affordable] == price])] = True
        saved -= price
    return opened
