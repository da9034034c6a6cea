"""Creates the objects and variables of a model, and fills in its parameters and hosts."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.wording import printable, quote, suggest
from overlay.solve.language.declarations import Declarations
from overlay.solve.language.documents import Document
from overlay.solve.language.limits import FIELDS_MAX, NESTING_MAX, OBJECTS_MAX
from overlay.solve.language.source import ModelError
from overlay.solve.language.values import Decoder, Unreadable, fields_in, objects_in
from overlay.solve.language.world import Class, Member, Object, SetOf, Variable, field_path, misfit

_NO_DATA: Mapping[str, Any] = {}


class Host(Struct):
    """A real machine that becomes an object. Its facts are JSON values, by field."""

    name: str
    facts: Mapping[str, Any]


class Population:
    """Objects are numbered as they are created: by declaration, each before those inside it."""

    def __init__(
        self,
        declarations: Declarations,
        parameters: Document | None,
        hosts: Mapping[str, Sequence[Host]],
    ) -> None:
        self.objects: list[Object] = []
        self.variables: list[Variable] = []
        self._source = parameters.name if parameters else None
        self._hosts = {_set_for(declarations, name): found for name, found in hosts.items()}
        self._field_count = 0
        self._facts: list[tuple[str, Object, Member, object]] = []
        """Read last, since one may refer to an object that is created after it."""

        self._create(declarations.root, "", parameters.values if parameters else {}, ())
        decoder = Decoder(self.objects)
        for source, owner, member, data in self._facts:
            try:
                owner.fields[member.name] = value = decoder.value(member.type, data)
                if problem := misfit(member.type, value):
                    raise Unreadable(f"{problem}; change it, or the type at {member.place}")
            except Unreadable as error:
                raise InputError(f"{source}: {field_path(owner, member.name)}: {error}") from None

    def _create(self, cls: Class, path: str, given: object, within: tuple[Class, ...]) -> Object:
        owner = Object(path, len(self.objects), cls)
        self.objects.append(owner)
        self._field_count += len(cls.members)
        for ancestor in cls.lineage():
            ancestor.objects.append(owner)
        if isinstance(given, Host):
            owner.host, source, data = given.name, f"host {printable(given.name)}", given.facts
        else:
            source = self._source or ""
            data = fields_in(source, owner, given)

        for name, member in cls.members.items():
            if member.creates:
                self._create_member(owner, member, data.get(name), (*within, cls))
            elif name in data and (member.parameter or owner.host is not None):
                self._facts.append((source, owner, member, data[name]))
            elif member.parameter:
                fix = f"give it in {source}" if source else "give it in a file with --params"
                problem = f"the parameter {field_path(owner, name)} has no value; {fix}"
                raise ModelError(member.place, problem)
            else:
                owner.fields[name] = variable = Variable(owner, member, len(self.variables))
                self.variables.append(variable)
        return owner

    def _create_member(
        self, owner: Object, member: Member, data: object, within: tuple[Class, ...]
    ) -> None:
        type, path = member.type, field_path(owner, member.name)
        cls = type.element if isinstance(type, SetOf) else type
        assert isinstance(cls, Class)
        _check_creation(member, cls, within, endless=data is None)
        if not isinstance(type, SetOf):
            self._check_room(member, 1, len(cls.members))
            owner.fields[member.name] = self._create(
                cls, path, _NO_DATA if data is None else data, within
            )
            return

        entries: Sequence[object]
        if member in self._hosts:
            entries = self._hosts[member]
        elif data is not None:
            entries = objects_in(self._source or "", path, data, type.size_max)
        elif type.size_max is not None:
            self._check_room(member, type.size_max, type.size_max * len(cls.members))
            entries = [_NO_DATA] * type.size_max
        else:
            raise ModelError(
                member.place,
                f"nothing says how many objects {path} has; write {cls}[n] to create n, or "
                f"'ref {cls}[]' to choose some, or fill it with --hosts, --inventory or --params",
            )
        made = []
        for position, entry in enumerate(entries):
            objects, fields = len(self.objects), self._field_count
            made.append(self._create(cls, f"{path}[{position}]", entry, within))
            owner.fields[f"{member.name}[{position}]"] = made[-1]
            # Without data, all copies are as large as this one, so too many can be refused now.
            alike = 0 if data else len(entries) - len(made)
            self._check_room(
                member, alike * (len(self.objects) - objects), alike * (self._field_count - fields)
            )
        owner.fields[member.name] = frozenset(made)

    def _check_room(self, member: Member, objects: int, fields: int) -> None:
        if len(self.objects) - 1 + objects > OBJECTS_MAX or self._field_count + fields > FIELDS_MAX:
            limit = f"{OBJECTS_MAX:,} objects or {FIELDS_MAX:,} fields"
            raise ModelError(member.place, f"this is over the limit of {limit}; split the model")


def _check_creation(member: Member, cls: Class, within: tuple[Class, ...], endless: bool) -> None:
    if cls.abstract:
        problem = f"{cls} is abstract, so none can be created; use a subclass, or 'ref {cls}'"
    elif endless and cls in within and member.type != SetOf(cls, 0, 0):
        problem = f"each {cls} would contain another, without end; write 'ref {cls}'"
    elif len(within) > NESTING_MAX:
        problem = f"objects are nested over the limit of {NESTING_MAX} levels; use 'ref'"
    else:
        return
    raise ModelError(member.place, problem)


def _set_for(declarations: Declarations, name: str) -> Member:
    """The top-level set that hosts fill: the one that creates the class, or else a new one."""
    root, classes = declarations.root, declarations.classes
    if name not in classes:
        problem = f"there is no class {quote(name)} to fill; {suggest(name, classes)}"
        raise InputError(f"{root.place.source.name}: {problem}")
    cls = classes[name]
    sets = [
        member
        for member in root.members.values()
        if member.creates and isinstance(member.type, SetOf) and member.type.element is cls
    ]
    if sets[1:] or (not sets and name in root.members):
        problem = f"hosts fill one set of {cls}; declare just one, as 'var hosts as {cls}[]'"
        raise ModelError(sets[1].place if sets else cls.place, problem)
    if sets:
        return sets[0]
    root.members[name] = Member(name, SetOf(cls), cls.place, parameter=False, creates=True)
    return root.members[name]
