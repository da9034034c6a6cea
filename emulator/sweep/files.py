"""What a sweep leaves in its folder, beside the raw data of each run."""

import json
from collections.abc import Iterator
from pathlib import Path

from emulator.report.page import write_page
from emulator.report.series import rows
from emulator.stored import REPORT, read_document, reading, upgraded
from emulator.sweep.axes import Axis, Cell, cells, label
from emulator.sweep.outcome import FORMAT, Estimate, Outcome, Run
from emulator.sweep.page import sweep_page
from overlay.files.csvfile import write_csv

DOCUMENT, RUNS, SUMMARY = "sweep.json", "runs.csv", "summary.csv"
FILES = DOCUMENT, RUNS, SUMMARY, REPORT


def write_files(outcome: Outcome, folder: Path) -> None:
    (folder / DOCUMENT).write_text(json.dumps(outcome.document(), indent=2) + "\n", "utf-8")
    write_csv(folder / RUNS, _a_row_a_run(outcome, folder))
    write_csv(folder / SUMMARY, _a_row_an_estimate(outcome))
    write_page(sweep_page(outcome, folder), folder)


def write_sweep_report(folder: Path) -> Path:
    """Draw the report again, from the files of a sweep that has ended."""
    with reading(folder):
        page = sweep_page(_read_outcome(folder), folder)
    return write_page(page, folder)


def _read_outcome(folder: Path) -> Outcome:
    document = read_document(folder / DOCUMENT, FORMAT)
    axes = [Axis.of(key, values) for key, values in document["vary"].items()]
    grid, stored = cells(axes), document["runs"]
    folders = [folder / row["folder"] for row in rows(folder / RUNS)]
    runs = [
        Run(
            grid[index * len(grid) // len(stored)],
            run["seed"],
            run["result"] and upgraded(run["result"]),
            run.get("error"),
            folders[index] if folders else None,
        )
        for index, run in enumerate(stored)
    ]
    return Outcome(document["scenario"], axes, document["fixed"], runs, document.get("source"))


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
