"""Runs CP-SAT on a flat model with finite domains.

One worker searches first, for a fixed amount of work, so that all but hard models get the same
answer every time. Only then does the parallel portfolio take over.
"""

import math
import os
from contextlib import closing

from overlay.solve.cpsat import worker
from overlay.solve.cpsat.encode import Encoding, Overflow
from overlay.solve.flat.effort import INFEASIBLE, Effort, OutOfTime, Result
from overlay.solve.flat.linear import constant, summands, value_of
from overlay.solve.flat.model import Flat

ALONE_WORK = 1.0
"""The single worker's budget, in CP-SAT's deterministic units of a few seconds each."""
PORTFOLIO_WORKERS = 8
"""Fewer would leave out strategies, so this many run even on fewer cores."""
WORKER_CELLS_MAX = 300_000
"""Each worker has its own copy of the model."""
EXACT_FLOAT_MAX = 2**53
OVERFLOW = Result(reason="the model's numbers do not fit the solver's 64-bit arithmetic")
LOST = "CP-SAT ran out of memory, or was killed; give large integers narrower ranges"
SETTINGS = {
    "catch_sigint_signal": False,
    "absolute_gap_limit": 0,
    # The presolve of OR-Tools 9.15 can otherwise lose the optimum; the tests have a case.
    "keep_all_feasible_solutions_in_presolve": True,
}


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

    def solution(columns: list[int]) -> Result:
        values = encoding.decode(columns)
        return Result(values, value_of(flat.objective, values))

    if not encoding.text:
        return solution([]).with_bound(math.inf)
    if alone:
        settings = {"num_workers": 1, "max_deterministic_time": ALONE_WORK}
    else:
        affordable = max(1, WORKER_CELLS_MAX // max(1, encoding.cells))
        wanted = max(PORTFOLIO_WORKERS, os.cpu_count() or 1)
        settings = {"num_workers": effort.workers or min(wanted, affordable)}
    offset, best = constant(encoding.objective), Result(bound=start.bound)
    enough = start.bound - offset if abs(start.bound - offset) < EXACT_FLOAT_MAX else -math.inf
    goal = enough if summands(encoding.objective) else None
    request = encoding.text, encoding.hint(), SETTINGS | settings, goal
    with closing(worker.search(request, effort.spent)) as news:
        for message in news:
            match message:
                case "solution", columns:
                    best = best.with_solution(solution(columns))
                    effort.report(int(best.cost), best.bound)
                case "bound", bound if abs(bound) < EXACT_FLOAT_MAX:
                    best = best.with_bound(math.floor(bound) + offset)
                    effort.report(None, best.bound)
                case "status", "OPTIMAL":
                    return best.with_bound(math.inf)
                case "status", "INFEASIBLE":
                    return INFEASIBLE
                case "status", "MODEL_INVALID":
                    return OVERFLOW
                case "status", "LOST":
                    return best.because(LOST)
    return best
