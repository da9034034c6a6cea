"""Accuracy goals and threshold alerts."""

from random import Random

import pytest

from emulator.fleet import Fleet
from emulator.network import Network
from overlay.core.errors import InputError
from overlay.host.monitoring.metrics import build_registry
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.settings import TreeSettings
from overlay.tree.standing.register import StandingQuery
from tests.cli.test_commands import HTTP, document, run
from tests.support.hosts import open_fleet, until

BUSY = StandingQuery("busy", "avg(x)", above=60, clear=50)
TREES = [
    {},
    {"pattern": "pull"},
    {"pattern": "voluntary"},
    {"shape": "gap", "root": "node-0"},
    {"shape": "star", "root": "node-0"},
]


def fleet_with(*standing, count=24, loss=0.0, **tree):
    settings = Settings(tree=TreeSettings(totals=(), standing=standing, **tree))
    fleet = Fleet(1, settings, Network(1, loss=loss))
    fleet.join(count, over_s=2, attributes=lambda number: {"x": 10, "rack": number % 2})
    fleet.run_for(30)
    return fleet


def shift(fleet, value, seconds):
    for host in fleet.live:
        fleet.set_attributes(host, {"x": value})
    fleet.run_for(seconds)


def answers(fleet, name):
    return [host.node.tree.answer(name) for host in fleet.live]


def alerts(fleet, name="busy"):
    return {answer.alert for answer in answers(fleet, name)}


def the_root(fleet):
    return next(host for host in fleet.live if host.node.tree.is_root)


@pytest.mark.parametrize("tree", TREES, ids=str)
def test_goals_and_alerts_work_on_any_shape_and_pattern(tree):
    fleet = fleet_with(BUSY, StandingQuery("rough", "avg(x)", tolerance=2), count=12, **tree)
    shift(fleet, 11.5, 10)
    assert {(each.value, each.error_max) for each in answers(fleet, "rough")} == {(10, 2)}
    shift(fleet, 61, 15)
    assert {each.value for each in answers(fleet, "rough")} == {61}
    assert alerts(fleet) == {"raised"}


def test_a_hard_goal_holds_for_every_function_while_all_hosts_drift_together():
    calls = ["avg(x)", "sum(x)", "min(x)", "max(x)", "stddev(x)"]
    goals = [StandingQuery(f"rough{n}", call, tolerance=3) for n, call in enumerate(calls)]
    fleet, random = fleet_with(*goals, *(StandingQuery(c[:3], c) for c in calls)), Random(1)
    errors = []
    for step in range(40):
        for host in fleet.live:
            fleet.set_attributes(host, {"x": 10 + step / 4 + random.random() * (step > 20)})
        fleet.run_for(1)
        tree = the_root(fleet).node.tree
        for goal in goals:
            rough = tree.answer(goal.name)
            errors.append(abs(rough.value - tree.answer(goal.expr).value))
            assert errors[-1] <= rough.error_max <= 3
    assert max(errors) > 2


def test_a_statistical_goal_is_blind_to_a_common_drift_and_says_how_blind():
    fleet = fleet_with(StandingQuery("rough", "avg(x)", tolerance=1, bound="statistical"))
    shift(fleet, 12, 5)
    answer = answers(fleet, "rough")[0]
    assert answer.value == 10
    assert answer.error_max > 2


def test_where_and_by_see_true_values_and_exact_questions_get_exact_answers():
    fleet = fleet_with(StandingQuery("rough", "sum(x)", "x < 11", "rack", tolerance=100), count=6)
    fleet.set_attributes(fleet.live[0], {"x": 11})
    fleet.set_attributes(fleet.live[1], {"rack": 2})
    fleet.set_attributes(fleet.live[2], {"x": 9})
    fleet.run_for(6)
    assert answers(fleet, "rough")[0].value == {0: 20, 1: 20, 2: 10}
    exact = fleet.live[0].node.tree.aggregate(Question("sum(x)", "x < 11", "rack"))
    assert fleet.wait(exact).value == {0: 19, 1: 20, 2: 10}


def test_an_alert_has_hysteresis_and_reaches_every_node_within_three_periods():
    fleet = fleet_with(BUSY)
    for value, state in [(60, "clear"), (60.1, "raised"), (51, "raised"), (50, "clear")]:
        shift(fleet, value, 3)
        assert alerts(fleet) == {state}
        fleet.run_for(25)


def test_a_crossing_that_one_host_starts_and_the_others_hide_is_caught():
    fleet = fleet_with(BUSY)
    shift(fleet, 45, 5)
    assert answers(fleet, "busy")[0].value == 10
    fleet.set_attributes(fleet.live[3], {"x": 45 + 16 * 24})
    fleet.run_for(3)
    assert alerts(fleet) == {"raised"}


