"""Scenarios and their data files, which are checked and not run; sweeps; and the fault search."""

from collections.abc import Callable
from pathlib import Path

from emulator.fuzz import check
from emulator.scenario import load
from emulator.sweep.axes import Axis, Cell
from emulator.sweep.outcome import Outcome, Run
from emulator.sweep.page import sweep_page
from emulator.sweep.plan import Sweep

from . import recording
from .kit import KIB, MIB, SCENARIO, Trial, dense, each, flags, kept, saved, scenario

INVENTORY, CHURN, MATRIX = "nodes.inventory", "churn.trace", "network.latency.matrix"
METRIC, TREE = "nodes.metrics.m.trace", 'overlay.tree.shape = "file"\noverlay.tree.file'
HOSTS = "name,site,rack,cores,memory_gib,serial\n", "h@,lyon,r7,64,187.5,@\n"
SESSIONS = "node,up_s,down_s\nfirst,0,\n", "host-@,@.25,@.75\n"
SAMPLES = f"time_s{each(',h@', 99)}\n", "@" + ",@.5" * 99 + "\n"
CHOICES = f"{SCENARIO}nodes.attributes.a.choice = [", "@,", "]"
LARGE = "duration = 60\nnodes.count = 2000\n"
HEAL = 'at = 1, do = "heal"'


def event(keys: str) -> object:
    return scenario(f"{SCENARIO}events = [{{ at = 30, {keys} }}]")


def plain(keys: str) -> Callable[[int], object]:
    """A small scenario with these keys, and the size in place of @."""
    return lambda size: scenario(SCENARIO + keys.replace("@", str(size)))


def broken_links(count: int) -> object:
    return scenario(f'{LARGE}events = [{{ at = 30, do = "break_links", count = {count} }}]')


def repeats(count: int) -> object:
    return scenario(f"duration = {count + 1}\nnodes.count = 2\nevents = [{{ {HEAL}, every = 1 }}]")


def full(key: str, head: str, row: str) -> Callable[[int], object]:
    return lambda size: data(key, dense(size, head, row))


def tree(lines: int) -> object:
    return data(TREE, "name,parent\nnode-0,\n" + each("h@,node-0\n", lines - 2))


def grid(cells: int) -> object:
    return Sweep(str(saved(SCENARIO)), [Axis.of("duration", range(1, cells + 1))])


def data(key: str, text: str) -> object:
    saved(text, "data.csv")
    return scenario(f'{SCENARIO}{key} = "data.csv"')


def matrix(size: int) -> object:
    side = int((size / len("123.45,")) ** 0.5)
    trips = [f"{100 + number / 100:.2f}" for number in range(2 * side)]
    rows = (",".join(trips[row : row + side]) for row in range(side))
    return data(MATRIX, "\n".join(rows).ljust(size))


