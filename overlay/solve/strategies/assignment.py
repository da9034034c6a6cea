"""Finds in a flat model an assignment of items to bins under capacities.

What is described is a relaxation, so long as `faithful`: every solution of the model is a solution
of the Problem, and costs at least `base_cost` more. Capacities are the loads' upper bounds, however
they were written. A bin's cost is found by supposing that it holds something, and propagating.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from overlay.solve.flat.domains import Domains, Shape
from overlay.solve.flat.effort import Effort
from overlay.solve.flat.linear import Term, bare, summands
from overlay.solve.flat.model import BINS_MAX, Flat, Relation, Tally
from overlay.solve.flat.propagate import PROBE_ROW_MAX, Propagator
from overlay.solve.packing import Bin, Item, Problem
from overlay.solve.strategies import patterns

DIMENSIONS_MAX = 64
PROBES_MAX = 4
"""The most propagations that are spent on finding one bin's cost."""
AMOUNT_MAX = 2**62
DEFINITIONS_MAX = 16
"""The most variables of the objective that are replaced by their definitions."""


class Assignment:
    """`items` and `bins` are the variable and the value behind each copy in the problem."""

    def __init__(self, flat: Flat, tallies: list[Tally], groups: list[list[Term]]) -> None:
        self._flat = flat
        self._domains = domains = flat.domains
        members = [term for group in groups for term in group]
        selectors = [*(item for tally in tallies for item in tally.weights), *map(bare, members)]
        free = [v for v in dict.fromkeys(selectors) if v is not None and not domains.fixed(v)]
        examples = {domains.shape(item): item for item in free}
        self._ranges = {shape: domains.values(item) for shape, item in examples.items()}
        values = sorted(set[int]().union(*self._ranges.values()))

        dimensions = [_Dimension(tally, domains) for tally in tallies]
        dimensions = [dimension for dimension in dimensions if dimension.usable]
        self.base_cost, costs = self._costs(dimensions, free, values)
        # `bin <= top; minimize top` gives no bin a cost of its own, yet wants few bins.
        self.guessed = len(summands(flat.objective)) == 1 and not any(costs.values())
        self.priced = self.guessed or any(costs.values())
        self._plan: patterns.Plan | None = None
        binding = [d for d in dimensions if any(d.room(value) < d.demand for value in values)]
        self.faithful = all(dimension.faithful for dimension in binding)
        self.overfull = any(
            dimension.faithful and sum(map(dimension.room, values)) < dimension.demand
            for dimension in binding
        )

        memberships: dict[int | None, list[int]] = defaultdict(list)
        taken: dict[int, frozenset[int]] = {}
        for number, group in enumerate(groups):
            taken[number] = frozenset(term for term in group if isinstance(term, int))
            self.overfull |= len(group) - len(taken[number]) > len(values)
            for term in group:
                memberships[bare(term)].append(number)
        kinds: dict[tuple[tuple[int, ...], Shape, tuple[int, ...]], list[int]] = defaultdict(list)
        for item in free:
            size = tuple(dimension.sizes.get(item, 0) for dimension in binding) or (0,)
            kinds[size, domains.shape(item), tuple(memberships[item])].append(item)
        kinds = dict(sorted(kinds.items(), key=lambda kind: -sum(kind[0][0])))
        reaches = [
            (shape, frozenset[int]().union(*(taken[number] for number in numbers)))
            for _, shape, numbers in kinds
        ]

        # Bins are alike if they have the same room and cost, and are open to the same items.
        open_to: dict[int, list[int]] = defaultdict(list)
        reach_numbers = {reach: number for number, reach in enumerate(dict.fromkeys(reaches))}
        for (shape, barred), number in reach_numbers.items():
            for value in self._ranges[shape]:
                if value not in barred:
                    open_to[value].append(number)
        sorts: dict[tuple[tuple[int, ...], int, tuple[int, ...]], list[int]] = defaultdict(list)
        for value in values:
            room = tuple(dimension.room(value) for dimension in binding) or (0,)
            sorts[room, costs.get(value, 0) + self.guessed, tuple(open_to[value])].append(value)
        allowed: list[list[int]] = [[] for _ in reach_numbers]
        for sort, (_, _, numbers) in enumerate(sorts):
            for number in numbers:
                allowed[number].append(sort)
        admitted = [None if len(each) == len(sorts) else frozenset(each) for each in allowed]

        apart: list[list[int]] = [[] for _ in groups]
        for kind, (_, _, numbers) in enumerate(kinds):
            for number in numbers:
                apart[number].append(kind)
        self.items = [item for copies in kinds.values() for item in copies]
        self.bins = [value for copies in sorts.values() for value in copies]
        self._sorts = list(sorts.values())
        self.problem = Problem(
            [
                Item(size, len(copies), admitted[reach_numbers[reach]])
                for ((size, _, _), copies), reach in zip(kinds.items(), reaches, strict=True)
            ],
            [Bin(room, len(copies), cost) for (room, cost, _), copies in sorts.items()],
            apart,
        )

    def plan(self, effort: Effort) -> patterns.Plan:
        self._plan = self._plan or patterns.plan(self.problem, effort)
        return self._plan

    def copies_of(self, bins: dict[int, int]) -> list[int | None]:
        copy = {value: number for number, value in enumerate(self.bins)}
        return [copy.get(bins[item]) if item in bins else None for item in self.items]

    def values_of(self, copies: Sequence[int], compact: bool) -> dict[int, int]:
        """If compact, the first of like bins are used, as symmetry-breaking constraints want."""
        bins = [self.bins[copy] for copy in copies]
        if compact:
            used = set(bins)
            renamed = {
                old: new
                for alike in self._sorts
                for old, new in zip((p for p in alike if p in used), alike, strict=False)
            }
            bins = [renamed[bin] for bin in bins]
        return dict(zip(self.items, bins, strict=True))

    def _costs(
        self, dimensions: list["_Dimension"], items: list[int], values: list[int]
    ) -> tuple[float, dict[int, int]]:
        """A bound on the objective, and how far it rises with each bin that is used."""
        domains = self._domains
        objective = domains.simplify(_expanded_objective(self._flat))
        base, weights = domains.span(objective)[0], dict(summands(objective))
        counting = [dimension for dimension in dimensions if dimension.faithful]
        marks = {
            frozenset(i for i, d in enumerate(counting) if d.sizes.get(item)) for item in items
        }
        least = [mark for mark in marks if not any(other < mark for other in marks)]
        if len(least) > PROBES_MAX:
            # Too many to probe. Weaken them to the dimensions that every item has, or else to one
            # each.
            shared = least[0].intersection(*least)
            least = [shared] if shared else [frozenset([i]) for i in least[0].union(*least)]
        if not weights or base == -math.inf:
            return base, {}
        propagator = Propagator(self._flat, domains, PROBE_ROW_MAX)
        costs: dict[int, int] = {}
        charged: set[int] = set()
        for value in values:
            rises = []
            touched: set[int] = set()
            for mark in least:
                floors = dict(floor for i in sorted(mark) for floor in counting[i].occupied(value))
                if (bounds := propagator.probe(floors)) is not None:
                    moved = {
                        v: weights[v]
                        * (low - domains.low[v] if weights[v] > 0 else high - domains.high[v])
                        for v, (low, high) in bounds.items()
                        if v in weights and v not in charged
                    }
                    rises.append(sum(moved.values()))
                    touched.update(v for v, rise in moved.items() if rise)
            costs[value] = int(min(*rises, AMOUNT_MAX // len(values))) if rises else 0
            charged |= touched
        return base, costs


class _Dimension:
    """A tally as sizes of the items still to place, and the room that is left for them."""

    def __init__(self, tally: Tally, domains: Domains) -> None:
        self._loads, self._domains = tally.loads, domains
        self._settled: dict[float, int] = defaultdict(int)
        self.sizes: dict[int, int] = {}
        self.faithful = True
        for item, weight in tally.weights.items():
            low = domains.span(weight)[0]
            self.faithful &= low >= 0
            if domains.fixed(item):
                self._settled[domains.low[item]] += int(max(low, 0))
            else:
                self.sizes[item] = int(max(low, 0))
        self.demand = sum(self.sizes.values())
        self.usable = self.demand < AMOUNT_MAX

    def room(self, bin: int) -> int:
        most = self._domains.high[self._loads[bin]] if bin in self._loads else math.inf
        return int(max(0, min(most - self._settled.get(bin, 0), self.demand)))

    def occupied(self, bin: int) -> Iterator[tuple[int, float]]:
        """The floor under its load once the bin takes one more item that has a size."""
        if bin in self._loads:
            yield self._loads[bin], self._settled.get(bin, 0) + 1


def _expanded_objective(flat: Flat) -> Term:
    """Sees through `var n as int; n == count(...); minimize n`."""
    objective = flat.objective
    sums = [
        row.term
        for row in flat.rows
        if row.relation is Relation.EQUAL and row.when == 1 and len(summands(row.term)) > 2
    ]
    for _ in range(DEFINITIONS_MAX):
        if len(weights := dict(summands(objective))) > DEFINITIONS_MAX:
            break
        definitions = (
            (term, weights[variable] * weight)
            for term in sums
            for variable, weight in summands(term)
            if variable in weights and abs(weight) == 1 and flat.domains.size(variable) > 2
        )
        if not (found := next(definitions, None)):
            break
        sums.remove(found[0])
        objective -= found[0] * found[1]
    return objective


def find(flat: Flat) -> Assignment | None:
    """The model's largest assignment, if it has one."""
    domains = flat.domains
    groups = [list(map(domains.simplify, group)) for group in flat.split_distinct()[0]]
    families = [set(tally.weights) for tally in flat.tallies]
    families += ({v for term in group for v, _ in summands(term)} for group in groups)
    families = [{item for item in family if not domains.fixed(item)} for family in families]
    # What is read through a reference, such as a host's rack, follows if that is placed too.
    placed = set[int]().union(*families)
    derived = {pick.target for pick in flat.picks if pick.selector in placed}
    families = [family if derived.isdisjoint(family) else set() for family in families]
    if not any(families):
        return None
    largest = max(families, key=lambda f: len(f) * min(BINS_MAX, domains.size(min(f))) if f else 0)
    # An object's index and an integer are different bins even if equal, so never mix the two.
    items = largest | flat.references if largest <= flat.references else largest
    chosen = [bool(family) and family <= items for family in families]
    tallies = [tally for tally, wanted in zip(flat.tallies, chosen, strict=False) if wanted]
    groups = [g for g, wanted in zip(groups, chosen[len(flat.tallies) :], strict=True) if wanted]
    shapes = {domains.shape(item): item for item in items}
    if len(tallies) > DIMENSIONS_MAX or sum(map(domains.size, shapes.values())) > BINS_MAX:
        return None
    return Assignment(flat, tallies, groups)
