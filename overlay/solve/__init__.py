"""Placement by constraints: the ConfSolve language, solved over the hosts of a fleet.

It needs the extra `solve`. docs/configuring/solve.md describes the API, which starts at `Problem`.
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
