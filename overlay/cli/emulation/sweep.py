"""`overlay sweep`: emulate a grid of settings over many seeds."""

import json
from concurrent.futures import Executor
from pathlib import Path

import click

from emulator.grid import JOBS_MAX, all_cores
from emulator.stored import REPORT
from emulator.sweep.axes import Axis
from emulator.sweep.outcome import Outcome
from emulator.sweep.plan import Sweep
from emulator.sweep.words import summarize
from overlay.cli.common import point_to_report, warn
from overlay.cli.emulation.summary import show
from overlay.cli.progress import progress_bar
from overlay.core.wording import printable


@click.command()
@click.argument("source", metavar="SCENARIO")
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B,C",
    help="Try each value, as in nodes.count=100,200; or give a TOML array. Repeat it for a grid.",
)
@click.option(
    "--seeds",
    type=int,
    default=1,
    metavar="N",
    help="Run each cell on N seeds, from the scenario's own. Intervals need two or more.",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Replace a value in every run, as in duration=60s. May be repeated.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, JOBS_MAX),
    metavar="N",
    help="Runs at once. Default: one a core. Under mpiexec, one on each rank but the first.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the CSV files, sweep.json and report.html here, and resume from the runs in it.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the runs and intervals as JSON.")
def command(
    source: str,
    vary: tuple[str, ...],
    seeds: int,
    overrides: tuple[str, ...],
    jobs: int | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Emulate SCENARIO with every combination of the varied values, on each seed.

    With --out, the same command goes on where an interrupted one stopped. The exit status is 1 if
    a run failed or missed an expectation, and 2 for bad input, when nothing has run.
    """
    with all_cores(jobs) as executor:
        if executor is None:
            return
        sweep = Sweep(source, list(map(Axis.parse, vary)), seeds, overrides, out)
        for warning in sweep.warnings:
            warn(f"{source}: {warning}")
        outcome = _conduct(sweep, executor, resumable=out is not None)
    summary = summarize(outcome)
    if as_json:
        click.echo(json.dumps(outcome.document(), indent=2))
    else:
        show(summary)
    if out:
        point_to_report(out / REPORT, as_json)
    if summary.partial_notice:
        first = outcome.failed[0]
        raise click.ClickException(printable(f"{summary.partial_notice} {first}: {first.error}"))
    if summary.missed:
        raise click.ClickException(f"Expectations missed: {', '.join(summary.missed)}")


def _conduct(sweep: Sweep, executor: Executor, resumable: bool) -> Outcome:
    waiting = len(sweep.waiting)
    if sweep.reused:
        click.echo(f"Resuming: {sweep.reused:,} done already, {waiting:,} to run.", err=True)
    try:
        with progress_bar("Sweeping", waiting, "runs") as advance:
            return sweep.conduct(executor, advance)
    except KeyboardInterrupt:
        advice = "The finished runs are kept; the same command resumes."
        click.echo(advice if resumable else "Only a sweep with --out can resume.", err=True)
        raise
