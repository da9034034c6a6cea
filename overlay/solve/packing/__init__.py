"""Vector bin packing by heuristics: first fit, local search, and a lower bound.

The caller describes a `Problem`, and takes what comes back as a candidate. A search depends only on
its seed. It imports nothing of Overlay's.
"""

from overlay.solve.packing.bound import lower_bound
from overlay.solve.packing.draft import Draft
from overlay.solve.packing.greedy import first_fit
from overlay.solve.packing.problem import Bin, Item, Problem
from overlay.solve.packing.search import improve

__all__ = ["Bin", "Draft", "Item", "Problem", "first_fit", "improve", "lower_bound"]
