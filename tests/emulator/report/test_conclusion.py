"""A sweep claims a difference only where its intervals are apart."""

import pytest

from emulator.sweep.axes import Axis, cells
from emulator.sweep.conclusion import conclusions
from emulator.sweep.outcome import Outcome, Run

AXES = [Axis.parse("a=1,2"), Axis.parse("b=x,y")]


def conclude(values):
    """On TTA, from each cell's values by seed."""
    runs = [
        Run(cell, seed, {"tree": {"tta_s": {"p50": value}}, "events": {}}, None, None)
        for cell, by_seed in zip(cells(AXES), values, strict=True)
        for seed, value in enumerate(by_seed)
    ]
    return next(conclusions(Outcome("s", AXES, [], runs)))


@pytest.mark.parametrize(
    ("values", "verdict", "words"),
    [
        ([[1], [1], [9], [9]], "Too few seeds to tell", "1 seed is too few"),
        ([[1, 2], [1, 2], [3, 4], [3, 4]], "Too few seeds to tell", "2 seeds are too few"),
        ([[1, 1.1]] * 2 + [[9, 9.1]] * 2, "Depends on a", "too few to tell whether b matters"),
        (
            [[1, 1], [2, 2], [3, 3], [4, 4]],
            "Depends on a and b",
            "1 s (a=1, b=x) to 4 s (a=2, b=y)",
        ),
        ([[1, 1]] * 4, "No difference", "It is 1 s with every setting"),
        ([[1, None], [1, 1], [5, 5], [5, 5]], "Depends on a", "1 s (1 of 2 seeds)"),
        ([[None]] * 4, "-", "No run measured it"),
    ],
)
def test_conclusions(values, verdict, words):
    conclusion = conclude(values)
    assert conclusion.value == verdict
    assert words in conclusion.finding
