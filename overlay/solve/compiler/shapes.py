"""What can be said of an expression from its syntax alone."""

from collections.abc import Iterator

from msgspec import Struct, structs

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
    children,
    free_names,
)
from overlay.solve.language.world import BOOL, Class, SetOf

_OPPOSITE = {Op.EQ: Op.NE, Op.LT: Op.GE, Op.GT: Op.LE}
_OPPOSITE |= {opposite: op for op, opposite in _OPPOSITE.items()}


def walk(node: Expression) -> Iterator[Expression]:
    yield node
    for child in children(node):
        yield from walk(child)


def may_divide_by_zero(node: Expression) -> bool:
    return any(
        isinstance(part, Apply)
        and part.op in (Op.DIV, Op.MOD)
        and not (isinstance(part.operands[1], Constant) and part.operands[1].value)
        for part in walk(node)
    )


def difficulty(node: Expression) -> tuple[bool, bool]:
    """Constraints that are likely to fix constants sort first."""
    parts = list(walk(node))
    return (
        any(
            isinstance(p, Fold) and (p.quantifier is not Quantifier.FORALL or p.where)
            for p in parts
        ),
        any(isinstance(part, Field) and _is_reference(part.base) for part in parts),
    )


def _is_reference(node: Expression) -> bool:
    if not (isinstance(node, Field) and isinstance(node.base.type, Class)):
        return False
    member = node.base.type.members.get(node.name)
    return member is not None and not member.creates


def conjuncts(node: Expression | None, truth: bool = True) -> list[Expression]:
    """Conditions that all hold just when the node has that truth."""
    match node:
        case None:
            return []
        case Apply(op=Op.NOT, operands=(operand,)):
            return conjuncts(operand, not truth)
        case Apply(op=op) if op is (Op.AND if truth else Op.OR):
            return [part for operand in node.operands for part in conjuncts(operand, truth)]
        case Apply(op=Op.IMPLIES, operands=(premise, conclusion)) if not truth:
            return conjuncts(premise) + conjuncts(conclusion, False)
        case Apply(op=op) if not truth and op in _OPPOSITE and not may_divide_by_zero(node):
            return [Apply(_OPPOSITE[op], node.operands, type=BOOL, place=node.place)]
    return [node if truth else Apply(Op.NOT, (node,), type=BOOL, place=node.place)]


def universals(fold: Fold) -> list[Fold]:
    """A `forall`, or the denial of an `exists`, as one `forall` for each part of its body."""
    parts = conjuncts(fold.body, fold.quantifier is Quantifier.FORALL)
    return [structs.replace(fold, quantifier=Quantifier.FORALL, body=part) for part in parts]


class Link(Struct, eq=False):
    """`inner op outer`: something of a fold's member against something from outside it."""

    condition: Expression
    op: Op
    inner: Expression
    outer: Expression


class Filter(Struct, eq=False):
    """A fold as a sum of a weight over the members that pass some tests.

    `exists` asks for a count above zero, and `forall` for no counterexample.
    """

    fold: Fold
    gates: list[Expression]
    """The conditions that do not mention the member."""
    tests: list[Expression]
    links: list[Link]
    """Those of the tests that are links."""
    weight: Expression | None


def as_filter(fold: Fold) -> Filter:
    conditions = conjuncts(fold.where)
    weight: Expression | None = None
    match fold.quantifier, fold.body:
        case Quantifier.FORALL | Quantifier.EXISTS, body:
            conditions += conjuncts(body, fold.quantifier is Quantifier.EXISTS)
        case _, Apply(op=Op.BOOL2INT, operands=(test,)):
            conditions += conjuncts(test)
        case (_, Apply(op=Op.MUL, operands=(Apply(op=Op.BOOL2INT, operands=(test,)), weight))) | (
            _,
            Apply(op=Op.MUL, operands=(weight, Apply(op=Op.BOOL2INT, operands=(test,)))),
        ):
            conditions += conjuncts(test)
        case _:
            weight = fold.body
    tests = [condition for condition in conditions if fold.name in free_names(condition)]
    gates = [condition for condition in conditions if condition not in tests]
    links = [link for test in tests for link in _links(test, fold.name)]
    return Filter(fold, gates, tests, links, weight)


def _links(test: Expression, name: str) -> Iterator[Link]:
    if isinstance(test, Apply) and test.op in (Op.EQ, Op.NE, Op.LT, Op.GT):
        left, right = test.operands
        mirrored = {Op.LT: Op.GT, Op.GT: Op.LT}.get(test.op, test.op)
        for inner, op, outer in ((left, test.op, right), (right, mirrored, left)):
            scalar = not isinstance(inner.type, SetOf)
            if scalar and free_names(inner) == {name} and name not in free_names(outer):
                yield Link(test, op, inner, outer)


def outer_parts(node: Expression, inner_names: frozenset[str]) -> Iterator[Expression]:
    """The subexpressions through which `node` depends on names other than `inner_names`."""
    names = free_names(node)
    if not names & inner_names:
        if names:
            yield node
    elif isinstance(node, Previous):
        outer_names = names - inner_names
        yield from (p for p in walk(node) if isinstance(p, Bound) and p.name in outer_names)
    else:
        inner_names |= {node.name} if isinstance(node, Fold) else set()
        for child in children(node):
            yield from outer_parts(child, inner_names)
