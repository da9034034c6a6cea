"""From a checked model to its best configuration. docs/solver-design.md explains the stages."""

from overlay.solve.compiler.effort import TooLarge
from overlay.solve.compiler.search import Outcome, Progress, solve

__all__ = ["Outcome", "Progress", "TooLarge", "solve"]
