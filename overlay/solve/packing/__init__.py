"""Good assignments of items to places under capacities, found without a solver.

This package knows nothing of the language: the compiler describes a `Problem`, and takes what
comes back as a candidate.
"""

from overlay.solve.packing.bound import lower_bound
from overlay.solve.packing.draft import Draft
from overlay.solve.packing.greedy import first_fit
from overlay.solve.packing.problem import Item, Place, Problem
from overlay.solve.packing.search import improve

__all__ = ["Draft", "Item", "Place", "Problem", "first_fit", "improve", "lower_bound"]
