"""Overlay's DHT beside the `kademlia` package, on one workload: `python -m benchmarks.dht.compare`.

Each runs in a process of its own, one after the other, and is charged its own CPU time.
The fleet is emulated, or with --udp it is real, on loopback.
"""

import json
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table

HERE = Path(__file__).parent
PEER = "benchmarks.dht.kademlia_peer"
FIGURES = {
    "CPU, s": "cpu_s",
    "Datagrams": "datagrams",
    "Put, median, s": "events.store.latency_s.p50",
    "Get, median, s": "events.before.latency_s.p50",
    "Get just after the crash, p99, s": "events.at_once.latency_s.p99",
    "Get a minute later, p99, s": "events.later.latency_s.p99",
    "Recall": "events.before.recall",
    "Recall just after the crash": "events.at_once.recall",
    "Recall a minute later": "events.later.recall",
}
UDP_FIGURES = {
    "Puts a second": "put.per_s",
    "Gets a second": "get.per_s",
    "Puts a CPU second": "put.per_cpu_s",
    "Gets a CPU second": "get.per_cpu_s",
    "Recall": "get.recall",
}
UDP_PUTS, UDP_GETS = 500, 5000


def python(*arguments: object) -> Any:
    command = [sys.executable, *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(ours: Any, theirs: Any, figures: dict[str, str]) -> Table:
    headings = ("Overlay", f"kademlia {theirs['version']}", "Times better")
    table = Table("", *(Column(heading, justify="right") for heading in headings))
    for label, path in figures.items():
        pair = [reduce(getitem, path.split("."), result) for result in (ours, theirs)]
        cells = [f"{figure:,}" if isinstance(figure, int) else f"{figure:.3f}" for figure in pair]
        ratio = pair[0] / pair[1] if "per_" in path else pair[1] / pair[0]
        table.add_row(label, *cells, "" if "recall" in path else f"{ratio:.1f}")
    return table


def emulated_peer(nodes: int, seed: int, crash: float, loss: float = 0) -> Any:
    return python("-m", PEER, "virtual", json.dumps([nodes, seed, crash, loss]))


def emulated(nodes: int, seed: int, crash: float, loss: float) -> tuple[Any, Any]:
    changes = {"nodes.count": nodes, "events.crash.fraction": crash, "network.loss": loss}
    overrides = [f"--set={key}={value}" for key, value in changes.items()]
    ours = python(
        "-m",
        "overlay",
        "run",
        "--jobs=1",
        HERE / "compare.toml",
        f"--seed={seed}",
        *overrides,
        "--json",
    )
    return ours, emulated_peer(nodes, seed, crash, loss)


def on_loopback(nodes: int, seed: int) -> tuple[Any, Any]:
    workload = json.dumps([nodes, seed, UDP_PUTS, UDP_GETS])
    return python("-m", "benchmarks.dht.loopback", workload), python("-m", PEER, "udp", workload)


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(min=10), help="[default: 1000; with --udp, 64]")
@click.option("--udp", is_flag=True, help="Measure puts and gets a second, on loopback.")
@click.option("--seed", default=1, show_default=True)
@click.option("--crash", type=click.FloatRange(0.05, 0.9), default=0.33, help="Share that dies.")
@click.option("--loss", type=click.FloatRange(0, 0.5), default=0.0, help="Share of datagrams lost.")
@click.option("--json", "as_json", is_flag=True, help="Print both results in full.")
def main(nodes: int | None, udp: bool, seed: int, crash: float, loss: float, as_json: bool) -> None:
    ours, theirs = (
        on_loopback(nodes or 64, seed) if udp else emulated(nodes or 1000, seed, crash, loss)
    )
    if as_json:
        click.echo(json.dumps({"overlay": ours, "kademlia": theirs}))
    else:
        Console().print(compare(ours, theirs, UDP_FIGURES if udp else FIGURES))


if __name__ == "__main__":
    main()
