"""Draws charts into an SVG file, where there is no browser. It needs the extra `plots`."""

import warnings
from collections.abc import Sequence
from math import ceil, nan
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from emulator.report.chart import Chart, Series, Values

WIDTH_INCHES, ROW_INCHES = 10, 3
TALL_INCHES = 12
_SHADES = {"ink": "black", "violet": "tab:purple", "teal": "tab:cyan"}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "overlay",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "legend.frameon": False,
}


def save_svg(charts: Sequence[Chart], path: Path) -> None:
    columns = len(charts) if len(charts) <= 3 else 2
    rows = ceil(len(charts) / columns)
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer has more fonts
        figure = Figure((WIDTH_INCHES, min(ROW_INCHES * rows, TALL_INCHES)), layout="constrained")
        for index, chart in enumerate(charts, 1):
            _draw(figure.add_subplot(rows, columns, index), chart, index > columns * (rows - 1))
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


def _draw(axes: Axes, chart: Chart, in_last_row: bool) -> None:
    for rank, series in enumerate(chart.series):
        _plot(axes, series, rank, len(chart.series))
    axes.set_title(chart.title, loc="left", fontsize="medium")
    axes.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    for drawn, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        drawn.set_label_text(axis.title)
        drawn.set_minor_locator(NullLocator())
        drawn.set_major_formatter(StrMethodFormatter("{x:,g}"))
        if axis.ticks:
            drawn.set_ticks([at for at, _ in axis.ticks], [text for _, text in axis.ticks])
    if not chart.y.log:
        axes.set_ylim(bottom=0)
    if in_last_row and len(chart.series) > 1:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2, fontsize="small")


def _plot(axes: Axes, series: Series, rank: int, total: int) -> None:
    x, y = _numbers(series.x), _numbers(series.y)
    shade = _SHADES.get(series.color, f"tab:{series.color}")
    style: dict[str, Any] = {"color": shade, "label": series.name}
    if series.mark == "bars":
        width = 0.8 / total
        bars = axes.bar([at + width * (rank - (total - 1) / 2) for at in x], y, width, **style)
        axes.bar_label(bars, fmt="%.3g", fontsize="small")
    elif series.mark == "band":
        axes.fill_between(x, _numbers(series.low or ()), y, step="post", alpha=0.5, lw=1.6, **style)
    else:
        line = "" if series.mark == "dots" else "--" if series.dashed else "-"
        marker = "o" if "dots" in series.mark else ""
        steps = "steps-post" if series.mark == "steps" else "default"
        axes.plot(x, y, marker + line, markersize=4, linewidth=1.2, drawstyle=steps, **style)
        if series.low and series.high:
            axes.vlines(x, _numbers(series.low), _numbers(series.high), shade, linewidth=0.8)


def _numbers(values: Values) -> list[float]:
    return [nan if value is None else value for value in values]
