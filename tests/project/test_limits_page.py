"""Every row of the page of limits has a trial in benchmarks/limits, which tests do not run."""

import re
from pathlib import Path

from benchmarks.limits import SECTIONS

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"


def test_the_rows_of_the_page_are_those_that_are_tried():
    _, *parts = re.split(r"(?m)^## (.*)", PAGE.read_text("utf-8"))
    listed = [
        (heading, row)
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
        for row in re.findall(r"(?m)^\| (?!What |---)(.*?) \|", text)
    ]
    tried = [(heading, row) for heading, rows in SECTIONS.items() for row in rows if rows[row]]
    assert listed == tried
