"""Runs an experiment's grid, and gives its findings as text, as JSON and as a report."""

import json
import shlex
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from emulator.experiments.frame import Cell, Experiment, Findings, Interval, Table, Trials
from emulator.grid import Job, run_grid
from emulator.report import summary
from emulator.report.page import (
    RUN_FOLDERS,
    Block,
    Code,
    Fold,
    Grid,
    Link,
    Page,
    Panels,
    Section,
    Text,
    write_page,
)
from emulator.report.titles import TTA
from emulator.run import Result
from emulator.scenario import load
from overlay import __version__
from overlay.core.wording import printable

FORMAT = 1
"""The version of experiment.json."""


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    results: dict[Job, Result]
    findings: Findings

    def document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "experiment": self.experiment.name,
            "tables": [table._asdict() for table in self.findings.tables],
            "note": self.findings.note,
            "runs": [
                {
                    "scenario": job.scenario,
                    "set": dict(override.split("=", 1) for override in job.overrides),
                    "seed": job.seed,
                    "result": result,
                }
                for job, result in self.results.items()
            ],
        }

    def summary(self) -> summary.Summary:
        seeds = len({job.seed for job in self.results})
        cpu_s = sum(result["cpu_s"] for result in self.results.values())
        basis = "Seed 1" if seeds == 1 else f"{self.findings.statistic} over seeds 1 to {seeds}"
        cost = f"{len(self.results)} runs in {summary.number(cpu_s)} CPU s"
        return summary.Summary(
            title=f"{self.experiment.name}: {self.experiment.title}",
            headlines=[],
            tables=[_in_words(table) for table in self.findings.tables],
            missed=[],
            footer=f"{self.findings.note} {basis}; {cost}.",
            partial_notice=None,
        )

    def write(self, folder: Path, command: Sequence[str]) -> Path:
        """Write the document, and the report, which is returned."""
        document = json.dumps(self.document(), indent=2)
        (folder / "experiment.json").write_text(document + "\n", "utf-8")
        return write_page(self._page(folder, command), folder)

    def save_plots(self, folder: Path) -> None:
        from emulator.report.still import save_svg  # it needs the extra `plots`

        for plot in self.findings.plots:
            save_svg(plot.charts, folder / f"{plot.name}.svg")

    def _page(self, folder: Path, command: Sequence[str]) -> Page:
        words = self.summary()
        plots = [
            Section(plot.title, [Text(plot.caption), Panels(plot.charts)])
            for plot in self.findings.plots
        ]
        paths = [f"{job.out.relative_to(folder)}/" for job in self.results if job.out]
        runs = Grid("Folder", [], [[Link(path, f"./{quote(path)}")] for path in paths])
        recipe: list[Block] = [
            Text(f"Overlay {__version__} ran this experiment, with:"),
            Code(printable(shlex.join(command))),
            *RUN_FOLDERS,
            Fold(summary.counted(len(paths), "run"), [runs]),
        ]
        return Page(
            title=self.experiment.title,
            lead=words.footer,
            verdicts=[],
            measures=[],
            sections=[
                *plots,
                Section("Figures", [Grid(*table) for table in words.tables]),
                Section("Repeat it", recipe),
            ],
            footer=f"TTA is the time to aggregation. {TTA}",
        )


def conduct(
    experiment: Experiment,
    folder: Path,
    executor: Executor,
    seeds: int = 1,
    overrides: Sequence[str] = (),
    progress: Callable[[int], object] = lambda _: None,
) -> Outcome:
    """Run each variant on each seed, with raw files in `folder`. Bad input stops it at once.

    `overrides` apply to all variants, under their own. `progress` is told how many runs have ended.
    """
    jobs, scenarios = {}, {}
    for label, variant in experiment.variants.items():
        changes = (*overrides, *variant.overrides)
        scenarios[label] = load(variant.scenario, overrides=changes)
        jobs[label] = [
            Job(variant.scenario, changes, seed, _raw_folder(folder, label, seed))
            for seed in range(1, seeds + 1)
        ]
    in_order = [job for each_seed in jobs.values() for job in each_seed]
    ended = {}
    for job, future in run_grid(in_order, executor):
        ended[job] = future.result()
        progress(len(ended))
    trials = {
        label: Trials(
            scenarios[label],
            [ended[job] for job in each_seed],
            [_raw_folder(folder, label, job.seed) for job in each_seed],
        )
        for label, each_seed in jobs.items()
    }
    return Outcome(experiment, {job: ended[job] for job in in_order}, experiment.present(trials))


def _raw_folder(folder: Path, label: str, seed: int) -> Path:
    return folder / "runs" / label.replace(" ", "-") / f"seed-{seed}"


def _in_words(table: Table) -> summary.Table:
    rows = [[_word(cell) for cell in row] for row in table.rows]
    return summary.Table(table.title, list(table.columns[1:]), rows)


def _word(cell: Cell) -> str:
    if isinstance(cell, Interval):
        margin = "" if cell.margin is None else f" ± {summary.number(float(f'{cell.margin:.2g}'))}"
        return summary.number(cell.mean) + margin
    return cell if isinstance(cell, str) else summary.number(cell)
