"""Each kind of event, churn and attribute, judged by the raw files that a run leaves."""

import csv
import json
from random import Random
from statistics import mean

import pytest
from pytest import approx

from emulator.fleet import Fleet
from emulator.observers.distribution import Distribution
from emulator.observers.ledger import Ledger
from emulator.observers.matches import Matches
from emulator.observers.reachability import Reachability
from emulator.playback.ranges import draw_ranges
from emulator.playback.timeline import Timeline
from overlay.expr import parse

HOSTS = "name,site\n" + "".join(f"h{n},{'nancy' if n < 4 else 'lyon'}\n" for n in range(12))
NANCY = {"h0", "h1", "h2", "h3"}


class Run:
    def __init__(self, result, out):
        self.result, self.events = result, result["events"]
        with (out / "uptime.csv").open() as file:
            rows = list(csv.reader(file))[1:]
        self.sessions = [(name, float(up), float(down)) for name, up, down in rows]
        with (out / "fleet.csv").open() as file:
            self.samples = list(csv.DictReader(file))
        self.operations = list(map(json.loads, (out / "operations.jsonl").read_text().splitlines()))

    def up(self, time):
        return {name for name, up, down in self.sessions if up <= time < down}


@pytest.fixture
def play(emulate):
    def play(*events, more="", duration=45, **tables):
        text = f"""
            duration = {duration}
            events = [{", ".join(f"{{ {event} }}" for event in events)}]
            nodes.inventory = "hosts.csv"
            nodes.join_over = 2
            {more}
        """
        return Run(*emulate(text, hosts=HOSTS, **tables))

    return play


@pytest.mark.parametrize("verb", ["kill", "leave"])
@pytest.mark.parametrize(
    "whom,left", [("count = 2", 10), ("fraction = 0.25", 9), ('who = "root"', 11)]
)
def test_nodes_go_and_the_count_heals(play, verb, whom, left):
    run = play(f'at = 15, do = "{verb}", {whom}', duration=30)
    assert (len(run.up(14.9)), len(run.up(15))) == (12, left)
    assert 0 < run.events[verb]["heal_s"] < 12


def test_over_spreads_the_victims_of_an_expression(play):
    run = play("""at = 15, over = 8, do = "kill", where = 'site == "nancy"'""")
    assert [len(run.up(time)) for time in (15, 17, 19, 21)] == [11, 10, 9, 8]
    assert run.up(14) - run.up(21) == NANCY


def test_a_paused_node_is_down_until_it_resumes(play):
    run = play('at = 15, do = "pause", count = 3, for = 10')
    assert [len(run.up(time)) for time in (14, 15, 24.9, 25)] == [12, 9, 9, 12]
    assert 0 < run.events["pause"]["heal_s"] < 15


def test_dead_nodes_restart_and_new_ones_join(play):
    run = play(
        'at = 12, do = "kill", count = 6',
        'at = 15, do = "restart", fraction = 0.5',
        'at = 20, do = "join", count = 2',
    )
    assert [len(run.up(time)) for time in (12, 15, 20)] == [6, 9, 11]
    assert run.up(20) - run.up(19) == {"h0~2", "h1~2"}
    assert run.result["nodes"] == 14
    assert run.events["join"]["heal_s"] < 15


@pytest.mark.parametrize("one_way", ["true", "false"])
def test_each_side_of_a_partition_counts_itself(play, one_way):
    run = play(
        f"""at = 15, do = "partition", where = 'site == "nancy"', one_way = {one_way}""",
        'at = 35, do = "heal"',
        duration=65,
    )
    apart = [row for row in run.samples if 15 <= float(row["time_s"]) < 35]
    assert all(row["live"] == ("4" if row["observer"] in NANCY else "8") for row in apart)
    assert run.events["partition"]["heal_s"] is not None
    assert run.events["heal"]["heal_s"] is not None


