"""The report's charts, as inline SVG. A chart with nothing to show is left out."""

from collections import defaultdict
from math import ceil
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from emulator.observers.distribution import Distribution
from emulator.report.drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    RED,
    Chart,
    as_svg,
    draw_band,
    house_style,
    new_figure,
)
from emulator.report.series import Ages, FleetSize, read_latencies, read_loads
from emulator.report.summary import Figures, events_with, seconds, share
from overlay.core.wording import printable

EVENTS_DRAWN_MAX = 24
REPEATS_DRAWN_MAX = 100
LABEL_CHARACTERS_MAX = 24


def draw_charts(folder: Path, result: Figures) -> list[Chart]:
    with house_style():
        charts = [draw(folder, result) for draw in (_fleet_size, _tta, _operations, _load)]
    return [chart for chart in charts if chart]


def _fleet_size(folder: Path, result: Figures) -> Chart | None:
    size = FleetSize(folder, result["virtual_s"])
    if not any(size.reported.highs):
        return None
    figure = new_figure(4.4)
    counts, errors = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    draw_band(counts, size.reported, BLUE, "reported by nodes")
    for edge, label in ((size.live.highs, "true"), (size.live.lows, None)):
        counts.step(size.live.times, edge, where="post", color=INK, linewidth=0.9, label=label)
    counts.set(ylabel="nodes", ylim=(0, 1.15 * max(size.live.highs + size.reported.highs)))
    counts.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    counts.legend(loc="lower right", ncols=2)
    draw_band(errors, size.error_percent, BLUE)
    errors.set(ylabel="error (%)", xlabel="time (s)")
    _mark_time(counts, result)
    _mark_time(errors, result, labelled=False)
    return Chart(
        "Reported and true fleet size",
        "Eight random nodes are asked four times a second, and the band spans their answers. "
        "During a partition each side has its own true size. A dashed line marks where a fault "
        "begins, and dotted lines its repeats; the measured window is shaded.",
        as_svg(figure),
    )


def _tta(folder: Path, result: Figures) -> Chart | None:
    window = result["measure"]
    ages = Ages(folder, result["virtual_s"], window["from_s"], window["to_s"])
    if not ages.at_root.times:
        return None
    figure = new_figure(3)
    over_time, by_depth = figure.subplots(1, 2, width_ratios=[3, 1])
    over_time.plot(ages.at_root.times, ages.at_root.highs, ".", color=BLUE, markersize=3)
    highest = max(ages.at_root.highs) or 1
    over_time.set(xlabel="time (s)", ylabel="TTA (s)", ylim=(0, 1.2 * highest))
    _mark_time(over_time, result)
    depths = sorted(ages.by_depth)
    for percent, label, color in ((99, "p99", ORANGE), (50, "median", BLUE)):
        values = [ages.by_depth[depth].percentile(percent) for depth in depths]
        by_depth.plot(depths, values, "o-", color=color, markersize=4, label=label)
    by_depth.set(xlabel="depth (0 is the root)", ylabel="age (s)", xticks=depths, ylim=(0, None))
    by_depth.legend()
    return Chart(
        "Time to aggregation",
        "Left: the age of the oldest sample in each total that the root completes. "
        "Right: the same for the partial totals at each depth, within the measured window. "
        "Here every total counts once, whereas the headline weighs each by how long it stood.",
        as_svg(figure),
    )


def _operations(folder: Path, result: Figures) -> Chart | None:
    latencies = read_latencies(folder)
    events = events_with(result, "recall")
    names = [name for name in events if name in latencies][:EVENTS_DRAWN_MAX]
    if not names:
        return None
    figure = new_figure(0.9 + 0.38 * len(names))
    recall, latency = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
    recalls = [events[name]["recall"] for name in names]
    bars = recall.barh(range(len(names)), [100 * (one or 0) for one in recalls], 0.55, color=BLUE)
    recall.bar_label(bars, [share(one) for one in recalls], padding=4)
    recall.set_yticks(
        range(len(names)), [f"{_label(name)} ({events[name]['do']})" for name in names]
    )
    recall.set(xlabel="recall (%)", xlim=(0, 120), xticks=range(0, 101, 25))
    recall.set_ylim(len(names) - 0.4, -0.6)
    for row, name in enumerate(names):
        _spread(latency, row, latencies[name])
    latency.margins(x=0.12)
    latency.set(xlabel="latency (s)", xlim=(0, None))
    for axes in (recall, latency):
        axes.grid(False, axis="y")
    return Chart(
        "Recall and latency by event",
        "Each latency bar covers the middle half of an event's operations, with a dot at the "
        "median. Its line runs from the 1st percentile to the 99th, whose value is written. "
        "A failed operation counts as its deadline.",
        as_svg(figure),
    )


