"""Shrinks a set of constraints that has no solution."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def shrink(
    conflict: Sequence[T], refutes: Callable[[list[T]], bool], spent: Callable[[], bool]
) -> list[T]:
    """Drops halves, then quarters, down to single members, while what is left is still refuted.

    So the answer is a conflict whenever it ends, and a minimal one if every test was decided.
    """
    kept = list(conflict)
    step = len(kept)
    while step:
        start = 0
        while start < len(kept):
            if spent():
                return kept
            rest = kept[:start] + kept[start + step :]
            if refutes(rest):
                kept = rest
            else:
                start += step
        step = 0 if step == 1 else (min(step, len(kept)) + 1) // 2
    return kept