def test_events_at_one_time_keep_file_order_when_they_repeat(play):
    run = play(
        'at = 20, do = "kill", count = 1',
        'at = 10, every = 10, do = "restart", fraction = 1',
    )
    assert len(run.up(20)) == 12
    assert sorted(up for _, up, _ in run.sessions)[-1] == 20


def test_a_fault_that_never_heals_is_null(play):
    run = play('at = 15, do = "kill", who = "root"', more='overlay.tree.shape = "star"')
    assert run.events["kill"]["heal_s"] is None
    assert run.events["kill"]["worst_error"] > 0


def test_victims_origins_and_observers_depend_on_the_seed_alone(play):
    events = 'at = 12, do = "leave", count = 3', 'at = 15, do = "find", count = 9, where = "true"'
    runs = [play(*events, more=more) for more in ("", "network.loss = 0.03\noverlay.tree.period=2")]
    choices = [
        (
            run.sessions,
            sorted(line["origin"] for line in run.operations),
            [row["observer"] for row in run.samples],
        )
        for run in runs
    ]
    assert choices[0] == choices[1]
    assert runs[0].result["digest"] != runs[1].result["digest"]


def test_records_of_dead_nodes_are_read_from_fixed_origins(play):
    run = play(
        'at = 10, every = 100, do = "put", bytes = 3000',
        'at = 15, do = "kill", count = 6',
        'at = 20, every = 10, over = 2, do = "get", count = 20, origins = 2',
    )
    gets = [line for line in run.operations if line["event"] == "get"]
    assert (run.events["put"]["count"], run.events["get"]["count"]) == (12, 60)
    assert run.events["get"]["recall"] == 1
    assert len({line["origin"] for line in gets}) == 2
    assert {line["key"] for line in gets} - run.up(20)


def test_a_host_that_is_leaving_is_not_returned(play):
    run = play(
        'at = 10, do = "put", bytes = 20000',
        'at = 20, do = "leave", count = 4',
        'at = 20.001, over = 1, do = "find", count = 20, where = "true"',
        more="overlay.dht.replicas = 3",
    )
    assert (run.events["find"]["wrong"], run.events["find"]["recall"]) == (0, 1)


def test_a_failed_get_keeps_its_real_time_and_its_outcome(play):
    run = play(
        'at = 10, do = "put"',
        'at = 15, do = "kill", count = 4',
        'at = 50, do = "get", count = 40',
        more="overlay.dht.replicas = 1",
        duration=70,
    )
    failed = [line["latency_s"] for line in run.operations if not line["ok"]]
    assert run.events["get"]["recall"] == approx(1 - len(failed) / 40)
    assert run.events["get"]["outcomes"]["no_value"] > 0
    assert sum(run.events["get"]["outcomes"].values()) == 40
    assert min(line["latency_s"] for line in run.operations if line["outcome"] == "no_value") < 1


def test_an_operation_whose_origin_dies_is_left_out(play):
    run = play('at = 10, do = "put"', 'at = 10, do = "kill", count = 5')
    assert (run.events["put"]["count"], run.events["put"]["left_out"]) == (7, 5)
    assert {line["origin"] for line in run.operations} == run.up(10)


def test_a_get_may_return_a_newer_value_but_no_older_one():
    ledger = Ledger()
    old, acknowledged, _ = (ledger.write("key", value) for value in (b"a", b"b", b"c"))
    ledger.acknowledge("key", acknowledged)
    ledger.acknowledge("key", old)
    accepts = ledger.acknowledged["key"].or_later
    assert [accepts(value) for value in (b"a", b"b", b"c", b"d")] == [False, True, True, False]


