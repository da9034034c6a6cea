"""report.html: one page, with no script and no outside link, made from an `--out` folder alone."""

import json
from pathlib import Path

from emulator.report.drawing import Chart
from emulator.report.summary import Summary, summarize
from overlay.core.errors import InputError


def write_report(folder: Path) -> Path:
    """Read result.json and the raw files in `folder`, and write the report beside them."""
    from emulator.report.charts import draw_charts  # matplotlib is slow to import

    path = folder / "report.html"
    try:
        result = json.loads((folder / "result.json").read_text("utf-8"))
        path.write_text(render_page(summarize(result), draw_charts(folder, result)), "utf-8")
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}; check --out") from None
    return path


def render_page(summary: Summary, charts: list[Chart]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import

    environment = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(summary=summary, charts=charts)
