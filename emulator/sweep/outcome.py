"""A sweep's runs, and each measure's mean over the seeds with its 95% confidence interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from math import cos, isfinite, pi, sin, sqrt, tan
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple, Self

from emulator.run import Result
from emulator.sweep.axes import Axis, Cell

FORMAT = 1
"""The version of sweep.json and of the CSV files."""
CONFIDENCE = 0.95
_ECHOED = ("format", "version", "overrides", "seed", "seeds", "churn", "measure", "expect")
_ECHOED_BY_EVENTS = ("at_s", "every_s")
"""Parts of a result that repeat the scenario, and measure nothing."""


@cache
def students_t(degrees_of_freedom: int) -> float:
    """The standard errors from a mean to either end of its interval."""
    low, high = 0.0, pi / 2
    while high - low > 1e-13:
        angle = (low + high) / 2
        if _chance_within(angle, degrees_of_freedom) < CONFIDENCE:
            low = angle
        else:
            high = angle
    return sqrt(degrees_of_freedom) * tan(low)


def _chance_within(angle: float, degrees_of_freedom: int) -> float:
    """That |t| < √n tan(angle), which for a whole number n of degrees is a finite series."""
    odd, squared = degrees_of_freedom % 2, cos(angle) ** 2
    total, term = 0.0, cos(angle) if odd else 1.0
    for power in range(odd, degrees_of_freedom - 1, 2):
        total += term
        term *= squared * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * total) if odd else sin(angle) * total


class Estimate(NamedTuple):
    """Over the `n` seeds that gave a value. The spread and the interval need two."""

    n: int
    mean: float | None = None
    stdev: float | None = None
    ci95_low: float | None = None
    ci95_high: float | None = None

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        if len(values) < 2:
            return cls(len(values), *values)
        n, middle, spread = len(values), mean(values), stdev(values)
        margin = students_t(n - 1) * spread / sqrt(n)
        return cls(n, middle, spread, middle - margin, middle + margin)


@dataclass(frozen=True)
class Run:
    """It has either a result or an error."""

    cell: Cell
    seed: int
    result: Result | None
    error: str | None
    folder: Path | None

    @cached_property
    def figures(self) -> dict[str, float | None]:
        """By dotted name."""
        parts = (self.result or {}).items()
        return dict(_numbers({key: part for key, part in parts if key not in _ECHOED}))

    @property
    def missed(self) -> list[str]:
        verdicts = self.result["expect"] if self.result else {}
        return [name for name, verdict in verdicts.items() if not verdict["met"]]

    def __str__(self) -> str:
        return ", ".join(filter(None, (str(self.cell), f"seed {self.seed}")))


@dataclass(frozen=True)
class Outcome:
    name: str
    axes: Sequence[Axis]
    overrides: Sequence[str]
    runs: list[Run]
    """Cell by cell, and then by seed."""
    source: str | None = None
    """The scenario, as the command named it."""

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.error]

    @cached_property
    def runs_by_cell(self) -> dict[Cell, list[Run]]:
        return {cell: list(runs) for cell, runs in groupby(self.runs, lambda run: run.cell)}

    @cached_property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.figures))

    @cached_property
    def estimates(self) -> dict[Cell, dict[str, Estimate]]:
        samples: dict[Cell, dict[str, list[float]]] = {}
        for run in self.runs:
            if run.cell not in samples:
                samples[run.cell] = {name: [] for name in self.measures}
            for name, value in run.figures.items():
                if value is not None:
                    samples[run.cell][name].append(value)
        return {
            cell: {name: Estimate.of(values) for name, values in by_name.items()}
            for cell, by_name in samples.items()
        }

    def document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "scenario": self.name,
            "source": self.source,
            "vary": {axis.key: axis.values for axis in self.axes},
            "fixed": list(self.overrides),
            "runs": [
                {"set": run.cell.settings, "seed": run.seed, "result": run.result}
                | ({"error": run.error} if run.error else {})
                for run in self.runs
            ],
            "cells": [
                {
                    "set": cell.settings,
                    "measures": {name: each._asdict() for name, each in estimates.items()},
                }
                for cell, estimates in self.estimates.items()
            ],
        }


def _numbers(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{key}.")
        elif key in _ECHOED_BY_EVENTS or isinstance(value, bool):
            continue
        elif isinstance(value, int | float | None):
            yield prefix + key, value if value is not None and isfinite(value) else None
