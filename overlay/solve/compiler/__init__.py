"""Compiles a checked model to a flat one, has that searched, and reads the solution back.

Common forms compile to a size of items plus machines, and all others are unrolled, with the same
solutions either way. It imports `language`, `flat` and `strategies`.
docs/design/solver.md explains the stages.
"""

from overlay.solve.compiler.search import Outcome, Progress, solve
from overlay.solve.flat.effort import TooLarge

__all__ = ["Outcome", "Progress", "TooLarge", "solve"]
