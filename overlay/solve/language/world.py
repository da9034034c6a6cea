"""The things in a model: types, objects, variables and values.

All but the value types compare by identity. The top level of a model is itself an object, the root,
so that a global variable is a field like any other. A set is a frozenset, whose order differs from
run to run: walk it with `ordered` wherever order can show.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct

from overlay.solve.language.source import Place

_MEMBERS_SHOWN_MAX = 8


class Int(Struct, frozen=True):
    values: range | tuple[int, ...] | None = None
    """In rising order; None for a plain `int`."""

    def __str__(self) -> str:
        if isinstance(self.values, range):
            return f"{self.values.start}..{self.values.stop - 1}"
        return "int" if self.values is None else f"{{{', '.join(map(str, self.values))}}}"


class Bool(Struct, frozen=True):
    def __str__(self) -> str:
        return "bool"


class Item(Struct, eq=False):
    """A member of an enum."""

    path: str
    """Such as `Network.Public`."""
    index: int

    @property
    def name(self) -> str:
        return self.path.partition(".")[2]

    def __repr__(self) -> str:
        return self.path


class Enum(Struct, eq=False):
    name: str
    items: dict[str, Item]

    def __repr__(self) -> str:
        return self.name


class Class(Struct, eq=False):
    """As a type: any object of the class or of a subclass."""

    name: str
    place: Place
    abstract: bool = False
    parent: "Class | None" = None
    members: "dict[str, Member]" = {}
    """With the inherited ones, which come first."""
    objects: "list[Object]" = []
    """With those of subclasses, by rising index."""

    def lineage(self) -> Iterator["Class"]:
        """The class, then its ancestors."""
        ancestor: Class | None = self
        while ancestor:
            yield ancestor
            ancestor = ancestor.parent

    def __repr__(self) -> str:
        return self.name


class SetOf(Struct, frozen=True):
    element: "Int | Bool | Enum | Class"
    size_min: int = 0
    size_max: int | None = None

    def __str__(self) -> str:
        return f"set of {self.element}"


Type: TypeAlias = Int | Bool | Enum | Class | SetOf
INT = Int()
BOOL = Bool()


class Member(Struct, eq=False):
    """A `var` or `param` as declared."""

    name: str
    type: Type
    place: Place
    parameter: bool
    creates: bool
    """Whether it makes objects (`C`, `C[n]`) rather than holding a value."""


class Object(Struct, eq=False):
    path: str
    """Such as `racks[0].machines[3]`; empty for the root."""
    index: int
    cls: Class
    fields: "dict[str, Variable | Value]" = {}
    """A Variable for each decision, and the value of all else: parameters, the facts of a host and
    the objects that it creates. Those of a set `ms` are also here one by one, as `ms[0]`."""
    host: str | None = None
    """The name of the host that it stands for."""

    def __repr__(self) -> str:
        return self.path


class Variable(Struct, eq=False):
    """One decision: a field of one object."""

    owner: Object
    member: Member
    index: int

    @property
    def type(self) -> Type:
        return self.member.type

    @property
    def path(self) -> str:
        return field_path(self.owner, self.member.name)

    def __repr__(self) -> str:
        return self.path


Scalar: TypeAlias = int | bool | Item | Object
Value: TypeAlias = Scalar | frozenset[Scalar]
Configuration: TypeAlias = dict[Variable, Value]


def field_path(owner: Object, name: str) -> str:
    return f"{owner.path}.{name}" if owner.path else name


def domain(type: Type) -> Sequence[Scalar] | None:
    """What a value of the type, or a member of the set, can be; None for a plain `int`."""
    match type:
        case Int(values):
            return values
        case Bool():
            return (False, True)
        case Enum():
            return list(type.items.values())
        case Class():
            return type.objects
        case SetOf(element):
            return domain(element)


def ordered(members: Iterable[Scalar]) -> list[Scalar]:
    return sorted(members, key=lambda member: member if isinstance(member, int) else member.index)


def show(value: Value) -> str:
    """A value as a model would write it; a large set is cut short."""
    if isinstance(value, frozenset):
        more = ", ..." if len(value) > _MEMBERS_SHOWN_MAX else ""
        return f"{{{', '.join(map(show, ordered(value)[:_MEMBERS_SHOWN_MAX]))}{more}}}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def misfit(type: Type, value: Value) -> str | None:
    """Why the value is not one of the type, if it is not."""
    match type:
        case Int(values):
            fits = value.__class__ is int and (values is None or value in values)
        case Class():
            fits = isinstance(value, Object) and (value.cls is type or type in value.cls.lineage())
        case Bool():
            fits = isinstance(value, bool)
        case Enum():
            fits = isinstance(value, Item) and type.items.get(value.name) is value
        case SetOf(element, size_min, size_max):
            if not isinstance(value, frozenset):
                return f"{show(value)} is not a set"
            if len(value) < size_min:
                return f"its size is {len(value)}, under the least of {size_min}"
            if size_max is not None and len(value) > size_max:
                return f"its size is {len(value)}, over the most of {size_max}"
            strays = [member for member in value if misfit(element, member)]
            return misfit(element, ordered(strays)[0]) if strays else None
    return None if fits else f"{show(value)} is not in {type}"
