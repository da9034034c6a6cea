"""From a flat model with finite domains to CP-SAT's model, and from its solutions back.

Items are counted by kind, and variables that have one value left are never sent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from overlay.solve.cpsat.kinds import Kind, Sorting
from overlay.solve.flat.effort import Effort, OutOfTime, TooLarge
from overlay.solve.flat.linear import Term, constant, of, summands, total, value_of
from overlay.solve.flat.model import Flat, Pick, Relation, Row, Tally

CELLS_MAX = 400_000
"""Pairs of a kind of item and a bin, and entries of tables. CP-SAT takes about 2 kB for each."""
_INT_MAX = 2**63 - 1


class Overflow(Exception):
    """A number is too large for CP-SAT."""


class Encoding:
    """`text` is a CpModelProto in the text format, which is far quicker to build than by calls."""

    def __init__(self, flat: Flat, hint: Sequence[int] | None, effort: Effort) -> None:
        self._effort = effort
        self._flat = flat
        self._domains = flat.domains.copy()
        self._hint = list(hint) if hint else None
        self._columns: dict[int, int] = {}
        self._lines: list[str] = []
        self._sorting = sorting = Sorting(flat, CELLS_MAX)
        self._kinds, self._kind_of = sorting.kinds, sorting.kind_of
        self.cells = sorting.cells()
        if self.cells > CELLS_MAX:
            raise TooLarge(
                f"its objects differ too much to be counted by kind: {self.cells:,} pairs of an "
                f"object and a choice remain, and the limit is {CELLS_MAX:,}"
            )
        for kind in self._kinds:
            self._count(kind)
        for tally in flat.tallies:
            self._tally(tally)
        for group in sorting.apart:
            self._keep_apart(group)
        for kind in self._kinds:
            if kind.summed and not kind.named:
                self._add_up(kind)
        for row in flat.rows:
            self._row(row)
        for pick in flat.picks:
            self._pick(pick)
        for function in flat.functions:
            target, *operands = function.terms()
            body = f"target{{{self._expression(target)}}} {self._expressions(operands)}"
            self._lines.append(f"constraints{{{function.operation.value}{{{body}}}}}")
        for group in sorting.different:
            self._lines.append(f"constraints{{all_diff{{{self._expressions(group)}}}}}")
        self.objective = self._domains.simplify(flat.objective)
        if summands(self.objective):
            self._lines.append(f"objective{{{self._sum(self.objective)}}}")
        self.text = "\n".join([*map(self._declaration, self._columns), *self._lines])

    def hint(self) -> list[int]:
        """The starting value of each of CP-SAT's variables, in their order; or none at all."""
        return [self._hint[variable] for variable in self._columns] if self._hint else []

    def decode(self, solution: Sequence[int]) -> list[int]:
        values = [self._domains.nearest_zero(v) for v in range(len(self._domains.low))]
        for variable, value in zip(self._columns, solution, strict=True):
            values[variable] = value
        for kind in self._kinds:
            if not kind.named:
                bins = (p for p, count in kind.counts.items() for _ in range(values[count]))
                for item, bin in zip(kind.items, bins, strict=True):
                    values[item] = bin
        return values[: len(self._flat.domains.low)]

    # Items

    def _variable(self, low: float, high: float, hinted: int) -> int:
        if self._hint:
            self._hint.append(hinted)
        return self._domains.add(low, high)

    def _count(self, kind: Kind) -> None:
        hinted = Counter(self._hint[item] for item in kind.items) if self._hint else Counter()
        for bin in kind.bins:
            kind.counts[bin] = self._variable(0, len(kind.items), hinted[bin])
        if kind.named:
            for bin, count in kind.counts.items():
                self._row(Row(of(kind.items[0]) - bin, Relation.EQUAL, of(count)))
                self._row(Row(of(kind.items[0]) - bin, Relation.UNEQUAL, 1 - of(count)))
        whole = self._sorting.is_counted(kind.items[0])
        excess = total(map(of, kind.counts.values())) - len(kind.items)
        self._row(Row(excess, Relation.EQUAL if whole else Relation.AT_MOST))

    def _add_up(self, kind: Kind) -> None:
        """Every row weighs a kind's items alike, so its first item can stand for their sum."""
        first, domains = kind.items[0], self._domains
        amount = total(of(count) * bin for bin, count in kind.counts.items())
        least, most = (len(kind.items) * edge for edge in domains.span(of(first)))
        for item in kind.items:
            domains.low[item] = domains.high[item] = 0
            domains.among.pop(item, None)
        domains.low[first], domains.high[first] = least, most
        if self._hint:
            self._hint[first] = value_of(amount, self._hint)
        self._row(Row(amount - of(first), Relation.EQUAL))

    def _tally(self, tally: Tally) -> None:
        domains = self._domains
        parts: dict[float, list[Term]] = defaultdict(list)
        weights: dict[Kind, Term] = {}
        for item, weight in tally.weights.items():
            if item in self._kind_of:
                weights[self._kind_of[item]] = domains.simplify(weight)
            else:
                parts[domains.low[item]].append(weight)
        for kind, weight in weights.items():
            for bin, count in kind.counts.items():
                if bin in tally.loads:
                    parts[bin].append(self._scaled(count, weight))
        for bin, load in tally.loads.items():
            amount = domains.simplify(total(parts[bin]))
            if isinstance(amount, int) and domains.allows(load, amount):
                domains.narrow(load, amount, amount)
            else:
                self._row(Row(amount - of(load), Relation.EQUAL))

    def _scaled(self, count: int, weight: Term) -> Term:
        if isinstance(weight, int):
            return of(count) * weight
        low, high = self._domains.span(weight)
        hinted = self._hint[count] * value_of(weight, self._hint) if self._hint else 0
        product = of(self._variable(min(low, 0), max(high, 0), hinted))
        self._row(Row(product - weight, Relation.EQUAL, of(count)))
        self._row(Row(product, Relation.EQUAL, 1 - of(count)))
        return product

    def _keep_apart(self, group: Sequence[Term]) -> None:
        present: dict[int, list[Term]] = defaultdict(list)
        kinds: dict[Kind, None] = {}
        for term in map(self._domains.simplify, group):
            if isinstance(term, int):
                present[term].append(1)
            else:
                kinds[self._kind_of[term.summands[0][0]]] = None
        for kind in kinds:
            for bin, count in kind.counts.items():
                present[bin].append(of(count))
        for counts in present.values():
            self._row(Row(total(counts) - 1, Relation.AT_MOST))

    # Constraints, as text

    def _row(self, row: Row) -> None:
        if self._effort.spent():
            raise OutOfTime
        term, when = self._domains.simplify(row.term), self._domains.simplify(row.when)
        if when == 0 or row.relation.decide(*self._domains.span(term)):
            return
        edge = _fitting(-constant(term))
        if row.relation is Relation.UNEQUAL:
            domain = [-_INT_MAX - 1, edge - 1, edge + 1, _INT_MAX]
        else:
            domain = [edge if row.relation is Relation.EQUAL else -_INT_MAX - 1, edge]
        literals = [self._column(v) if sign > 0 else ~self._column(v) for v, sign in summands(when)]
        linear = f"linear{{{self._sum(term)} domain:{domain}}}"
        self._lines.append(f"constraints{{enforcement_literal:{literals} {linear}}}")

    def _pick(self, pick: Pick) -> None:
        low, high = int(self._domains.low[pick.selector]), int(self._domains.high[pick.selector])
        entries = pick.table.entries
        if low == high:
            self._row(Row(of(pick.target) - entries[low], Relation.EQUAL))
            return
        if self._sorting.is_counted(pick.selector):
            for bin, count in self._kind_of[pick.selector].counts.items():
                self._row(Row(of(pick.target) - entries[bin], Relation.EQUAL, of(count)))
            return
        options = self._expressions(entries.get(index, 0) for index in range(low, high + 1))
        index, target = map(self._expression, (of(pick.selector) - low, of(pick.target)))
        body = f"linear_index{{{index}}} linear_target{{{target}}} {options}"
        self._lines.append(f"constraints{{element{{{body}}}}}")

    def _column(self, variable: int) -> int:
        return self._columns.setdefault(variable, len(self._columns))

    def _sum(self, term: Term) -> str:
        columns = [self._column(variable) for variable, _ in summands(term)]
        return f"vars:{columns} coeffs:{[_fitting(weight) for _, weight in summands(term)]}"

    def _expression(self, term: Term) -> str:
        term = self._domains.simplify(term)
        if len(summands(term)) > 1:  # an element or an all-different takes one variable each
            hinted = value_of(term, self._hint) if self._hint else 0
            name = of(self._variable(*self._domains.span(term), hinted))
            self._row(Row(name - term, Relation.EQUAL))
            term = name
        return f"{self._sum(term)} offset:{_fitting(constant(term))}"

    def _expressions(self, terms: Iterable[Term]) -> str:
        return " ".join(f"exprs{{{self._expression(term)}}}" for term in terms)

    def _declaration(self, variable: int) -> str:
        low, high, among = self._domains.shape(variable)
        values = self._domains.values(variable) if among else ()
        gaps = (edge for pair in pairwise(values) if pair[1] > pair[0] + 1 for edge in pair)
        edges = [low, *gaps, high]
        return f"variables{{domain:{[_fitting(edge) for edge in edges]}}}"


def _fitting(number: float) -> int:
    if abs(number) >= _INT_MAX - 1:
        raise Overflow
    return int(number)
