"""Linear expressions over numbered integer variables.

Every scalar is a Term: a bool is 0 or 1, and an enum item or an object is its index. A Linear has
at least one variable and is in one canonical form, so equal expressions hash alike.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct

Summands: TypeAlias = tuple[tuple[int, int], ...]
"""Each a variable and its coefficient, which is not zero, by rising variable."""


class Linear(Struct, frozen=True, cache_hash=True, gc=False):
    summands: Summands
    constant: int = 0

    def __add__(self, other: "Term") -> "Term":
        if isinstance(other, int):
            return Linear(self.summands, self.constant + other)
        return total((self, other))

    __radd__ = __add__

    def __mul__(self, factor: int) -> "Term":
        if factor == 0:
            return 0
        scaled = tuple([(variable, weight * factor) for variable, weight in self.summands])
        return Linear(scaled, self.constant * factor)

    def __neg__(self) -> "Term":
        return self * -1

    def __sub__(self, other: "Term") -> "Term":
        return self + -other

    def __rsub__(self, other: int) -> "Term":
        return -self + other


Term: TypeAlias = int | Linear


def of(variable: int) -> Linear:
    return Linear(((variable, 1),))


def bare(term: Term) -> int | None:
    """The variable, if the term is nothing more."""
    if isinstance(term, int) or term.constant or len(term.summands) > 1:
        return None
    variable, weight = term.summands[0]
    return variable if weight == 1 else None


def summands(term: Term) -> Summands:
    return () if isinstance(term, int) else term.summands


def variables(terms: Iterable[Term]) -> Iterator[int]:
    return (variable for term in terms for variable, _ in summands(term))


def constant(term: Term) -> int:
    return term if isinstance(term, int) else term.constant


def total(terms: Iterable[Term]) -> Term:
    weights: dict[int, int] = {}
    offset = 0
    for term in terms:
        if isinstance(term, int):
            offset += term
        else:
            offset += term.constant
            for variable, weight in term.summands:
                weights[variable] = weights.get(variable, 0) + weight
    kept = tuple(sorted([summand for summand in weights.items() if summand[1]]))
    return Linear(kept, offset) if kept else offset


def value_of(term: Term, values: Sequence[int]) -> int:
    return constant(term) + sum(weight * values[variable] for variable, weight in summands(term))
