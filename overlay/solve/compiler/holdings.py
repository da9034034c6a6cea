"""Rewrites sets as references, where each object must be in the set of exactly one owner.

Given `forall v in vms { count(m in machines where v in m.runs) == 1 }`, each VM gets a hidden
reference to its holder, and `v in m.runs` is read as `v.holder == m`. So there is no variable for
each pair, and sums over `m.runs` are tallies, which can be packed and counted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import Struct, structs

from overlay.solve.compiler.shapes import as_filter, conjuncts
from overlay.solve.language.tree import (
    THIS,
    Apply,
    Bound,
    Constant,
    Expression,
    Field,
    Fold,
    Model,
    Op,
    Quantifier,
    Statement,
)
from overlay.solve.language.world import BOOL, INT, Class, Member, Object, Scalar, SetOf, Variable

_COUNTED = "each held object"
"""The name of a bound variable. It has spaces, so no name in a model can shadow it."""

_Claim = tuple[Member, Collection[Scalar], Collection[Scalar]]
"""A set, objects that are each in just one of its instances, and the owners of those."""


class Holding(Struct, eq=False):
    hidden_field: str
    element: Class
    elements: frozenset[Scalar]
    owners: list[Object]


class Holdings(dict[Member, Holding]):
    """The sets that the model's constraints show to divide all objects of a class among them."""

    def __init__(self, model: Model) -> None:
        claims: dict[Member, list[_Claim]] = defaultdict(list)
        for statement in model.constraints:
            if statement.cls.objects:
                for claim in _claims(statement.expression, {THIS: statement.cls.objects}):
                    claims[claim[0]].append(claim)
        owners: dict[Member, list[Object]] = defaultdict(list)
        for variable in model.variables if claims else ():
            owners[variable.member].append(variable.owner)
        for member, made in claims.items():
            assert isinstance(member.type, SetOf)
            element, everyone = member.type.element, set[Scalar](owners[member])
            held = frozenset[Scalar]().union(*(c[1] for c in made if everyone == set(c[2])))
            if isinstance(element, Class) and everyone and held == set(element.objects):
                self[member] = Holding(f"holder {len(self)}", element, held, owners[member])

    def restated(self, statements: list[Statement]) -> list[Statement]:
        """The statements, rewritten to read the hidden references instead of the sets."""
        if not self:
            return statements
        return [structs.replace(s, expression=self._restated(s.expression)) for s in statements]

    def _restated(self, node: Expression) -> Expression:
        match node:
            case Apply(Op.IN, (element, Field() as held)) if holding := self._of(held):
                if isinstance(element.type, Class) and holding.element in element.type.lineage():
                    return _holds(holding, held, element)
            case Apply(Op.SIZE, (held,)) if self._of(held):
                one = Constant(1, type=INT, place=node.place)
                count = Fold(Quantifier.SUM, _COUNTED, held, None, one, type=INT, place=node.place)
                return self._restated(count)
            case Apply(_, operands):
                return structs.replace(node, operands=tuple(map(self._restated, operands)))
            case Fold(_, name, collection, where, body):
                where, place = where and self._restated(where), node.place
                if isinstance(collection, Field) and (holding := self._of(collection)):
                    held = _holds(
                        holding, collection, Bound(name, type=holding.element, place=place)
                    )
                    where = Apply(Op.AND, (held, where), type=BOOL, place=place) if where else held
                    collection = Constant(holding.elements, type=collection.type, place=place)
                body = self._restated(body)
                return structs.replace(node, collection=collection, where=where, body=body)
        return node

    def _of(self, node: Expression) -> Holding | None:
        return self.get(member) if (member := _member(node)) else None


def _holds(holding: Holding, held: Field, element: Expression) -> Expression:
    holder = Field(element, holding.hidden_field, type=held.base.type, place=held.place)
    return Apply(Op.EQ, (holder, held.base), type=BOOL, place=held.place)


def _member(node: Expression) -> Member | None:
    if isinstance(node, Field) and isinstance(node.base.type, Class):
        return node.base.type.members.get(node.name)
    return None


def _claims(node: Expression, ranges: dict[str, Collection[Scalar]]) -> Iterator[_Claim]:
    """The "in exactly one set" constraints within `node`.

    `ranges` holds the values of the enclosing `forall` names, and none is empty.
    """
    match node:
        case Apply(Op.AND):
            for part in conjuncts(node):
                yield from _claims(part, ranges)
        case Fold(Quantifier.FORALL, name, collection, None, body) if each := _fixed(collection):
            yield from _claims(body, {**ranges, name: each})
        case Apply(Op.EQ, (Fold(Quantifier.SUM) as count, Constant(1))) | Apply(
            Op.EQ, (Constant(1), Fold(Quantifier.SUM) as count)
        ):
            filter = as_filter(count)
            match [*filter.gates, *filter.tests], filter.weight:
                case [Apply(Op.IN, (Bound(name), Field(Bound(owner)) as held))], None | Constant(1):
                    if owner == count.name != name and (member := _member(held)):
                        yield member, ranges[name], _fixed(count.collection)


def _fixed(collection: Expression) -> Collection[Scalar]:
    """The members of a set that its declaration decides; none for any other."""
    match collection:
        case Constant(frozenset() as members):
            return members
        case Field(Constant(Object() as root), name):
            match root.fields[name]:
                case frozenset() as members:
                    return members
                case Variable(type=SetOf(Class(objects=objects), size_min)):
                    return objects if size_min == len(objects) else ()
    return ()
