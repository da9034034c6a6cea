"""Quantifiers that need not be unrolled for each value of the names around them.

`sum r in roles where r.host == m { r.cpu }` walks the roles once, for all machines `m`, and is
then a load of a Tally. `forall b in roles where b != a { a.host != b.host }` walks them once for
all `a`, and is then an all-different.
"""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Protocol, TypeAlias

from msgspec import Struct

from overlay.solve.compiler.builder import Builder
from overlay.solve.compiler.sets import Members
from overlay.solve.compiler.shapes import Filter, Link, as_filter, outer_parts
from overlay.solve.flat.linear import Linear, Term
from overlay.solve.flat.model import Relation
from overlay.solve.language.tree import Expression, Field, Fold, Op, Quantifier, free_names
from overlay.solve.language.world import Class

Scope: TypeAlias = dict[str, Term]


class Evaluator(Protocol):
    def term(self, node: Expression, scope: Scope) -> Term: ...
    def value(self, node: Expression, scope: Scope) -> Term | Members: ...


class _Count(Struct):
    """How a filter is read as a tally."""

    link: Link
    tests: list[Expression]
    weight: Expression | None
    factor: Expression | None
    """A weight that is the same for all members."""
    context: list[Expression]
    """What else the tests and the weight depend on."""


class _Circle(Struct):
    """Members, by label, that are asked one by one to differ from the rest."""

    values: dict[Term, Term] = {}
    asked: dict[Term, None] = {}


class _Circles(Struct):
    label: Link
    value: Link
    keys: list[Link]
    by_key: dict[tuple[Term, ...], _Circle] = {}


class Folds:
    def __init__(self, evaluator: Evaluator, builder: Builder) -> None:
        self._evaluator = evaluator
        self._builder = builder
        self._filter = functools.cache(as_filter)
        self._count = functools.cache(_as_count)
        self._loads: dict[Hashable, Callable[[int], Term]] = {}
        self._circles: dict[tuple[Fold, Members], _Circles | None] = {}

    def _all(self, conditions: list[Expression], scope: Scope) -> Term:
        return self._builder.all(self._evaluator.term(each, scope) for each in conditions)

    def tallied(self, fold: Fold, members: Members, scope: Scope) -> Term | None:
        """The value of the fold's filter, if a tally gives it; for a bool, any count as true."""
        builder, evaluator, filter = self._builder, self._evaluator, self._filter(fold)
        if not (count := self._count(filter)):
            return None
        place = evaluator.term(count.link.outer, scope)
        pick = builder.source(place)
        if isinstance(place, Linear) and (
            not pick
            or count.context
            or len(members.inside) ** 2 <= len(pick.table.entries)
            or not pick.table.constant
        ):
            return None
        key = fold, members, *(evaluator.value(part, scope) for part in count.context)
        if key not in self._loads:
            self._loads[key] = builder.tally(self._entries(fold.name, count, members, scope))
        if pick:
            load = builder.pick(pick.selector, builder.mapped((pick.table,), key, self._loads[key]))
        else:
            assert isinstance(place, int)
            load = self._loads[key](place)
        if count.factor:
            load = builder.times(load, evaluator.term(count.factor, scope))
        gate = self._all(filter.gates, scope)
        if fold.quantifier is Quantifier.SUM or isinstance(gate, int):
            return builder.times(load, gate)
        return builder.all((gate, 1 - builder.holds(load, Relation.AT_MOST)))

    def _entries(
        self, name: str, count: _Count, members: Members, scope: Scope
    ) -> Iterator[tuple[Term, Term]]:
        builder, term = self._builder, self._evaluator.term
        for element, inside in builder.each(list(members.inside.items())):
            inner = {**scope, name: element}
            weight = builder.all((inside, self._all(count.tests, inner))) if count.tests else inside
            if weight != 0:
                if count.weight:
                    weight = builder.times(weight, term(count.weight, inner))
                yield term(count.link.inner, inner), weight

    def keep_apart(self, fold: Fold, members: Members, scope: Scope) -> bool:
        """Requires a `forall` as part of an all-different, or returns False."""
        term, filter = self._evaluator.term, self._filter(fold)
        if (fold, members) not in self._circles:
            self._circles[fold, members] = self._draw(filter, members)
        if not (circles := self._circles[fold, members]):
            return False
        gate = self._all(filter.gates, scope)
        key = tuple(term(link.outer, scope) for link in circles.keys)
        if any(isinstance(part, Linear) for part in (gate, *key)):
            return False
        if not gate or key not in circles.by_key:
            return True
        circle, label = circles.by_key[key], term(circles.label.outer, scope)
        if circle.values.get(label) != term(circles.value.outer, scope):
            return False
        circle.asked[label] = None
        return True

    def _draw(self, filter: Filter, members: Members) -> _Circles | None:
        name, term = filter.fold.name, self._evaluator.term
        links = [link for link in filter.links if free_names(link.outer)]
        labels = [link for link in links if link.op is not Op.EQ]
        equalities = [link for link in links if link.op is Op.EQ]
        own = [test for test in filter.tests if free_names(test) == {name}]
        if len(labels) != 1 or len(links) + len(own) != len(filter.tests):
            return None
        scopes = []
        for element, inside in self._builder.each(list(members.inside.items())):
            passes = self._builder.all((inside, self._all(own, {name: element})))
            if isinstance(passes, Linear):
                return None
            if passes:
                scopes.append({name: element})
        columns = {link: [term(link.inner, scope) for scope in scopes] for link in links}
        undecided = [link for link in links if any(isinstance(t, Linear) for t in columns[link])]
        if len(undecided) != 1 or undecided == labels:
            return None
        circles = _Circles(labels[0], undecided[0], [e for e in equalities if e not in undecided])
        for row, label in enumerate(columns[circles.label]):
            key = tuple(columns[link][row] for link in circles.keys)
            circle = circles.by_key.setdefault(key, _Circle())
            if label in circle.values:
                return None
            circle.values[label] = columns[circles.value][row]
        return circles

    def finish(self) -> None:
        for circles in filter(None, self._circles.values()):
            for circle in circles.by_key.values():
                if len(circle.asked) == len(circle.values):
                    self._builder.all_differ(list(circle.values.values()))
                    continue
                for label in self._builder.each(list(circle.asked)):
                    for other in self._builder.each(list(circle.values)):
                        if _is_rival(circles.label, other, label):
                            self._builder.differ(circle.values[label], circle.values[other])


def _is_rival(link: Link, inner: Term, outer: Term) -> bool:
    assert isinstance(inner, int) and isinstance(outer, int)
    return {Op.NE: inner != outer, Op.LT: inner < outer, Op.GT: inner > outer}[link.op]


def _as_count(filter: Filter) -> _Count | None:
    # `m.used == 1` is a test, not a choice among places.
    equalities = [
        link
        for link in filter.links
        if link.op is Op.EQ and (free_names(link.outer) or isinstance(link.outer.type, Class))
    ]
    if not equalities:
        return None
    link = max(equalities, key=_promise)
    name = filter.fold.name
    tests = [test for test in filter.tests if test is not link.condition]
    weight, factor = filter.weight, None
    if weight and name not in free_names(weight):
        weight, factor = None, weight
    parts = [*tests, weight] if weight else tests
    context = [part for node in parts for part in outer_parts(node, frozenset((name,)))]
    return _Count(link, tests, weight, factor, context)


def _promise(link: Link) -> tuple[bool, ...]:
    """How much an equality looks like `item.host == machine`."""
    inner = link.inner
    return bool(free_names(link.outer)), isinstance(inner, Field), isinstance(inner.type, Class)
