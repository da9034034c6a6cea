"""From the expressions of a checked model to terms and constraints.

An expression that divides by zero has no value, and makes the nearest bool around it false. So
divisions leave in `_defined` the truths on which they depend, and that bool collects them.
"""

import functools
from collections.abc import Iterable, Sequence

from overlay.solve.compiler import sets
from overlay.solve.compiler.builder import Builder
from overlay.solve.compiler.folds import Folds, Scope
from overlay.solve.compiler.sets import Members
from overlay.solve.compiler.shapes import conjuncts, difficulty, may_divide_by_zero, universals
from overlay.solve.compiler.store import Store
from overlay.solve.flat.linear import Term, total
from overlay.solve.flat.model import Operation, Relation
from overlay.solve.language.tree import (
    THIS,
    Apply,
    Bound,
    Constant,
    Expression,
    Field,
    Fold,
    Op,
    Previous,
    Quantifier,
    Statement,
    free_names,
)
from overlay.solve.language.world import Bool, SetOf

# `left op right` is `sign * (left - right) + offset` in a relation to zero.
_COMPARISONS = {
    Op.EQ: (1, 0, Relation.EQUAL),
    Op.IFF: (1, 0, Relation.EQUAL),
    Op.NE: (1, 0, Relation.UNEQUAL),
    Op.LE: (1, 0, Relation.AT_MOST),
    Op.LT: (1, 1, Relation.AT_MOST),
    Op.GE: (-1, 0, Relation.AT_MOST),
    Op.GT: (-1, 1, Relation.AT_MOST),
}


