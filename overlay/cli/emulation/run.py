"""`overlay run`: emulate one scenario."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Event

import click

from emulator.engine.forks import FORKS_MAX, forked, usable_cores
from emulator.engine.ranks import Ranks
from emulator.mpi import launched_as, world
from emulator.playback.wiring import ranks_worth_having
from emulator.report import write_report
from emulator.report.summary import summarize
from emulator.run import Result, run
from emulator.scenario import Scenario, load, shipped
from emulator.trace import Trace
from overlay.cli.common import point_to_report, warn
from overlay.cli.emulation.summary import show
from overlay.cli.emulation.trace import trace_options
from overlay.cli.progress import progress_bar
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND


@click.command(epilog=f"Shipped scenarios: {', '.join(shipped())}.")
@click.argument("source", metavar="SCENARIO")
@click.option("--seed", type=int, metavar="N", help="Replace the scenario's seed.")
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Replace a value, as in nodes.count=500 or events.crash.fraction=0.5. May be repeated.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write result.json, report.html and the raw data here.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--jobs",
    type=click.IntRange(1, FORKS_MAX),
    metavar="N",
    help="Split the run over N processes. Default: as many cores as make it faster.",
)
@click.option(
    "--mpi/--no-mpi",
    default=None,
    help="Under mpiexec: split the run over the ranks, or give each a run of its own.",
)
@trace_options
def command(
    source: str,
    seed: int | None,
    overrides: tuple[str, ...],
    out: Path | None,
    as_json: bool,
    jobs: int | None,
    mpi: bool | None,
    trace: Trace | None,
) -> None:
    """Emulate SCENARIO, a TOML file or the name of a shipped one.

    Ctrl-C ends the run early and keeps what was measured. The exit status is 1 after that, or
    when an expectation is missed, and 2 for bad input.
    """
    if mpi and jobs:
        raise click.UsageError("with --mpi, mpiexec sets the number of processes; leave out --jobs")
    ranks = _ranks(mpi)
    with _said_once(ranks.first), ranks.together():
        scenario = load(source, seed, overrides)
        for warning in scenario.warnings() if ranks.first else ():
            warn(f"{source}: {warning}")
        if jobs is None:
            jobs = 1 if mpi is not None else min(usable_cores(), ranks_worth_having(scenario))
        split = forked(jobs, lambda ranks: run(scenario, out, trace=trace, ranks=ranks))
        with split if jobs > 1 else nullcontext(ranks) as sharing:
            result = _emulate(scenario, out, trace, sharing)
    if ranks.first:
        _present(result, out, as_json)


def _ranks(mpi: bool | None) -> Ranks:
    rank, count = launched_as()
    if mpi is None and count > 1:
        with _said_once(rank == 0):
            raise InputError(
                f"each of the {count} processes would emulate the whole fleet; add --mpi to "
                "split one run between them, or --no-mpi if each is meant to have its own"
            )
    return world() if mpi else Ranks()


@contextmanager
def _said_once(speaks: bool) -> Iterator[None]:
    """Under MPI only the first rank reports an error. The others exit quietly, or mpiexec would
    kill it before it has printed.
    """
    try:
        yield
    except BaseException:
        if speaks:
            raise
        raise SystemExit(0) from None


def _present(result: Result, out: Path | None, as_json: bool) -> None:
    summary = summarize(result)
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        show(summary)
    if out:
        point_to_report(write_report(out), as_json)
    if summary.partial_notice:
        raise click.ClickException(summary.partial_notice)
    if summary.missed:
        raise click.ClickException(f"Expectations missed: {', '.join(summary.missed)}")


def _emulate(scenario: Scenario, out: Path | None, trace: Trace | None, ranks: Ranks) -> Result:
    label = f"Emulating {scenario.nodes.size:,} nodes"
    if ranks.count > 1:
        label += f" on {ranks.count} ranks"
    bar = progress_bar(label, scenario.duration / SECOND, "s")
    with bar if ranks.first else nullcontext(lambda _: None) as advance, _stop_request() as stop:

        def between_steps(virtual_s: float) -> None:
            advance(virtual_s)
            if stop.is_set():
                raise KeyboardInterrupt

        return run(scenario, out, between_steps, trace, ranks=ranks)


@contextmanager
def _stop_request() -> Iterator[Event]:
    """Hold the first signal until the emulator is between steps. A second acts at once."""
    stop = Event()

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    usual = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
