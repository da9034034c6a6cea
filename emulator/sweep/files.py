"""What a sweep leaves in its folder, beside the raw data of each run."""

import json
from collections.abc import Iterator
from pathlib import Path

from emulator.sweep.axes import Cell, label
from emulator.sweep.outcome import Estimate, Outcome
from emulator.sweep.words import summarize
from overlay.files.csvfile import write_csv

DOCUMENT, RUNS, SUMMARY, REPORT = FILES = "sweep.json", "runs.csv", "summary.csv", "report.html"


def write_files(outcome: Outcome, folder: Path) -> None:
    from emulator.report import render_page  # matplotlib is slow to import
    from emulator.sweep.charts import draw_charts

    (folder / DOCUMENT).write_text(json.dumps(outcome.document(), indent=2) + "\n", "utf-8")
    write_csv(folder / RUNS, _a_row_a_run(outcome, folder))
    write_csv(folder / SUMMARY, _a_row_an_estimate(outcome))
    (folder / REPORT).write_text(render_page(summarize(outcome), draw_charts(outcome)), "utf-8")


def _a_row_a_run(outcome: Outcome, folder: Path) -> Iterator[list[object]]:
    yield [*(axis.key for axis in outcome.axes), "seed", *outcome.measures, "error", "folder"]
    for run in outcome.runs:
        figures = map(run.figures.get, outcome.measures)
        raw = run.folder and str(run.folder.relative_to(folder))
        yield [*_settings(run.cell), run.seed, *figures, run.error, raw]


def _a_row_an_estimate(outcome: Outcome) -> Iterator[list[object]]:
    yield [*(axis.key for axis in outcome.axes), "measure", *Estimate._fields]
    for cell, estimates in outcome.estimates.items():
        settings = _settings(cell)
        yield from ([*settings, name, *estimate] for name, estimate in estimates.items())


def _settings(cell: Cell) -> list[object]:
    values = cell.settings.values()
    return [value if type(value) in (int, float) else label(value) for value in values]
