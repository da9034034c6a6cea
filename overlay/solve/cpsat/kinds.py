"""Sorts items, the variables that tallies count or groups keep apart, into kinds.

Items of one kind have the same domain, the same weight in every tally, row and objective, and the
same groups, and nothing else mentions them. So any permutation of their bins is also a solution,
of the same cost, and it is enough to decide how many of the kind are at each bin.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from msgspec import Struct

from overlay.solve.flat.linear import Term, of, summands, variables
from overlay.solve.flat.model import Flat

SUMMANDS_PER_CELL = 5
GROUP_SAVING_MIN = 3
"""An all-different of items in no tally is counted only if its kinds are this large, on average."""


class Kind(Struct, eq=False):
    items: list[int]
    bins: Sequence[int]
    """The bins for which it has a count variable."""
    named: bool
    """Whether it is one item that must also be a variable of CP-SAT."""
    summed: bool
    """Whether rows or the objective use the sum of its items."""
    counts: dict[int, int] = {}


class Sorting:
    def __init__(self, flat: Flat, cells_max: int) -> None:
        self._flat = flat
        self.apart, self.different = flat.split_distinct()
        self._sort()
        tallied = set[int]().union(*(tally.weights for tally in flat.tallies))
        crowded = self.cells() > cells_max
        counted: list[tuple[Term, ...]] = []
        for group in self.apart:
            items = list(variables(group))
            kinds = {self.kind_of.get(item) for item in items}
            saving = len(items) >= GROUP_SAVING_MIN * len(kinds) and not crowded
            worthwhile = saving or not tallied.isdisjoint(items)
            (counted if worthwhile else self.different).append(group)
        if len(counted) < len(self.apart):
            self.apart = counted
            self._sort()

    def _sort(self) -> None:
        flat, domains = self._flat, self._flat.domains
        traits: dict[int, list[Hashable]] = defaultdict(list)
        for tally in flat.tallies:
            for item, weight in tally.weights.items():
                if not domains.fixed(item):
                    weight = domains.simplify(weight)
                    traits[item].append((tally, weight if isinstance(weight, int) else of(item)))
        grouped = set()
        for number, group in enumerate(self.apart):
            for item in variables(map(domains.simplify, group)):
                traits[item].append(number)
                grouped.add(item)
        summed = set()
        for number, term in enumerate([flat.objective, *(row.term for row in flat.rows)]):
            for item, weight in summands(term):
                if item in traits:
                    traits[item].append((number, weight))
                    summed.add(item)
        named = flat.singled_out().union(*map(variables, self.different))
        counted = dict.fromkeys(bin for tally in flat.tallies for bin in tally.loads)
        kinds: dict[Hashable, Kind] = {}
        for item, marks in traits.items():
            sparse = item not in grouped and domains.size(item) > len(counted) + 1
            alone = sparse or item in named
            key = item if alone else (domains.shape(item), *marks)
            if key not in kinds:
                if sparse:
                    bins: Sequence[int] = [p for p in counted if domains.allows(item, p)]
                else:
                    bins = domains.values(item)
                kinds[key] = Kind([], bins, alone, item in summed)
            kinds[key].items.append(item)
        self.kinds = list(kinds.values())
        for kind in self.kinds:
            if kind.summed and len(kind.items) == 1:
                kind.named = True
        self.kind_of = {item: kind for kind in self.kinds for item in kind.items}

    def is_counted(self, item: int) -> bool:
        """Whether it has a count at every bin that it can take."""
        kind = self.kind_of.get(item)
        return kind is not None and len(kind.bins) == self._flat.domains.size(item)

    def cells(self) -> int:
        """The size of the encoding, in pairs of a kind and a bin."""
        domains, flat = self._flat.domains, self._flat
        cells: float = sum(len(kind.bins) for kind in self.kinds)
        for tally in flat.tallies:
            weights = {self.kind_of.get(item): w for item, w in tally.weights.items()}
            for kind, weight in weights.items():
                if kind:
                    each = 2 if summands(domains.simplify(weight)) else 1 / SUMMANDS_PER_CELL
                    cells += each * min(len(kind.bins), len(tally.loads))
        for pick in flat.picks:
            span = domains.high[pick.selector] - domains.low[pick.selector]
            cells += (domains.size(pick.selector) if self.is_counted(pick.selector) else span) / 2
        return int(cells)