def _load(folder: Path, result: Figures) -> Chart | None:
    loads, window = read_loads(folder), result["measure"]
    window_s = min(window["to_s"], result["virtual_s"]) - window["from_s"]
    if window_s <= 0 or not loads.ranked:
        return None
    figure = new_figure(3)
    queried = any(loads.ranked["queries"])
    panels = figure.subplots(1, 1 + queried, squeeze=False)[0]
    for kind, color, line in (("received", BLUE, "-"), ("sent", ORANGE, "--")):
        rates = [count / window_s for count in loads.ranked[f"window_{kind}"]]
        _ranked(panels[0], rates, color=color, linestyle=line, label=kind)
    panels[0].set(ylabel="datagrams a second", ylim=(0, None))
    panels[0].legend()
    if queried:
        _ranked(panels[1], loads.ranked["queries"], color=BLUE)
        panels[1].set(ylabel="queries handled in the whole run", ylim=(0, None))
    return Chart(
        "Load by node",
        "All traffic within the measured window. A flat curve is an even load, and a peak on the "
        f"left is a hotspot. The node that received most was {printable(loads.busiest)}.",
        as_svg(figure),
    )


def _spread(axes: Axes, row: int, latency: Distribution) -> None:
    p1, p25, p50, p75, p99 = (latency.percentile(p) or 0 for p in (1, 25, 50, 75, 99))
    axes.hlines(row, p1, p99, color=BLUE, linewidth=1)
    axes.hlines(row, p25, p75, color=BLUE, linewidth=9, alpha=0.4)
    axes.plot(p50, row, "o", color=INK, markersize=4)
    axes.annotate(seconds(p99), (p99, row), (5, 0), textcoords="offset points", va="center")


def _ranked(axes: Axes, values: list[int] | list[float], **style: Any) -> None:
    axes.plot(range(1, len(values) + 1), values, **style)
    axes.set(xscale="log", xlabel="nodes, busiest first")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _mark_time(axes: Axes, result: Figures, labelled: bool = True) -> None:
    """Shade the measured window, and draw a line at each fault."""
    end_s = result["virtual_s"]
    axes.set_xlim(0, end_s)
    axes.axvspan(result["measure"]["from_s"], result["measure"]["to_s"], color=(GREY, 0.06), lw=0)
    faults: defaultdict[float, list[str]] = defaultdict(list)
    for name, event in list(events_with(result, "heal_s").items())[:EVENTS_DRAWN_MAX]:
        faults[event["at_s"]].append(name)
        for at_s in _repeats(event, end_s):
            axes.axvline(at_s, color=RED, linestyle=":", linewidth=0.8)
    for index, (at_s, names) in enumerate(sorted(faults.items())):
        axes.axvline(at_s, color=RED, linestyle="--", linewidth=0.8)
        if labelled and at_s <= end_s:
            axes.annotate(
                _label(", ".join(names)),
                (at_s, 1),
                (0, 3 + 10 * (index % 2)),  # two rows, so that neighbours do not collide
                xycoords=axes.get_xaxis_transform(),
                textcoords="offset points",
                ha="center",
                color=RED,
            )


def _repeats(event: Figures, end_s: float) -> list[float]:
    """When a fault began again. Of more than can be told apart, every so many are kept."""
    if "every_s" not in event:
        return []
    turns = range(1, ceil((end_s - event["at_s"]) / event["every_s"]))
    drawn = turns[:: ceil(len(turns) / REPEATS_DRAWN_MAX) or 1]
    return [event["at_s"] + turn * event["every_s"] for turn in drawn]


def _label(name: str) -> str:
    text = printable(name)
    return text if len(text) <= LABEL_CHARACTERS_MAX else text[: LABEL_CHARACTERS_MAX - 1] + "…"