def wide_inventory(cells: int) -> object:
    rows = each("h@" + ",1" * 999 + "\n", cells // 1000 - 1)
    return data(INVENTORY, f"name{each(',a@', 999)}\n{rows}" + "\n" * (cells % 1000))


def wide_trace(columns: int) -> object:
    return data(METRIC, f"time_s{each(',h@', columns - 1)}\n0{',1' * (columns - 1)}")


def plots(count: int) -> None:
    def result(value: int) -> dict[str, object]:
        figures = {f"measure{number}": value for number in range(count)}
        return {"version": "", "cpu_s": 1, "events": {}, "expect": {}, "observers": {"x": figures}}

    runs = [Run(Cell(()), seed, result(seed), None, None) for seed in (1, 2)]
    fold, *_ = sweep_page(Outcome("sweep", [], [], runs), Path()).sections[1].blocks
    kept(len(fold.blocks[0].charts), count, 300)


def replay(nodes: int) -> None:
    failure = check(load(saved(f"duration = 10\nnodes.count = {nodes}"))).failure
    assert not failure, str(failure)


ROWS = {
    "Nodes, with those that join later": [
        Trial("nodes", 1_000_000, lambda n: scenario(f"duration = 60\nnodes.count = {n}")),
        Trial("joining", 1_000_000, lambda n: event(f'do = "join", count = {n - 2}')),
    ],
    "`duration`": [
        Trial("days", 366, lambda n: scenario(f"duration = {n * 86400}\nnodes.count = 2"))
    ],
    "Events": [
        Trial(
            "events",
            10_000,
            lambda n: scenario(f"{SCENARIO}events = [{each('{' + HEAL + '},', n)}]"),
        )
    ],
    "Operations or repeats of one event": [
        Trial("operations", 10_000_000, lambda n: event(f'do = "get", count = {n}')),
        Trial("repeats", 10_000_000, repeats),
    ],
    "`bytes` of a `put`": [Trial("bytes", 64 * KIB, lambda n: event(f'do = "put", bytes = {n}'))],
    "`keys` of a `mix`": [Trial("keys", 100_000, lambda n: event(f'do = "mix", keys = {n}'))],
    "`nodes.seeds`; the links that one `break_links` breaks": [
        Trial("seeds", 100, lambda n: scenario(f"{LARGE}nodes.seeds = {n}")),
        Trial("links", 1_000_000, broken_links),
    ],
    "`nodes.queue`; `nodes.drift`; `network.topology.random`": [
        Trial("queue", 1_000_000, plain("nodes.queue = @")),
        Trial("drift", 10, plain('nodes.drift = "@%"')),
        Trial("links", 32, plain('overlay.tree.shape = "gap"\nnetwork.topology.random = @')),
    ],
    "A host's bandwidth": [
        Trial("most Tbit/s", 1000, plain('nodes.bandwidth.up = "@Tbit/s"')),
        Trial("least bit/s", 100, plain('nodes.bandwidth.up = "@bit/s"'), beyond=-1),
    ],
    "A scenario file": [Trial("bytes", 4 * MIB, lambda n: scenario(dense(n, *CHOICES)))],
    "A data file": [
        Trial("bytes of an inventory", 64 * MIB, full(INVENTORY, *HOSTS)),
        Trial("bytes of a matrix", 64 * MIB, matrix),
        Trial("bytes of a churn trace", 64 * MIB, full(CHURN, *SESSIONS)),
        Trial("bytes of a metric trace", 64 * MIB, full(METRIC, *SAMPLES)),
        Trial("lines of a tree", 2_000_000, tree),
        Trial("columns", 2_000_000, wide_trace),
        Trial("cells", 20_000_000, wide_inventory),
    ],
    "Hosts that an inventory's ranges give": [
        Trial("hosts", 1_000_000, lambda n: data(INVENTORY, f"name,cores\nh[1-{n}],8")),
    ],
    "In a data file: a name; a cell; rows above the header": [
        Trial("name", 253, lambda n: data(INVENTORY, "name\n" + "h" * n)),
        Trial("cell", 128 * KIB, lambda n: data(INVENTORY, "name\nh\n" + "#" * n)),
        Trial("rows", 20, lambda n: data(INVENTORY, "title\n" * n + "name\nh\n")),
    ],
    "A sweep": [
        Trial("cells", 10_000, grid),
        Trial("runs", 100_000, lambda n: Sweep(str(saved(SCENARIO)), [], n)),
        Trial("plots", 300, plots),
    ],
    "`fuzz`": [
        Trial("seeds", 10_000_000, lambda n: flags("fuzz", "--seeds", n)),
        Trial("nodes", 500, replay),
    ],
    "`experiment`": [Trial("seeds", 1000, lambda n: flags("experiment", "--seeds", n))],
    "Worker processes": [
        Trial("sweep", 1024, lambda n: flags("sweep", "scenario", "--jobs", n)),
        Trial("fuzz", 1024, lambda n: flags("fuzz", "--jobs", n)),
        Trial("experiment", 1024, lambda n: flags("experiment", "--jobs", n)),
    ],
    "A recording": recording.TRIALS,
}
