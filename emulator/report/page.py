"""What a page is made of, and how it becomes one file."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from emulator.report.chart import Chart
from emulator.stored import REPORT
from overlay.core.errors import InputError


class Link(NamedTuple):
    text: str
    href: str


class Zoom(NamedTuple):
    """A button that zooms the timed charts to the aftermath of a fault."""

    text: str
    at_s: float
    from_s: float
    to_s: float


class Grid(Struct, tag="grid"):
    """A table. The first cell of a row names it."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Link | Zoom]]
    flagged: Sequence[str] = ()
    """The rows to show as failures."""


class Text(Struct, tag="text"):
    text: str


class Code(Struct, tag="code"):
    text: str


class Panels(Struct, tag="panels"):
    """Small charts, side by side where there is room."""

    charts: Sequence[Chart]


class Pictures(Struct, tag="pictures"):
    """The tree at several moments. Each frame's cells name their hosts by index."""

    names: list[str]
    frames: list[dict[str, object]]
    first: int


class Fold(Struct, tag="fold"):
    title: str
    blocks: "Sequence[Block]"
    id: str = ""
    open: bool = False


Block = Text | Code | Grid | Chart | Panels | Pictures | Fold


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Verdict(NamedTuple):
    text: str
    good: bool | None = None


class Measure(NamedTuple):
    title: str
    value: str
    finding: str
    definition: str


class Fault(Struct):
    name: str
    number: int
    """Its row in the table of faults."""
    at_s: float
    healed_at_s: float | None
    repeat: bool


class Clock(Struct):
    """What the timed charts share."""

    end_s: float
    window: tuple[float, float]
    faults: list[Fault]


class Page(NamedTuple):
    title: str
    lead: str
    verdicts: Sequence[Verdict]
    measures: Sequence[Measure]
    sections: Sequence[Section]
    footer: str
    clock: Clock | None = None


RUN_FOLDERS = (
    Text("Each run has a folder of raw data. This draws its page there:"),
    Code("overlay report FOLDER"),
)


def write_page(page: Page, folder: Path) -> Path:
    path = folder / REPORT
    try:
        path.write_text(_render(page), "utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the folder") from None
    return path


def _render(page: Page) -> str:
    from jinja2 import Environment, StrictUndefined  # slow to import
    from plotly.offline import get_plotlyjs

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"json": _json, "kind": _kind}
    environment.tests["link"] = lambda cell: isinstance(cell, Link)
    environment.tests["zoom"] = lambda cell: isinstance(cell, Zoom)
    scripts = [get_plotlyjs(), _asset("charts.js") + _asset("tree.js") + _asset("page.js")]
    return environment.from_string(_asset("page.html.jinja")).render(
        page=page._replace(sections=[section for section in page.sections if section.blocks]),
        style=_asset("page.css"),
        scripts=scripts,
        hashes=[b64encode(sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _asset(name: str) -> str:
    return files("emulator.report").joinpath("assets", name).read_text("utf-8")


def _json(value: object) -> str:
    """Fit to stand in a script element, which only `<` could end."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def _kind(block: Block) -> object:
    return block.__struct_config__.tag
