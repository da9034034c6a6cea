"""The fewest changes to a previous configuration.

Most of it can usually stay. So first a small relaxation finds the most that could, and if the model
has a solution in which just that stays, it is the best. Only otherwise is everything searched.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, structs

from overlay.solve.compiler.store import Store, number
from overlay.solve.flat.domains import Contradiction
from overlay.solve.flat.effort import Effort, Result, TooLarge
from overlay.solve.flat.linear import Term, bare, total, value_of
from overlay.solve.flat.model import Flat, Relation, Row
from overlay.solve.flat.propagate import revise
from overlay.solve.language.world import Class, Configuration
from overlay.solve.strategies import widen

GUESS_SHARE = 0.5
"""Of the time that is left."""


class Changes(Struct):
    """A group of variables that had a value in the previous solution."""

    kept: list[Term] = []
    """For each, a 0..1 term that says whether it still has that value."""
    stays: dict[int, tuple[int, Term]] = {}
    """By the flat variable of each scalar: its previous value, and its term in `kept`."""

    def count(self) -> Term:
        return len(self.kept) - total(self.kept)


def measure(store: Store, previous: Configuration) -> list[Changes]:
    """Two groups, in the order of their priority: the references, and the other variables."""
    moves, others = Changes(), Changes()
    for variable in sorted(previous, key=lambda variable: variable.index):
        changes = moves if isinstance(variable.type, Class) else others
        changes.kept.append(store.kept(variable))
        if not isinstance(before := previous[variable], frozenset):
            changes.stays[store.name(variable)] = number(before), changes.kept[-1]
    return [moves, others]


def minimise(flat: Flat, changes: Changes, effort: Effort, best: Result) -> Result:
    """The flat model is propagated, and its objective is the count of the changes."""
    share = effort.within(effort.left_s() * GUESS_SHARE).silent()
    hope = widen.minimise(_relaxation(flat, changes), share, Result())
    best = best.with_bound(hope.bound)
    if hope.values is not None and not best.proved:
        staying = [kept for kept in changes.kept if value_of(kept, hope.values)]
        if (values := keeping(flat, staying, effort)) is not None:
            best = best.with_solution(Result(values, value_of(flat.objective, values)))
    return best if best.proved else widen.minimise(flat, effort, best)


def keeping(flat: Flat, kept: Iterable[Term], effort: Effort) -> list[int] | None:
    """Any solution that keeps all of these that are not already known to change."""
    guess = structs.replace(flat.copy(), objective=0)
    share = effort.within(effort.left_s() * GUESS_SHARE).silent()
    try:
        for each in kept:
            if flat.domains.span(each) == (0, 1):
                revise(Row(1 - each, Relation.AT_MOST), guess.domains, guess.domains.narrow)
        return widen.minimise(guess, share, Result()).values
    except (Contradiction, TooLarge):
        return None


def _relaxation(flat: Flat, changes: Changes) -> Flat:
    """A relaxed model: the items that stay must fit their bins, and obey their all-differents."""
    domains = flat.domains
    rows: list[Row] = []
    for tally in flat.tallies:
        staying: dict[float, list[Term]] = defaultdict(list)
        least = {item: domains.span(weight)[0] for item, weight in tally.weights.items()}
        if min(least.values()) < 0:
            continue
        for item, size in least.items():
            if domains.fixed(item):
                staying[domains.low[item]].append(int(size))
            elif item in changes.stays:
                bin, kept = changes.stays[item]
                staying[bin].append(kept * int(size))
        for bin, load in tally.loads.items():
            if bin in staying and domains.high[load] < math.inf:
                rows.append(Row(total(staying[bin]) - int(domains.high[load]), Relation.AT_MOST))
    for group in flat.distinct:
        staying = defaultdict(list)
        for member in map(bare, group):
            if member is not None and member in changes.stays:
                bin, kept = changes.stays[member]
                staying[bin].append(kept)
        rows += (Row(total(together) - 1, Relation.AT_MOST) for together in staying.values())
    return Flat(domains, rows=rows, objective=flat.objective)
