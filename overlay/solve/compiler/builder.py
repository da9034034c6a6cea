"""Arithmetic and logic on terms, which adds to a flat model what it cannot fold away.

Each operation is total and remembered, so a repeated expression costs one variable. A term that
depends on a single reference stays a Pick from a Table, and an operation on it is done once to the
Table, for all the references that share it.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from overlay.solve.flat.cliques import cover
from overlay.solve.flat.domains import Contradiction, Domains
from overlay.solve.flat.effort import Effort, OutOfTime, TooLarge
from overlay.solve.flat.linear import (
    Linear,
    Term,
    bare,
    constant,
    of,
    summands,
    total,
    variables,
)
from overlay.solve.flat.model import (
    Flat,
    Function,
    Operation,
    Pick,
    Relation,
    Row,
    Table,
    Tally,
)
from overlay.solve.flat.propagate import image, revise

STEPS_MAX = 2_000_000
"""A step is a set's member visited, or half a variable or row made. It keeps up to 200 bytes."""
STEPS_SAMPLED = 8
ENTRIES_PER_STEP = 4
POOL_MIN = 3

T = TypeVar("T")


class Builder:
    def __init__(self, effort: Effort) -> None:
        self.domains = Domains()
        self.flat = Flat(self.domains)
        self._effort = effort
        self._steps = 0
        self._next_check = 0
        self._truths: dict[tuple[Term, Relation], Term] = {}
        self._results: dict[Hashable, Linear] = {}
        self._tables: dict[Hashable, Table] = {}
        self._picks: dict[int, Pick] = {}  # by target variable; a reference is a pick of itself
        self._allowed: dict[Table, tuple[frozenset[int], bool]] = {}
        self._demands: dict[Table, list[Term]] = {}
        self._tallies: dict[Hashable, tuple[Tally, float, float]] = {}
        self._unequal: list[tuple[Term, Term]] = []

    # Size

    def spend(self, steps: int, foreseen: int = 0) -> None:
        self._steps += steps
        if self._steps + foreseen > STEPS_MAX:
            raise TooLarge(f"it unrolls into more than {STEPS_MAX:,} steps")
        if self._steps > self._next_check:
            self._next_check = self._steps + 1000
            if self._effort.spent():
                raise OutOfTime

    def each(self, members: Sequence[T]) -> Iterator[T]:
        """Yields the members. Raises early if the first few show that all would be too much."""
        self.spend(len(members))
        cheapest = STEPS_MAX
        for member in members[:STEPS_SAMPLED]:
            before = self._steps
            yield member
            cheapest = min(cheapest, self._steps - before)
        rest = members[STEPS_SAMPLED:]
        self.spend(0, cheapest * len(rest))
        yield from rest

    # Variables and rows

    def variable(self, low: float, high: float) -> int:
        self.spend(2)
        return self.domains.add(low, high)

    def _row(self, term: Term, relation: Relation, when: Term = 1) -> None:
        self.spend(2 + len(summands(term)) // ENTRIES_PER_STEP)
        self.flat.rows.append(Row(term, relation, when))

    def named(self, term: Term) -> int:
        """A variable that equals the term."""
        if (variable := bare(term)) is not None:
            return variable
        if term not in self._results:
            self._results[term] = of(self.variable(*self.domains.span(term)))
            self._row(self._results[term] - term, Relation.EQUAL)
        return self._results[term].summands[0][0]

    # Logic

    def holds(self, term: Term, relation: Relation) -> Term:
        """A 0..1 term that is 1 if `term` stands in this relation to zero."""
        if isinstance(term, int):
            return 1 if relation.decide(term, term) else 0
        low, high = self.domains.span(term)
        if (verdict := relation.decide(low, high)) is not None:
            return int(verdict)
        if relation is Relation.EQUAL and 0 in (low, high):
            return self.holds(-term if low else term, Relation.AT_MOST)
        if relation is Relation.UNEQUAL:
            return 1 - self.holds(term, Relation.EQUAL)
        if term.summands[0][1] < 0:
            equal = relation is Relation.EQUAL
            return self.holds(-term, relation) if equal else 1 - self.holds(1 - term, relation)
        if (term, relation) not in self._truths:
            self._truths[term, relation] = self._reify(term, relation)
        return self._truths[term, relation]

    def _reify(self, term: Linear, relation: Relation) -> Term:
        if (lifted := self._lift(term, relation)) is not None:
            return lifted
        variable, weight = term.summands[0]
        if len(term.summands) == 1 and self.domains.shape(variable)[:2] == (0, 1):
            off, on = (self.holds(term.constant + weight * bit, relation) for bit in (0, 1))
            return of(variable) * constant(on - off) + off
        truth = of(self.variable(0, 1))
        self._row(term, relation, truth)
        if relation is Relation.EQUAL:
            self._row(term, Relation.UNEQUAL, 1 - truth)
        else:
            self._row(1 - term, relation, 1 - truth)
        return truth

    def all(self, truths: Iterable[Term]) -> Term:
        return 1 - self.any(1 - truth for truth in truths)

    def any(self, truths: Iterable[Term]) -> Term:
        """The disjunction of 0..1 terms. It reads no further than one that is surely true."""
        doubtful = []
        for truth in truths:
            if truth == 1:
                return 1
            if truth != 0:
                doubtful.append(truth)
        if len(doubtful) < 2:
            return doubtful[0] if doubtful else 0
        return self.holds(1 - total(doubtful), Relation.AT_MOST)

    def impose(self, term: Term, relation: Relation) -> None:
        verdict = relation.decide(*self.domains.span(term))
        if verdict is False:
            raise Contradiction
        if verdict or isinstance(term, int):
            return
        if (lifted := self._lift(term, relation)) is not None:
            self._demand(lifted)
        elif len(term.summands) == 1 and relation is not Relation.UNEQUAL:
            revise(Row(term, relation), self.domains, self.domains.narrow)
        else:
            self._row(term, relation)

    def require(self, truth: Term) -> None:
        self.impose(1 - truth, Relation.AT_MOST)

    def differ(self, left: Term, right: Term) -> None:
        """Requires `left != right`, as part of an all-different if others join it."""
        if left == right:
            raise Contradiction
        if isinstance(left, int):
            left, right = right, left
        if isinstance(right, int) and (pick := self.source(left)):
            others = self.mapped(
                (pick.table,), ("not", right), lambda e: self.holds(e - right, Relation.UNEQUAL)
            )
            self._demand(self.pick(pick.selector, others))
        elif isinstance(right, int) or self._sole_reference(left - right):
            self.impose(left - right, Relation.UNEQUAL)
        else:
            self._unequal.append((left, right))

    def all_differ(self, terms: Sequence[Term]) -> None:
        if len(set(terms)) < len(terms):
            raise Contradiction
        self.flat.distinct.append(tuple(terms))

    # Arithmetic

    def times(self, left: Term, right: Term) -> Term:
        if isinstance(right, int):
            return left * right
        if isinstance(left, int):
            return right * left
        return self._function(Operation.PRODUCT, left, right)

    def magnitude(self, term: Term) -> Term:
        low, high = self.domains.span(term)
        if low >= 0 or high <= 0:
            return term if low >= 0 else -term
        return self._function(Operation.MAXIMUM, term, -term)

    def divide(self, operation: Operation, dividend: Term, divisor: Term) -> Term:
        """Toward zero. A divisor of zero counts as one: the caller rules it out."""
        positive = self.magnitude(divisor) + self.holds(divisor, Relation.EQUAL)
        if isinstance(dividend, int) and isinstance(positive, int):
            quotient, remainder = divmod(abs(dividend), positive)
            size = quotient if operation is Operation.QUOTIENT else remainder
            result: Term = size if dividend >= 0 else -size
        else:
            if isinstance(positive, Linear):
                name = self.variable(1, max(1, self.domains.span(positive)[1]))
                self._row(of(name) - positive, Relation.EQUAL)
                positive = of(name)
            result = self._function(operation, dividend, positive)
        if operation is Operation.REMAINDER:
            return result
        return self.times(result, self.holds(-divisor, Relation.AT_MOST) * 2 - 1)

    def _function(self, operation: Operation, left: Term, right: Term) -> Term:
        if operation is not Operation.MAXIMUM:
            # CP-SAT needs each operand to be a single variable.
            left, right = (t if len(summands(t)) < 2 else of(self.named(t)) for t in (left, right))
        key = operation, left, right
        if key not in self._results:
            target = self.variable(*image(operation, left, right, self.domains))
            self.flat.functions.append(Function(target, operation, left, right))
            self._results[key] = of(target)
        return self._results[key]

    # References

    def table(self, key: Hashable, entries: Callable[[], dict[int, Term]]) -> Table:
        if key not in self._tables:
            made = entries()
            self.spend(len(made) // ENTRIES_PER_STEP)
            distinct = set(made.values())
            spans = list(map(self.domains.span, distinct))
            low = min((low for low, _ in spans), default=math.inf)
            high = max((high for _, high in spans), default=-math.inf)
            self._tables[key] = Table(made, low, high, all(isinstance(e, int) for e in distinct))
        return self._tables[key]

    def mapped(self, tables: Sequence[Table], key: Hashable, rule: Callable[..., Term]) -> Table:
        """A table of `rule` applied to these tables' entries, object by object. Cached by `key`."""

        def entries() -> dict[int, Term]:
            lines = list(zip(*(table.entries.values() for table in tables), strict=True))
            results = {line: rule(*line) for line in dict.fromkeys(lines)}
            return dict(zip(tables[0].entries, map(results.__getitem__, lines), strict=True))

        return self.table((key, *tables), entries)

    def reference(self, objects: frozenset[int]) -> int:
        itself = self.table(objects, lambda: {index: index for index in sorted(objects)})
        variable = self.variable(itself.low, itself.high)
        self.domains.among[variable] = objects
        self.flat.references.add(variable)
        self._picks[variable] = Pick(variable, variable, itself)
        return variable

    def source(self, term: Term) -> Pick | None:
        """The pick that defines this term, if any. Every object that is not a constant has one."""
        variable = bare(term)
        return None if variable is None else self._picks.get(variable)

    def pick(self, selector: int, table: Table) -> Term:
        if table.low == table.high:
            return int(table.low)
        if self.domains.fixed(selector):
            return table.entries[int(self.domains.low[selector])]
        if (selector, table) not in self._results:
            target = self.variable(table.low, table.high)
            self._picks[target] = Pick(target, selector, table)
            self._results[selector, table] = of(target)
        return self._results[selector, table]

    def _sole_reference(self, term: Term) -> list[Pick]:
        """The picks of a term that reads fields through one reference, and nothing else."""
        picks: list[Pick] = []
        for variable, _ in summands(term):
            pick = self._picks.get(variable)
            if not pick or (picks and pick.selector != picks[0].selector):
                return []
            picks.append(pick)
        return picks if any(pick.target != pick.selector for pick in picks) else []

    def _lift(self, term: Linear, relation: Relation) -> Term | None:
        if not (picks := self._sole_reference(term)):
            return None
        weights = tuple(weight for _, weight in term.summands)

        def rule(*entries: Term) -> Term:
            parts = (entry * weight for entry, weight in zip(entries, weights, strict=True))
            return self.holds(total(parts) + term.constant, relation)

        tables = [pick.table for pick in picks]
        table = self.mapped(tables, (weights, term.constant, relation), rule)
        return self.pick(picks[0].selector, table)

    def _demand(self, truth: Term) -> None:
        """Requires a 0..1 term. If it is a pick, that narrows the domain of its reference."""
        pick = self.source(truth)
        if not pick or pick.target == pick.selector:
            self.require(truth)
            return
        if pick.table not in self._allowed:
            entries = pick.table.entries
            allowed = frozenset(index for index, entry in entries.items() if entry != 0)
            self._allowed[pick.table] = allowed, any(entries[index] != 1 for index in allowed)
        allowed, conditional = self._allowed[pick.table]
        self.domains.restrict(pick.selector, allowed)
        if conditional:
            self._demands.setdefault(pick.table, []).append(of(pick.selector))

    # Tallies

    def tally(self, entries: Iterable[tuple[Term, Term]]) -> Callable[[int], Term]:
        """From pairs of a selector and a weight, a function that gives the load of any bin."""
        weights: dict[int, Term] = {}
        settled: dict[int, Term] = {}
        for selector, weight in entries:
            if isinstance(selector, int):
                settled[selector] = settled.get(selector, 0) + weight
            elif weight != 0:
                name = self.named(selector)
                weights[name] = weights.get(name, 0) + weight
        key = tuple(weights.items())
        if key not in self._tallies:
            spans = [self.domains.span(weight) for weight in weights.values()]
            least, most = sum(min(s[0], 0) for s in spans), sum(max(s[1], 0) for s in spans)
            self._tallies[key] = Tally(weights, {}), least, most
        tally, least, most = self._tallies[key]

        def load(bin: int) -> Term:
            if not weights:
                return settled.get(bin, 0)
            if bin not in tally.loads:
                tally.loads[bin] = self.variable(least, most)
            return of(tally.loads[bin]) + settled.get(bin, 0)

        return load

    def pooled(self, term: Term) -> Term:
        """A sum over many picks from one table of constants, as a sum over its objects instead."""
        pools: dict[Table, list[tuple[Pick, int]]] = {}
        for variable, weight in summands(term):
            if (pick := self._picks.get(variable)) and pick.selector != variable:
                pools.setdefault(pick.table, []).append((pick, weight))
        for table, pool in pools.items():
            if table.constant and len(pool) >= POOL_MIN and len(pool) ** 2 > len(table.entries):
                load = self.tally((of(pick.selector), weight) for pick, weight in pool)
                # Entries are taken relative to the least, so that the sum's bounds do not widen.
                least = int(table.low)
                parts = [load(p) * (constant(e) - least) for p, e in table.entries.items()]
                parts += ((least - of(pick.target)) * weight for pick, weight in pool)
                term += total(parts)
        return term

    def finish(self, aims: Sequence[Term]) -> Flat:
        """Call once, after every constraint, with the terms that may be minimised."""
        while self._demands:
            table, selectors = self._demands.popitem()
            count = self.tally((selector, 1) for selector in selectors)
            for bin, entry in table.entries.items():
                if isinstance(entry, Linear):
                    self._row(count(bin), Relation.AT_MOST, 1 - entry)
        flat = self.flat
        flat.distinct += cover(self._unequal)
        flat.tallies = [tally for tally, _, _ in self._tallies.values() if tally.loads]
        # Keep only the picks that something reads. A table's entries are made before its picks, so
        # one pass from the newest finds them all.
        read = flat.constrained().union(variables(aims), *map(variables, flat.distinct))
        read.update(*(tally.weights for tally in flat.tallies))
        tables: set[Table] = set()
        for target, pick in reversed(self._picks.items()):
            if target in read and target != pick.selector:
                flat.picks.append(pick)
                if pick.table not in tables:
                    tables.add(pick.table)
                    read.update(variables(pick.table.entries.values()))
        return flat
