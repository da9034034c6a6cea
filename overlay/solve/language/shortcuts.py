"""What the evaluator may skip in a quantifier without changing its value.

Most members of a large set count for nothing: they pass a `forall`, fail an `exists` or add zero.
A sieve is a condition that every other member must meet, of a form that an index can answer. It
may let through members that do not count; it never holds back one that does.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct

from overlay.solve.language.tree import (
    Apply,
    Bound,
    Constant,
    Expression,
    Fold,
    Op,
    Previous,
    Quantifier,
    children,
    free_names,
)
from overlay.solve.language.world import Bool


class Match(Struct, eq=False):
    """`key` depends on the member alone, and `probe` not on it. They are equal, or if just one of
    them is a set, it holds the other."""

    key: Expression
    probe: Expression
    membership: bool


class AllOf(Struct):
    sieves: "list[Sieve]"


class AnyOf(Struct):
    sieves: "list[Sieve]"


Sieve: TypeAlias = Match | AllOf | AnyOf


class Shortcuts:
    def __init__(self, fold: Fold) -> None:
        self._member = fold.name
        self._outer = free_names(fold)
        self.sieve = self._counting(fold)
        self.inputs = list(self._inputs(fold)) if self._outer else []
        """The quantifier's value depends on these alone, so it can be cached by them."""

    def _inputs(self, node: Expression) -> Iterator[Expression]:
        for child in children(node):
            names = free_names(child)
            if not names & self._outer:
                continue
            if names <= self._outer and _is_total(child):
                yield child
            elif isinstance(child, Previous):
                yield from (each for each in _within(child) if self._is_outer_name(each))
            else:
                yield from self._inputs(child)

    def _is_outer_name(self, node: Expression) -> bool:
        return isinstance(node, Bound) and node.name in self._outer

    def _counting(self, fold: Fold) -> Sieve | None:
        if fold.quantifier is Quantifier.SUM:
            body = self._nonzero(fold.body)
        else:
            body = self._being(fold.quantifier is Quantifier.EXISTS, fold.body)
        return _all([self._being(True, fold.where) if fold.where else None, body])

    def _being(self, truth: bool, node: Expression) -> Sieve | None:
        """What must hold for a Boolean expression to have this value."""
        match node:
            case Apply(Op.NOT, (operand,)):
                return self._being(not truth, operand)
            case Apply(Op.AND | Op.OR as op, operands):
                combine = _all if truth == (op is Op.AND) else _any
                return combine(self._being(truth, each) for each in operands)
            case Apply(Op.IMPLIES, (left, right)):
                combine = _any if truth else _all
                return combine([self._being(not truth, left), self._being(truth, right)])
            case Apply(Op.IFF | Op.EQ | Op.NE as op, sides) if isinstance(sides[0].type, Bool):
                if truth == (op is Op.NE):  # they differ, so one is true
                    return _any(self._being(True, each) for each in sides)
            case Apply(Op.EQ | Op.NE | Op.IN as op, sides) if truth == (op is not Op.NE):
                for key, probe in (sides, sides[::-1]):
                    apart = free_names(key) == {self._member} and free_names(probe) <= self._outer
                    if apart and _is_total(node):
                        return Match(key, probe, membership=op is Op.IN)
            case Fold(quantifier) if truth == (quantifier is Quantifier.EXISTS) and _is_total(node):
                return self._counting(node)
        return None

    def _nonzero(self, node: Expression) -> Sieve | None:
        """What must hold for an integer expression to be anything but zero."""
        match node:
            case Apply(Op.BOOL2INT, (operand,)):
                return self._being(True, operand)
            case Apply(Op.ADD | Op.NEG | Op.ABS, operands):
                return _any(map(self._nonzero, operands))
            case Apply(Op.MUL, operands) if _is_total(node):
                return _all(map(self._nonzero, operands))
            case Apply(Op.DIV, (dividend, _)) if _is_total(node):
                return self._nonzero(dividend)
            case Fold() if _is_total(node):
                return self._counting(node)
        return None


def _all(sieves: Iterable[Sieve | None]) -> Sieve | None:
    known = [sieve for sieve in sieves if sieve]
    return AllOf(known) if known[1:] else next(iter(known), None)


def _any(sieves: Iterable[Sieve | None]) -> Sieve | None:
    known = []
    for sieve in sieves:
        if sieve is None:
            return None
        known.append(sieve)
    return AnyOf(known)


def _within(node: Expression) -> Iterator[Expression]:
    yield node
    for child in children(node):
        yield from _within(child)


def _is_total(node: Expression) -> bool:
    """Whether nothing in it can divide by zero."""
    divisors = (
        each.operands[1]
        for each in _within(node)
        if isinstance(each, Apply) and each.op in (Op.DIV, Op.MOD)
    )
    return all(isinstance(divisor, Constant) and divisor.value for divisor in divisors)
