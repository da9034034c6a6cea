"""One attribute's values as small integer codes that keep the order of numbers.

A code is a cell number followed by HINT_BITS that say where in the cell the value lies. Cell 0
holds the lowest numbers and every value that has no cell of its own, such as a missing one.

Invariant, for the cell bits or any leading part of them: a value that satisfies a comparison has a
code in its `possible` spans, and every value with a code in its `certain` spans satisfies it.
"""

import hashlib
import math
from bisect import bisect_right
from typing import NamedTuple
from unicodedata import normalize

from overlay.core.attributes import Value
from overlay.expr import Comparison

HINT_BITS = 6
_HINT_STEPS = 1 << HINT_BITS

# Zero has a cell to itself, for `gpus > 0`. Two cells an octave put sizes such as 96 on an edge.
_LOG_SCALE = (
    0.0,
    math.ulp(0.0),
    *(step * 2.0**power for power in range(-10, 52) for step in (1, 1.5)),
)

Span = tuple[int, int]  # first and last code; empty if first > last


class Spans(NamedTuple):
    possible: list[Span]
    certain: list[Span]


class Axis:
    """With cut points, an axis for numbers; without, a log scale and as many cells for text."""

    def __init__(self, cuts: tuple[float, ...] | None) -> None:
        self._cuts = cuts or _LOG_SCALE
        self._hashes_text = cuts is None
        self.cell_bits = len(self._cuts).bit_length() + self._hashes_text
        self.bits = self.cell_bits + HINT_BITS

    def code(self, value: Value | None) -> int:
        if isinstance(value, str):
            if not self._hashes_text:
                return 0
            text = normalize("NFC", value)  # as comparisons see it
            digest = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=2).digest())
            return (digest | 0x8000) >> (16 - self.bits)
        if value is None or value != value:
            return 0
        cell = bisect_right(self._cuts, value)
        low, high = self._edge(cell), self._edge(cell + 1)
        step = (high - low) / _HINT_STEPS
        hint = bisect_right(range(1, _HINT_STEPS), value, key=lambda steps: low + steps * step)
        return cell << HINT_BITS | hint

    def spans(self, comparison: Comparison, bits: int) -> Spans:
        """Where the comparison can hold and must hold, among codes cut to their leading `bits`."""
        dropped = self.bits - bits
        operator, value = comparison.operator, comparison.value
        if isinstance(value, str):
            if not self._hashes_text:
                return Spans([(0, 0)], [])
            first, last = 1 << (bits - 1), (1 << bits) - 1
        else:
            first, last = 0, self.code(math.inf) >> dropped
            if operator in (">", "<=") and abs(value) < 2**53:  # then no integer is skipped
                if bits > self.cell_bits and self._begins_code(value, dropped):
                    # Assume that hosts in the code that begins at `value` have exactly that value.
                    # This only ranks hosts, so a wrong guess loses none.
                    at = self.code(value) >> dropped
                    span = (at + 1, last) if operator == ">" else (1, at)
                    return Spans([span], [span])
                operator = ">=" if operator == ">" else "<"
                value = math.nextafter(value, math.inf)
        at = self.code(value) >> dropped
        below, above = (max(first, 1), at - 1), (at + 1, last)
        if operator == "==":
            return Spans([(at, at)], [])
        if operator == "!=":
            return Spans([(first, last)], [below, above])
        if isinstance(value, str):
            return Spans([(first, last)], [])
        on_edge = self._begins_code(value, dropped)
        if operator in ("<", "<="):
            return Spans([(first, at - 1 if on_edge and operator == "<" else at)], [below])
        return Spans([(at, last)], [(at, last) if on_edge and operator == ">=" else above])

    def _begins_code(self, value: float, dropped: int) -> bool:
        if abs(value) >= 2**53:
            return False
        return self.code(math.nextafter(value, -math.inf)) >> dropped < self.code(value) >> dropped

    def _edge(self, cell: int) -> float:
        """Where a cell begins. For hints, the two open cells are as wide as their neighbours."""
        cuts = self._cuts
        if 1 <= cell <= len(cuts):
            return cuts[cell - 1]
        if len(cuts) == 1:
            return cuts[0] + (abs(cuts[0]) or 1) * (1 if cell else -1)
        return 2 * cuts[-1] - cuts[-2] if cell else 2 * cuts[0] - cuts[1]
