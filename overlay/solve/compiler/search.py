"""Solves a model: compiles it, minimises its aims in their order, and explains a failure."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct, structs

from overlay.solve.compiler import affinity, changes
from overlay.solve.compiler.builder import Builder
from overlay.solve.compiler.changes import Changes
from overlay.solve.compiler.conflict import shrink
from overlay.solve.compiler.holdings import Holdings
from overlay.solve.compiler.partition import Partition
from overlay.solve.compiler.shapes import may_divide_by_zero
from overlay.solve.compiler.store import Store
from overlay.solve.compiler.translate import Translator
from overlay.solve.flat.domains import Contradiction
from overlay.solve.flat.effort import Effort, OutOfTime, Result, TooLarge
from overlay.solve.flat.linear import Term, total, value_of
from overlay.solve.flat.model import Flat
from overlay.solve.flat.propagate import propagate
from overlay.solve.language.tree import Model, Statement
from overlay.solve.language.world import Configuration
from overlay.solve.strategies import widen

TIE_BREAK_S = 10.0
"""The time limit for each aim after the first."""
CONFLICT_S = 10.0
CONFLICT_TEST_S = 2.0


class Progress(Struct, frozen=True):
    objective: int | None = None
    bound: int | None = None
    changes: int | None = None


class Outcome(Struct, frozen=True):
    status: Literal["optimal", "feasible", "infeasible", "unknown"]
    configuration: Configuration | None = None
    objective: int | None = None
    bound: int | None = None
    """No objective is better; if changes rank first, none with so few changes."""
    changes: int | None = None
    conflict: tuple[Statement, ...] = ()
    """Empty if the declarations alone have no solution."""
    reason: str | None = None
    """Why the status is only `feasible` or `unknown`."""


def solve(
    model: Model,
    *,
    previous: Configuration | None = None,
    time_limit_s: float | None = None,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
    workers: int | None = None,
) -> Outcome:
    """Raises TooLarge."""
    deadline = time.monotonic() + (math.inf if time_limit_s is None else time_limit_s)
    effort = Effort(deadline, stop or threading.Event(), workers)
    try:
        outcome = _Search(model, previous, effort, progress).run()
    except Contradiction:
        outcome = Outcome("infeasible")
    except OutOfTime:
        outcome = Outcome("unknown", reason=_interruption(effort))
    except TooLarge as error:
        raise TooLarge(f"the model is too large to solve: {error}") from None
    if outcome.status != "infeasible":
        return outcome
    return Outcome("infeasible", conflict=_conflict(model, previous, effort.within(CONFLICT_S)))


def _interruption(effort: Effort) -> str:
    return "the search was stopped" if effort.stop.is_set() else "the time limit was reached"


def _conflict(
    model: Model, previous: Configuration | None, effort: Effort
) -> tuple[Statement, ...]:
    def refutes(statements: Sequence[Statement]) -> bool:
        part = structs.replace(
            model,
            constraints=[each for each in statements if each not in model.goals],
            goals=[each for each in statements if each in model.goals],
        )
        try:
            search = _Search(part, previous, effort, None, counting=False)
            return search.refuted(effort.within(CONFLICT_TEST_S))
        except Contradiction:
            return True
        except (OutOfTime, TooLarge):
            return False

    # A goal rules out the configurations in which it divides by zero.
    goals = [goal for goal in model.goals if may_divide_by_zero(goal.expression)]
    return tuple(shrink([*goals, *model.constraints], refutes, effort.spent))


class _Search:
    def __init__(
        self,
        model: Model,
        previous: Configuration | None,
        effort: Effort,
        progress: Callable[[Progress], None] | None,
        counting: bool = True,
    ) -> None:
        self._model = model
        self._progress = progress
        self._shown = Progress()
        self._sign = -1 if model.maximize else 1
        builder = Builder(effort)
        holdings = Holdings(model)
        self._store = Store(model, previous or {}, holdings, builder)
        translator = Translator(self._store, builder)
        try:
            translator.constrain(holdings.restated(model.constraints))
            self._cost = translator.objective(holdings.restated(model.goals)) * self._sign
        except TooLarge as error:
            place = translator.current.place if translator.current else None
            raise TooLarge(
                f"{error} at {place}; is every object paired with every other?"
            ) from None
        self._effort = structs.replace(effort, preferred=self._store.previous_numbers())
        self._changes: Term | None = None
        # In order of rank. None stands for the model's own objective.
        self._aims: list[Changes | None] = [None] if model.goals or previous is None else []
        if previous is not None and counting:
            counted = changes.measure(self._store, previous)
            self._changes = total(each.count() for each in counted)
            counted = [each for each in counted if each.kept] or counted[:1]
            self._aims = [*self._aims, *counted] if model.has_change else [*counted, *self._aims]
        terms = [self._term(aim) for aim in self._aims]
        self._flat = builder.finish(terms)
        affinity.merge(self._flat)
        self._partition = Partition(self._flat)
        self._partition.rewrite(self._store.set_numbers(), terms)

    def _term(self, aim: Changes | None) -> Term:
        return aim.count() if aim else self._cost

    def refuted(self, effort: Effort) -> bool:
        return widen.minimise(self._flat, effort, Result()).bound == math.inf

    def run(self) -> Outcome:
        flat, best = self._flat, Result()
        propagate(flat)
        if kept := [each for aim in self._aims if aim for each in aim.kept]:
            best = Result(changes.keeping(flat, kept, self._effort))
        bound = -math.inf
        proved, reason = True, None
        for aim in self._aims:
            term = self._term(aim)
            if best.values is not None:
                best = Result(best.values, value_of(term, best.values))
                best = best.with_bound(flat.domains.span(term)[0])
            if not best.proved:
                best = self._minimise(structs.replace(flat, objective=term), aim, best)
            if best.values is None:
                if best.proved:
                    return Outcome("infeasible")
                return Outcome("unknown", reason=best.reason or _interruption(self._effort))
            if aim is None and proved:
                bound = best.bound
            if not best.proved:
                proved, reason = False, reason or best.reason or _interruption(self._effort)
            if aim is not self._aims[-1]:
                flat = flat.capped(term, int(best.cost))
                propagate(flat)
        assert best.values is not None
        self._show(best.values)
        return Outcome(
            "optimal" if proved else "feasible",
            self._store.configuration(self._partition.restore(best.values)),
            self._shown.objective,
            self._signed(bound),
            self._shown.changes,
            reason=reason,
        )

    def _minimise(self, flat: Flat, aim: Changes | None, best: Result) -> Result:
        effort = self._effort if aim is self._aims[0] else self._effort.within(TIE_BREAK_S)
        if best.values is not None:
            self._show(best.values)
            if effort.spent():
                return best
        if aim:
            best = changes.minimise(flat, aim, effort, best)
        else:
            best = widen.minimise(flat, structs.replace(effort, report=self._report), best)
        if effort.spent() and not self._effort.spent():
            return best.because(f"ties on the first aim were searched for only {TIE_BREAK_S:g} s")
        return best

    def _signed(self, cost: float) -> int | None:
        return int(cost) * self._sign if self._model.goals and abs(cost) < math.inf else None

    def _report(self, cost: int | None, bound: float) -> None:
        """Passes on what improves on the last report."""
        shown, sign = self._shown, self._sign
        least = min(math.inf if cost is None else cost, _unsigned(shown.objective, sign, math.inf))
        most = min(least, max(bound, _unsigned(shown.bound, sign, -math.inf)))
        self._tell(Progress(self._signed(least), self._signed(most), shown.changes))

    def _show(self, values: list[int]) -> None:
        count = None if self._changes is None else value_of(self._changes, values)
        self._tell(Progress(self._signed(value_of(self._cost, values)), self._shown.bound, count))

    def _tell(self, progress: Progress) -> None:
        if progress != self._shown and self._progress:
            self._progress(progress)
        self._shown = progress


def _unsigned(objective: int | None, sign: int, otherwise: float) -> float:
    return otherwise if objective is None else objective * sign
