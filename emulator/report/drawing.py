"""The look that all charts share, and their way into a page.

matplotlib is slow to import, so nothing does that until a chart is drawn.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from emulator.report.series import Band

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, GREY, BLUE, ORANGE, RED = "#1c2430", "#66707f", "#1769c2", "#d9730d", "#c22f2f"
GREEN = "#22874a"
_WIDTH_INCHES = 10
_SVG_DPI = 72
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, and the browser draws it
    "svg.hashsalt": "overlay",
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cad3",
    "axes.labelcolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}


class Chart(NamedTuple):
    title: str
    caption: str
    svg: str


@contextmanager
def house_style() -> Iterator[None]:
    """Charts are both drawn and saved within this."""
    from matplotlib import rc_context

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
        yield


def new_figure(height_inches: float) -> "Figure":
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    figure = Figure((_WIDTH_INCHES, height_inches), dpi=_SVG_DPI, layout="constrained")
    FigureCanvasSVG(figure)  # so that the layout measures text as the SVG will have it
    return figure


def draw_band(axes: "Axes", band: Band, color: str, label: str | None = None) -> None:
    fill = (color, 0.3)
    style: dict[str, Any] = {"facecolor": fill, "edgecolor": color, "linewidth": 1.6}
    axes.fill_between(band.times, band.lows, band.highs, step="post", label=label, **style)


def as_svg(figure: "Figure") -> str:
    if layout := figure.get_layout_engine():  # left to savefig, this costs a second drawing
        layout.execute(figure)
        figure.set_layout_engine(None)
    file = io.StringIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    document = file.getvalue()
    return document[document.index("<svg") :]
