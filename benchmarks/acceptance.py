"""Run the acceptance scenarios over many seeds, and set each figure against its `[expect]`.

    python -m benchmarks.acceptance [SCENARIO]... [--seeds N] [--jobs N] [--set KEY=VALUE]...

Exits 1 unless every target is met by the median seed, no query on any seed returns a wrong host,
and on every seed the tree heals after each fault that has a target.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from math import inf, isfinite
from pathlib import Path
from statistics import median

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from emulator.run import Result, figure, meets, run
from emulator.scenario import Scenario, load
from emulator.scenario.tables import Bounds
from overlay.core.errors import InputError

SHARED = Path(__file__).resolve().parents[2] / "shared" / "scenarios"


def run_seed(path: str, seed: int, overrides: tuple[str, ...]) -> Result:
    result = run(load(path, seed, overrides))
    click.echo(f"{result['scenario']}, seed {seed}: {result['cpu_s']:.0f} CPU s", err=True)
    return result


def judge(name: str, bounds: Bounds, results: list[Result]) -> tuple[bool, list[str]]:
    """Whether a target holds, and its row. A figure that was not measured is the worst of all."""
    unmeasured = -inf if bounds.max is None else inf
    values = {result["seed"]: figure(result, name) for result in results}
    ranked = {seed: unmeasured if value is None else value for seed, value in values.items()}
    low = -inf if bounds.min is None else bounds.min
    high = inf if bounds.max is None else bounds.max
    misses = {
        seed: inf if values[seed] is None else max(low - value, value - high)
        for seed, value in ranked.items()
    }
    worst = max(misses, key=misses.__getitem__)
    middle = median(ranked.values())
    passing = sum(meets(value, bounds) for value in values.values())

    met = meets(middle, bounds)
    if name.endswith(".wrong"):
        met = passing == len(results)
    elif name.endswith(".heal_s"):
        met = met and None not in values.values()
    sides = ((">=", bounds.min), ("<=", bounds.max))
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in sides if bound is not None)
    return met, [
        *(name, target, show(middle), f"{show(ranked[worst])} (seed {worst})"),
        *(f"{passing}/{len(results)}", "met" if met else "MISSED"),
    ]


def show(value: float) -> str:
    return f"{value:.5g}" if isfinite(value) else "null"


def report(scenario: Scenario, results: list[Result]) -> bool:
    speed = median(result["datagrams"] / result["cpu_s"] for result in results)
    cpu_s = median(result["cpu_s"] for result in results)
    title = Text(f"{scenario.name}: {cpu_s:.1f} CPU s a run, {speed:,.0f} datagrams a CPU second")
    table = Table("Figure", "Target", "Median", "Worst", "Seeds", "", title=title)
    verdicts = [judge(name, bounds, results) for name, bounds in scenario.expect.items()]
    for _, row in verdicts:
        table.add_row(*map(Text, row))
    Console(width=100).print(table)
    return all(met for met, _ in verdicts)


@click.command(help=__doc__)
@click.argument("paths", metavar="[SCENARIO]...", nargs=-1)
@click.option("--seeds", type=click.IntRange(1), default=10, show_default=True)
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), show_default=True)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE")
@click.option("--save", type=click.File("w", lazy=False), help="Keep every result, as JSON lines.")
def main(paths, seeds, jobs, overrides, save):
    paths = paths or [str(path) for path in sorted(SHARED.glob("*.toml"))]
    if not paths:
        raise click.UsageError(f"there are no scenarios in {SHARED}; name some")
    try:
        scenarios = [load(path, overrides=overrides) for path in paths]
    except InputError as error:
        raise click.UsageError(str(error)) from None
    all_met = True
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        batches = [
            [pool.submit(run_seed, path, seed, overrides) for seed in range(1, seeds + 1)]
            for path in paths
        ]
        for scenario, batch in zip(scenarios, batches, strict=True):
            results = [future.result() for future in batch]
            if save:
                print(*map(json.dumps, results), sep="\n", file=save, flush=True)
            all_met &= report(scenario, results)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
