"""A run that is split over ranks, against the same run in one process. Here ranks are threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import pytest

from emulator.engine.ranks import RankFailed, Ranks
from emulator.run import run
from emulator.scenario import load
from emulator.trace import Trace
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND

EXAMPLE = Path(__file__).parents[2] / "examples" / "highest.py"
EVERY_EVENT = """
duration = 30
measure.from = 11
network = { loss = 0.02, latency.uniform = ["60ms", "90ms"] }
churn = { uptime.weibull = { shape = 1, scale = 60 }, downtime.weibull = { shape = 1, scale = 2 } }
overlay.tree.standing = [{ name = "busy", expr = "avg(cpu)", above = 50 }]
events = [
  { at = 6, over = 1, every = 8, do = "put" },
  { at = 7, over = 20, do = "get", count = 30 },
  { at = 8, over = 18, do = "find", count = 10, where = "cpu > 40", limit = 3, order_by = "cpu" },
  { at = 8, over = 18, do = "find", count = 10, where = "true" },
  { at = 8, over = 18, do = "aggregate", count = 6, expr = "sum(cores)" },
  { at = 9, do = "aggregate", who = "root" },
  { at = 12, do = "kill", who = "root" },
  { at = 14.05, do = "pause", count = 3, for = 3 },
  { at = 15, do = "leave", count = 3 },
  { at = 18, do = "restart", fraction = 1.0 },
  { at = 19, do = "join", count = 2 },
  { at = 21, do = "partition", fraction = 0.3 },
  { at = 24, do = "heal" },
]
[nodes]
count = 14
join_over = 1
attributes.cores.uniform = [1, 64]
metrics.cpu.wave = { low = 20, high = 70, every = 12, noise = 3 }
cooperation = [{ fraction = 0.2, share = ["cores"] }]
"""
GRID_WITH_MATRIX = """
duration = 13
measure = { from = 5, to = 9 }
nodes = { count = 6, join_over = 1, noise = "5ms", processing.query = "20ms" }
network = { topology.grid = 3, latency.matrix = "rtt.csv" }
overlay.tree.shape = "gap"
events = [{ at = 8, do = "aggregate" }, { at = 10, do = "kill", count = 1 }]
"""
FLAWS_AND_PLUGINS = f"""
duration = 14
measure.from = 2
network = {{ jitter = "30ms", duplication = 0.05, reordering = {{ share = 0.1, by = "50ms" }} }}
events = [
  {{ at = 6, over = 1, do = "put" }},
  {{ at = 7, do = "pause", count = 1, for = 2 }},
  {{ at = 8, over = 2, do = "get", count = 8 }},
]
[nodes]
count = 8
join_over = 1
attributes.score.uniform = [0, 100]
bandwidth = {{ up = "200kbit/s", down = "300kbit/s" }}
processing.datagram = "2ms"
queue = 4
drift = "500ppm"
[overlay.services.highest]
file = '{EXAMPLE}'
class = "Highest"
settings = {{ attribute = "score", period = "1s" }}
[observers.agreement]
file = '{EXAMPLE}'
class = "Agreement"
"""
HARSH_NETWORK = """
duration = 16
network.latency = { by = "site", within = ["20ms", "30ms"], between = ["60ms", "90ms"] }
churn = { uptime.exponential = 60, replace = true }
events = [
  { at = 4, over = 1, do = "put" },
  { at = 5, do = "break_links", fraction = 0.1, for = 6 },
  { at = 6, do = "degrade", count = 2, loss = 0.3, delay = "50ms", mtu = 300, for = 4 },
  { at = 7, do = "move", count = 2 },
  { at = 7, over = 4, do = "get", count = 8 },
]
[nodes]
count = 9
join_over = 1
seeds = 2
nat = { fraction = 0.4, kind = "cone", timeout = 3 }
attributes.site.choice = ["a", "b"]
"""
OTHER_PROTOCOLS = """
duration = 22
nodes = { count = 6, join_over = 1 }
events = [
  { at = 5, over = 2, do = "lookup", count = 5 },
  { at = 5, do = "put", keys = 3 },
  { at = 7, do = "get", count = 3, zipf = 1 },
  { at = 11, do = "kill", count = 1 },
]
[overlay]
builtin = false
services.ring = { module = "emulator.protocols.chord", class = "Chord" }
services.store = { module = "emulator.protocols.chord_store", class = "ChordStore" }
services.swim = { module = "emulator.protocols.swim", class = "Swim", fraction = 0.9 }
"""
SMALL = "duration = 5\nnodes = { count = 4, join_over = 1 }\n"
COSTS = dict.fromkeys(("cpu_s", "peak_rss_mib"))


@pytest.fixture(autouse=True)
def _few_steps(monkeypatch):
    """Threads meet at each step, which costs more than these fleets do."""
    monkeypatch.setattr("emulator.run.PROGRESS_STEPS", 20)


@pytest.fixture
def scenario(tmp_path):
    def scenario(text):
        (tmp_path / "rtt.csv").write_text("0,8,30\n9,0,14\n30,12,0\n")
        (tmp_path / "scenario.toml").write_text(text)
        return load(tmp_path / "scenario.toml")

    return scenario


def on_ranks(count, work):
    """Call `work(ranks)` for each rank, and return the futures, all done."""
    pipes = [[SimpleQueue() for _ in range(count)] for _ in range(count)]

    def swap(number, parcels):
        for pipe, parcel in zip(pipes[number], parcels, strict=True):
            pipe.put(pickle.dumps(parcel))
        return [pickle.loads(row[number].get(timeout=120)) for row in pipes]

    with ThreadPoolExecutor(count) as pool:
        return [pool.submit(work, Ranks(n, count, partial(swap, n))) for n in range(count)]


def raw_files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.suffix != ".json"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "text,count",
    [
        (EVERY_EVENT, 3),
        (GRID_WITH_MATRIX, 2),
        (FLAWS_AND_PLUGINS, 2),
        (HARSH_NETWORK, 3),
        (OTHER_PROTOCOLS, 2),
        (SMALL, 5),
    ],
    ids=["events", "grid", "flaws", "harsh", "bare", "an idle rank"],
)
def test_ranks_give_the_result_and_files_of_one_process(scenario, tmp_path, text, count):
    def play(folder, ranks=None):
        trace = Trace(tmp_path / folder / "trace.jsonl", ("node-1", "node-2"), end=8 * SECOND)
        return run(loaded, tmp_path / folder, trace=trace, ranks=ranks)

    loaded = scenario(text)
    alone = play("alone")
    for future in on_ranks(count, partial(play, "split")):
        assert future.result() | COSTS == alone | COSTS
    assert raw_files(tmp_path / "split") == raw_files(tmp_path / "alone")
    assert all(event.get("count", 1) for event in alone["events"].values())


def test_a_node_exists_on_one_rank_only(scenario):
    def hosts_with_nodes(ranks):
        fleets = []
        run(loaded, ranks=ranks, on_fleet=fleets.append)
        return [host.name for host in fleets[0].live if hasattr(host, "node")]

    loaded = scenario(SMALL)
    shares = [future.result() for future in on_ranks(2, hosts_with_nodes)]
    assert shares == [["node-0", "node-2"], ["node-1", "node-3"]]


def raising_on_second_rank(loaded, error):
    def work(ranks):
        def progress(virtual_s):
            if ranks.number == 1 and virtual_s >= 1:
                raise error

        return run(loaded, progress=progress, ranks=ranks)

    return on_ranks(2, work)


def test_an_interrupt_on_one_rank_stops_all_at_one_time(scenario):
    for future in raising_on_second_rank(scenario(SMALL), KeyboardInterrupt):
        assert (future.result()["partial"], future.result()["virtual_s"]) == (True, 1)


@pytest.mark.parametrize(
    "error,message,status",
    [(KeyError("x"), "KeyError: 'x'", 1), (InputError("bad"), "rank 1: bad", 2)],
)
def test_a_failure_on_one_rank_reaches_the_others(scenario, error, message, status):
    first, second = raising_on_second_rank(scenario(SMALL), error)
    assert second.exception() is error
    with pytest.raises(RankFailed, match=message):
        first.result()
    assert first.exception().exit_status == status


def test_ranks_that_play_different_scenarios_are_refused(scenario):
    loaded = [scenario(SMALL), scenario(SMALL.replace("5", "6"))]
    for future in on_ranks(2, lambda ranks: run(loaded[ranks.number], ranks=ranks)):
        with pytest.raises(RankFailed, match="out of step"):
            future.result()
