"""The emulator's speed and size as the fleet grows: `python -m benchmarks.emulator_speed`.

Each fleet runs `ten_thousand.toml` with its own count, in a process of its own: it joins, settles,
rests, and heals a crash. The `kademlia` package then runs the workload of `dht.py`.
"""

import json
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table

from benchmarks.dht.compare import emulated_peer
from emulator.engine.memory import peak_rss_mib
from emulator.fleet import Fleet
from emulator.run import run
from emulator.scenario import load

JOIN_MIN_S = 30
JOINS_PER_S_MAX = 2500
PHASES_AFTER_JOIN_S = {"settle": 10, "rest": 10, "heal": 20}
PEER_NODES = 1000
HEADINGS = ("Datagrams", "CPU, s", "A CPU second", "x kademlia", "x real time", "KiB a node")


@dataclass(frozen=True)
class Usage:
    """Up to some point in a run, or between two. Memory is the peak, less the bare process."""

    virtual_s: float
    cpu_s: float
    datagrams: int
    memory_mib: float

    def __str__(self) -> str:
        return f"{self.datagrams:,} datagrams, {self.cpu_s:.1f} CPU s, {self.memory_mib:,.0f} MiB"

    def since(self, start: "Usage") -> "Usage":
        return Usage(
            self.virtual_s - start.virtual_s,
            self.cpu_s - start.cpu_s,
            self.datagrams - start.datagrams,
            self.memory_mib,
        )


class Meter:
    """Reads the usage as each phase ends."""

    def __init__(self, ends_s: dict[str, int]) -> None:
        self.phases: dict[str, Usage] = {}
        self._ends_s = dict(ends_s)
        self._bare_mib = peak_rss_mib()

    def watch(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._start = self._latest = self._read()

    def on_progress(self, now_s: float) -> None:
        for phase in [phase for phase, end_s in self._ends_s.items() if end_s <= now_s]:
            del self._ends_s[phase]
            before, self._latest = self._latest, self._read()
            self.phases[phase] = usage = self._latest.since(before)
            click.echo(f"{len(self._fleet.hosts):,} nodes, {phase}: {usage}", err=True)

    def whole_run(self) -> Usage:
        return self._read().since(self._start)

    def _read(self) -> Usage:
        sent = sum(machine.sent for machine in self._fleet.engine.machines.values())
        return Usage(self._fleet.now_s, time.process_time(), sent, peak_rss_mib() - self._bare_mib)


def measure(nodes: int, seed: int, crash: float) -> dict[str, Any]:
    ends_s = {"join": (end_s := max(JOIN_MIN_S, nodes // JOINS_PER_S_MAX))}
    for phase, length_s in PHASES_AFTER_JOIN_S.items():
        ends_s[phase] = end_s = end_s + length_s
    changes = {
        "nodes.count": nodes,
        "nodes.join_over": ends_s["join"],
        "measure.from": ends_s["settle"],
        "measure.to": ends_s["rest"],
        "events.third.at": ends_s["rest"],
        "events.third.fraction": crash,
        "duration": ends_s["heal"],
    }
    overrides = [f"{key}={value}" for key, value in changes.items()]
    scenario, meter = (
        load(Path(__file__).with_name("ten_thousand.toml"), seed, overrides),
        Meter(ends_s),
    )
    result = run(scenario, progress=meter.on_progress, on_fleet=meter.watch)
    phases = meter.phases | {"whole run": meter.whole_run()}
    return {"phases": {phase: asdict(usage) for phase, usage in phases.items()}, "result": result}


def tabulate(report: dict[str, Any], peer_rate: float | None) -> Table:
    result = report["result"]
    heal_s = result["events"]["third"]["heal_s"]
    table = Table(
        "",
        *(Column(heading, justify="right") for heading in HEADINGS),
        title=f"{result['nodes']:,} nodes",
        caption=f"Peak memory {result['peak_rss_mib']:,.0f} MiB. "
        f"Worst count error at rest {result['tree']['count_error']['max']}. "
        + ("Not healed." if heal_s is None else f"Healed in {heal_s} s."),
    )
    for phase, figures in report["phases"].items():
        usage = Usage(**figures)
        rate = usage.datagrams / usage.cpu_s
        table.add_row(
            phase,
            f"{usage.datagrams:,}",
            f"{usage.cpu_s:,.1f}",
            f"{rate:,.0f}",
            f"{rate / peer_rate:.1f}" if peer_rate else "",
            f"{usage.virtual_s / usage.cpu_s:.2f}",
            f"{usage.memory_mib * 1024 / result['nodes']:.1f}",
        )
    return table


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=click.IntRange(min=10))
@click.option("--seed", default=1, show_default=True)
@click.option("--crash", type=click.FloatRange(0.05, 0.9), default=0.33, help="Share that dies.")
@click.option("--peer/--no-peer", default=True, help="Whether to run the kademlia package too.")
@click.option("--json", "as_json", is_flag=True, help="Print every result in full.")
def main(sizes: tuple[int, ...], seed: int, crash: float, peer: bool, as_json: bool) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        reports = [fresh.submit(measure, n, seed, crash).result() for n in sizes or (1000, 10_000)]
    theirs = emulated_peer(PEER_NODES, seed, crash) if peer else None
    if as_json:
        click.echo(json.dumps({"overlay": reports, "kademlia": theirs}))
        return
    peer_rate = theirs["datagrams"] / theirs["cpu_s"] if theirs else None
    console = Console(width=100)
    for report in reports:
        console.print(tabulate(report, peer_rate))
    if peer_rate:
        console.print(f"kademlia, {PEER_NODES:,} nodes: {peer_rate:,.0f} datagrams a CPU second")


if __name__ == "__main__":
    main()
