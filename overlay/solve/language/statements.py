"""Turns what a model's classes say into plain constraints and the terms of one objective.

Every statement is checked, whether it applies or not, so that a mistake in a `change` block
shows on the first run.
"""

from overlay.solve.language import syntax
from overlay.solve.language.checker import Checker, Names, field_of
from overlay.solve.language.declarations import Declarations, Refinement
from overlay.solve.language.source import ModelError, Place
from overlay.solve.language.tree import Apply, Bound, Expression, Fold, Op, Quantifier, Statement
from overlay.solve.language.world import BOOL, INT, Class, Member, SetOf

_VALUE = "value"
_EACH = "each value"
"""Binds the members of a set of a refined type. It has a space, so no model can shadow it."""


class Statements:
    """The objective is maximised if anything is to be; if not, it is a cost to minimise."""

    def __init__(self, declarations: Declarations, *, changing: bool) -> None:
        self._declarations = declarations
        self._changing = changing
        self._gains: list[Statement] = []
        self._costs: list[Statement] = []
        self.constraints: list[Statement] = []
        self.has_change = False

        for refinement in declarations.refinements():
            self._conditions(refinement, _bind_value(refinement))
        for cls, member, refinement in declarations.refined:
            self._refine(cls, member, refinement)
        for cls, body in declarations.bodies.items():
            checker = Checker(declarations, cls, has_previous=changing)
            for statement in body:
                if isinstance(statement, syntax.Block):
                    self._block(cls, statement)
                elif not isinstance(statement, syntax.Declaration):
                    self._add(cls, checker, statement, applies=True)

        self.maximize = bool(self._gains)
        self.goals = self._gains + list(map(_negated, self._costs)) if self._gains else self._costs

    def _block(self, cls: Class, block: syntax.Block) -> None:
        change = block.kind == "change"
        checker = Checker(self._declarations, cls, has_previous=change)
        if change and self._changing and block.statements and cls.objects:
            self.has_change = True
        for statement in block.statements:
            self._add(cls, checker, statement, applies=change == self._changing)

    def _add(
        self, cls: Class, checker: Checker, statement: syntax.Statement, *, applies: bool
    ) -> None:
        place = statement.place
        match statement:
            case syntax.Constraint(_, written):
                group, node = self.constraints, checker.expect(written, BOOL, {})
            case syntax.Goal(_, written, maximize):
                group = self._gains if maximize else self._costs
                node = checker.expect(written, INT, {})
            case syntax.Preference(_, written, weight):
                missed = Apply(Op.NOT, (checker.expect(written, BOOL, {}),), type=BOOL, place=place)
                group, node = self._costs, _integer(Op.BOOL2INT, place, missed)
                if weight:
                    node = _integer(Op.MUL, place, checker.expect(weight, INT, {}), node)
            case syntax.Definition() | syntax.EnumDefinition():
                raise ModelError(place, "a type cannot be declared here; move it to the top level")
            case _:
                problem = "'init' and 'change' hold only constraints, objectives and preferences"
                raise ModelError(place, f"{problem}; move this out of the block")
        if applies:
            group.append(Statement(cls, node, place))

    def _conditions(self, refinement: Refinement, names: Names) -> list[Expression]:
        checker = Checker(self._declarations, self._declarations.root, has_previous=False)
        conditions = []
        for statement in refinement.constraints:
            if not isinstance(statement, syntax.Constraint):
                problem = "a refined primitive holds only constraints on its 'value'"
                raise ModelError(statement.place, f"{problem}; move this out of it")
            conditions.append(checker.expect(statement.expression, BOOL, names))
        return conditions

    def _refine(self, cls: Class, member: Member, refinement: Refinement) -> None:
        """Adds the constraints on one member, which are blamed on its declaration."""

        def read(place: Place) -> Expression:
            return field_of(cls, self._declarations.root, member.name, place)

        place = member.place
        if isinstance(member.type, SetOf):
            conditions: list[Expression] = [
                Fold(Quantifier.FORALL, _EACH, read(place), None, each, type=BOOL, place=each.place)
                for each in self._conditions(refinement, _bind_value(refinement))
            ]
        else:
            conditions = self._conditions(refinement, {_VALUE: read})
        self.constraints += [Statement(cls, condition, place) for condition in conditions]


def _bind_value(refinement: Refinement) -> Names:
    return {_VALUE: lambda place: Bound(_EACH, type=refinement.base, place=place)}


def _integer(op: Op, place: Place, *operands: Expression) -> Expression:
    return Apply(op, operands, type=INT, place=place)


def _negated(cost: Statement) -> Statement:
    return Statement(cost.cls, _integer(Op.NEG, cost.place, cost.expression), cost.place)
