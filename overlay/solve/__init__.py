"""Placement by constraints: the ConfSolve language, solved over the hosts of a fleet.

It follows Hewson and Anderson, "Modelling System Administration Problems with CSPs" (2011). A model
passes from `language` through `compiler` and `flat` to `strategies`, which use `packing` and
`cpsat`. No solution is returned until an evaluator that shares no code with those has checked it.
It needs the extra `solve`, and imports only core, files and policy. The API starts at `Problem`.
"""

from overlay.solve.language import ModelError, Program, parse_program, read_program
from overlay.solve.placement import Move, Placement
from overlay.solve.problem import Problem, Verification
from overlay.solve.solution import Constraint, Solution

__all__ = [
    "Constraint",
    "ModelError",
    "Move",
    "Placement",
    "Problem",
    "Program",
    "Solution",
    "Verification",
    "parse_program",
    "read_program",
]
