"""The search of a flat model whose domains are finite: by packing first, and then by CP-SAT."""

import contextlib
import math
from collections.abc import Sequence

from overlay.solve import packing
from overlay.solve.cpsat import solver as cpsat
from overlay.solve.flat.domains import Contradiction
from overlay.solve.flat.effort import INFEASIBLE, Effort, Result, TooLarge
from overlay.solve.flat.linear import summands, value_of, variables
from overlay.solve.flat.model import Flat, Relation
from overlay.solve.flat.propagate import propagate, propagated
from overlay.solve.strategies import assignment, ceiling, dive, windows
from overlay.solve.strategies.assignment import Assignment
from overlay.solve.strategies.patterns import Plan

PACKING_SHARE = 0.8
CAP_SHARE = 0.5
"""The share of the remaining time for packing under a cap, and of that for each cap."""
PACKING_ITEMS_MIN = 25
"""With fewer items CP-SAT finds the optimum at once, so local search is skipped."""
WINDOW_WIDTHS = (3, 12, 48)
COMPLETION_GAP_S = 2.0
"""Packings improve in bursts, so CP-SAT is asked to complete one at most this often."""
COMPLETION_S = 3.0
"""Extra time, past the limit, in which to complete the last packing."""


def floor(flat: Flat, found: Assignment | None, known: float, effort: Effort) -> float:
    """A quick bound on the cost of a propagated model, whose domains may be infinite."""
    least = flat.domains.span(flat.objective)[0]
    if not found:
        return least
    if found.overfull:
        return math.inf
    packed: float = 0
    if found.priced and found.faithful and not found.guessed:
        packed = max(packing.lower_bound(found.problem), found.plan(effort).bound)
    return ceiling.floor(flat, max(least, known, found.base_cost + packed), effort)


def minimise(flat: Flat, effort: Effort, best: Result) -> Result:
    """Improves on a solution or a bound. The model is propagated, and is not changed."""
    flat = flat.copy()
    try:
        _minimise_weights(flat)
    except Contradiction:
        return INFEASIBLE
    found = assignment.find(flat)
    best = best.with_bound(floor(flat, found, best.bound, effort))
    effort.report(None, best.bound)
    if found and not best.proved:
        best = _pack_under_cap(flat, found, effort, best)
    if found and not best.proved:
        best = _pack(flat, found, effort, best)
    if best.proved or effort.spent():
        return best
    try:
        return cpsat.run(flat, effort, best)
    except TooLarge as error:
        return best.curtailed(error)


def _minimise_weights(flat: Flat) -> None:
    """Gives its least value to each weight that nothing wants larger, such as a free disk size."""
    domains = flat.domains
    weights = {
        variable
        for tally in flat.tallies
        for weight in tally.weights.values()
        for variable, _ in summands(weight)
        if not domains.fixed(variable)
    }
    if not weights:
        return
    held = flat.operands().union(*map(variables, flat.distinct))
    held.update(*(tally.weights for tally in flat.tallies))
    held.update(*(weights.intersection(tally.loads.values()) for tally in flat.tallies))
    held.update(variable for variable, weight in summands(flat.objective) if weight < 0)
    for row in flat.rows:
        one_sided = row.relation is Relation.AT_MOST
        held.update(v for v, weight in summands(row.term) if weight < 0 or not one_sided)
    for tally in flat.tallies:
        least = sum(min(0, domains.span(weight)[0]) for weight in tally.weights.values())
        settled: dict[float, float] = {}
        for item, weight in tally.weights.items():
            if domains.fixed(item):
                low = max(0, domains.span(weight)[0])
                settled[domains.low[item]] = settled.get(domains.low[item], 0) + low
        wanted = any(
            load in held or load in weights or domains.low[load] > least + settled.get(bin, 0)
            for bin, load in tally.loads.items()
        )
        for weight in tally.weights.values():
            held.update(v for v, factor in summands(weight) if wanted or factor < 0)
    for variable in weights - held:
        domains.narrow(variable, -math.inf, domains.low[variable])
    propagate(flat)


def _pack_under_cap(flat: Flat, found: Assignment, effort: Effort, best: Result) -> Result:
    """Completes the first packing that is found under a cap on the objective."""
    share = effort.within(effort.left_s() * CAP_SHARE)
    for capped, within in ceiling.tighter(flat, found, best.bound):
        step = share.within(share.left_s() * CAP_SHARE)
        plan = within.plan(step)
        copies = plan.copies
        # Skip local search where counting has shown that no packing exists.
        if not copies and plan.bound < math.inf:
            copies = next(packing.improve(within.problem, None, stop=step.spent), None)
        if copies:
            return _complete(capped, within, copies, share, best)
        if share.spent():
            break
    return best


def _pack(flat: Flat, found: Assignment, effort: Effort, best: Result) -> Result:
    problem = found.problem
    previous = found.copies_of(effort.preferred) if effort.preferred else None
    copies = packing.first_fit(problem, previous)
    plan = found.plan(effort) if found.priced or not copies else Plan()
    if plan.bound == math.inf and found.faithful:
        return INFEASIBLE
    candidates = [each for each in (copies, plan.copies) if each]
    copies = min(candidates, key=problem.cost, default=None)
    if copies:
        best = _complete(flat, found, copies, effort, best)
        if best.proved or best.values is None or not found.priced:
            return best
    if len(found.items) < PACKING_ITEMS_MIN or (copies and problem.cost(copies) <= plan.bound):
        return best
    share = effort.within(effort.left_s() * PACKING_SHARE)
    improved = None
    pause = effort.within(COMPLETION_GAP_S)
    for improved in packing.improve(problem, copies, stop=share.spent):
        if pause.spent():
            best = _complete(flat, found, improved, effort, best)
            improved, pause = None, effort.within(COMPLETION_GAP_S)
    return _complete(flat, found, improved, effort, best) if improved else best


def _complete(
    flat: Flat, found: Assignment, copies: Sequence[int], effort: Effort, best: Result
) -> Result:
    """Has CP-SAT check an assignment against the whole model, and decide the rest."""
    bins = found.values_of(copies, compact=not effort.preferred)

    def checked(bins: dict[int, int]) -> Result:
        if not (pinned := propagated(windows.confined(flat, bins, set(), 1))):
            return INFEASIBLE
        return cpsat.run(pinned, effort.grace(COMPLETION_S).silent(), Result(), brief=True)

    result = Result()
    with contextlib.suppress(TooLarge):
        result = checked(bins)
        if result.values is None and (moved := dive.rearranged(flat, found, bins, effort)):
            result = checked(moved)
        if best.values is None and result.values is None:
            result = _repair(flat, bins, len(found.bins), effort.silent())
    if result.cost < best.cost:
        effort.report(int(result.cost), best.bound)
    return best.with_solution(result)


def _repair(flat: Flat, bins: dict[int, int], bin_count: int, effort: Effort) -> Result:
    movable = flat.constrained().intersection(bins)
    for width in WINDOW_WIDTHS:
        if not movable or 2 * width > bin_count or effort.spent():
            break
        confined = windows.confined(flat, bins, movable, width)
        # Any solution will do, and one is far quicker to find than the best.
        confined.objective = 0
        share = effort.within(effort.left_s() * PACKING_SHARE)
        if (values := cpsat.run(confined, share, Result()).values) is not None:
            return Result(values, value_of(flat.objective, values))
    return Result()
