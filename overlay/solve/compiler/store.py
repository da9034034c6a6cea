"""The terms that stand for a model's variables and fields, and the way back to values."""

import math
from collections import defaultdict
from collections.abc import Sequence

from overlay.solve.compiler.builder import Builder
from overlay.solve.compiler.holdings import Holdings
from overlay.solve.compiler.sets import Holders, Members, contains, equal
from overlay.solve.flat.linear import Linear, Term, of, value_of, variables
from overlay.solve.flat.model import Relation, Table
from overlay.solve.language.tree import Model
from overlay.solve.language.world import (
    Bool,
    Class,
    Configuration,
    Enum,
    Member,
    Scalar,
    SetOf,
    Type,
    Value,
    Variable,
    domain,
)


def number(scalar: Scalar) -> int:
    return int(scalar) if isinstance(scalar, int) else scalar.index


class Store:
    def __init__(
        self, model: Model, previous: Configuration, holdings: Holdings, builder: Builder
    ) -> None:
        self._model = model
        self._previous = previous
        self._builder = builder
        self._sets: dict[frozenset[Scalar], Members] = {}
        self._seen: dict[int, tuple[frozenset[Scalar], Members]] = {}
        self._numbers: dict[Type, frozenset[int]] = {}
        self._candidates: dict[tuple[Table, str, bool], list[Term]] = {}
        self._hidden: dict[str, Holders] = {}
        self._holders: dict[Member, Holders] = {}
        for member, holding in holdings.items():
            owners = frozenset(map(number, holding.owners))
            holders = Holders(builder, map(number, holding.element.objects), owners)
            self._holders[member] = self._hidden[holding.hidden_field] = holders
        self._terms = [self._declare(variable) for variable in builder.each(model.variables)]

    def _declare(self, declared: Variable) -> Term | Members | Holders:
        builder, type = self._builder, declared.type
        if isinstance(type, SetOf):
            if holders := self._holders.get(declared.member):
                if type.size_min or type.size_max is not None:
                    self._bound_size(holders.size(declared.owner.index), type)
                return holders
            return self._declare_set(type)
        if isinstance(type, Class):
            return of(builder.reference(self._all(type)))
        values = domain(type)
        if values is None:
            variable = builder.variable(-math.inf, math.inf)
        elif isinstance(values, range):
            variable = builder.variable(values.start, values.stop - 1)
        else:
            variable = builder.variable(-math.inf, math.inf)
            builder.domains.restrict(variable, self._all(type))
        builder.flat.decisions.append(variable)
        return of(variable)

    def _all(self, type: Type) -> frozenset[int]:
        if type not in self._numbers:
            self._numbers[type] = frozenset(map(number, domain(type) or ()))
        return self._numbers[type]

    def _declare_set(self, type: SetOf) -> Members:
        builder, candidates = self._builder, domain(type) or ()
        builder.spend(0, len(candidates))
        if type.size_min == len(candidates):
            return self._constant_set(self._all(type.element))
        members = Members({number(c): of(builder.variable(0, 1)) for c in builder.each(candidates)})
        self._bound_size(members.size(), type)
        return members

    def _bound_size(self, size: Term, type: SetOf) -> None:
        self._builder.impose(type.size_min - size, Relation.AT_MOST)
        if type.size_max is not None:
            self._builder.impose(size - type.size_max, Relation.AT_MOST)

    def _constant_set(self, value: frozenset[Scalar]) -> Members:
        """Cached by identity first, as comparing two equal sets takes time linear in their size."""
        if id(value) not in self._seen:
            if value not in self._sets:
                self._sets[value] = Members(dict.fromkeys(sorted(map(number, value)), 1))
            self._seen[id(value)] = value, self._sets[value]
        return self._seen[id(value)][1]

    def constant(self, value: Value) -> Term | Members:
        return self._constant_set(value) if isinstance(value, frozenset) else number(value)

    def _read(self, index: int, name: str, past: bool) -> Term | Members:
        if name in self._hidden:
            return self._builder.domains.simplify(of(self._hidden[name].references[index]))
        content = self._model.objects[index].fields[name]
        if not isinstance(content, Variable):
            return self.constant(content)
        if past and content in self._previous:
            return self.constant(self._previous[content])
        term = self._terms[content.index]
        if isinstance(term, Holders):
            return term.members(index)
        return term if isinstance(term, Members) else self._builder.domains.simplify(term)

    def field(self, base: Term, name: str, is_set: bool, past: bool) -> Term | Members:
        if isinstance(base, int):
            return self._read(base, name, past)
        builder = self._builder
        pick = builder.source(base)
        assert pick

        def scalar(entry: Term) -> Term:
            found = self.field(entry, name, False, past)
            assert not isinstance(found, Members)
            return found

        def members(entry: Term) -> Members:
            found = self.field(entry, name, True, past)
            assert isinstance(found, Members)
            return found

        def has(element: Term) -> Term:
            table = builder.mapped(
                (pick.table,),
                (name, past, element),
                lambda e: contains(builder, members(e), element),
            )
            return builder.pick(pick.selector, table)

        if not is_set:
            return builder.pick(pick.selector, builder.mapped((pick.table,), (name, past), scalar))
        key = pick.table, name, past
        if key not in self._candidates:
            sets = map(members, pick.table.entries.values())
            self._candidates[key] = list({e: None for each in sets for e in each.inside})
        return Members({element: has(element) for element in builder.each(self._candidates[key])})

    def kept(self, variable: Variable) -> Term:
        """Whether a variable that had a value still has it."""
        builder, now, before = self._builder, self._terms[variable.index], self._previous[variable]
        if isinstance(before, frozenset):
            if isinstance(now, Holders):
                return now.equal(variable.owner.index, sorted(map(number, before)))
            assert isinstance(now, Members)
            return equal(builder, now, self._constant_set(before))
        name, value = self.name(variable), number(before)
        possible = builder.domains.allows(name, value)
        return builder.holds(of(name) - value, Relation.EQUAL) if possible else 0

    def name(self, variable: Variable) -> int:
        """The flat model's variable for a scalar."""
        term = self._terms[variable.index]
        assert isinstance(term, Linear)
        return term.summands[0][0]

    def set_numbers(self) -> dict[int, int]:
        """For each undecided membership of an unrolled set, the number of that set."""
        undecided = (
            t for t in self._terms if isinstance(t, Members) and 1 not in t.inside.values()
        )
        return {
            membership: number
            for number, members in enumerate(undecided)
            for membership in variables(members.inside.values())
        }

    def previous_numbers(self) -> dict[int, int]:
        numbers = {}
        for variable, before in self._previous.items():
            if not isinstance(before, frozenset):
                numbers[self.name(variable)] = number(before)
            elif holders := self._holders.get(variable.member):
                numbers |= {holders.references[number(e)]: variable.owner.index for e in before}
        return numbers

    def configuration(self, values: Sequence[int]) -> Configuration:
        held: dict[tuple[Holders, int], list[Scalar]] = defaultdict(list)
        for holders in self._holders.values():
            for element, reference in holders.references.items():
                held[holders, values[reference]].append(self._model.objects[element])
        configuration: Configuration = {}
        for variable, term in zip(self._model.variables, self._terms, strict=True):
            type = variable.type
            if isinstance(term, Holders):
                configuration[variable] = frozenset(held[term, variable.owner.index])
            elif isinstance(term, Members):
                assert isinstance(type, SetOf)
                inside = (e for e, wanted in term.inside.items() if value_of(wanted, values))
                scalars = (self._scalar(type.element, value_of(e, values)) for e in inside)
                configuration[variable] = frozenset(scalars)
            else:
                configuration[variable] = self._scalar(type, value_of(term, values))
        return configuration

    def _scalar(self, type: Type, value: int) -> Scalar:
        if isinstance(type, Class):
            return self._model.objects[value]
        if isinstance(type, Enum):
            return next(item for item in type.items.values() if item.index == value)
        return bool(value) if isinstance(type, Bool) else value
