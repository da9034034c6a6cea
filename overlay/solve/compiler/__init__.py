"""From a checked model to its best configuration.

docs/configuring/solver-design.md explains the stages.
"""

from overlay.solve.compiler.search import Outcome, Progress, solve
from overlay.solve.flat.effort import TooLarge

__all__ = ["Outcome", "Progress", "TooLarge", "solve"]
