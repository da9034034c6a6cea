"""Checks a configuration against its model, and says exactly what is broken."""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec import Struct

from overlay.solve.language.evaluator import Bindings, Evaluator
from overlay.solve.language.limits import VIOLATIONS_MAX
from overlay.solve.language.source import Place
from overlay.solve.language.tree import (
    THIS,
    Apply,
    Constant,
    Expression,
    Fold,
    Model,
    Op,
    Quantifier,
    Statement,
)
from overlay.solve.language.world import (
    Class,
    Configuration,
    Object,
    SetOf,
    Variable,
    misfit,
    ordered,
    show,
)

_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE, Op.IN, Op.SUBSET)


class Violation(Struct):
    place: Place
    """The smallest part of a constraint that fails, or the declaration of a variable."""
    instance: Object | None
    """The object that was `this`; None at the top level."""
    bindings: Bindings
    """The members for which the enclosing quantifiers fail."""
    problem: str

    def __str__(self) -> str:
        context = [f"{name} = {show(value)}" for name, value in self.bindings.items()]
        instance = f" in {self.instance}" if self.instance else ""
        members = f" for {', '.join(context)}" if context else ""
        return f"{self.place}: '{self.place.text}' is broken{instance}{members}: {self.problem}"


class Verdict(Struct):
    violations: list[Violation]
    truncated: bool
    """Whether there are more violations than these."""
    objective: int | None


def evaluate(
    model: Model, configuration: Configuration, previous: Configuration | None = None
) -> Verdict:
    misfits = [
        (variable, problem)
        for variable in model.variables
        if (problem := misfit(variable.type, configuration[variable]))
    ]
    found: Iterator[Violation] = (
        Violation(variable.member.place, _instance(variable.owner), {}, problem)
        for variable, problem in misfits
    )
    objective = None
    if not any(_leads_astray(variable, configuration) for variable, _ in misfits):
        evaluator = Evaluator(configuration, previous)
        objective, undefined = _objective(model, evaluator)
        found = chain(found, _broken(model, evaluator), undefined)
    violations = list(islice(found, VIOLATIONS_MAX + 1))
    return Verdict(violations[:VIOLATIONS_MAX], len(violations) > VIOLATIONS_MAX, objective)


def _leads_astray(variable: Variable, configuration: Configuration) -> bool:
    """Whether it refers to an object of another class, whose fields could not be read."""
    type, value = variable.type, configuration[variable]
    if isinstance(type, SetOf):
        return isinstance(type.element, Class) and bool(misfit(SetOf(type.element), value))
    return isinstance(type, Class)


def _instance(owner: Object) -> Object | None:
    return owner if owner.path else None


def _objective(model: Model, evaluator: Evaluator) -> tuple[int | None, list[Violation]]:
    total, undefined = 0, []
    for goal in model.goals:
        for this in goal.cls.objects:
            try:
                total += evaluator.value(goal.expression, {THIS: this})
            except ZeroDivisionError:
                undefined.append(Violation(goal.place, _instance(this), {}, "it divides by zero"))
    return total if model.goals and not undefined else None, undefined


def _broken(model: Model, evaluator: Evaluator) -> Iterator[Violation]:
    for constraint in model.constraints:
        for this in constraint.cls.objects:
            if not evaluator.value(constraint.expression, {THIS: this}):
                for part, bindings in _failing(evaluator, constraint.expression, {THIS: this}):
                    problem = _reason(evaluator, part, bindings) + _origin(constraint, part)
                    members = {name: each for name, each in bindings.items() if name != THIS}
                    yield Violation(part.place, _instance(this), members, problem)


def _failing(
    evaluator: Evaluator, node: Expression, bindings: Bindings
) -> Iterator[tuple[Expression, Bindings]]:
    """The smallest parts of a false expression that would each have to become true."""
    parts: list[tuple[Expression, Bindings]] = []
    match node:
        case Apply(Op.AND, operands):
            parts = [(each, bindings) for each in operands]
        case Fold(Quantifier.FORALL, name, _, _, body):
            try:
                members = {each[name]: each for each in evaluator.members(node, bindings)}
                parts = [(body, members[member]) for member in ordered(members)]
            except ZeroDivisionError:
                pass
    if not parts:
        yield node, bindings
    for part, inner in parts:
        if not evaluator.value(part, inner):
            yield from _failing(evaluator, part, inner)


def _reason(evaluator: Evaluator, node: Expression, bindings: Bindings) -> str:
    match node:
        case Apply(op, sides) if op in _COMPARISONS:
            try:
                facts = [
                    f"{side.place.text} is {show(evaluator.value(side, bindings))}"
                    for side in sides
                    if not isinstance(side, Constant)
                ]
            except ZeroDivisionError:
                return "it divides by zero"
            return " and ".join(facts) or "it is false"
        case Apply(Op.IMPLIES, (_, consequence)):
            return f"its condition holds, but not '{consequence.place.text}'"
        case Fold(Quantifier.EXISTS):
            return "no member meets it"
    return "it is false"


def _origin(constraint: Statement, part: Expression) -> str:
    """Names the declaration, if the part comes from its refined type."""
    whole = constraint.place
    inside = whole.start <= part.place.start < whole.end
    return "" if inside else f" ('{whole.text}', line {whole.line})"
