"""Resolves the names of an expression and checks its types."""

from collections.abc import Callable
from functools import reduce

from overlay.core.wording import quote, suggest
from overlay.solve.language import syntax
from overlay.solve.language.declarations import Declarations
from overlay.solve.language.limits import NESTING_MAX
from overlay.solve.language.source import ModelError, Place
from overlay.solve.language.tree import (
    THIS,
    Apply,
    Bound,
    Constant,
    Expression,
    Field,
    Fold,
    Op,
    Previous,
    Quantifier,
)
from overlay.solve.language.world import BOOL, INT, Bool, Class, Enum, Int, SetOf, Type

Names = dict[str, Callable[[Place], Expression]]
"""What each name of an enclosing quantifier or refinement stands for, at a place that uses it."""

_SIGNATURES: dict[Op, tuple[Int | Bool, Int | Bool]] = {
    **dict.fromkeys((Op.AND, Op.OR, Op.IMPLIES, Op.IFF, Op.NOT), (BOOL, BOOL)),
    **dict.fromkeys((Op.LT, Op.LE, Op.GT, Op.GE), (INT, BOOL)),
    **dict.fromkeys((Op.ADD, Op.MUL, Op.DIV, Op.MOD, Op.NEG, Op.ABS), (INT, INT)),
    Op.BOOL2INT: (BOOL, INT),
}
"""The type of every operand, and that of the result."""


class Checker:
    """Checks the expressions of one class. The objects must exist already."""

    def __init__(self, declarations: Declarations, cls: Class, *, has_previous: bool) -> None:
        self._declarations = declarations
        self._cls = cls
        self._has_previous = has_previous
        self._depth = 0
        self._bound: list[str] = [THIS]

    def expect(self, written: syntax.Expression, type: Int | Bool, names: Names) -> Expression:
        node = self._check(written, names)
        if isinstance(node.type, type.__class__):
            return node
        if isinstance(node, Apply) and node.op is Op.IN:
            fix = "'in' binds tighter than arithmetic, so add parentheses or bool2int(...)"
        elif isinstance(node.type, Bool):
            fix = "count it with bool2int(...), or join comparisons with '&&'"
        elif isinstance(node.type, SetOf):
            fix = "use its .size, 'in' or a quantifier"
        elif isinstance(type, Bool):
            fix = "compare it with something"
        else:
            fix = "use one of its fields" if isinstance(node.type, Class) else "test it with '=='"
        raise _mistyped(node, str(type), fix)

    def _check(self, written: syntax.Expression, names: Names) -> Expression:
        self._depth += 1
        if self._depth > NESTING_MAX:
            problem = f"this is nested over the limit of {NESTING_MAX} levels"
            raise ModelError(written.place, f"{problem}; give a part to a variable of its own")
        node: Expression
        match written:
            case syntax.Name():
                node = self._name(written, names)
            case syntax.Plain(place, value):
                node = Constant(value, type=BOOL if isinstance(value, bool) else INT, place=place)
            case syntax.Access():
                node = self._access(written, names)
            case syntax.Operation():
                node = self._operation(written, names)
            case syntax.Index():
                node = self._index(written, names)
            case syntax.Quantified():
                node = self._quantified(written, names)
            case syntax.Tilde():
                node = self._previous(written, names)
        self._depth -= 1
        return node

    def _lookup(self, name: syntax.Name, names: Names) -> Expression | None:
        text, place, root = name.text, name.place, self._declarations.root
        if text in names:
            return names[text](place)
        if self._cls is not root and text == THIS:
            return Bound(THIS, type=self._cls, place=place)
        for cls in (self._cls, root):
            if text in cls.members:
                return field_of(cls, root, text, place)
        return None

    def _name(self, name: syntax.Name, names: Names) -> Expression:
        if node := self._lookup(name, names):
            return node
        types = self._declarations.types
        enums = [type for type in types.values() if isinstance(type, Enum)]
        if name.text in types:
            fix = f"it is a type, so declare one with 'var x as {name.text}'"
        elif items := [enum.items[name.text] for enum in enums if name.text in enum.items]:
            fix = f"write {items[0].path}"
        elif name.text == THIS:
            fix = "it has a meaning only inside a class"
        else:
            known = {**names, **self._cls.members, **self._declarations.root.members}
            fix = suggest(name.text, [*known, "true", "false"])
        raise ModelError(name.place, f"there is no variable {quote(name.text)}; {fix}")

    def _named_type(self, written: syntax.Expression, names: Names) -> Class | Enum | None:
        """The class or enum that stands here, unless a variable has its name."""
        if not isinstance(written, syntax.Name):
            return None
        type = self._declarations.types.get(written.text)
        return type if isinstance(type, Class | Enum) and not self._lookup(written, names) else None

    def _access(self, written: syntax.Access, names: Names) -> Expression:
        name, place = written.name.text, written.place
        enum = self._named_type(written.base, names)
        if isinstance(enum, Enum):
            if name in enum.items:
                return Constant(enum.items[name], type=enum, place=place)
            problem = f"{enum} has no item {quote(name)}; {suggest(name, enum.items)}"
            raise ModelError(written.name.place, problem)
        base = self._check(written.base, names)
        if isinstance(base.type, SetOf):
            if name == "size":
                return Apply(Op.SIZE, (base,), type=INT, place=place)
            raise _mistyped(base, "an object", f"reach each {quote(name)} with forall or sum")
        if not isinstance(base.type, Class):
            raise _mistyped(base, "an object", f"remove '.{name}'")
        if name not in base.type.members:
            problem = f"{base.type} has no field {quote(name)}; {suggest(name, base.type.members)}"
            raise ModelError(written.name.place, problem)
        return Field(base, name, type=base.type.members[name].type, place=place)

    def _index(self, written: syntax.Index, names: Names) -> Expression:
        whole, position = self._check(written.base, names), written.position
        if not (
            isinstance(whole, Field)
            and isinstance(whole.type, SetOf)
            and isinstance(owner := whole.base.type, Class)
            and owner.members[whole.name].creates
        ):
            raise _mistyped(whole, "a set that creates objects", "only those are numbered")
        if not isinstance(position, syntax.Plain) or isinstance(position.value, bool):
            raise ModelError(position.place, "an index is a plain number; to choose, use a 'ref'")
        name, size = f"{whole.name}[{position.value}]", whole.type.size_max
        unused_and_short = not owner.objects and size is not None and position.value >= size
        if unused_and_short or any(name not in each.fields for each in owner.objects):
            problem = f"{quote(whole.place.text)} has no object {position.value}"
            raise ModelError(position.place, f"{problem}; they are numbered from 0")
        return Field(whole.base, name, type=whole.type.element, place=written.place)

    def _previous(self, written: syntax.Tilde, names: Names) -> Expression:
        if not self._has_previous:
            problem = "'~' needs a previous solution; move this into 'change { ... }'"
            raise ModelError(written.place, f"{problem}, or give --previous")
        operand = self._check(written.operand, names)
        return Previous(operand, type=operand.type, place=written.place)

    def _quantified(self, written: syntax.Quantified, names: Names) -> Expression:
        collection: Expression
        if whole := self._named_type(written.collection, names):
            members = self._declarations.everything(whole)
            collection = Constant(members, type=SetOf(whole), place=written.collection.place)
        else:
            collection = self._check(written.collection, names)
        element = _set_type(collection).element
        name = written.name.text
        while name in self._bound:
            name += "'"
        self._bound.append(name)
        names = {**names, written.name.text: lambda place: Bound(name, type=element, place=place)}
        where = self.expect(written.where, BOOL, names) if written.where else None
        type = INT if written.quantifier is Quantifier.SUM else BOOL
        if written.lines[1:] and type is INT:
            raise ModelError(written.lines[1].place, "a sum has one term; join these with '+'")
        body = self.expect(syntax.conjunction(written.lines), type, names)
        self._bound.pop()
        place = written.place
        return Fold(written.quantifier, name, collection, where, body, type=type, place=place)

    def _operation(self, written: syntax.Operation, names: Names) -> Expression:
        op = written.op
        result: Type
        if op in _SIGNATURES:
            wanted, result = _SIGNATURES[op]
            operands = [self.expect(operand, wanted, names) for operand in written.operands]
        else:
            operands = [self._check(operand, names) for operand in written.operands]
            result = _result(op, operands)
        return Apply(op, tuple(operands), type=result, place=written.place)


