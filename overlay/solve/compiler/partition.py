"""Finds, among sets that were unrolled, the elements that must each be in exactly one.

`holdings.py` spares the unrolling where the syntax shows this of a whole class. Here it may hold of
only some objects, or depend on constants, as in `count(...) == v.replicas`. Such an element gets a
selector that names its set, and sums over a set become loads of tallies, which can be packed and
counted. A membership that is still read is tied to the selector.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from overlay.solve.flat.linear import Term, constant, of, summands, total, variables
from overlay.solve.flat.model import Flat, Relation, Row, Tally


class Partition(Struct):
    flat: Flat
    choices: dict[int, tuple[int, int]] = {}
    """For each membership that was replaced, the selector and the bin that make it true."""
    tallies: dict[tuple[tuple[int, int], ...], Tally] = {}

    def rewrite(self, holders: dict[int, int], aims: Sequence[Term]) -> None:
        """Changes the flat model in place. `holders` numbers the set of each membership."""
        flat = self.flat
        rows = [row for row in flat.rows if not self._select(row, holders)]
        if not self.choices:
            return
        flat.rows = [Row(self._with_loads(row.term), row.relation, row.when) for row in rows]
        flat.tallies += self.tallies.values()
        read = flat.constrained().union(variables(aims), *map(variables, flat.distinct))
        read.update(*(tally.weights for tally in flat.tallies))
        for membership, (selector, bin) in self.choices.items():
            if membership in read:
                flat.rows.append(Row(of(selector) - bin, Relation.EQUAL, of(membership)))
                flat.rows.append(Row(of(selector) - bin, Relation.UNEQUAL, 1 - of(membership)))

    def restore(self, values: list[int]) -> list[int]:
        """The solution, with its memberships."""
        values = values.copy()
        for membership, (selector, bin) in self.choices.items():
            values[membership] = int(values[selector] == bin)
        return values

    def _select(self, row: Row, holders: dict[int, int]) -> bool:
        """Whether the row says "exactly one", and so is replaced by a selector."""
        domains, term = self.flat.domains, self.flat.domains.simplify(row.term)
        if row.relation is not Relation.EQUAL or row.when != 1 or abs(constant(term)) != 1:
            return False
        bins = {
            holders[variable]: variable
            for variable, weight in summands(term)
            if weight == -constant(term) and variable in holders and variable not in self.choices
        }
        if not bins or len(bins) < len(summands(term)):
            return False
        selector = domains.add(min(bins), max(bins))
        domains.restrict(selector, frozenset(bins))
        self.choices.update((variable, (selector, bin)) for bin, variable in bins.items())
        return True

    def _with_loads(self, term: Term) -> Term:
        parts: list[Term] = [constant(term)]
        sums: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for variable, weight in summands(term):
            if variable in self.choices:
                sums[self.choices[variable][1]].append((variable, weight))
            else:
                parts.append(of(variable) * weight)
        for bin, entries in sums.items():
            if len(entries) == 1:
                parts += (of(variable) * weight for variable, weight in entries)
                continue
            sign = 1 if entries[0][1] > 0 else -1
            weights = tuple((self.choices[v][0], weight * sign) for v, weight in entries)
            tally = self.tallies.setdefault(weights, Tally(dict(weights), {}))
            if bin not in tally.loads:
                least, most = (sum(edge(w, 0) for _, w in weights) for edge in (min, max))
                tally.loads[bin] = self.flat.domains.add(least, most)
            parts.append(of(tally.loads[bin]) * sign)
        return total(parts)