def test_hosts_are_due_or_wrong_by_their_history():
    fleet = Fleet()
    matches = Matches(fleet, Reachability(fleet, Timeline(fleet.engine)))
    matches.expect_query(timeout=10_000_000)
    fleet.on_change.append(matches.note_change)
    steady, dead, late, fickle, dying, _ = hosts = fleet.join(6, attributes=lambda n: {"x": n})
    fleet.run_for(7)
    fleet.kill(dead)
    fleet.restart(late)
    fleet.set_attributes(fickle, {"x": 9})
    fleet.run_for(1)
    fleet.set_attributes(fickle, {"x": 0})
    fleet.run_for(3)
    fleet.kill(dying)

    def judge(returned, limit=None):
        return matches.judge(parse("x < 5"), limit, 10_000_000, [host.name for host in returned])

    assert judge(hosts) == (1, 1, 2)
    assert judge([late, fickle, dying]) == (1, 0, 0)
    assert judge([late], limit=1) == judge([steady], limit=3) == (1, 1, 0)
    assert judge([late], limit=3) == (1, 0, 0)


def test_random_ranges_hit_the_selectivity_on_correlated_attributes():
    random = Random(1)
    hosts = [{"a": n, "b": n**2 + random.random(), "c": f"t{n % 100}"} for n in range(1000)]
    for dimensions in (1, 2, 3):
        for _ in range(10):
            where = draw_ranges(random, hosts, ["a", "b", "c", "absent"], dimensions, 0.125)
            assert len(where.names) == dimensions
            assert sum(map(where.matches, hosts)) == approx(125, abs=20)


def test_selectivity_queries_use_generated_attributes(play):
    run = play(
        'at = 20, do = "find", count = 10, selectivity = 0.5',
        more='nodes.attributes.score.uniform = [0, 80]\noverlay.discovery.index = ["score"]',
    )
    assert {len(line["hosts"]) for line in run.operations} == {6}


def test_metrics_follow_their_trace_and_repeat(play):
    run = play(
        'at = 12, every = 10, do = "find", where = "cpu > 50"',
        more='nodes.metrics.cpu = { trace = "cpu.csv", speed = 60 }',
        cpu="time_s,a,b,c\n0,90,10,10\n600,10,90,\n",
    )
    first, second = ({f"h{n}" for n in range(start, 12, 3)} for start in (0, 1))
    assert [set(line["hosts"]) for line in run.operations] == [second, first, second, first]


def test_a_churn_trace_is_matched_by_name_then_by_order(play):
    run = play(
        more='nodes.count = 3\nchurn = { trace = "trace.csv", start = 100, speed = 10 }',
        trace="node,up_s,down_s\nx,0,150\nh0,200,300\ny,0,50\nx,250,\ny,90,400\n",
    )
    expected = [("h0", 12, 22), ("h1", 0, 7), ("h1", 17, 45), ("h2", 1, 32)]
    assert sorted(run.sessions) == expected


@pytest.mark.parametrize(
    "lengths,mean_s",
    [
        ("exponential = 2", 2),
        ("weibull = { shape = 2, scale = 2 }", 1.77),
        ("pareto = { shape = 3, scale = 1 }", 1.5),
    ],
)
def test_sessions_have_the_lengths_asked_for(play, lengths, mean_s):
    run = play(
        more=f"churn = {{ uptime = {{ {lengths} }}, downtime.exponential = 3 }}", duration=60
    )
    assert len(run.up(1.99)) == 12
    drawn = [down - up for _, up, down in run.sessions if up > 2 and down < 60]
    assert mean(drawn) == approx(mean_s, rel=0.25)


def test_a_latency_matrix_gives_round_trips(play):
    run = play(
        'at = 20, do = "find", where = "true"',
        more='nodes.count = 2\nnetwork.latency.matrix = "rtt.csv"',
        rtt="0,300\n300,0\n",
    )
    assert run.events["find"]["latency_s"]["max"] == 0.3


def test_quantiles_are_weighted():
    ages = Distribution()
    assert ages.spread() == {"p50": None, "p99": None, "max": None}
    for value, weight in ((0.5, 97), (1.23456, 2), (3.0, 1), (9.0, 0)):
        ages.add(value, weight)
    assert ages.spread() == {"p50": 0.5, "p99": 1.235, "max": 9.0}
