"""A flat model: integer variables, five kinds of constraint, and a term to minimise.

Its size follows items plus machines, not their product: a Tally stands for a sum on every machine,
and Picks share their Tables. Constraints are never changed in place, so copies share them.
"""

import copy
import enum

from msgspec import Struct

from overlay.solve.flat.domains import Domains
from overlay.solve.flat.linear import Term, bare, of, variables

BINS_MAX = 100_000
"""The most values that an item can have."""


class Relation(enum.IntEnum):
    """How a term stands to zero."""

    AT_MOST = 0
    EQUAL = 1
    UNEQUAL = 2

    def decide(self, low: float, high: float) -> bool | None:
        """Whether it holds of a term within these bounds, if they say."""
        if self is Relation.AT_MOST:
            return True if high <= 0 else False if low > 0 else None
        if low > 0 or high < 0:
            return self is Relation.UNEQUAL
        return self is Relation.EQUAL if low == high else None


class Row(Struct, gc=False):
    term: Term
    relation: Relation
    when: Term = 1
    """The row binds only if this is 1: a constant, a 0..1 variable, or one minus such."""

    def terms(self) -> tuple[Term, ...]:
        return self.term, self.when


class Operation(enum.Enum):
    PRODUCT = "int_prod"
    QUOTIENT = "int_div"
    REMAINDER = "int_mod"
    MAXIMUM = "lin_max"


class Function(Struct):
    """`target = operation(left, right)`. A divisor is positive."""

    target: int
    operation: Operation
    left: Term
    right: Term

    def terms(self) -> tuple[Term, ...]:
        return of(self.target), self.left, self.right


class Table(Struct, eq=False):
    """A term for each object that a reference can name, and bounds on them all."""

    entries: dict[int, Term]
    low: float
    high: float
    constant: bool
    """Whether every entry is."""


class Pick(Struct):
    """`target = table.entries[selector]`."""

    target: int
    selector: int
    table: Table


class Tally(Struct, eq=False):
    """Each `loads[bin]` is the sum of the weights of the selectors that equal `bin`."""

    weights: dict[int, Term]
    loads: dict[int, int]


class Flat(Struct):
    domains: Domains
    decisions: list[int] = []
    """The model's own integer variables; the others follow from those that it declares."""
    references: set[int] = set()
    rows: list[Row] = []
    functions: list[Function] = []
    picks: list[Pick] = []
    tallies: list[Tally] = []
    distinct: list[tuple[Term, ...]] = []
    objective: Term = 0

    def copy(self) -> "Flat":
        """One whose domains and rows can change without touching this."""
        twin = copy.copy(self)
        twin.domains, twin.rows = self.domains.copy(), self.rows.copy()
        return twin

    def capped(self, term: Term, most: int) -> "Flat":
        twin = self.copy()
        twin.rows.append(Row(term - most, Relation.AT_MOST))
        return twin

    def split_distinct(self) -> tuple[list[tuple[Term, ...]], list[tuple[Term, ...]]]:
        """The groups of plain variables with few enough values to be items, and the others."""

        def is_item(term: Term) -> bool:
            variable = bare(term)
            return variable is not None and self.domains.size(variable) <= BINS_MAX

        apart: list[tuple[Term, ...]] = []
        others: list[tuple[Term, ...]] = []
        for group in self.distinct:
            placed = all(isinstance(term, int) or is_item(term) for term in group)
            (apart if placed else others).append(group)
        return apart, others

    def operands(self) -> set[int]:
        """The variables of functions, picks and the conditions of rows."""
        terms = [row.when for row in self.rows]
        terms += (term for function in self.functions for term in function.terms())
        for table in dict.fromkeys(pick.table for pick in self.picks):
            terms += table.entries.values()
        return {*variables(terms), *(v for p in self.picks for v in (p.target, p.selector))}

    def singled_out(self) -> set[int]:
        """The variables that matter for more than being counted, kept apart or added up."""
        found = self.operands()
        for tally in self.tallies:
            found.update(variables(tally.weights.values()), tally.loads.values())
        return found

    def constrained(self) -> set[int]:
        """The variables under constraints that do more than count them or keep them apart."""
        terms = [row.term for row in self.rows]
        terms += (term for group in self.split_distinct()[1] for term in group)
        return self.singled_out().union(variables(terms))
