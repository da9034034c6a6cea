"""`overlay scenario new` and `record`: the commands that write a scenario."""

import shlex
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from emulator import recording, starter
from emulator.scenario import load
from overlay.cli.common import Output, client_command, hosts
from overlay.cli.progress import progress_bar
from overlay.client import Client
from overlay.core.runtime import SECOND
from overlay.core.wording import printable
from overlay.files.duration import parse_duration


def seconds(text: str) -> float:
    return parse_duration(text) / SECOND


@click.command()
@click.argument("path", metavar="[FILE]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--nodes",
    type=click.IntRange(1),
    metavar="N",
    help=f"The fleet's size. Default: the inventory's, or {starter.NODES}.",
)
@click.option(
    "--inventory", type=click.Path(path_type=Path), metavar="CSV", help="Hosts and attributes."
)
@click.option(
    "--duration",
    "duration_s",
    type=seconds,
    default=f"{starter.DURATION_S:g}s",
    show_default=True,
    metavar="TIME",
    help="Virtual time to emulate.",
)
@click.option("--shape", default="zones", show_default=True, help="The aggregation tree's shape.")
@click.option("--loss", default=0.0, metavar="SHARE", help="Lose this share of datagrams.")
@click.option(
    "--churn", "churn_s", type=seconds, metavar="TIME", help="Add churn, with this mean uptime."
)
@click.option("--kill", type=float, metavar="SHARE", help="Crash this share of nodes halfway.")
@click.option("--seed", default=1, show_default=True, metavar="N", help="One seed gives one run.")
def new(path: Path | None, **choices: Any) -> None:
    """Write a commented scenario to FILE, which must be new, or else print it."""
    text = starter.new_scenario(path, **choices)
    click.echo(printable(_next_step(path)) if path else text.rstrip())


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@click.option(
    "--for",
    "length_s",
    type=seconds,
    default=f"{recording.LENGTH_S:g}s",
    show_default=True,
    metavar="TIME",
    help="How long to watch uptime and metrics. Ctrl-C ends it early, and keeps what was seen.",
)
@click.option(
    "--every",
    "period_s",
    type=seconds,
    metavar="TIME",
    help="Between samples. Default: 2s, or a thousandth of a long recording.",
)
@client_command
def record(client: Client, target: Path, length_s: float, period_s: float | None) -> Output:
    """Record this host's fleet as a scenario: its inventory, uptime, delays, metrics and settings.

    TARGET is a new file, such as fleet.toml; or a folder, which gets scenario.toml. The data files
    go in a folder beside the scenario.
    """
    client.on_slow = lambda: None  # the progress bar says so
    with ExitStack() as shown:
        bars = {}

        def progress(stage: str, share: float) -> None:
            if stage not in bars:
                shown.close()
                bars[stage] = shown.enter_context(progress_bar(stage, 100, "%"))
            bars[stage](100 * share)

        made = recording.record(target, client, length_s, period_s, progress)
    load(made.scenario)
    counts = (
        f"Recorded {hosts(made.hosts)} for {made.seconds:.0f} s, with {len(made.metrics)} metrics; "
        f"measured {made.measured_pairs:,} of {made.pairs:,} round trips."
    )
    document = asdict(made) | {"scenario": str(made.scenario)}
    return Output(document, [counts, *made.notes, _next_step(made.scenario)])


def _next_step(path: Path) -> str:
    return f"Wrote {path}. Run it with: overlay run {shlex.quote(str(path))}"
