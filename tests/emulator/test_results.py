"""The result's figures, against a plain recomputation from the raw files."""

import csv
import gc
import json
import os
import subprocess
import sys
import weakref
from functools import partial
from itertools import pairwise
from math import ceil
from operator import sub
from pathlib import Path
from statistics import mean

import pytest
from pytest import approx

import overlay
from emulator.fleet import Fleet
from emulator.observers.raw import RawFiles
from emulator.observers.snapshots import Cell
from emulator.observers.tta import TtaObserver
from emulator.playback.timeline import Timeline
from emulator.run import figure, run
from emulator.scenario import load
from emulator.scenario.datafiles import ChurnTrace
from emulator.scenario.figures import figure_names
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings

SCENARIO = """
duration = "75s"
measure = { from = "15s", to = "60s" }
nodes = { inventory = "hosts.csv", join_over = "4s" }
network.loss = 0.01
events = [
  { name = "store", at = 12, over = 2, do = "put", bytes = 40 },
  { name = "read", at = 16, over = 40, do = "get", count = 80 },
  { name = "list", at = 16, over = 40, do = "find", count = 30, where = ["cores>=30", "cores<9"] },
  { name = "pick", at = 16, over = 40, do = "find", count = 30, where = "cores >= 8", limit = 5 },
  { name = "crash", at = 20, do = "kill", fraction = 0.25 },
  { name = "split", at = 35, do = "partition", fraction = 0.4 },
  { name = "merge", at = 50, do = "heal" },
]
[expect]
nodes = { min = 40, max = 40 }
"events.crash.heal_s" = { max = 0.01 }
"""
HOSTS = "name,cores\n" + "".join(f"h{number},{number}\n" for number in range(40))


@pytest.fixture(scope="module")
def outcome(emulate):
    return emulate(SCENARIO, hosts=HOSTS)


