"""A checked model: typed expressions, still symbolic, and the objects that they speak of.

Every expression is well typed and at most `limits.NESTING_MAX` deep, so it may be walked by
recursion. Within a statement, a bound name never hides another.
docs/reference/configuration/confsolve.md gives the meaning of each operator.
"""

import enum
from typing import TypeAlias

from msgspec import Struct

from overlay.solve.language.source import Place
from overlay.solve.language.world import Class, Object, Type, Value, Variable

THIS = "this"


class Op(enum.Enum):
    # Two operands or more.
    AND = "&&"
    OR = "||"
    ADD = "+"
    UNION = "union"
    # Two operands.
    IMPLIES = "->"
    IFF = "<->"
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    MUL = "*"
    DIV = "/"
    MOD = "mod"
    IN = "in"
    SUBSET = "subset"
    INTERSECTION = "intersection"
    # One operand. `a - b` is ADD(a, NEG(b)).
    NEG = "-"
    NOT = "!"
    ABS = "abs"
    BOOL2INT = "bool2int"
    SIZE = "size"
    # Any number: `{a, b}`.
    SET = "{}"


class Quantifier(enum.Enum):
    FORALL = "forall"
    EXISTS = "exists"
    SUM = "sum"
    """`count` is a sum of ones."""


class _Node(Struct, eq=False, kw_only=True, gc=False):
    type: Type
    """The kind of value only: its bounds and sizes promise nothing."""
    place: Place


class Constant(_Node):
    value: Value


class Bound(_Node):
    """`this`, or the name that an enclosing Fold binds."""

    name: str


class Field(_Node):
    """`base.fields[name]`. The base of a global is the root, as a Constant."""

    base: "Expression"
    name: str


class Previous(_Node):
    """`~operand`. A variable that had no value before stands for its present one."""

    operand: "Expression"


class Apply(_Node):
    op: Op
    operands: "tuple[Expression, ...]"


class Fold(_Node):
    quantifier: Quantifier
    name: str
    collection: "Expression"
    where: "Expression | None"
    body: "Expression"


Expression: TypeAlias = Constant | Bound | Field | Previous | Apply | Fold


class Statement(Struct, eq=False, gc=False):
    """A constraint, or a term of the objective, for each of `cls.objects` as `this`."""

    cls: Class
    expression: Expression
    place: Place


class Model(Struct, eq=False):
    root: Object
    classes: dict[str, Class]
    objects: list[Object]
    """By index. The root is first."""
    variables: list[Variable]
    """By index."""
    constraints: list[Statement]
    """With refinements, and with those of either the `init` or the `change` blocks."""
    goals: list[Statement]
    """Their sum is the objective. Signs and preferences are already worked in."""
    maximize: bool
    has_change: bool = False
    """Whether a `change` block applies, so that the model has its own view of changes."""


def children(node: Expression) -> tuple[Expression, ...]:
    match node:
        case Apply():
            return node.operands
        case Field(inner) | Previous(inner):
            return (inner,)
        case Fold(_, _, collection, where, body):
            return (collection, where, body) if where else (collection, body)
    return ()


def free_names(node: Expression) -> frozenset[str]:
    """The bound names, `this` among them, on which the value depends."""
    if isinstance(node, Bound):
        return frozenset((node.name,))
    names = frozenset[str]().union(*map(free_names, children(node)))
    return names - {node.name} if isinstance(node, Fold) else names
