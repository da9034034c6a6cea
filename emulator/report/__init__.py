"""Results for people: a summary for the terminal, and report.html, a page to explore.

A page is one file that works offline, made from an `--out` folder alone. Python says what it shows,
as the plain data of `page` and `chart`, and the scripts in assets/ draw that with plotly.js. Users'
text is escaped where it is drawn, never before. Sweeps and experiments build their pages from here.

It imports the observers' types and the stored results, and never runs a fleet.
"""

from pathlib import Path

from emulator.report.page import write_page
from emulator.report.run_page import run_page
from emulator.stored import read_result, reading


def write_report(folder: Path | str) -> Path:
    """Read result.json and the raw files in `folder`, and write the report beside them."""
    folder = Path(folder)
    with reading(folder):
        page = run_page(folder, read_result(folder))
    return write_page(page, folder)
