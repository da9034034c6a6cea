"""Real nodes beside Serf agents and the emulator: `python -m benchmarks.fleet.compare`.

Needs Linux, root, and Debian's serf, prometheus-node-exporter and iproute2. The fleets run one
after the other in a network namespace that vanishes with this process. Leave the machine idle.
"""

import ctypes
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
from rich.console import Console
from rich.table import Column, Table

from benchmarks.fleet.emulated import Reading, emulate
from benchmarks.fleet.processes import CLIENT_PORT, Fleet, Overlay, Serf
from benchmarks.fleet.trials import Crash, Figures, Trials
from overlay.core.runtime import SECOND
from overlay.host.attributes.sensors import Sensors
from overlay.host.settings import HostSettings

CLONE_NEWNET = 0x40000000
EXPORTER, EXPORTER_PORT = "prometheus-node-exporter", 6100
SCRAPED_NODES = 2
"""Any one shows the whole fleet; a second is the spare."""
AGREEMENT = 0.25
HALF, SAME = "half", "same"
SHARES = {HALF: 0.5, SAME: 1}

Rows = dict[str, tuple[str, float | str | None]]
"""By figure, its label and its target: a number, or a share of Serf's figure."""

ROWS: Rows = {
    "crash_one_s": ("One crash, known everywhere, s", HALF),
    "crash_third_s": ("A third crash, known everywhere, s", HALF),
    "change_s": ("A changed attribute, seen everywhere, s", HALF),
    "idle_packets_per_s": ("Idle packets/s a node", None),
    "idle_bytes_per_s": ("Idle B/s a node", None),
    "scraped_packets_per_s": ("Idle packets/s a node, with metrics", 3.5),
    "scraped_bytes_per_s": ("Idle B/s a node, with metrics", 1000),
    "rss_mib": ("Resident memory, MiB", 60),
    "pss_mib": ("Proportional memory, MiB", None),
    "idle_cpu_pct": ("Idle CPU, %", 0.5),
    "command_s": ("A client command, s", 0.15),
    "ask_s": ("Asking every node, s", None),
    "ask_answers": ("Asking every node, answers", None),
    "ask_datagrams": ("Asking every node, datagrams a node", None),
}


@dataclass(frozen=True)
class Plan:
    size: int
    trials: int
    idle_s: int
    seed: int

    @property
    def crashes(self) -> list[Crash]:
        rng = random.Random(self.seed)
        return [
            Crash(figure, rng.sample(range(1, self.size), count), rng.random())
            for figure, count in (("crash_one_s", 1), ("crash_third_s", self.size // 3))
            for _ in range(self.trials)
        ]


@contextmanager
def running(fleet: Fleet, plan: Plan) -> Iterator[Trials]:
    """Starts the fleet, yields for the idle measurements, and then disturbs it."""
    trials = Trials(fleet, plan.size)
    try:
        progress(f"{fleet.title}: starting {plan.size} nodes")
        trials.start()
        progress(f"{fleet.title}: idle for {plan.idle_s} s")
        yield trials
        progress(f"{fleet.title}: commands")
        trials.command()
        for trial in range(plan.trials):
            trials.change(trial)
            trials.ask()
        for number, crash in enumerate(plan.crashes, start=1):
            trials.crash(crash, revive=number < len(plan.crashes))
            took_s = trials.figures[crash.figure][-1]
            progress(f"{fleet.title}: {len(crash.victims)} killed, known in {took_s:.2f} s")
    finally:
        fleet.kill(fleet.processes)


def measure_serf(folder: Path, plan: Plan) -> Figures:
    """Serf has no metrics of the hosts, so each of them needs node_exporter scraped."""
    command = [EXPORTER, f"--web.listen-address=127.0.0.1:{EXPORTER_PORT}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as exporter:
        try:
            with running(Serf(folder), plan) as trials:
                trials.idle(plan.idle_s, lambda _: None)
                trials.scrape(EXPORTER_PORT, targets=plan.size)
        finally:
            exporter.kill()
    return trials.figures


def measure_overlay(folder: Path, plan: Plan) -> tuple[Figures, Figures]:
    fleet, sensors = Overlay(folder), Sensors()
    readings: dict[int, Reading] = {}

    def read_sensors(second: int) -> None:
        if second * SECOND % HostSettings().sensor_period == 0:
            readings[second] = sensors.read()

    with running(fleet, plan) as trials:
        sensors.read()
        fleet.rest(1)
        trials.idle(plan.idle_s, read_sensors)
        trials.scrape(CLIENT_PORT, targets=SCRAPED_NODES)
        hosts = [host["attributes"] for host in fleet.fetch("members")["hosts"]]
    progress("Emulator")
    return trials.figures, emulate(folder, hosts, readings, plan.idle_s, plan.crashes, plan.seed)


def against_serf(ours: Figures, theirs: Figures, rows: Rows = ROWS) -> Table:
    table = _table("Serf", "Overlay", "Target")
    for figure, (label, target) in rows.items():
        verdict = ""
        if target is not None:
            limit = median(theirs[figure]) * SHARES[target] if target in SHARES else target
            verdict = f"{_number(limit)} {'met' if median(ours[figure]) <= limit else 'MISSED'}"
        table.add_row(label, _spread(theirs.get(figure)), _spread(ours[figure]), verdict)
    return table


def against_emulator(real: Figures, emulated: Figures) -> Table:
    table = _table("Real", "Emulated", f"Within {AGREEMENT:.0%}")
    for figure, values in emulated.items():
        error = median(values) / median(real[figure]) - 1
        verdict = f"{error:+.0%} {'met' if abs(error) <= AGREEMENT else 'MISSED'}"
        table.add_row(ROWS[figure][0], _spread(real[figure]), _spread(values), verdict)
    return table


def _table(*headings: str) -> Table:
    return Table("Median (least-most)", *(Column(each, justify="right") for each in headings))


def _spread(values: list[float] | None) -> str:
    if not values:
        return ""
    least, middle, most = (_number(pick(values)) for pick in (min, median, max))
    return middle if least == most else f"{middle} ({least}-{most})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def progress(message: str) -> None:
    click.echo(message, err=True)


def enter_private_network() -> None:
    """Only the calling thread moves, with all that it starts."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        cause = os.strerror(ctypes.get_errno())
        raise click.ClickException(f"cannot make a network namespace: {cause}; run this as root")
    subprocess.run(["ip", "link", "set", "lo", "up", "mtu", "1500"], check=True)


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(3, 900), default=64, show_default=True)
@click.option("--trials", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--idle", type=click.IntRange(min=5), default=60, show_default=True, help="Seconds.")
@click.option("--seed", default=1, show_default=True, help="Picks the victims.")
@click.option("--json", "as_json", is_flag=True, help="Print every trial's figures.")
def main(nodes: int, trials: int, idle: int, seed: int, as_json: bool) -> None:
    if lacking := [name for name in ("ip", "serf", EXPORTER) if not shutil.which(name)]:
        raise click.ClickException(f"not on the PATH: {', '.join(lacking)}; see --help")
    enter_private_network()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    plan = Plan(nodes, trials, idle, seed)
    try:
        with TemporaryDirectory() as folder:
            ours, emulated = measure_overlay(Path(folder), plan)
            theirs = measure_serf(Path(folder), plan)
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps({"overlay": ours, "serf": theirs, "emulator": emulated}))
    else:
        Console(width=110).print(against_serf(ours, theirs), against_emulator(ours, emulated))


if __name__ == "__main__":
    main()