def test_a_spike_that_hidden_falls_outweigh_raises_nothing():
    fleet = fleet_with(BUSY)
    shift(fleet, -20, 5)
    fleet.set_attributes(fleet.live[3], {"x": 60 * 24})
    for _ in range(50):
        fleet.run_for(0.1)
        assert alerts(fleet) == {"clear"}


@pytest.mark.parametrize("fault", [Fleet.kill, Fleet.restart])
def test_a_new_root_keeps_an_alert_raised_between_its_limits(fault):
    fleet = fleet_with(BUSY)
    shift(fleet, 70, 5)
    shift(fleet, 55, 5)
    fault(fleet, the_root(fleet))
    fleet.run_for(20)
    assert alerts(fleet) == {"raised"}


def test_a_new_alert_on_a_low_sum_waits_for_every_host():
    fleet = fleet_with(loss=0.02)
    fleet.wait(the_root(fleet).node.tree.register(StandingQuery("low", "sum(x)", below=200)))
    for _ in range(100):
        fleet.run_for(0.05)
        assert (answer := the_root(fleet).node.tree.answer("low")) is None or (
            answer.alert != "raised"
        )
    fleet.kill(*fleet.live[:5])
    fleet.run_for(20)
    assert alerts(fleet, "low") == {"raised"}


@pytest.mark.parametrize(
    ("expr", "goal", "words"),
    [
        ("avg(x)", {"tolerance": 0}, "above zero"),
        ("avg(x)", {"above": float("nan")}, "finite"),
        ("avg(x)", {"above": 1, "below": 0}, "two queries"),
        ("avg(x)", {"above": 1, "clear": 2}, "at most 1"),
        ("avg(x)", {"below": 1, "clear": 0}, "at least 1"),
        ("avg(x)", {"clear": 0}, "add above or below"),
        ("avg(x)", {"bound": "statistical"}, "needs a tolerance"),
        ("avg(x)", {"above": 1, "by": "rack"}, "one number"),
        ("max(x)", {"tolerance": 1, "bound": "statistical"}, "hard bound"),
        ("count()", {"tolerance": 1}, "always exact"),
        ("top(3, x)", {"above": 1}, "try max"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(expr, goal, words):
    with pytest.raises(InputError, match=words):
        StandingQuery("query", expr, **goal)


SCENARIO = """
duration = "90s"
measure = { from = "30s" }
nodes = { count = 20, join_over = "2s", metrics.x.trace = "x.csv" }
[overlay.tree]
totals = []
standing = [
  { name = "exact", expr = "avg(x)" },
  { name = "rough", expr = "avg(x)", tolerance = 8 },
  { name = "busy", expr = "avg(x)", above = 15 },
  { name = "far", expr = "avg(x)", above = 500 },
]
"""
TRACE = "time_s,a\n0,10\n40,16\n44,10\n60,17\n61,10\n100,10\n"


def test_the_observers_judge_against_the_truth(emulate):
    found = emulate(SCENARIO, x=TRACE.replace("61,", "61.9,"))[0]["standing"]
    assert found["exact"]["error"]["max"] == 0
    assert found["exact"]["error_now"]["max"] == found["rough"]["error"]["max"] == 7
    assert found["exact"]["updates"] >= 4 * 19
    assert found["rough"]["updates"] == found["far"]["updates"] == 0
    assert [found["busy"][key] for key in ("crossings", "missed", "false_alerts")] == [1, 0, 0]


def test_the_observers_notice_a_missed_crossing(emulate):
    split = '[[events]]\nat = "39s"\ndo = "partition"\nwhere = "x < 10"\n'
    trace = "time_s,a,b\n0,10,9\n40,17,14\n44,10,10\n100,10,10\n"  # side b never crosses
    assert emulate(SCENARIO + split, x=trace)[0]["standing"]["busy"]["missed"] == 1


async def test_an_alert_shows_in_the_command_python_and_metrics(tmp_path):
    async with open_fleet(tmp_path, 2, http=HTTP) as fleet:
        first, second = fleet.agents
        await run(first, "attr", "set", "heat=20")
        goal = "--above", "80", "--clear", "70", "--tolerance", "2"
        assert (await document(first, "standing", "add", "hot", "max(heat)", *goal))["clear"] == 70
        await run(first, "attr", "set", "heat=90")
        tree = second.local.tree
        await until(
            lambda: (
                "hot" in tree.standing.running
                and getattr(tree.answer("hot"), "alert", None) == "raised"
            )
        )
        assert (await second.handle.aggregate("hot")).alert == "raised"
        for command in (("aggregate", "hot"), ("standing", "list")):
            assert "raised" in (await run(second, *command)).stdout
        labels = {"aggregate": "max(heat) within 2 above 80 clear 70", "query": "hot"}
        assert build_registry(second).get_sample_value("overlay_fleet_alert", labels) == 1
        refused = await run(first, "standing", "add", "bad", "avg(heat)", "--tolerance", "-1")
        assert (refused.exit_code, "above zero" in refused.stderr) == (2, True)
