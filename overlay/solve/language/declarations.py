"""The classes, enums and refined primitives that a model declares, in whatever order it does so."""

from collections.abc import Iterator, Mapping
from functools import cache

from msgspec import Struct

from overlay.core.wording import quote, suggest
from overlay.solve.language import syntax
from overlay.solve.language.limits import NESTING_MAX, SET_DOMAIN_MAX
from overlay.solve.language.source import ModelError, Place, Source
from overlay.solve.language.tree import THIS
from overlay.solve.language.world import Bool, Class, Enum, Int, Item, Member, SetOf, Type, domain


class Refinement(Struct):
    """A primitive type, and the constraints on its `value`, inherited ones too."""

    base: Int | Bool | Enum
    constraints: list[syntax.Statement]


class Declarations:
    """The top level is the class `root`. No class has objects yet."""

    def __init__(self, source: Source, statements: list[syntax.Statement]) -> None:
        self.root = Class("the model", Place(source, 0, 0))
        self.types: dict[str, Class | Enum | Refinement] = {}
        self.bodies: dict[Class, list[syntax.Statement]] = {}
        """Parents come before their subclasses."""
        self.refined: list[tuple[Class, Member, Refinement]] = []
        self.everything = cache(lambda type: frozenset(domain(type) or ()))
        """The objects of a class, once they exist, or the items of an enum."""
        self._definitions: dict[str, syntax.Definition | syntax.EnumDefinition] = {}

        rest: list[syntax.Statement] = []
        for statement in statements:
            if isinstance(statement, syntax.Definition | syntax.EnumDefinition):
                _refuse_repeat(statement.name, self._definitions)
                self._definitions[statement.name.text] = statement
            else:
                rest.append(statement)
        for definition in self._definitions.values():
            self._define(definition.name, ())
        self.bodies[self.root] = rest
        for cls, body in self.bodies.items():
            cls.members.update(cls.parent.members if cls.parent else {})
            for statement in body:
                if isinstance(statement, syntax.Declaration):
                    self._declare(cls, statement)

    @property
    def classes(self) -> dict[str, Class]:
        return {name: type for name, type in self.types.items() if isinstance(type, Class)}

    def refinements(self) -> Iterator[Refinement]:
        return (type for type in self.types.values() if isinstance(type, Refinement))

    def _define(self, name: syntax.Name, heirs: tuple[str, ...]) -> Class | Enum | Refinement:
        if name.text in self.types:
            return self.types[name.text]
        if name.text not in self._definitions:
            fix = suggest(name.text, [*self._definitions, "int", "bool"])
            raise ModelError(name.place, f"there is no type {quote(name.text)}; {fix}")
        if name.text in heirs:
            circle = " extends ".join((*heirs[heirs.index(name.text) :], name.text))
            raise ModelError(name.place, f"{circle}; a type cannot extend itself")
        definition = self._definitions[name.text]
        type: Class | Enum | Refinement
        if isinstance(definition, syntax.EnumDefinition):
            type = _enum(definition)
        else:
            type = self._extend(definition, (*heirs, name.text))
        self.types[name.text] = type
        return type

    def _extend(self, definition: syntax.Definition, heirs: tuple[str, ...]) -> Class | Refinement:
        written = definition.parent
        if written and (written.reference or written.sizes):
            problem = "a set or a reference cannot be extended; extend a class, int or a range"
            raise ModelError(written.place, problem)
        _refuse_long_descent(definition, len(heirs))
        parent = self._element(written, heirs) if written else None
        if isinstance(parent, Refinement):
            return Refinement(parent.base, parent.constraints + definition.statements)
        if isinstance(parent, Int | Bool | Enum):
            return Refinement(parent, definition.statements)
        cls = Class(definition.name.text, definition.place, definition.abstract, parent)
        _refuse_long_descent(definition, len(list(cls.lineage())))
        self.bodies[cls] = definition.statements
        return cls

    def _element(
        self, written: syntax.TypeName, heirs: tuple[str, ...] = ()
    ) -> Int | Bool | Enum | Class | Refinement:
        element = written.element
        return self._define(element, heirs) if isinstance(element, syntax.Name) else element

    def _declare(self, cls: Class, declaration: syntax.Declaration) -> None:
        name, written = declaration.name, declaration.type
        _refuse_repeat(name, cls.members)
        if name.text == THIS:
            raise ModelError(name.place, "'this' is a word of the language; choose another name")
        named = self._element(written)
        element = named.base if isinstance(named, Refinement) else named
        type: Type = SetOf(element, *written.sizes) if written.sizes else element
        creates = isinstance(element, Class) and not written.reference
        member = Member(name.text, type, declaration.place, declaration.parameter, creates)
        if written.reference and not isinstance(element, Class):
            raise ModelError(written.place, "only a class can be referred to; remove 'ref'")
        if isinstance(type, SetOf):
            _check_set(type, member, written.place)
        if isinstance(named, Refinement):
            self.refined.append((cls, member, named))
        cls.members[name.text] = member


def _enum(definition: syntax.EnumDefinition) -> Enum:
    enum = Enum(definition.name.text, {})
    seen: dict[str, syntax.Name] = {}
    for index, item in enumerate(definition.items):
        _refuse_repeat(item, seen)
        seen[item.text] = item
        enum.items[item.text] = Item(f"{enum.name}.{item.text}", index)
    return enum


def _check_set(type: SetOf, member: Member, place: Place) -> None:
    if member.creates and type.size_max not in (None, type.size_min):
        pool, chosen = f"[{type.size_max}]", f"[{type.size_min}..{type.size_max}]"
        raise ModelError(
            place,
            f"the number of objects cannot be a decision; create them as {type.element}{pool}, "
            f"and choose among them with 'ref {type.element}{chosen}'",
        )
    if isinstance(type.element, Int) and not member.parameter:
        values = type.element.values
        if values is None or values[SET_DOMAIN_MAX:]:
            problem = f"a set chooses from at most {SET_DOMAIN_MAX:,} integers"
            raise ModelError(place, f"{problem}; give their range, as in 0..100[]")


def _refuse_repeat(name: syntax.Name, known: Mapping[str, syntax.Syntax | Member]) -> None:
    if first := known.get(name.text):
        problem = f"{quote(name.text)} is already declared on line {first.place.line}"
        raise ModelError(name.place, f"{problem}; rename or remove one")


def _refuse_long_descent(definition: syntax.Definition, generations: int) -> None:
    if generations > NESTING_MAX:
        problem = f"inheritance is over the limit of {NESTING_MAX} levels; merge some classes"
        raise ModelError(definition.place, problem)
