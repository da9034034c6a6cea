"""A policy as plain, immutable values. One Policy may be shared by any number of nodes."""

from typing import Literal, NamedTuple, TypeAlias

from overlay.core.attributes import Value
from overlay.expr import Expression
from overlay.policy.dialects.dialect import Dialect
from overlay.policy.system import Kind

Fields: TypeAlias = tuple[tuple[int, str], ...]
"""Values by field, counted from 0 and in order."""
Position: TypeAlias = Literal["sorted", "end"] | None
"""Where a new line goes. None is the end, but conflicts with neither."""


class Columns(NamedTuple):
    """How a delimited file is read. With no separator, fields split on white space."""

    separator: str | None = None
    comment: str = "#"
    header: bool = False
    dialect: Dialect | None = None


class RecordEdit(NamedTuple):
    """With neither `line` nor `make`, the selected records are absent."""

    syntax: Columns
    selection: Fields
    line: str | None = None
    make: Fields = ()
    width: int = 0
    """The fields that a new record needs, if they are named."""
    position: Position = None

    @property
    def removes(self) -> bool:
        return self.line is None and not self.make


class Layout(NamedTuple):
    """How a file of keys is read. The separator is given as a new line would have it."""

    dialect: Dialect
    separator: str


class Step(NamedTuple):
    """The sections with a name, or only those among them in which a key has a value."""

    name: str
    having: tuple[str, str] | None = None


class KeyEdit(NamedTuple):
    """With no value, the key is absent."""

    syntax: Layout
    section: tuple[Step, ...]
    key: str
    value: str | None
    position: Position = None
    flaw: str = ""
    """Why the program would misread it. It then fails, and the rest of its policy stands."""

    @property
    def removes(self) -> bool:
        return self.value is None


class PathOperator(NamedTuple):
    """Whatever is None is left as it is found. The content of a link is its target."""

    path: str
    kind: Kind
    absent: bool = False
    content: str | None = None
    edit: RecordEdit | KeyEdit | None = None
    mode: int | None = None
    owner: str | int | None = None
    group: str | int | None = None

    @property
    def is_directory(self) -> bool:
        return self.kind == "directory" and not self.absent

    @property
    def sets_owners(self) -> bool:
        return self.owner is not None or self.group is not None

    @property
    def requires_presence(self) -> bool:
        """A missing file has no records and no keys, so it satisfies their absence."""
        if self.edit and self.edit.removes:
            return self.mode is not None or self.sets_owners
        return not self.absent


class AttributeOperator(NamedTuple):
    """A host that `by_host` does not name gets `value`. None is absence."""

    name: str
    value: Value | None
    by_host: dict[str, Value]


class CommandOperator(NamedTuple):
    name: str
    probe: tuple[str, ...]
    repair: tuple[str, ...]
    timeout_s: float


Operator: TypeAlias = PathOperator | AttributeOperator | CommandOperator


class Assertion(NamedTuple):
    """One `[[ensure]]` table."""

    policy: str
    number: int
    """Counted from 1 within the policy."""
    place: str
    """As in `base.toml: line 12`."""
    subject: str
    """As in `file /etc/services, record 1=tftp`. It is safe to print."""
    operator: Operator
    where: Expression | None = None
    needs: tuple[str, ...] = ()
    """Paths that must exist first."""
    template: bool = False
    validate: tuple[str, ...] = ()
    on_change: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[str, int]:
        return self.policy, self.number

    def __str__(self) -> str:
        return f"{self.place} ({self.subject})"


class Policy(NamedTuple):
    name: str
    where: Expression
    assertions: tuple[Assertion, ...]
    text: str
    """The source, which is what is signed and sent."""
