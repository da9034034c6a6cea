"""Every feature through every interface, at two sizes: `python -m benchmarks.interfaces`.

Each feature gets a usual input, and one ten times that size. Real nodes share this process, on
loopback. CPU time is that of the client and all nodes, less what the nodes use at rest.
Each figure is the median of 3 to 15 trials.

GROWTH is the large input's CPU time over the usual one's, so 10 is linear. GAP is the usual input's
wall time over its baseline's. That is a peer where there is one. Otherwise it is a floor: for a
command, a bare interpreter's start plus the Python call; for HTTP, an empty request plus the Python
call. A Python call with no peer is set against linear growth. The worst gap comes first.

Needs Linux; the peers also need root, and Debian's serf, cfengine3 and iproute2.
Leave the machine idle.
"""

import compileall
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, suppress
from fnmatch import fnmatch
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import click
import trio

import emulator
import overlay
from benchmarks.fleet.compare import enter_private_network
from benchmarks.interfaces import features as basic
from benchmarks.interfaces import operations, store, studies
from benchmarks.interfaces import peers as interfaces_peers
from benchmarks.interfaces.features import HOSTS, Bench, Calls, Feature, Fleet, host
from overlay import statedir
from overlay.cli.common import table
from overlay.client import Client
from overlay.host.keyring import new_key, write_key_file
from overlay.host.lifecycle import open_agent
from overlay.host.settings import settings_from_keywords

FEATURES = [*basic.FEATURES, *store.FEATURES, *operations.FEATURES, *studies.FEATURES]
SCALE = 10
TRIALS_MIN, TRIALS_MAX = 3, 15
"""The median counts, so one trial that meets a garbage collection of all the nodes does not."""
TRIALS_S = 0.5
"""Beyond the least number, no trial begins after this long."""
SETTLE_S, REST_S = 3, 1
AGREE_S_MAX = 60
PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    wall_s: float
    client_cpu_s: float
    nodes_cpu_s: float
    """Also the client's, where that is a Python program with the node inside it."""

    @property
    def cpu_s(self) -> float:
        return self.client_cpu_s + self.nodes_cpu_s


def clocks() -> Cost:
    with suppress(ChildProcessError):
        while True:  # a sweep's workers count only once their orphaned fork server is reaped
            os.wait()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    own_s = time.thread_time()
    client_s = own_s + children.ru_utime + children.ru_stime
    return Cost(time.perf_counter(), client_s, time.process_time() - own_s)


def cost_of(work: Callable[[], object]) -> Cost:
    before = clocks()
    work()
    return Cost(*(end - start for start, end in zip(before, clocks(), strict=True)))


