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


class _Clique(Struct):
    """Members of a set, by label, each of which may be required to differ from all the others."""

    values: dict[Term, Term] = {}
    asked: dict[Term, None] = {}


class _Cliques(Struct):
    label: Link
    value: Link
    keys: list[Link]
    by_key: dict[tuple[Term, ...], _Clique] = {}


class Folds:
    def __init__(self, evaluator: Evaluator, builder: Builder) -> None:
        self._evaluator = evaluator
        self._builder = builder
        self._filter = functools.cache(as_filter)
        self._count = functools.cache(_as_count)
        self._loads: dict[Hashable, Callable[[int], Term]] = {}
        self._cliques: dict[tuple[Fold, Members], _Cliques | None] = {}

    def _all(self, conditions: list[Expression], scope: Scope) -> Term:
        return self._builder.all(self._evaluator.term(each, scope) for each in conditions)

    def tallied(self, fold: Fold, members: Members, scope: Scope) -> Term | None:
        """The fold's value from a tally, or None if none gives it. A bool comes as a count."""
        builder, evaluator, filter = self._builder, self._evaluator, self._filter(fold)
        if not (count := self._count(filter)):
            return None
        bin = evaluator.term(count.link.outer, scope)
        pick = builder.source(bin)
        if isinstance(bin, Linear) and (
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
            assert isinstance(bin, int)
            load = self._loads[key](bin)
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
        if (fold, members) not in self._cliques:
            self._cliques[fold, members] = self._draw(filter, members)
        if not (cliques := self._cliques[fold, members]):
            return False
        gate = self._all(filter.gates, scope)
        key = tuple(term(link.outer, scope) for link in cliques.keys)
        if any(isinstance(part, Linear) for part in (gate, *key)):
            return False
        if not gate or key not in cliques.by_key:
            return True
        clique, label = cliques.by_key[key], term(cliques.label.outer, scope)
        if clique.values.get(label) != term(cliques.value.outer, scope):
            return False
        clique.asked[label] = None
        return True

    def _draw(self, filter: Filter, members: Members) -> _Cliques | None:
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
        cliques = _Cliques(labels[0], undecided[0], [e for e in equalities if e not in undecided])
        for row, label in enumerate(columns[cliques.label]):
            key = tuple(columns[link][row] for link in cliques.keys)
            clique = cliques.by_key.setdefault(key, _Clique())
            if label in clique.values:
                return None
            clique.values[label] = columns[cliques.value][row]
        return cliques

    def finish(self) -> None:
        for cliques in filter(None, self._cliques.values()):
            for clique in cliques.by_key.values():
                if len(clique.asked) == len(clique.values):
                    self._builder.all_differ(list(clique.values.values()))
                    continue
                for label in self._builder.each(list(clique.asked)):
                    for other in self._builder.each(list(clique.values)):
                        if _is_rival(cliques.label, other, label):
                            self._builder.differ(clique.values[label], clique.values[other])


def _is_rival(link: Link, inner: Term, outer: Term) -> bool:
    assert isinstance(inner, int) and isinstance(outer, int)
    return {Op.NE: inner != outer, Op.LT: inner < outer, Op.GT: inner > outer}[link.op]


def _as_count(filter: Filter) -> _Count | None:
    # An equality with a constant, such as `m.used == 1`, filters members and chooses no bin.
    equalities = [
        link
        for link in filter.links
        if link.op is Op.EQ and (free_names(link.outer) or isinstance(link.outer.type, Class))
    ]
    if not equalities:
        return None
    link = max(equalities, key=_likeness)
    name = filter.fold.name
    tests = [test for test in filter.tests if test is not link.condition]
    weight, factor = filter.weight, None
    if weight and name not in free_names(weight):
        weight, factor = None, weight
    parts = [*tests, weight] if weight else tests
    context = [part for node in parts for part in outer_parts(node, frozenset((name,)))]
    return _Count(link, tests, weight, factor, context)


def _likeness(link: Link) -> tuple[bool, ...]:
    """How much an equality looks like `item.host == machine`."""
    inner = link.inner
    return bool(free_names(link.outer)), isinstance(inner, Field), isinstance(inner.type, Class)
