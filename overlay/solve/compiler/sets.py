"""Sets whose members may be undecided."""

from collections.abc import Callable, Iterable
from functools import cached_property

from msgspec import Struct

from overlay.solve.compiler.builder import Builder
from overlay.solve.flat.linear import Linear, Term, of, total
from overlay.solve.flat.model import Relation


class Members(Struct, eq=False):
    """Candidates, each with whether it is in. No two that are in have the same value."""

    inside: dict[Term, Term]
    loose: tuple[Linear, ...] = ()
    """The candidates whose value is itself undecided."""

    def size(self) -> Term:
        return total(self.inside.values())


class Holders:
    """The sets of a Holding, as a reference from each element to the owner of its set."""

    def __init__(self, builder: Builder, elements: Iterable[int], owners: frozenset[int]) -> None:
        self._builder = builder
        self.references = {element: builder.reference(owners) for element in elements}
        self._members: dict[int, Members] = {}

    @cached_property
    def size(self) -> Callable[[int], Term]:
        return self._builder.tally((of(reference), 1) for reference in self.references.values())

    def holds(self, owner: int, element: int) -> Term:
        return self._builder.holds(of(self.references[element]) - owner, Relation.EQUAL)

    def members(self, owner: int) -> Members:
        """The set with a membership term for each element. Only unusual uses of it need that."""
        if owner not in self._members:
            elements = self._builder.each(list(self.references))
            self._members[owner] = Members({each: self.holds(owner, each) for each in elements})
        return self._members[owner]

    def equal(self, owner: int, elements: list[int]) -> Term:
        as_many = self._builder.holds(self.size(owner) - len(elements), Relation.EQUAL)
        return self._builder.all((as_many, *(self.holds(owner, each) for each in elements)))


def contains(builder: Builder, members: Members, element: Term) -> Term:
    if isinstance(element, int):
        known, candidates = members.inside.get(element, 0), list[Term](members.loose)
    elif pick := builder.source(element):
        table = builder.mapped((pick.table,), members, lambda e: contains(builder, members, e))
        return builder.pick(pick.selector, table)
    else:
        known, candidates = 0, list(members.inside)
    if not candidates:
        return known
    matches = (
        builder.all((members.inside[other], builder.holds(element - other, Relation.EQUAL)))
        for other in builder.each(candidates)
    )
    return builder.any((known, *matches))


def gather(builder: Builder, candidates: Iterable[tuple[Term, Term]]) -> Members:
    """A set from pairs of an element and a 0..1 term that includes it. Elements may repeat."""
    members = Members({})
    for element, wanted in candidates:
        earlier = members.inside.get(element, 0)
        new = builder.all((wanted, 1 - contains(builder, members, element)))
        if new != 0:
            loose = members.loose
            if isinstance(element, Linear) and element not in members.inside:
                loose += (element,)
            members.inside[element] = builder.any((earlier, new))
            # Tables are cached by the set's identity, so a changed set must be a new object.
            members = Members(members.inside, loose)
    return members


def intersection(builder: Builder, left: Members, right: Members) -> Members:
    inside = {
        element: builder.all((wanted, contains(builder, right, element)))
        for element, wanted in builder.each(list(left.inside.items()))
    }
    return Members(inside, left.loose)


def subset(builder: Builder, left: Members, right: Members) -> Term:
    return builder.all(
        builder.any((1 - wanted, contains(builder, right, element)))
        for element, wanted in builder.each(list(left.inside.items()))
    )


def equal(builder: Builder, left: Members, right: Members) -> Term:
    return builder.all((subset(builder, left, right), subset(builder, right, left)))
