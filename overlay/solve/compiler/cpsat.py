"""Runs CP-SAT on a flat model with finite domains.

This speaks to the native module beneath `cp_model`, whose import of pandas alone would take a
second. One worker searches first, for a fixed amount of work, so that all but hard models get the
same answer every time. Only then does the parallel portfolio take over.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

from ortools.sat.python import cp_model_helper as native

from overlay.solve.compiler.effort import INFEASIBLE, Effort, OutOfTime, Result
from overlay.solve.compiler.encode import Encoding, Overflow
from overlay.solve.compiler.flat import Flat
from overlay.solve.compiler.linear import constant, summands, value_of

ALONE_WORK = 1.0
"""In CP-SAT's deterministic units, each a few seconds."""
PORTFOLIO_WORKERS = 8
"""Fewer would leave out strategies, so this many run even on fewer cores."""
WORKER_CELLS_MAX = 300_000
"""Each worker has its own copy of the model."""
POLL_S = 0.05
STOP_S = 2.0
EXACT_FLOAT_MAX = 2**53
STUCK = Result(reason="the search stalled on very large integers; give them narrower ranges")
OVERFLOW = Result(reason="the model's numbers do not fit the solver's 64-bit arithmetic")


def run(flat: Flat, effort: Effort, start: Result, brief: bool = False) -> Result:
    """Improves on the start. If brief, only the first, repeatable search is made."""
    best = start
    try:
        best = best.merged(_attempt(flat, effort, best, alone=True))
        if best.proved or best.reason or brief or effort.spent():
            return best
        return best.merged(_attempt(flat, effort, best, alone=False))
    except Overflow:
        return best.merged(OVERFLOW)
    except OutOfTime:
        return best


def _attempt(flat: Flat, effort: Effort, start: Result, alone: bool) -> Result:
    encoding = Encoding(flat, start.values, effort)
    model = native.CpModelProto()
    if not model.parse_text_format(encoding.text):
        raise AssertionError("the encoding is malformed")
    if hint := encoding.hint():
        model.solution_hint.vars.extend(list(range(len(hint))))
        model.solution_hint.values.extend(hint)

    parameters = native.SatParameters()
    parameters.catch_sigint_signal = False
    parameters.max_time_in_seconds = max(0.0, effort.left_s())
    parameters.absolute_gap_limit = 0
    # The presolve of OR-Tools 9.15 can otherwise lose the optimum; the tests have a case.
    parameters.keep_all_feasible_solutions_in_presolve = True
    if alone:
        parameters.num_workers = 1
        parameters.max_deterministic_time = ALONE_WORK
    else:
        affordable = max(1, WORKER_CELLS_MAX // max(1, encoding.cells))
        wanted = max(PORTFOLIO_WORKERS, os.cpu_count() or 1)
        parameters.num_workers = effort.workers or min(wanted, affordable)

    solver = native.SolveWrapper()
    solver.set_parameters(parameters)
    offset = constant(encoding.objective)
    listener = _Listener(effort, offset, start.bound)
    if summands(encoding.objective):
        solver.add_solution_callback(listener)
        solver.add_best_bound_callback(listener.on_bound)
    response = _search(solver, model, effort)
    if response is None:
        return STUCK

    status = native.CpSolverStatus
    if response.status == status.INFEASIBLE:
        return INFEASIBLE
    if response.status == status.MODEL_INVALID:
        return OVERFLOW
    if response.status == status.UNKNOWN:
        return Result(bound=listener.bound)
    values = encoding.decode(list(response.solution))
    cost = value_of(flat.objective, values)
    return Result(values, cost, cost if response.status == status.OPTIMAL else listener.bound)


def _search(
    solver: native.SolveWrapper, model: native.CpModelProto, effort: Effort
) -> native.CpSolverResponse | None:
    """None if the solver does not stop when told, as in a propagation that creeps by ones."""
    outcome: Future[native.CpSolverResponse] = Future()
    solve: Callable[[native.CpModelProto], native.CpSolverResponse] = solver.solve

    def search() -> None:
        try:
            outcome.set_result(solve(model))
        except BaseException as error:
            outcome.set_exception(error)

    thread = Thread(target=search, daemon=True)  # an executor would wait for it at exit
    thread.start()
    try:
        while thread.is_alive() and not effort.spent():
            thread.join(POLL_S)
    finally:
        for _ in range(round(STOP_S / POLL_S)):  # a stop that comes before the start is lost
            solver.stop_search()
            thread.join(POLL_S)
    return outcome.result() if outcome.done() else None


class _Listener(native.SolutionCallback):
    def __init__(self, effort: Effort, offset: int, bound: float) -> None:
        super().__init__()
        self._effort = effort
        self._offset = offset
        self.bound = bound

    def OnSolutionCallback(self) -> None:
        if abs(objective := self.ObjectiveValue()) < EXACT_FLOAT_MAX:
            cost = round(objective) + self._offset
            self._effort.report(cost, self.bound)
            if cost <= self.bound:
                self.StopSearch()

    def on_bound(self, bound: float) -> None:
        if abs(bound) < EXACT_FLOAT_MAX:
            self.bound = max(self.bound, math.floor(bound) + self._offset)
            self._effort.report(None, self.bound)