class Session:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed
        self.costs: dict[tuple[str, str], dict[int, Cost]] = {}
        """By feature and interface, and then by size."""
        self.floors_s = {"command": self._measure(partial(self._run, "-c", "pass")).wall_s}

    def time_all(self, features: list[Feature]) -> None:
        both = (1, SCALE)
        on_fleet = [each for each in features if each.needs_fleet]
        growing = [(each, (SCALE,)) for each in on_fleet if each.unit == "hosts"]
        if on_fleet:
            plan = [(each, (1,) if each.unit == "hosts" else both) for each in on_fleet]
            trio.run(self._time_on_fleet, HOSTS, plan)
        if growing:
            trio.run(self._time_on_fleet, HOSTS * SCALE, growing)
        for feature in features:
            if not feature.needs_fleet:
                self._time(feature, both)

    async def _time_on_fleet(self, hosts: int, plan: list[tuple[Feature, tuple[int, ...]]]) -> None:
        top, draw, join = Path(mkdtemp(dir=self.folder)), Random(self.seed), ()
        write_key_file(top / "key", [new_key()])
        equipment, dns, nodes = operations.equipment(top), operations.free_dns_address(), []
        servers = {"http": "127.0.0.1:0", "dns": "{}:{}".format(*dns)}
        async with AsyncExitStack() as stack:
            for number in range(hosts):
                own = {"name": f"n{number}", "bind": "127.0.0.1:0", "join": join}
                own |= {"key_file": top / "key", "state_dir": top / f"n{number}"}
                own |= servers if number == hosts - 1 else {"http": "off"}
                settings = settings_from_keywords(own | equipment | {"attributes": host(draw)})
                agent = await stack.enter_async_context(open_agent(settings))
                nodes.append(agent.handle)
                stack.callback(agent.stop)
                await agent.joined.wait()
                join = join or (agent.address,)
            with trio.fail_after(AGREE_S_MAX):
                while (await agent.handle.status()).fleet_nodes != hosts:
                    await trio.sleep(0.1)
            await trio.sleep(SETTLE_S)
            fleet = Fleet(top, nodes, statedir.read_listening(settings.state_dir), dns)
            await trio.to_thread.run_sync(self._time_plan, plan, fleet, settings.state_dir)

    def _time_plan(
        self, plan: list[tuple[Feature, tuple[int, ...]]], fleet: Fleet, state_dir: Path
    ) -> None:
        rest = cost_of(partial(time.sleep, REST_S))
        empty = self._measure(partial(_page, state_dir, "/healthz"))
        self.floors_s.setdefault("http", empty.wall_s)
        for feature, scales in plan:
            self._time(feature, scales, fleet, state_dir, rest.nodes_cpu_s / rest.wall_s)

    def _time(
        self,
        feature: Feature,
        scales: tuple[int, ...],
        fleet: Any = None,
        state_dir: Path | None = None,
        idle_share: float = 0,
    ) -> None:
        for size in sorted({feature.usual * scale for scale in scales}):
            folder, page = Path(mkdtemp(dir=self.folder)), partial(_page, state_dir)
            bench = Bench(folder, Random(f"{self.seed} {size}"), fleet, Client(state_dir), page)
            calls = feature.prepare(bench, size)
            for interface, work in self._interfaces(calls, state_dir or folder):
                if interface != "command" and size == feature.usual:
                    calls.reset()
                    work()  # a program imports once, and a command every time
                cost = self._measure(work, calls.reset)
                busy_s = max(cost.nodes_cpu_s - idle_share * cost.wall_s, 0)
                if not fleet:  # the other threads are then the solver's
                    cost, busy_s = cost._replace(client_cpu_s=cost.cpu_s), 0
                by_size = self.costs.setdefault((feature.name, interface), {})
                by_size[size] = cost = cost._replace(nodes_cpu_s=busy_s)
                click.echo(f"{feature.name}, {size:,}, {interface}: {_cell(cost)}", err=True)

    def _interfaces(self, calls: Calls, state_dir: Path) -> list[tuple[str, Callable[[], object]]]:
        command = calls.command and partial(
            self._run, "-m", "overlay", *calls.command, state_dir=state_dir
        )
        named = {"python": calls.python, "http": calls.http, "command": command}
        return [(name, work) for name, work in named.items() if work]

    def _measure(
        self, work: Callable[[], object], reset: Callable[[], object] = lambda: None
    ) -> Cost:
        trials, end_s = [], time.monotonic() + TRIALS_S
        while len(trials) < TRIALS_MIN or (len(trials) < TRIALS_MAX and time.monotonic() < end_s):
            reset()
            trials.append(cost_of(work))
        return Cost(*map(median, zip(*trials, strict=True)))

    def _run(self, *words: object, state_dir: Path | None = None) -> None:
        done = subprocess.run(
            [sys.executable, *map(str, words)],
            env=os.environ | {statedir.ENVIRONMENT_VARIABLE: str(state_dir or self.folder)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise click.ClickException(f"{words[2:4]} failed: {done.stdout[-999:]}{done.stderr}")


def _page(state_dir: Path, target: str) -> None:
    with closing(HTTPConnection(*statedir.read_listening(state_dir))) as connection:
        connection.request("GET", target)
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        raise click.ClickException(f"{target} failed: {body[:999]!r}")


def time_peers(folder: Path, names: set[str]) -> dict[tuple[str, str], tuple[str, float]]:
    usual = {each.name: each.usual for each in FEATURES}
    found = {}
    for peer, interface, its, sizes in (
        (interfaces_peers.serf, "command", {"members", "attributes", "aggregate"}, [HOSTS]),
        (interfaces_peers.kademlia, "python", {"put", "get"}, [HOSTS, usual["put"]]),
        (
            interfaces_peers.cfengine,
            "command",
            {"policy-check", "policy-apply"},
            [usual["policy-apply"]],
        ),
    ):
        for name, wall_s in peer(folder, *sizes) if its & names else ():
            found[name, interface] = peer.__name__, wall_s
    return found


def rows(session: Session, peers: dict[tuple[str, str], tuple[str, float]]) -> Iterator[dict]:
    units = {each.name: each.unit for each in FEATURES}
    for (name, interface), by_size in session.costs.items():
        size, usual, large = min(by_size), by_size[min(by_size)], by_size[max(by_size)]
        growth = large.cpu_s / usual.cpu_s
        baseline, baseline_s = peers.get((name, interface), ("linear", None))
        if baseline_s is None and interface in session.floors_s:
            in_python = session.costs.get((name, "python"), {size: Cost(0, 0, 0)})[size]
            baseline, baseline_s = "floor", session.floors_s[interface] + in_python.wall_s
        yield {
            "feature": name,
            "interface": interface,
            "input": f"{size:,} {units[name]}" if size else "",
            "usual": usual._asdict(),
            "large": large._asdict(),
            "growth": growth,
            "baseline": baseline,
            "baseline_s": baseline_s,
            "gap": usual.wall_s / baseline_s if baseline_s else growth / SCALE,
        }


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.01 else 0}f}"


