"""The page of a sweep: its conclusion, the plots of what varied, and the way to each run."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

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
    Verdict,
)
from emulator.report.summary import Summary, counted
from emulator.report.titles import describe
from emulator.sweep.axes import Cell
from emulator.sweep.charts import Plotter
from emulator.sweep.conclusion import MAIN, conclusions, in_words, main_estimates, main_figure
from emulator.sweep.outcome import Outcome, Run
from emulator.sweep.words import measured, summarize
from overlay.core.wording import printable

PLOTS_MAX = 300
POINTS_MAX = 50_000
RUNS_LISTED_MAX = 2000
_GROUPS = {
    "tree": "The tree",
    "membership": "Membership",
    "load": "Load on a node",
    "load.by_kind": "Traffic by kind",
    "queues": "Queues",
    "policy": "Policies",
    "": "The whole run",
}
_NAMED_GROUPS = {"events": "Event", "standing": "Standing query", "observers": "Observer"}


def sweep_page(outcome: Outcome, folder: Path) -> Page:
    summary, seeds = summarize(outcome), len(outcome.seeds)
    listed = list(outcome.runs_by_cell)[: max(RUNS_LISTED_MAX // seeds, 1)]
    links = {cell: f"cell-{index}" for index, cell in enumerate(listed)}
    plotter = Plotter(outcome, links)
    varied = " and ".join(
        f"{counted(len(axis.texts), 'value')} of {axis.key}" for axis in outcome.axes
    )
    lead = f"{counted(len(outcome.runs), 'run')}: {varied or 'one setting'}, on "
    lead += counted(seeds, "seed") + "".join(f", with {each}" for each in outcome.overrides)
    return Page(
        title=printable(f"A sweep of {outcome.name}"),
        lead=printable(f"{lead}."),
        verdicts=list(_verdicts(outcome, summary)),
        measures=list(conclusions(outcome)),
        sections=[
            Section("The three measures", list(_main(outcome, plotter, links))),
            Section("Other figures", list(_others(outcome, plotter))),
            Section("Runs", list(_runs(outcome, links, folder))),
            Section("Repeat it", list(_recipe(outcome))),
        ],
        footer=summary.footer,
    )


def _verdicts(outcome: Outcome, summary: Summary) -> Iterator[Verdict]:
    if summary.partial_notice:
        first = outcome.failed[0]
        yield Verdict(printable(f"{summary.partial_notice} {first}: {first.error}"), good=False)
    if missing := [run for run in outcome.runs if run.missed]:
        names = "; ".join(describe(name).words for name in summary.missed)
        share = f"{len(missing):,} of {counted(len(outcome.runs), 'run')}"
        yield Verdict(f"{share} missed an expectation: {names}.", good=False)
    elif any(run.result and run.result["expect"] for run in outcome.runs):
        yield Verdict("Every run that ended met its expectations.", good=True)


def _main(outcome: Outcome, plotter: Plotter, links: dict[Cell, str]) -> Iterator[Block]:
    seeds = len(outcome.seeds)
    estimates = {describe(name): main_estimates(outcome, name) for name in MAIN}
    estimates = {
        title: each for title, each in estimates.items() if any(it.n for it in each.values())
    }
    if not estimates:
        return
    basis = "Bars are 95% confidence intervals, and a hollow mark lacks the value of some seed."
    yield Text(
        f"{basis if seeds > 1 else 'One seed gives no intervals.'} A point leads to its runs."
    )
    yield Panels([plotter.plot(title, each) for title, each in estimates.items()])
    rows: list[list[str | Link]] = [
        [
            Link(_name(cell), f"#{link}"),
            *(in_words(title, each[cell], seeds) for title, each in estimates.items()),
        ]
        for cell, link in links.items()
    ]
    yield Grid("Setting", [title.words for title in estimates], rows)


def _others(outcome: Outcome, plotter: Plotter) -> Iterator[Block]:
    groups, constant = defaultdict(list), []
    room = min(PLOTS_MAX, POINTS_MAX // len(outcome.estimates))
    for name in (name for name in measured(outcome) if name not in MAIN):
        values, title = (
            {run.figures.get(name) for run in outcome.runs if run.result},
            describe(name),
        )
        if len(values) == 1:
            constant.append([title.words, title.amount(values.pop())])
        elif (room := room - 1) >= 0:
            estimates = {cell: each[name] for cell, each in outcome.estimates.items()}
            groups[_group(name)].append(plotter.plot(title, estimates))
    for group in sorted(groups, key=lambda group: group == _GROUPS[""]):
        yield Fold(f"{group}: {counted(len(groups[group]), 'figure')}", [Panels(groups[group])])
    if room < 0:
        yield Text(f"There is no room for {counted(-room, 'more plot')}; see summary.csv.")
    if constant:
        table = Grid("Figure", ["value"], constant)
        yield Fold(f"The same in every run: {counted(len(constant), 'figure')}", [table])


def _group(name: str) -> str:
    *path, _ = name.split(".")
    if path and path[0] in _NAMED_GROUPS:
        return printable(f"{_NAMED_GROUPS[path[0]]} {path[1]}")
    return _GROUPS.get(".".join(path[:2])) or _GROUPS.get("".join(path[:1]), _GROUPS[""])


def _runs(outcome: Outcome, links: dict[Cell, str], folder: Path) -> Iterator[Block]:
    yield from RUN_FOLDERS
    columns = [*(describe(name).words for name in MAIN), "verdict", "folder"]
    for cell, link in links.items():
        runs = outcome.runs_by_cell[cell][:RUNS_LISTED_MAX]
        flagged = [str(run.seed) for run in runs if run.error or run.missed]
        table = Grid("Seed", columns, [_run_row(run, folder) for run in runs], flagged)
        yield Fold(_name(cell), [table], link)
    if len(outcome.runs) > RUNS_LISTED_MAX:
        yield Text("The other runs are listed in runs.csv.")


def _run_row(run: Run, folder: Path) -> list[str | Link]:
    verdict = "met" if run.result and run.result["expect"] else "ended"
    if run.error or run.missed:
        verdict = printable(run.error or f"missed {', '.join(run.missed)}")
    path = f"{run.folder.relative_to(folder)}/" if run.folder else ""
    figures = (describe(name).amount(main_figure(run, name)) for name in MAIN)
    return [str(run.seed), *figures, verdict, Link(path, f"./{quote(path)}")]


def _recipe(outcome: Outcome) -> Iterator[Block]:
    words = ["overlay", "sweep", outcome.source or outcome.name]
    for axis in outcome.axes:
        words += "--vary", axis.option
    for override in outcome.overrides:
        words += "--set", override
    versions = {run.result["version"] for run in outcome.runs if run.result}
    made = ", ".join(f"Overlay {each}" if each else "An earlier release" for each in versions)
    yield Text(printable(f"{made or 'Overlay'} made this sweep, with:"))
    yield Code(printable(shlex.join([*words, "--seeds", str(len(outcome.seeds))])))


def _name(cell: Cell) -> str:
    return printable(str(cell)) or "all seeds"
