"""A policy as plain, immutable values. One Policy may be shared by any number of nodes."""

from typing import NamedTuple, TypeAlias

from overlay.core.attributes import Value
from overlay.expr import Expression
from overlay.policy.system import Kind

Fields: TypeAlias = tuple[tuple[int, str], ...]
"""Values by field, counted from 0 and in order."""


class Columns(NamedTuple):
    """How a delimited file is read. With no separator, fields split on white space."""

    separator: str | None = None
    comment: str = "#"
    header: bool = False


class RecordEdit(NamedTuple):
    """With neither `line` nor `make`, the selected records are absent."""

    columns: Columns
    selection: Fields
    line: str | None = None
    make: Fields = ()
    width: int = 0
    """The fields that a new record needs, if they are named."""


class KeyEdit(NamedTuple):
    """With no value, the key is absent."""

    format: str
    section: tuple[str, ...]
    key: str
    value: str | None
    separator: str | None = None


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