class Translator:
    def __init__(self, store: Store, builder: Builder) -> None:
        self._store = store
        self._builder = builder
        self._folds = Folds(self, builder)
        self._past = False
        self._defined: list[Term] = []
        self._partial = functools.cache(may_divide_by_zero)
        self._free_names = functools.cache(free_names)
        self._split = functools.cache(universals)
        self._closed: dict[Expression, Term | Members] = {}
        self.current: Statement | None = None

    def constrain(self, statements: Sequence[Statement]) -> None:
        parts = [(part, each) for each in statements for part in conjuncts(each.expression)]
        for part, self.current in sorted(parts, key=lambda pair: difficulty(pair[0])):
            for instance in self._builder.each(self.current.cls.objects):
                self._require(part, {THIS: instance.index})
        self._folds.finish()

    def objective(self, goals: Sequence[Statement]) -> Term:
        terms: list[Term] = []
        for self.current in goals:
            instances = self._builder.each(self.current.cls.objects)
            terms += (self.term(self.current.expression, {THIS: i.index}) for i in instances)
        while self._defined:
            self._builder.require(self._defined.pop())
        return self._builder.pooled(total(terms))

    # What must be true

    def _require(self, node: Expression, scope: Scope) -> None:
        builder = self._builder
        match node:
            case Apply(op=Op.AND):
                for operand in node.operands:
                    self._require(operand, scope)
            case Apply(op=Op.IMPLIES, operands=(premise, conclusion)):
                self._require_if(self.term(premise, scope), conclusion, scope)
            case Apply(op=Op.OR, operands=(first, second)):
                self._require_if(1 - self.term(first, scope), second, scope)
            case Apply(op=Op.NOT, operands=(Fold(quantifier=Quantifier.EXISTS) as fold,)) if (
                not self._partial(fold)
            ):
                self._require_all(fold, scope)
            case Apply(op=op, operands=(left, right)) if op in _COMPARISONS and not (
                isinstance(left.type, SetOf) or self._partial(node)
            ):
                if op is Op.NE:
                    builder.differ(self.term(left, scope), self.term(right, scope))
                else:
                    builder.impose(*self._comparison(node, scope))
            case Fold(quantifier=Quantifier.FORALL) if not self._partial(node.collection):
                self._require_all(node, scope)
            case _:
                builder.require(self.term(node, scope))

    def _require_if(self, premise: Term, node: Expression, scope: Scope) -> None:
        if premise == 1:
            self._require(node, scope)
        elif premise != 0:
            self._builder.impose(premise - self.term(node, scope), Relation.AT_MOST)

    def _require_all(self, fold: Fold, scope: Scope) -> None:
        members = self.members(fold.collection, scope)
        for part in self._split(fold):
            if not self._partial(part):
                if self._folds.keep_apart(part, members, scope):
                    continue
                if (counterexamples := self._folds.tallied(part, members, scope)) is not None:
                    self._builder.impose(counterexamples, Relation.AT_MOST)
                    continue
            for chosen, inner in self._chosen(part, members, scope):
                self._require_if(chosen, part.body, inner)

    # Values

    def term(self, node: Expression, scope: Scope) -> Term:
        value = self.value(node, scope)
        assert not isinstance(value, Members)
        return value

    def members(self, node: Expression, scope: Scope) -> Members:
        value = self.value(node, scope)
        assert isinstance(value, Members)
        return value

    def value(self, node: Expression, scope: Scope) -> Term | Members:
        if isinstance(node, Field):
            base, is_set = self.term(node.base, scope), isinstance(node.type, SetOf)
            return self._store.field(base, node.name, is_set, self._past)
        if isinstance(node, Bound):
            return scope[node.name]
        if isinstance(node, Constant):
            return self._store.constant(node.value)
        if not self._partial(node):
            if self._free_names(node):
                return self._compound(node, scope)
            if node not in self._closed:
                self._closed[node] = self._compound(node, scope)
            return self._closed[node]
        if not isinstance(node.type, Bool):
            return self._compound(node, scope)
        outer, self._defined = self._defined, []
        truth = self._compound(node, scope)
        assert not isinstance(truth, Members)
        defined, self._defined = self._defined, outer
        return self._builder.all((truth, *defined))

    def _compound(self, node: Previous | Apply | Fold, scope: Scope) -> Term | Members:
        if isinstance(node, Fold):
            return self._fold(node, scope)
        if isinstance(node, Previous):
            outer, self._past = self._past, True
            value = self.value(node.operand, scope)
            self._past = outer
            return value
        if node.op is Op.SET or isinstance(node.operands[-1].type, SetOf):
            return self._on_sets(node, scope)
        if node.op in _COMPARISONS:
            return self._builder.holds(*self._comparison(node, scope))
        return self._on_scalars(node, scope)

    def _comparison(self, node: Apply, scope: Scope) -> tuple[Term, Relation]:
        sign, offset, relation = _COMPARISONS[node.op]
        left, right = node.operands
        gap = self.term(left, scope) - self.term(right, scope)
        return (gap if sign > 0 else -gap) + offset, relation

    def _on_scalars(self, node: Apply, scope: Scope) -> Term:
        builder = self._builder
        operands = (self.term(operand, scope) for operand in node.operands)
        match node.op:
            case Op.AND:
                return builder.all(operands)
            case Op.OR:
                return builder.any(operands)
            case Op.IMPLIES:
                premise = next(operands)
                return 1 if premise == 0 else builder.any((1 - premise, *operands))
            case Op.NOT:
                return 1 - next(operands)
            case Op.ADD | Op.BOOL2INT:
                return total(operands)
            case Op.NEG:
                return -next(operands)
            case Op.ABS:
                return builder.magnitude(*operands)
            case Op.MUL:
                return builder.times(*operands)
        dividend, divisor = operands
        if (defined := builder.holds(divisor, Relation.UNEQUAL)) != 1:
            self._defined.append(defined)
        operation = Operation.QUOTIENT if node.op is Op.DIV else Operation.REMAINDER
        return builder.divide(operation, dividend, divisor)

    def _on_sets(self, node: Apply, scope: Scope) -> Term | Members:
        builder = self._builder
        if node.op is Op.SET:
            return sets.gather(builder, [(self.term(each, scope), 1) for each in node.operands])
        if node.op is Op.IN:
            element = self.term(node.operands[0], scope)
            return sets.contains(builder, self.members(node.operands[1], scope), element)
        operands = [self.members(operand, scope) for operand in node.operands]
        match node.op:
            case Op.SIZE:
                return operands[0].size()
            case Op.UNION:
                return sets.gather(builder, [c for each in operands for c in each.inside.items()])
            case Op.INTERSECTION:
                return sets.intersection(builder, *operands)
            case Op.SUBSET:
                return sets.subset(builder, *operands)
        equal = sets.equal(builder, *operands)
        return equal if node.op is Op.EQ else 1 - equal

    def _fold(self, fold: Fold, scope: Scope) -> Term:
        builder = self._builder
        members = self.members(fold.collection, scope)
        tallied = None if self._partial(fold) else self._folds.tallied(fold, members, scope)
        if tallied is not None:
            if fold.quantifier is Quantifier.SUM:
                return tallied
            none = builder.holds(tallied, Relation.AT_MOST)
            return none if fold.quantifier is Quantifier.FORALL else 1 - none
        pairs = (
            (chosen, self._body(fold, chosen, inner))
            for chosen, inner in self._chosen(fold, members, scope)
        )
        match fold.quantifier:
            case Quantifier.SUM:
                return builder.pooled(total(builder.times(*pair) for pair in pairs))
            case Quantifier.EXISTS:
                return builder.any(map(builder.all, pairs))
            case Quantifier.FORALL:
                return builder.all(builder.any((1 - chosen, body)) for chosen, body in pairs)

    def _chosen(self, fold: Fold, members: Members, scope: Scope) -> Iterable[tuple[Term, Scope]]:
        for element, chosen in self._builder.each(list(members.inside.items())):
            inner = {**scope, fold.name: element}
            if fold.where:
                chosen = self._builder.all((chosen, self.term(fold.where, inner)))
            if chosen != 0:
                yield chosen, inner

    def _body(self, fold: Fold, chosen: Term, scope: Scope) -> Term:
        """A member that is not chosen may divide by zero."""
        start = len(self._defined)
        body = self.term(fold.body, scope)
        self._defined[start:] = [self._builder.any((1 - chosen, d)) for d in self._defined[start:]]
        return body
