"""A model as written: its names are not yet resolved, and it may nest to any depth."""

from typing import Literal, TypeAlias

from msgspec import Struct

from overlay.solve.language.source import Place
from overlay.solve.language.tree import Op, Quantifier
from overlay.solve.language.world import Bool, Int


class Syntax(Struct, eq=False):
    place: Place


class Name(Syntax, gc=False):
    text: str


class Plain(Syntax, gc=False):
    value: int | bool


class Access(Syntax):
    base: "Expression"
    name: Name


class Index(Syntax):
    base: "Expression"
    position: "Expression"


class Tilde(Syntax):
    operand: "Expression"


class Operation(Syntax):
    op: Op
    operands: "list[Expression]"


class Quantified(Syntax):
    quantifier: Quantifier
    name: Name
    collection: "Expression"
    where: "Expression | None"
    lines: "list[Expression]"


Expression: TypeAlias = Name | Plain | Access | Index | Tilde | Operation | Quantified


def conjunction(lines: list[Expression]) -> Expression:
    return Operation(lines[0].place.to(lines[-1].place), Op.AND, lines) if lines[1:] else lines[0]


class TypeName(Syntax):
    element: Int | Bool | Name
    reference: bool = False
    sizes: tuple[int, int | None] | None = None
    """The least and the most members, if it is a set."""


class Declaration(Syntax):
    name: Name
    type: TypeName
    parameter: bool


class Constraint(Syntax, gc=False):
    expression: Expression


class Goal(Syntax):
    expression: Expression
    maximize: bool


class Preference(Syntax):
    expression: Expression
    weight: Expression | None


class Block(Syntax):
    kind: Literal["init", "change"]
    statements: "list[Statement]"


class EnumDefinition(Syntax):
    name: Name
    items: list[Name]


class Definition(Syntax):
    """A class or, if its parent is no class, a refined primitive."""

    name: Name
    abstract: bool
    parent: TypeName | None
    statements: "list[Statement]"


Statement: TypeAlias = (
    Declaration | Constraint | Goal | Preference | Block | EnumDefinition | Definition
)
