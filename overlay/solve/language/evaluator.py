"""The value of an expression in a configuration, by walking its tree. It knows no solver.

A division by zero raises ZeroDivisionError, up to the nearest Boolean expression, which is then
false. Large quantifiers take the shortcuts of shortcuts.py; small ones try every member.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any

from overlay.solve.language.shortcuts import AllOf, Match, Shortcuts, Sieve
from overlay.solve.language.tree import (
    Apply,
    Bound,
    Constant,
    Expression,
    Field,
    Fold,
    Op,
    Previous,
    Quantifier,
    free_names,
)
from overlay.solve.language.world import Bool, Configuration, Scalar, SetOf, Variable

Bindings = dict[str, Scalar]
Index = dict[Any, list[Scalar]]

SMALL_SET_MAX = 8
_REMEMBERED_MAX = 1_000_000


def _divide(dividend: int, divisor: int) -> int:
    """Rounds toward zero."""
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.IFF: operator.eq,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.NOT: operator.not_,
    Op.ADD: lambda *terms: sum(terms),
    Op.MUL: operator.mul,
    Op.DIV: _divide,
    Op.MOD: lambda dividend, divisor: dividend - divisor * _divide(dividend, divisor),
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.BOOL2INT: int,
    Op.SET: lambda *members: frozenset(members),
    Op.SIZE: len,
    Op.IN: lambda member, members: member in members,
    Op.SUBSET: frozenset.issubset,
    Op.UNION: frozenset.union,
    Op.INTERSECTION: frozenset.intersection,
}


class Evaluator:
    def __init__(self, configuration: Configuration, previous: Configuration | None = None) -> None:
        self._configuration = configuration
        self._before = Evaluator(configuration | previous) if previous else self
        self._shortcuts: dict[Fold, Shortcuts] = {}
        self._names: dict[Apply, frozenset[str]] = {}
        self._indexes: dict[object, Index] = {}
        self._latest: dict[Match, tuple[Collection[Scalar], Index]] = {}
        self._remembered: dict[Hashable, Any] = {}

    def value(self, node: Expression, bindings: Bindings) -> Any:
        if isinstance(node, Field):
            held = self.value(node.base, bindings).fields[node.name]
            return self._configuration[held] if type(held) is Variable else held
        if isinstance(node, Bound):
            return bindings[node.name]
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Previous):
            return self._before.value(node.operand, bindings)
        try:
            if isinstance(node, Fold):
                return self._fold(node, bindings)
            if isinstance(node.type, SetOf):
                return self._set(node, bindings)
            return self._apply(node, bindings)
        except ZeroDivisionError:
            if isinstance(node.type, Bool):
                return False
            raise

    def members(self, fold: Fold, bindings: Bindings) -> Iterator[Bindings]:
        """A binding for each member that passes `where`. Those that cannot change the result may be
        skipped.
        """
        members: Collection[Scalar] = self.value(fold.collection, bindings)
        if len(members) > SMALL_SET_MAX and (sieve := self._shortcuts_of(fold).sieve):
            members = self._sift(sieve, fold.name, members, bindings)
        for member in members:
            inner = {**bindings, fold.name: member}
            if fold.where is None or self.value(fold.where, inner):
                yield inner

    def _apply(self, node: Apply, bindings: Bindings) -> Any:
        op, operands = node.op, node.operands
        if op is Op.AND:
            return all(self.value(each, bindings) for each in operands)
        if op is Op.OR:
            return any(self.value(each, bindings) for each in operands)
        if op is Op.IMPLIES:
            return not self.value(operands[0], bindings) or self.value(operands[1], bindings)
        return _FUNCTIONS[op](*[self.value(each, bindings) for each in operands])

    def _set(self, node: Apply, bindings: Bindings) -> Any:
        """A set that depends on no binding is built once, however often it is read."""
        if node not in self._names:
            self._names[node] = free_names(node)
        if self._names[node]:
            return self._apply(node, bindings)
        return self._remember(node, lambda: self._apply(node, bindings))

    def _fold(self, fold: Fold, bindings: Bindings) -> Any:
        if len(self.value(fold.collection, bindings)) <= SMALL_SET_MAX:
            return self._combine(fold, bindings)
        inputs = [self.value(each, bindings) for each in self._shortcuts_of(fold).inputs]
        return self._remember((fold, *inputs), lambda: self._combine(fold, bindings))

    def _combine(self, fold: Fold, bindings: Bindings) -> Any:
        values = (self.value(fold.body, inner) for inner in self.members(fold, bindings))
        if fold.quantifier is Quantifier.SUM:
            return sum(values)
        return all(values) if fold.quantifier is Quantifier.FORALL else any(values)

    def _remember(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self._remembered:
            if len(self._remembered) >= _REMEMBERED_MAX:
                self._remembered.clear()
            self._remembered[key] = compute()
        return self._remembered[key]

    def _shortcuts_of(self, fold: Fold) -> Shortcuts:
        if fold not in self._shortcuts:
            self._shortcuts[fold] = Shortcuts(fold)
        return self._shortcuts[fold]

    def _sift(
        self, sieve: Sieve, name: str, members: Collection[Scalar], bindings: Bindings
    ) -> Collection[Scalar]:
        if isinstance(sieve, Match):
            index, probe = self._index(sieve, name, members), self.value(sieve.probe, bindings)
            if sieve.membership and isinstance(probe, frozenset):
                return [member for each in probe for member in index.get(each, ())]
            return index.get(probe, ())
        parts = [self._sift(each, name, members, bindings) for each in sieve.sieves]
        return min(parts, key=len) if isinstance(sieve, AllOf) else set[Scalar]().union(*parts)

    def _index(self, match: Match, name: str, members: Collection[Scalar]) -> Index:
        """The members by their key. Statements that read the same fields share one index."""
        latest = self._latest.get(match)
        if latest and latest[0] is members:  # comparing equal sets would take linear time
            return latest[1]
        spread = match.membership and isinstance(match.key.type, SetOf)
        identity = (_route(match.key), spread, members)
        if identity not in self._indexes:
            index = self._indexes[identity] = defaultdict(list)
            for member in members:
                key = self.value(match.key, {name: member})
                for each in key if spread else (key,):
                    index[each].append(member)
        self._latest[match] = members, self._indexes[identity]
        return self._indexes[identity]


def _route(key: Expression) -> Hashable:
    """A cache key, equal for two expressions that follow the same fields from their member."""
    if isinstance(key, Field):
        return _route(key.base), key.name
    return None if isinstance(key, Bound) else key