def field_of(cls: Class, root: Class, name: str, place: Place) -> Field:
    """A member of `this`, or a global."""
    base = (
        Constant(root.objects[0], type=root, place=place)
        if cls is root
        else Bound(THIS, type=cls, place=place)
    )
    return Field(base, name, type=cls.members[name].type, place=place)


def _result(op: Op, operands: list[Expression]) -> Type:
    """The type of an operation whose operands need only agree with each other."""
    if op is Op.IN:
        member, collection = operands
        if isinstance(collection, Apply) and not collection.operands:
            collection.type = _result(Op.SET, [member])
        _widen(_set_type(collection).element, member)
        return BOOL
    if op is Op.SET:
        element = _agree(operands) if operands else INT
        if isinstance(element, SetOf):
            raise _mistyped(operands[0], "one value", "for sets, use 'subset' or 'union'")
        return SetOf(element)
    if op not in (Op.EQ, Op.NE):
        for operand in operands:
            _set_type(operand)
    common = _agree(operands)
    return common if op in (Op.UNION, Op.INTERSECTION) else BOOL


def _agree(operands: list[Expression]) -> Type:
    """The type that all the operands share. An empty set takes that of the others."""
    empty = [each for each in operands if isinstance(each, Apply) and not each.operands]
    first, *others = [each for each in operands if each not in empty] or empty
    common = reduce(_widen, others, first.type)
    for each in empty:
        if not isinstance(common, SetOf):
            raise _mistyped(each, str(common), "compare like with like")
        each.type = common
    return common


def _widen(type: Type, node: Expression) -> Type:
    if common := _common(type, node.type):
        return common
    raise _mistyped(node, str(INT if isinstance(type, Int) else type), "compare like with like")


def _common(one: Type, other: Type) -> Type | None:
    if isinstance(one, Int) and isinstance(other, Int):
        return INT
    if isinstance(one, Class) and isinstance(other, Class):
        return next((cls for cls in one.lineage() if cls in other.lineage()), None)
    if isinstance(one, SetOf) and isinstance(other, SetOf):
        element = _common(one.element, other.element)
        return SetOf(element) if element and not isinstance(element, SetOf) else None
    return one if one == other else None


def _set_type(node: Expression) -> SetOf:
    if isinstance(node.type, SetOf):
        return node.type
    if isinstance(node, Apply) and node.op in (Op.IN, Op.SUBSET):
        raise _mistyped(node, "a set", "set operators group to the left, so add parentheses")
    raise _mistyped(node, "a set", "write {...} for a set of one")


def _mistyped(node: Expression, wanted: str, fix: str) -> ModelError:
    found = INT if isinstance(node.type, Int) else node.type
    return ModelError(node.place, f"{quote(node.place.text)} is {found}, not {wanted}; {fix}")
