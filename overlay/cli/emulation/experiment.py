"""`overlay experiment`: run a grid of emulations, and set the results beside a paper's."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from emulator.experiments import EXPERIMENTS
from emulator.experiments.conduct import Outcome, conduct
from emulator.experiments.frame import Experiment
from emulator.grid import JOBS_MAX, local_cores
from emulator.scenario.base import NODES_MAX
from overlay.cli.common import point_to_report, table, warn
from overlay.cli.emulation.summary import show
from overlay.cli.progress import progress_bar
from overlay.core.errors import InputError
from overlay.core.wording import suggest
from overlay.loading.optional import has_extra, how_to_install

SEEDS_MAX = 1000


@click.command()
@click.argument("name", required=False)
@click.option(
    "--seeds",
    type=click.IntRange(1, SEEDS_MAX),
    metavar="N",
    help="Repeat each run with seeds 1 to N. Default: one, or a few where intervals are given.",
)
@click.option(
    "--nodes",
    "sizes",
    type=click.IntRange(2, NODES_MAX),
    multiple=True,
    metavar="N",
    help="Run an experiment that varies the fleet's size at this one. May be repeated.",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Replace a value that the experiment does not vary, as in nodes.count=500.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, JOBS_MAX),
    metavar="N",
    help="Runs at once. Default: one a core.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write report.html, experiment.json, the plots and each run's raw data here.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the tables and results as JSON.")
def command(
    name: str | None,
    seeds: int | None,
    sizes: tuple[int, ...],
    overrides: tuple[str, ...],
    jobs: int | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Run the experiment NAME. With no name, list them."""
    if name is None:
        _list(as_json)
        return
    if name not in EXPERIMENTS:
        raise InputError(f"{name}: no such experiment; {suggest(name, EXPERIMENTS)}")
    experiment = _resized(EXPERIMENTS[name], sizes) if sizes else EXPERIMENTS[name]
    seeds = seeds or experiment.seeds
    with TemporaryDirectory(prefix="overlay-") as scratch:
        outcome = _conduct(experiment, out or Path(scratch), jobs, seeds, overrides)
    if as_json:
        click.echo(json.dumps(outcome.document(), indent=2))
    else:
        show(outcome.summary())
    if out:
        try:
            report = outcome.write(out, _command(name, seeds, sizes, overrides))
            if has_extra("plots"):
                outcome.save_plots(out)
            else:
                warn(f"the plots are only in the report; for SVG files, {how_to_install('plots')}")
        except OSError as error:
            raise InputError(f"{error.filename or out}: {error.strerror}; check --out") from None
        point_to_report(report, as_json)


def _command(
    name: str, seeds: int, sizes: tuple[int, ...], overrides: tuple[str, ...]
) -> list[str]:
    options = [*(f"--nodes={size}" for size in sizes), *(f"--set={each}" for each in overrides)]
    return ["overlay", "experiment", name, f"--seeds={seeds}", *options]


def _list(as_json: bool) -> None:
    titles = {name: experiment.title for name, experiment in EXPERIMENTS.items()}
    if as_json:
        click.echo(json.dumps({"experiments": titles}, indent=2))
    else:
        click.echo("\n".join(table(*titles.items())))


def _resized(experiment: Experiment, sizes: tuple[int, ...]) -> Experiment:
    if experiment.at_sizes is None:
        raise InputError(f"--nodes: {experiment.name} runs at one size; use --set nodes.count=N")
    return experiment._replace(variants=experiment.at_sizes(sorted(set(sizes))))


def _conduct(
    experiment: Experiment, folder: Path, jobs: int | None, seeds: int, overrides: tuple[str, ...]
) -> Outcome:
    runs = seeds * len(experiment.variants)
    with local_cores(jobs) as executor, progress_bar(experiment.name, runs, "runs") as advance:
        return conduct(experiment, folder, executor, seeds, overrides, advance)
