"""The program that `worker.py` runs: CP-SAT, and nothing of Overlay's.

Its standard input is a connection. For each request that comes, it sends any number of
`("solution", values)` and `("bound", number)`, and last `("status", name)` or `("error", error)`.
It ends with its parent or when its memory passes a bound, even in the middle of a search.
Its arguments are the parent's `sys.path`, on which OR-Tools may lie.
"""

import os
import resource
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

MEMORY_GIB_MAX = 4
"""CP-SAT can take over 100 MiB more each second while it narrows a wide domain by small steps."""
WATCH_S = 0.5


def search(
    send: Callable[[str, object], None],
    text: str,
    hint: list[int],
    settings: dict[str, object],
    enough: float | None,
) -> None:
    """Ends early at an objective that is `enough`, which is None if the model has no objective."""
    # The module beneath `cp_model`, whose import of pandas alone would take a second.
    from ortools.sat.python import cp_model_helper as helper

    class Listener(helper.SolutionCallback):
        def OnSolutionCallback(self) -> None:
            respond: Callable[[], helper.CpSolverResponse] = self.Response
            send("solution", list(respond().solution))
            if enough is not None and self.ObjectiveValue() <= enough:
                self.StopSearch()

    model, parameters = helper.CpModelProto(), helper.SatParameters()
    if not model.parse_text_format(text):
        raise ValueError("the encoding is malformed")
    if hint:
        model.solution_hint.vars.extend(list(range(len(hint))))
        model.solution_hint.values.extend(hint)
    for name, value in settings.items():
        setattr(parameters, name, value)
    solver: Any = helper.SolveWrapper()
    solver.set_parameters(parameters)
    listener = Listener()
    if enough is not None:
        solver.add_solution_callback(listener)
        solver.add_best_bound_callback(lambda bound: send("bound", bound))
    response = solver.solve(model)
    if response.status.name in ("OPTIMAL", "FEASIBLE"):
        send("solution", list(response.solution))
    send("status", response.status.name)


def _peak_gib() -> float:
    """This process's peak memory. A child inherits its parent's figure as a starting point."""
    units_per_gib = 2**30 if sys.platform == "darwin" else 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_gib


def main() -> None:
    sys.path += sys.argv[1:]  # last, so that no file of the user's hides a standard module
    parent, sending = Connection(0), threading.Lock()

    def send(kind: str, content: object) -> None:
        with sending:
            try:
                parent.send((kind, content))
            except OSError:
                os._exit(1)

    def serve(*request: Any) -> None:
        try:
            search(send, *request)
        except Exception as error:
            send("error", error)

    most_gib = _peak_gib() + MEMORY_GIB_MAX
    parent_id = os.getppid()  # a fork of the parent would hold the connection open
    try:
        while _peak_gib() < most_gib and os.getppid() == parent_id:
            if parent.poll(WATCH_S):
                threading.Thread(target=serve, args=parent.recv()).start()
    finally:
        os._exit(1)  # an ordinary exit would wait for the search


if __name__ == "__main__":
    main()
