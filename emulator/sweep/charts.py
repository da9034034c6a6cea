"""Plots each measure against the first varied setting, with a line for each mix of the others."""

from collections.abc import Sequence
from math import ceil, nan
from textwrap import fill
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from emulator.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    Chart,
    as_svg,
    house_style,
    new_figure,
)
from emulator.sweep.axes import Axis, Cell, label
from emulator.sweep.outcome import Estimate, Outcome
from emulator.sweep.words import measured
from overlay.core.runtime import SECOND
from overlay.core.wording import printable
from overlay.files.duration import parse_duration

COLORS = (BLUE, ORANGE, GREEN, RED, "#7b4fb5", "#1a9ba1", INK, GREY)
MARKERS = "osD^vP<>"
COLUMNS = 3
ROW_INCHES = 2.4
PANELS_MAX = 300
TICKS_MAX = 8
LOG_RATIO = 16
"""Values that span this ratio get a logarithmic axis."""
LEGEND_CHARACTERS_MAX = 120
LABEL_CHARACTERS_MAX = 24
LEVEL_CHARACTERS_MAX = 36
"""Tick labels that are longer than this together are slanted."""
_TITLES = {"tree": "The tree", "load": "Load on a node", "": "The whole run"}

Lines = dict[str, dict[str, dict[str, Estimate]]]
"""By the line's label, then the text of the value across, then the measure."""


class _Across(NamedTuple):
    """The horizontal axis. Numbers and durations lie to scale, and other values side by side."""

    axis: Axis
    places: list[float]
    to_scale: bool


def draw_charts(outcome: Outcome) -> list[Chart]:
    across = _across(outcome.axes)
    lines = list(_lines(outcome, across.axis).items())
    pages = [dict(lines[i : i + len(COLORS)]) for i in range(0, len(lines), len(COLORS))]
    seeds = len(outcome.seeds)
    caption = "One seed, so no confidence intervals."
    if seeds > 1:
        caption = (
            f"Means over {seeds} seeds, with 95% confidence intervals. "
            "A hollow mark lacks the value of some seed."
        )
    names = [name for name in measured(outcome) if not _is_idle_queue(outcome, name)]
    wanted = [(*section, page) for page in pages for section in _sections(names).items()]
    charts: list[Chart] = []
    panels = 0
    with house_style():
        for section, members, page in wanted:
            if (panels := panels + len(members)) > PANELS_MAX:
                rest = f"A report has {PANELS_MAX} plots at most. The rest are in summary.csv."
                return [*charts, Chart("More measures", rest, "")]
            figure = _draw(members, page, across, seeds)
            charts.append(Chart(_TITLES.get(section, printable(section)), caption, as_svg(figure)))
    return charts


def _is_idle_queue(outcome: Outcome, name: str) -> bool:
    """Every result counts its queues, though most scenarios have none."""
    cells = outcome.estimates.values()
    return name.startswith("queues.") and not any(each[name].mean for each in cells)


def _across(axes: Sequence[Axis]) -> _Across:
    axis = max(axes, key=lambda each: len(each.texts) > 1, default=Axis("", ("all seeds",)))
    places = [place for place in map(_magnitude, axis.values) if place is not None]
    if len(set(places)) == len(axis.texts) > 1:
        return _Across(axis, places, to_scale=True)
    return _Across(axis, list(range(len(axis.texts))), to_scale=False)


def _magnitude(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    try:
        return parse_duration(value) / SECOND
    except ValueError:
        return None


def _lines(outcome: Outcome, across: Axis) -> Lines:
    lines: Lines = {}
    for cell, estimates in outcome.estimates.items():
        others = dict(cell.assignments)
        text = others.pop(across.key, across.texts[0])
        lines.setdefault(printable(str(Cell(tuple(others.items())))), {})[text] = estimates
    return lines


def _sections(names: Sequence[str]) -> dict[str, list[str]]:
    """Measures by the part of the result that holds them, with the run's totals last."""
    sections: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: "." not in name):
        parts = name.split(".")[:-1]
        depth = 2 if name.startswith(("events.", "standing.", "observers.")) else 1
        sections.setdefault(".".join(parts[:depth]), []).append(name)
    return sections


def _draw(names: Sequence[str], lines: Lines, across: _Across, seeds: int) -> Figure:
    rows = ceil(len(names) / COLUMNS)
    labels = [fill(text, LEGEND_CHARACTERS_MAX) for text in lines]
    abreast = max(1, LEGEND_CHARACTERS_MAX // (max(map(len, labels)) + 8))
    figure = new_figure(ROW_INCHES * rows + 0.2 * ceil(len(lines) / abreast))
    figure.set_layout_engine("constrained", h_pad=0.09, w_pad=0.09)
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, COLUMNS, index)
        axes.set_title(fill(printable(name), 42), loc="left", fontsize="medium")
        for rank, points in enumerate(lines.values()):
            estimates = [points[text][name] for text in across.axis.texts]
            aside = 0 if across.to_scale else 0.6 * (rank - (len(lines) - 1) / 2) / len(lines)
            _plot(axes, across, estimates, rank, aside, seeds)
        _frame(axes, across)
        if all((each[name].mean or 0) >= 0 for line in lines.values() for each in line.values()):
            axes.set_ylim(0, 1.05 * max(axes.get_ylim()[1], 0))
    if any(lines):
        handles = [line for line in figure.axes[0].lines if line.get_gid() == "means"]
        figure.legend(handles, labels, loc="outside upper left", ncols=abreast)
    return figure


def _plot(
    axes: Axes, across: _Across, estimates: Sequence[Estimate], rank: int, aside: float, seeds: int
) -> None:
    points = sorted(zip((place + aside for place in across.places), estimates, strict=True))
    color, marker = COLORS[rank], MARKERS[rank]
    means = [nan if each.mean is None else each.mean for _, each in points]
    style = marker + "-" * across.to_scale
    axes.plot([x for x, _ in points], means, style, color=color, ms=5, gid="means", clip_on=False)
    if bars := [(x, each.ci95_low, each.ci95_high) for x, each in points if each.n > 1]:
        xs, lows, highs = zip(*bars, strict=True)
        axes.vlines(xs, lows, highs, color=color, alpha=0.45, linewidth=3)
    for x, each in points:
        if each.mean is not None and each.n < seeds:
            axes.plot(x, each.mean, marker, color=color, ms=5, mfc="white", clip_on=False)


def _frame(axes: Axes, across: _Across) -> None:
    low, high = min(across.places), max(across.places)
    if not across.to_scale:
        axes.set_xlim(-0.5, high + 0.5)
    elif 0 < low * LOG_RATIO <= high:
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xlim(low / 1.25, high * 1.25)
    else:
        axes.set_xlim(low - (high - low) / 20, high + (high - low) / 20)
    ticks = sorted(zip(across.places, map(_tick, across.axis.values), strict=True))
    step = ceil(len(ticks) / TICKS_MAX) if across.to_scale else 1
    places, texts = zip(*ticks[::step], strict=True)
    if len(texts) * max(map(len, texts)) > LEVEL_CHARACTERS_MAX:
        axes.set_xticks(places, texts, rotation=25, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(places, texts)
    axes.set_xlabel(printable(across.axis.key))


def _tick(value: object) -> str:
    """Long values, such as paths and tables, tend to differ at their ends."""
    text = printable(label(value))
    return text if len(text) <= LABEL_CHARACTERS_MAX else "…" + text[1 - LABEL_CHARACTERS_MAX :]
