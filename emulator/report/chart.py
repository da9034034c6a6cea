"""What a chart shows, as plain data. assets/charts.js draws it in a page, and `still` in a file."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Color = Literal["blue", "orange", "green", "red", "violet", "teal", "brown", "grey", "ink"]
"""A page has a shade of each for light and for dark."""
COLORS: tuple[Color, ...] = ("blue", "orange", "green", "red", "violet", "teal", "brown", "grey")

Mark = Literal["line", "dots", "line+dots", "steps", "band", "stack", "bars"]
Values = Sequence[float | None]
"""None leaves a gap."""


class Series(Struct, omit_defaults=True):
    name: str
    x: Values
    y: Values
    mark: Mark
    color: Color
    dashed: bool = False
    low: Values | None = None
    high: Values | None = None
    """With `low`, an interval round each point. A band spans from `low` to `y`."""
    hollow: Sequence[bool] | None = None
    links: Sequence[str] | None = None
    """For each point, the id of the fold that it leads to."""


class Axis(Struct, omit_defaults=True):
    """It includes zero, unless it is logarithmic or has ticks."""

    title: str
    log: bool = False
    ticks: Sequence[tuple[float, str]] | None = None


class Chart(Struct, omit_defaults=True, tag="chart"):
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    caption: str = ""
    timed: bool = False
    """It lies along the run's time, zooms with the others that do, and shows the faults."""


TIME = Axis("time (s)")


def color(rank: int) -> Color:
    return COLORS[rank % len(COLORS)]


def categories(title: str, names: Sequence[str]) -> Axis:
    """An axis with the names at 0, 1, 2 and so on."""
    return Axis(title, ticks=list(enumerate(names)))
