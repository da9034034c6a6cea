"""Fault search: draws scenarios from seeds, checks invariants on them, and shrinks what fails.

docs/reference/emulator/fuzz.md states each invariant. `draw` and `faults` make a case, `trial`
runs it under the `checkers`, and `shrink` reduces it. No node hears from the checkers.
"""

from emulator.fuzz.case import Case, to_toml
from emulator.fuzz.checkers import Failure, Invariant
from emulator.fuzz.draw import draw
from emulator.fuzz.search import search
from emulator.fuzz.shrink import shrink
from emulator.fuzz.trial import Outcome, check, check_case

__all__ = [
    "Case",
    "Failure",
    "Invariant",
    "Outcome",
    "check",
    "check_case",
    "draw",
    "search",
    "shrink",
    "to_toml",
]
