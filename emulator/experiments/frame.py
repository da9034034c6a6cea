"""What an experiment is: named variants of scenarios, and a function from their results to tables
and plots. Presenting reads only results and raw files, which anyone can recompute.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple, Self

from emulator.report.chart import Chart
from emulator.run import Result, figure
from emulator.scenario import Scenario
from emulator.sweep.outcome import Estimate
from overlay.core.runtime import SECOND


class Interval(NamedTuple):
    """A mean over seeds, and half the width of its 95% confidence interval if there are several."""

    mean: float
    margin: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        """None if any seed gave no value, as the others would flatter the figure."""
        values = list(values)
        if None in values:
            return None
        estimate = Estimate.of([value for value in values if value is not None])
        assert estimate.mean is not None
        high = estimate.ci95_high
        return cls(estimate.mean, None if high is None else high - estimate.mean)


Cell = str | float | Interval | None


class Variant(NamedTuple):
    """A shipped scenario, and what `--set` would change in it."""

    scenario: str
    changes: Mapping[str, object] = {}

    @property
    def overrides(self) -> tuple[str, ...]:
        return tuple(f"{key}={value}" for key, value in self.changes.items())


@dataclass(frozen=True)
class Trials:
    """The runs of one variant, in order of seed."""

    scenario: Scenario
    results: list[Result]
    folders: list[Path]

    def median(self, name: str) -> float | None:
        return over_seeds(figure(result, name) for result in self.results)

    def medians(self, names: Iterable[str]) -> list[float | None]:
        return list(map(self.median, names))

    def interval(self, name: str, scale: float = 1) -> Interval | None:
        values = (figure(result, name) for result in self.results)
        return Interval.of(None if value is None else value * scale for value in values)

    @property
    def nodes(self) -> int:
        return self.scenario.nodes.size

    @property
    def period_s(self) -> float:
        return self.scenario.overlay.tree.period / SECOND

    @property
    def delay_s(self) -> float:
        """The network's mean one-way delay."""
        latency = self.scenario.network.latency
        if latency.matrix:
            return fmean(map(fmean, latency.matrix.round_trips)) / 2 / SECOND
        return fmean(latency.uniform or ()) / SECOND


class Table(NamedTuple):
    """The first cell of a row names it. Units stand in the columns' names."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Plot(NamedTuple):
    name: str
    title: str
    caption: str
    charts: Sequence[Chart]


class Findings(NamedTuple):
    tables: list[Table]
    plots: list[Plot]
    note: str
    """What a reader needs to judge the figures, such as what was calibrated."""
    statistic: str = "Medians"
    """What the tables give over several seeds."""


class Experiment(NamedTuple):
    name: str
    title: str
    variants: Mapping[str, Variant]
    """By a label, which also names the folder of their raw files."""
    present: Callable[[Mapping[str, Trials]], Findings]
    at_sizes: Callable[[Sequence[int]], Mapping[str, Variant]] | None = None
    """If it varies the number of nodes: its variants for other numbers, given in rising order."""
    seeds: int = 1
    """How many it runs, unless told otherwise."""


def over_seeds(values: Iterable[float | None]) -> float | None:
    """The median. A figure that was never reached, such as a healing, ranks highest."""
    middle = median(inf if value is None else value for value in values)
    return None if middle == inf else middle


def quotient(part: float | None, whole: float | None) -> float | None:
    """A ratio of figures, of which either may be unmeasured."""
    return part / whole if part is not None and whole else None
