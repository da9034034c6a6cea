"""The discovery targets on Grid'5000's inventories: `python -m benchmarks.discovery`.

The busiest node is set against a uniformly random choice among the matches of the same queries,
which wastes no visit. Exits 1 if a target is missed.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

import click
from rich.console import Console
from rich.table import Table

from emulator.report.summary import number
from emulator.run import run
from emulator.scenario import load
from overlay.core.errors import InputError
from overlay.expr import parse
from overlay.files.inventory import Inventory

SCENARIO = Path(__file__).with_suffix(".toml")
INVENTORIES = Path(__file__).resolve().parents[2] / "shared" / "data" / "hosts"
DRAWS = 101
BUSIEST_RATIO_MAX = 2
RECALL_MIN = {"ten": 1, "fifty": 1, "all": 1, "after": 0.99}


def busiest_by_chance(inventory: Inventory, queries: list[dict]) -> float:
    """The most queries at one host if each query drew its hosts at random: the median of many."""
    matches = {
        where: [name for name, host in inventory.hosts.items() if parse(where).matches(host)]
        for where in {query["where"] for query in queries}
    }
    random, peaks = Random(1), []
    for _ in range(DRAWS):
        visits = Counter()
        for query in queries:
            hosts = matches[query["where"]]
            visits.update(random.sample(hosts, min(query["limit"], len(hosts))))
        peaks.append(max(visits.values(), default=0))
    return median(peaks)


def report(path: Path, seed: int, changes: tuple[str, ...]) -> bool:
    scenario = load(SCENARIO, seed, (f"nodes.inventory={json.dumps(str(path))}", *changes))
    with TemporaryDirectory() as folder:
        events = run(scenario, Path(folder))["events"]
        lines = Path(folder, "operations.jsonl").read_text(encoding="utf-8").splitlines()
    operations = list(map(json.loads, lines))
    table = Table("queries", "recall", "overhead", "busiest", "by chance", "", title=path.name)
    all_met = True
    for name, recall_min in RECALL_MIN.items():
        event = events[name]
        limited = [each for each in operations if each["event"] == name and each["limit"]]
        chance = busiest_by_chance(scenario.nodes.inventory, limited) if limited else None
        even = chance is None or event["busiest"] <= BUSIEST_RATIO_MAX * chance
        met = even and (event["recall"] or 0) >= recall_min
        figures = event["recall"], event["overhead"], event["busiest"], chance
        table.add_row(name, *map(number, figures), "met" if met else "MISSED")
        all_met &= met
    Console().print(table)
    return all_met


@click.command(help=__doc__)
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="As for `overlay run`.")
def main(seed: int, changes: tuple[str, ...]) -> None:
    paths = sorted(INVENTORIES.glob("*.csv"))
    if not paths:
        raise click.ClickException(f"there are no inventories in {INVENTORIES}")
    try:
        verdicts = [report(path, seed, changes) for path in paths]
    except InputError as error:
        raise click.ClickException(str(error)) from None
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