def rows(path):
    names = ("name", "node", "observer", "kind", "role")
    with path.open() as file:
        return [
            {key: cell if key in names else float(cell) for key, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def operations(out, event):
    lines = map(json.loads, (out / "operations.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == event]


def percentile(values, percent):
    return sorted(values)[ceil(len(values) * percent / 100) - 1]


def spread(values):
    return {"p50": percentile(values, 50), "p99": percentile(values, 99), "max": max(values)}


def test_every_figure_is_measured_and_saved(outcome):
    result, out = outcome
    assert json.loads((out / "result.json").read_text()) == result
    assert (result["format"], result["partial"], result["virtual_s"]) == (2, False, 75)
    names = figure_names(load(out.parent / "scenario.toml").events)
    unmeasured = [name for name in names if figure(result, name) is None]
    assert [name for name in unmeasured if not name.startswith("queues.")] == []  # it has no limits


def test_every_figure_of_an_event_can_be_expected(outcome):
    result, out = outcome
    names = set(figure_names(load(out.parent / "scenario.toml").events))
    for event, figures in result["events"].items():
        for key in figures.keys() - {"do", "at_s", "every_s"}:
            parts = figures[key] if isinstance(figures[key], dict) else [""]
            assert {f"events.{event}.{key}.{part}".rstrip(".") for part in parts} <= names


def test_expectations_are_judged(outcome):
    verdicts = outcome[0]["expect"]
    assert verdicts["nodes"] == {"min": 40, "max": 40, "value": 40, "met": True}
    assert not verdicts["events.crash.heal_s"]["met"]


def test_observers_are_eight_settled_nodes_four_times_a_second(outcome):
    samples, sessions = rows(outcome[1] / "fleet.csv"), rows(outcome[1] / "uptime.csv")
    for step in range(4 * 15, 4 * 75):
        time = step / 4
        up = {row["node"]: row for row in sessions if row["up_s"] <= time < row["down_s"]}
        now = [row for row in samples if row["time_s"] == time]
        assert len({row["observer"] for row in now}) == len(now) == 8
        assert all(up[row["observer"]]["up_s"] <= time - 10 for row in now)
        assert {row["live"] for row in now} <= ({12, 18} if 35 <= time < 50 else {len(up)})


def test_count_error(outcome):
    result, out = outcome
    inside = [row for row in rows(out / "fleet.csv") if 15 <= row["time_s"] < 60]
    errors = [abs(row["count"] - row["live"]) / row["live"] for row in inside]
    expected = {"mean": mean(errors), "p99": percentile(errors, 99), "max": max(errors)}
    assert result["tree"]["count_error"] == approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "event,start,end", [("crash", 20, 35), ("split", 35, 50), ("merge", 50, 75)]
)
def test_healing(outcome, event, start, end):
    result, out = outcome
    after = [row for row in rows(out / "fleet.csv") if start <= row["time_s"] < end]
    last_wrong = max(row["time_s"] for row in after if row["count"] != row["live"])
    assert result["events"][event]["heal_s"] == last_wrong + 0.25 - start
    assert result["events"][event]["lowest"] == min(row["count"] / row["live"] for row in after)
    worst = max(abs(row["count"] / row["live"] - 1) for row in after)
    assert result["events"][event]["worst_error"] == worst


def test_tta_is_weighted_by_time(outcome):
    result, out = outcome
    sums = rows(out / "tta.csv")
    totals = [row for row in sums if row["depth"] == 0 and 15 <= row["time_s"] < 60]
    each_millisecond = [
        total["age_s"]
        for total, following in pairwise([*totals, {"time_s": 60}])
        for _ in range(ceil(1000 * total["time_s"]), ceil(1000 * following["time_s"]))
    ]
    assert result["tree"]["tta_s"] == approx(spread(each_millisecond), rel=0.01)
    assert any(row["depth"] > 0 for row in sums)


def test_tta_agrees_with_timestamps_that_travel_in_the_totals(tmp_path):
    """Each host keeps the true time in an attribute, so `min(time)` dates the oldest sample."""
    fleet = Fleet(settings=Settings(tree=TreeSettings(phasing="off", totals=("min(time)",))))
    timeline, oldest = Timeline(fleet.engine), {}

    def tick():
        for host in fleet.live:
            fleet.set_attributes(host, {"time": fleet.now_s})

    def read(tree):
        oldest[fleet.now_s] = tree.answer("min(time)").value

    def on_summary(tree, vertex):
        if vertex.is_root:
            fleet.engine.call_at(fleet.engine.now, partial(read, tree))

    with RawFiles(tmp_path) as raw:
        TtaObserver(fleet, timeline, range(0), 25 * SECOND, raw)
        for host in fleet.join(20):
            host.node.tree.on_summary.append(partial(on_summary, host.node.tree))
        timeline.follow(((when, tick) for when in range(0, 25 * SECOND, SECOND // 50)), 0)
        timeline.run_until(25 * SECOND)
    totals = [row for row in rows(tmp_path / "tta.csv") if row["depth"] == 0 and row["time_s"] > 10]
    assert len(totals) >= 14
    for total in totals:
        assert total["age_s"] == approx(total["time_s"] - oldest[total["time_s"]], abs=0.021)
        assert total["age_s"] > 0.5


def test_tta_ignores_the_samples_of_the_dead(tmp_path):
    fleet = Fleet()
    with RawFiles(tmp_path) as raw:
        TtaObserver(fleet, Timeline(fleet.engine), range(0), 25 * SECOND, raw)
        hosts = fleet.join(20)
        fleet.run_for(20)
        root = next(host.node for host in hosts if host.node.tree.is_root)
        leaves = [
            host
            for host in hosts
            if not any(vertex.slots for vertex in host.node.tree.vertices.values())
        ]
        claimed_ages_s = {}

        def note_age(vertex):
            if vertex.is_root:
                claimed_ages_s[fleet.now_s] = (root.runtime.now - vertex.sampled_at) / SECOND

        root.tree.on_summary.append(note_age)
        fleet.kill(leaves[0])
        fleet.run_for(5)
    totals = [row for row in rows(tmp_path / "tta.csv") if row["depth"] == 0 and row["time_s"] > 20]
    gaps_s = [claimed_ages_s[total["time_s"]] - total["age_s"] for total in totals]
    assert max(gaps_s) > 0.7, "the root still holds the dead host's sample, a period older"
    assert gaps_s[-1] == approx(0, abs=0.05)


def test_load(outcome):
    result, out = outcome
    hosts = rows(out / "nodes.csv")
    assert sum(host["sent"] for host in hosts) == result["datagrams"]
    host_seconds = sum(
        max(min(row["down_s"], 60) - max(row["up_s"], 15), 0) for row in rows(out / "uptime.csv")
    )
    assert host_seconds == 30 * 45 + 10 * 5 == sum(host["window_up_s"] for host in hosts)
    for kind in ("sent", "received", "bytes"):
        counts, figures = (
            [host[f"window_{kind}"] for host in hosts],
            result["load"][f"{kind}_per_s"],
        )
        assert figures["mean"] == approx(sum(counts) / host_seconds)
        assert figures["max"] == approx(max(counts) / 45)


def test_the_peak_is_the_busiest_second_of_any_host():
    def read_every_second(fleet):
        def read():
            readings.append([host.machine.received for host in fleet.numbered])

        for second in range(1, 7):
            fleet.engine.call_at(second * SECOND, read)

    readings = []
    short = ["nodes.count=12", "duration=6", "nodes.join_over=2", "measure={ from = 1 }"]
    result = run(load("fan-out", overrides=short), on_fleet=read_every_second)
    seconds = [max(map(sub, after, before)) for before, after in pairwise(readings)]
    assert result["load"]["received_per_s"]["peak"] == max(seconds)


def test_the_busiest_host_is_followed_through_the_whole_window(outcome):
    """A node counts a large message once more, beside its fragments."""
    busiest = max(rows(outcome[1] / "nodes.csv"), key=lambda host: host["window_received"])
    followed = sum(
        row["received"]
        for row in rows(outcome[1] / "hotspots.csv")
        if row["node"] == busiest["name"] and 15 <= row["from_s"] < 60
    )
    assert 1 <= followed / busiest["window_received"] < 1.05


def test_the_kinds_add_up_to_all_traffic(outcome):
    result, out = outcome
    hosts, kinds = rows(out / "nodes.csv"), result["load"]["by_kind"]
    for unit, column in (("datagrams", "window_sent"), ("bytes", "window_bytes")):
        assert sum(kind[unit] for kind in kinds.values()) == sum(host[column] for host in hosts)
        assert sum(row[unit] for row in rows(out / "traffic.csv")) == result[unit]
    assert figure(result, "load.by_kind.tree.Report.bytes") == kinds["tree.Report"]["bytes"] > 0


def test_a_fault_hits_only_live_hosts(outcome):
    assert [outcome[0]["events"][name]["hosts"] for name in ("crash", "split")] == [10, 12]


def test_the_true_size_is_given_for_each_side(outcome):
    late = [tuple(row.values()) for row in rows(outcome[1] / "sides.csv") if row["time_s"] > 10]
    assert late == [(20, 1, 30), (35, 1, 18), (35, 2, 12), (50, 1, 30)]


def test_pictures_of_the_tree_show_it_break_and_heal(outcome):
    lines = map(json.loads, (outcome[1] / "tree.jsonl").read_text().splitlines())
    pictures = {line["time_s"]: [Cell(*cell) for cell in line["cells"]] for line in lines}
    assert "gone" in {cell.state for cell in pictures[20]}
    assert {cell.state for cell in pictures[75]} == {"sound"}
    assert [sum(cell.hosts for cell in pictures[75] if cell.row == row) for row in (0, 1)] == [
        30,
        30,
    ]


def test_the_saved_scenario_repeats_the_run_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hosts.csv").write_text(HOSTS)
    Path("scenario.toml").write_text(mine := 'duration = 5\nnodes.inventory = "hosts.csv"')
    first = run(load("scenario.toml", 7, ["nodes.count=3"]), "out")
    assert (first["overrides"], first["version"]) == (["nodes.count=3"], overlay.__version__)
    assert run(load("out/scenario.toml"), ".")["digest"] == first["digest"]
    assert Path("scenario.toml").read_text() == mine
    assert load("scenario.resolved.toml").seed == 7


@pytest.mark.parametrize("event", ["store", "read", "list", "pick"])
def test_operations(outcome, event):
    figures, lines = outcome[0]["events"][event], operations(outcome[1], event)
    assert figures["count"] == len(lines)
    assert figures["latency_s"] == approx(spread([line["latency_s"] for line in lines]), rel=1e-3)
    assert figures["datagrams_per_op"] == approx(mean(line["datagrams"] for line in lines))
    if event in ("store", "read"):
        assert figures["recall"] == approx(mean(line["ok"] for line in lines))


@pytest.mark.parametrize("event", ["list", "pick"])
def test_recall_of_queries(outcome, event):
    result, out = outcome
    sessions = rows(out / "uptime.csv")
    wanted = {"cores>=30": range(30, 40), "cores<9": range(9), "cores >= 8": range(8, 40)}
    found = due = wrong = 0
    for query in operations(out, event):
        start, end = query["at_s"], query["at_s"] + query["latency_s"]
        matching = [row for row in sessions if int(row["node"][1:]) in wanted[query["where"]]]
        owed = {row["node"] for row in matching if row["up_s"] <= start - 5 and end < row["down_s"]}
        right = {row["node"] for row in matching if row["up_s"] <= end and start < row["down_s"]}
        due += min(len(owed), query["limit"] or 40)
        found += len((right if query["limit"] else owed).intersection(query["hosts"]))
        wrong += len(set(query["hosts"]) - right)
    assert result["events"][event]["recall"] == approx(found / due)
    assert result["events"][event]["wrong"] == wrong


def test_visits_add_up(outcome):
    result, out = outcome
    queries = operations(out, "list") + operations(out, "pick")
    handled = [host["queries"] for host in rows(out / "nodes.csv")]
    assert sum(handled) == sum(query["visited"] for query in queries)
    busiest = [result["events"][event]["busiest"] for event in ("list", "pick")]
    assert max(busiest) <= max(handled) <= sum(busiest)
    for query in queries:
        asked = set(query["hosts"]) - {query["origin"]}
        assert query["visited"] - query["overhead"] >= len(asked)


def test_an_operation_is_charged_its_own_datagrams(emulate):
    """The origin of a query in a pair asks the other node, and hears back."""
    result, _ = emulate("""
        duration = 30
        nodes = { count = 2, join_over = 1 }
        events = [{ at = 15, over = 10, do = "find", count = 20, where = "true" }]
    """)
    assert result["events"]["find"]["datagrams_per_op"] == 2


def test_uptime_is_a_churn_trace(outcome):
    trace = ChurnTrace.read(outcome[1] / "uptime.csv")
    assert (len(trace.up_at(10_000_000)), len(trace.up_at(30_000_000))) == (40, 30)


@pytest.mark.slow
def test_one_seed_gives_one_result_in_any_process(outcome):
    result, out = outcome
    code = (
        "import json, sys; from emulator.run import run; from emulator.scenario import load; "
        "print(json.dumps(run(load(sys.argv[1]))))"
    )
    for hash_seed in ("1", "2"):
        command = [sys.executable, "-c", code, out.parent / "scenario.toml"]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": hash_seed})
        costs = dict.fromkeys(("cpu_s", "peak_rss_mib"))
        assert json.loads(printed) | costs == result | costs


def test_another_seed_gives_another_digest(emulate):
    results = [emulate(f"seed = {seed}\nduration = 5\nnodes.count = 4")[0] for seed in (1, 2)]
    assert results[0]["digest"] != results[1]["digest"]


def test_an_interrupted_run_keeps_what_it_measured(emulate):
    def interrupt(virtual_s):
        if virtual_s >= 19:
            raise KeyboardInterrupt

    result, out = emulate(SCENARIO, interrupt, hosts=HOSTS)
    assert json.loads((out / "result.json").read_text())["partial"]
    assert result["virtual_s"] == approx(19, abs=0.1)
    assert result["events"]["store"]["count"] == len(operations(out, "store")) == 40
    assert 1 < result["load"]["sent_per_s"]["mean"] < 30
    assert result["events"]["crash"]["heal_s"] is None
    assert not result["expect"]["events.crash.heal_s"]["met"]


def test_an_unusable_folder_is_refused_before_the_run(outcome):
    scenario = outcome[1].parent / "scenario.toml"
    with pytest.raises(InputError, match=r"scenario\.toml.*another folder"):
        run(load(scenario), scenario, progress=pytest.fail)


def test_names_stay_text_in_a_spreadsheet(emulate):
    _, out = emulate('duration = 11\nnodes.inventory = "hosts.csv"', hosts='name\n"=1,2"\n')
    assert rows(out / "nodes.csv")[0]["name"] == rows(out / "fleet.csv")[0]["observer"] == "'=1,2"


def test_a_finished_run_keeps_none_of_its_fleet_in_memory():
    fleets = weakref.WeakSet()
    run(load("alerts", overrides=["nodes.count=8"]), on_fleet=fleets.add)
    gc.collect()
    assert not fleets
