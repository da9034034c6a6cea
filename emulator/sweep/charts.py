"""Plots a measure against the first varied setting, with a line for each mix of the others."""

from collections import defaultdict
from collections.abc import Mapping
from math import ceil

from emulator.report import chart
from emulator.report.chart import COLORS, Chart, Series, color
from emulator.report.titles import Title
from emulator.sweep.axes import Axis, Cell, label
from emulator.sweep.outcome import Estimate, Outcome
from overlay.core.runtime import SECOND
from overlay.core.wording import printable
from overlay.files.duration import parse_duration

TICKS_MAX = 12
LOG_RATIO = 16
"""Values that span this ratio get a logarithmic axis."""
LABEL_CHARACTERS_MAX = 24


class Plotter:
    """Numbers and durations lie to scale along the axis, and other values side by side."""

    def __init__(self, outcome: Outcome, links: Mapping[Cell, str]) -> None:
        self._seeds = len(outcome.seeds)
        self._links = links
        default = Axis("", ("all seeds",))
        across = max(outcome.axes, key=lambda axis: len(axis.texts) > 1, default=default)
        sizes = [size for size in map(_magnitude, across.values) if size is not None]
        self._to_scale = len(set(sizes)) == len(across.texts) > 1
        positions = sizes if self._to_scale else list(range(len(across.texts)))
        ticks = sorted(zip(positions, map(_tick, across.values), strict=True))
        self._axis = chart.Axis(
            printable(across.key),
            log=self._to_scale and 0 < min(sizes) * LOG_RATIO <= max(sizes),
            ticks=ticks[:: ceil(len(ticks) / TICKS_MAX) if self._to_scale else 1],
        )
        self._lines: defaultdict[str, list[tuple[float, Cell]]] = defaultdict(list)
        for cell in outcome.runs_by_cell:
            others = dict(cell.assignments)
            position = positions[across.texts.index(others.pop(across.key, across.texts[0]))]
            self._lines[printable(str(Cell(tuple(others.items()))))].append((position, cell))

    def plot(self, title: Title, estimates: Mapping[Cell, Estimate]) -> Chart:
        series = []
        for rank, (name, points) in enumerate(self._lines.items()):
            positions, cells = zip(*sorted(points), strict=True)
            values = [estimates[cell] for cell in cells]
            middle = (len(self._lines) - 1) / 2
            aside = 0 if self._to_scale else 0.6 * (rank - middle) / len(self._lines)
            series.append(
                Series(
                    name or "mean",
                    [position + aside for position in positions],
                    [title.scaled(each.mean) for each in values],
                    "line+dots" if self._to_scale else "dots",
                    color(rank),
                    dashed=(rank + rank // len(COLORS)) % 2 == 1,  # so that equal lines both show
                    low=[title.scaled(each.ci95_low) for each in values],
                    high=[title.scaled(each.ci95_high) for each in values],
                    hollow=[each.n < self._seeds for each in values],
                    links=[self._links.get(cell, "") for cell in cells],
                )
            )
        return Chart(str(title), self._axis, chart.Axis(title.unit), series)


def _magnitude(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    try:
        return parse_duration(value) / SECOND
    except ValueError:
        return None


def _tick(value: object) -> str:
    """Long values, such as paths and tables, tend to differ at their ends."""
    text = printable(label(value))
    return text if len(text) <= LABEL_CHARACTERS_MAX else "…" + text[1 - LABEL_CHARACTERS_MAX :]
