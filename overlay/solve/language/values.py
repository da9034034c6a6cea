"""Values to and from JSON.

An object is a map of its fields, a set is a list, an enum's item is "Enum.Item", and a reference
is a path such as "@machines[0]".
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.solve.language.documents import Document
from overlay.solve.language.limits import INTEGER_MAX
from overlay.solve.language.tree import Model
from overlay.solve.language.world import (
    Bool,
    Class,
    Configuration,
    Enum,
    Int,
    Item,
    Member,
    Object,
    Scalar,
    SetOf,
    Type,
    Value,
    Variable,
    field_path,
    misfit,
    ordered,
)


class Unreadable(Exception):
    """A JSON value is not of the kind that its type asks for."""


class Decoder:
    """Checks the kind of each value that it reads. `misfit` checks their bounds."""

    def __init__(self, objects: list[Object]) -> None:
        self._objects = objects

    @cached_property
    def _by_path(self) -> dict[str, Object]:
        return {f"@{each.path}": each for each in self._objects[1:]}

    def value(self, type: Type, data: object) -> Value:
        if not isinstance(type, SetOf):
            return self.scalar(type, data)
        if not isinstance(data, list):
            raise Unreadable(f"{quote(data)} is not a set; write a list")
        members = frozenset(self.scalar(type.element, each) for each in data)
        if len(members) < len(data):
            raise Unreadable("a member of this set is listed twice; remove one")
        return members

    def scalar(self, type: Int | Bool | Enum | Class, data: object) -> Scalar:
        match type, data:
            case Bool(), bool(truth):
                return truth
            case Bool(), _:
                fix = "write true or false"
            case Int(), int(number) | float(number) if _is_integer(number):
                return int(number)
            case Int(), _:
                fix = "write a whole number within 2^62, without quotes"
            case Enum(), str(text) if item := type.items.get(text.removeprefix(f"{type}.")):
                return item
            case Enum(), _:
                fix = suggest(str(data), (each.path for each in type.items.values()))
            case Class(), str(path) if path in self._by_path:
                return self._by_path[path]
            case _:
                assert isinstance(type, Class)
                paths = [f"@{each.path}" for each in type.objects[:1] + type.objects[-1:]]
                fix = f"write a path, from {' to '.join(paths)}" if paths else "there are none"
        raise Unreadable(f"{quote(data)} is not in {type}; {fix}")


def _is_integer(number: float) -> bool:
    return not isinstance(number, bool) and abs(number) <= INTEGER_MAX and number == int(number)


def to_json(model: Model, configuration: Configuration) -> dict[str, Any]:
    def fields(owner: Object) -> dict[str, Any]:
        return {name: field(owner, member) for name, member in owner.cls.members.items()}

    def field(owner: Object, member: Member) -> object:
        if member.creates:
            made = [fields(each) for each in created(owner, member)]
            return made if isinstance(member.type, SetOf) else made[0]
        held = owner.fields[member.name]
        return _encode(configuration[held] if isinstance(held, Variable) else held)

    return fields(model.root)


def _encode(value: Value) -> object:
    if isinstance(value, int):
        return value
    if isinstance(value, frozenset):
        return [_encode(member) for member in ordered(value)]
    return value.path if isinstance(value, Item) else f"@{value.path}"


def created(owner: Object, member: Member) -> list[Object]:
    """The objects that a member made, in order."""
    held = owner.fields[member.name]
    made = ordered(held) if isinstance(held, frozenset) else [held]
    return [each for each in made if isinstance(each, Object)]


def from_json(model: Model, document: Document) -> Configuration:
    """A value for every variable. Parameters and the facts of hosts stay as the model has them."""
    decoder = Decoder(model.objects)
    configuration: Configuration = {}
    for owner, member, data in _given(model.root, document.values, document.name):
        held = owner.fields[member.name]
        if not isinstance(held, Variable):
            continue
        try:
            configuration[held] = decoder.value(member.type, data)
        except Unreadable as error:
            raise InputError(f"{document.name}: {held}: {error}") from None
    if missing := [each for each in model.variables if each not in configuration]:
        others = f" and {len(missing) - 1:,} more" if missing[1:] else ""
        problem = f"no value for {missing[0]}{others}; give one for every variable"
        raise InputError(f"{document.name}: {problem}")
    return configuration


def previous_from_json(model: Model, document: Document) -> Configuration:
    """What is left of a solution to an earlier model. An integer may now be out of bounds."""
    decoder = Decoder(model.objects)

    def surviving(type: Int | Bool | Enum | Class, listed: list[object]) -> Iterator[Scalar]:
        for data in listed:
            try:
                value = decoder.scalar(type, data)
            except Unreadable:
                continue
            if isinstance(type, Int) or not misfit(type, value):
                yield value

    previous: Configuration = {}
    for owner, member, data in _given(model.root, document.values, None):
        held = owner.fields[member.name]
        if not isinstance(held, Variable):
            continue
        if not isinstance(member.type, SetOf):
            previous.update((held, value) for value in surviving(member.type, [data]))
        elif isinstance(data, list):
            previous[held] = frozenset(surviving(member.type.element, data))
    if document.values and model.variables and not document.values.keys() & model.root.fields:
        problem = "none of its variables is in this model; give an earlier solution of it"
        raise InputError(f"{document.name}: {problem}")
    return previous


def _given(
    owner: Object, values: object, strict: str | None
) -> Iterator[tuple[Object, Member, object]]:
    """Each value in a document. If `strict` names it, what has no place there is refused."""
    if strict:
        values = fields_in(strict, owner, values)
    if not isinstance(values, dict):
        return
    for name, data in values.items():
        member = owner.cls.members.get(name)
        if member is None:
            continue
        if not member.creates:
            yield owner, member, data
            continue
        made = created(owner, member)
        listed = data if isinstance(member.type, SetOf) else [data]
        if strict:
            listed = objects_in(strict, field_path(owner, name), listed, len(made))
        for each, fields in zip(made, listed if isinstance(listed, list) else [], strict=False):
            yield from _given(each, fields, strict)


def fields_in(source: str, owner: Object, data: object) -> dict[str, Any]:
    """The data as a map of fields that the object has."""
    if not isinstance(data, dict):
        problem = f"{quote(data)} is not an object; write a map of its fields"
        raise InputError(f"{source}: {owner.path}: {problem}")
    for name in data:
        if name not in owner.cls.members:
            problem = f"the model has no {quote(field_path(owner, name))}"
            raise InputError(f"{source}: {problem}; {suggest(name, owner.cls.members)}")
    return data


def objects_in(source: str, path: str, data: object, size: int | None) -> list[Any]:
    """The data as a list with an entry for each object of a set."""
    if not isinstance(data, list):
        raise InputError(f"{source}: {path}: {quote(data)} is not a set; write a list of maps")
    if size not in (None, len(data)):
        problem = f"{len(data):,} objects are listed, but the model has {size:,}"
        raise InputError(f"{source}: {path}: {problem}; make the two agree")
    return data
