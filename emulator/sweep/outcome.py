"""A sweep's runs, and each measure's mean over the seeds with its 95% confidence interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import isfinite, sqrt
from pathlib import Path
from statistics import mean, stdev
from typing import Any, NamedTuple, Self

from emulator.run import Result
from emulator.sweep.axes import Axis, Cell

FORMAT = 1
"""The version of sweep.json and of the CSV files."""
CONFIDENCE = 0.95
_ECHOED = ("format", "version", "overrides", "seed", "seeds", "measure", "expect")
_ECHOED_BY_EVENTS = ("at_s", "every_s")
"""Parts of a result that repeat the scenario, and measure nothing."""


@cache
def students_t(degrees_of_freedom: int) -> float:
    """The standard errors from a mean to either end of its interval."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))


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

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.error]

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
