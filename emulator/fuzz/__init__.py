"""Fault search: draws scenarios from seeds, checks invariants on them, and shrinks what fails.

docs/emulator/fuzz.md states each invariant. The checkers watch from outside,
and no node hears from them.
"""

from emulator.fuzz.case import Case, to_toml
from emulator.fuzz.checker import Failure
from emulator.fuzz.draw import draw
from emulator.fuzz.search import search
from emulator.fuzz.shrink import shrink
from emulator.fuzz.trial import Outcome, check, check_case

__all__ = [
    "Case",
    "Failure",
    "Outcome",
    "check",
    "check_case",
    "draw",
    "search",
    "shrink",
    "to_toml",
]
