"""What accuracy goals and alerts save on PlanetLab's CPU trace: `python -m benchmarks.filters`.

All queries share one run, so they see the same hosts, tree and values.
"""

from bisect import bisect_right
from itertools import accumulate, pairwise
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from emulator.report.summary import number
from emulator.run import run
from emulator.scenario import load
from emulator.scenario.datafiles import MetricTrace
from overlay.core.errors import InputError

SCENARIO = Path(__file__).with_suffix(".toml")
ALERT_COUNTS = ("crossings", "missed", "false_alerts")


def ceiling(trace: MetricTrace, tolerance: float) -> float:
    """How many times fewer samples any hard filters could send, even knowing the future.

    A silent host's interval spans its last two values, and all intervals together may be no wider
    than twice the tolerance for each host. At best, the smallest changes get them.
    """
    changes = sent = 0
    for before, after in pairwise(zip(*trace.columns.values(), strict=True)):
        moves = sorted(abs(new - old) for old, new in zip(before, after, strict=True) if new != old)
        changes += len(moves)
        sent += len(moves) - bisect_right(list(accumulate(moves)), 2 * tolerance * len(after))
    return changes / max(sent, 1)


@click.command(help=__doc__)
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="As for `overlay run`.")
def main(changes: tuple[str, ...]) -> None:
    try:
        scenario = load(SCENARIO, overrides=changes)
    except InputError as error:
        raise click.ClickException(str(error)) from None
    queries = run(scenario)["standing"]
    columns = ("updates", "times fewer", "worst error", "with delay", *ALERT_COUNTS, "slowest, s")
    table = Table("query", *columns)
    for name, query in queries.items():
        figures = (
            query["updates"],
            queries["exact"]["updates"] / query["updates"] if query["updates"] else None,
            query["error"]["max"],
            query["error_now"]["max"],
            *(query.get(count) for count in ALERT_COUNTS),
            query.get("raise_s", {}).get("max"),
        )
        table.add_row(name, *map(number, figures))
    Console().print(table)
    best = ceiling(scenario.nodes.metrics["cpu_pct"].trace, tolerance=1)
    click.echo(f"No hard filters within one point could send over {best:.2g} times fewer samples.")


if __name__ == "__main__":
    main()