def _cell(cost: Cost) -> str:
    return "{} ({} + {})".format(*map(_ms, cost))


def _cells(row: dict[str, Any]) -> list[str]:
    costs = [_cell(Cost(**row[size])) for size in ("usual", "large")]
    against = f"{row['baseline']} {_ms(row['baseline_s']) if row['baseline_s'] else ''}"
    figures = [f"{row['growth']:.1f}", against, f"{row['gap']:.2f}"]
    return [row["feature"], row["interface"], row["input"], *costs, *figures]


@click.command(help=__doc__)
@click.option(
    "--only", multiple=True, metavar="NAME", help="Such as put, or 'policy-*'. Repeatable."
)
@click.option("--peers/--no-peers", default=True, help="Without them, every baseline is a floor.")
@click.option("--seed", default=1, show_default=True, help="Makes the inputs.")
@click.option("--json", "as_json", is_flag=True, help="Print the rows as JSON, in seconds.")
def main(only: tuple[str, ...], peers: bool, seed: int, as_json: bool) -> None:
    features = [each for each in FEATURES if any(fnmatch(each.name, p) for p in only or "*")]
    if not features:
        raise click.UsageError(f"choose from: {', '.join(each.name for each in FEATURES)}")
    if peers:
        if lacking := [name for name in ("ip", "serf", "cf-agent") if not shutil.which(name)]:
            raise click.ClickException(f"not on the PATH: {', '.join(lacking)}; try --no-peers")
        enter_private_network()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    for package in (overlay, emulator):
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)  # as installing it does
    with TemporaryDirectory() as folder:
        theirs = time_peers(Path(folder), {each.name for each in features if peers})
        session = Session(Path(folder), seed)
        session.time_all(features)
    ranked = sorted(rows(session, theirs), key=lambda row: -row["gap"])
    head = ("FEATURE", "THROUGH", "USUAL INPUT", "USUAL", "LARGE", "GROWTH", "BASELINE", "GAP")
    steep = [f"{row['feature']} ({row['interface']})" for row in ranked if row["growth"] > SCALE]
    lines = [
        "Milliseconds: wall (client's CPU + nodes' CPU)",
        *table(head, *map(_cells, ranked)),
        f"Steeper than linear: {', '.join(steep) or 'none'}",
    ]
    click.echo(json.dumps(ranked) if as_json else "\n".join(lines))


if __name__ == "__main__":
    main()
