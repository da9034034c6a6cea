"""The fault search passes on the product, and shrinks and replays what it finds."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from click.testing import CliRunner

from emulator.fuzz import check_case, draw, shrink, to_toml
from emulator.fuzz.case import to_scenario
from emulator.run import run
from overlay.cli import main
from tests.support.bugs import a_failure_raises, leaders_add_their_own_sample

QUICK_SEEDS = (10, 26, 32, 34, 36, 39)
SMALL = 32


def overlay(*args):
    return CliRunner().invoke(main, ["fuzz", *map(str, args)])


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_every_invariant_holds(seed):
    assert check_case(draw(seed)).failures == ()


@pytest.mark.uncompiled
def test_a_case_shrinks_to_a_few_events_and_hosts(monkeypatch):
    a_failure_raises(monkeypatch)
    drawn = draw(SMALL) | {"network": {}}  # with no loss, the bug needs a fault
    case, failure = shrink(drawn, check_case(drawn).failure, trials_max=40)
    assert len(case["events"]) <= 2 < len(drawn["events"])
    assert case["nodes"]["count"] < drawn["nodes"]["count"]
    assert "KeyError('contact')" in failure.detail
    assert check_case(case).failure.at_s == failure.at_s


@pytest.mark.uncompiled
def test_the_printed_scenario_replays_the_failure(monkeypatch, tmp_path):
    file = tmp_path / f"fuzz-{SMALL}-no-double-count.toml"
    with monkeypatch.context() as planted, ThreadPoolExecutor(1) as this_process:
        leaders_add_their_own_sample(planted)
        planted.setattr("overlay.cli.emulation.fuzz.all_cores", lambda _: nullcontext(this_process))
        found = overlay("--seed", SMALL, "--out", tmp_path)
        replayed = overlay("--replay", file)
    assert (found.exit_code, replayed.exit_code) == (1, 1)
    assert file.read_text() in found.stdout
    assert file.read_text().splitlines()[0].removeprefix("# ") in replayed.stderr
    assert tomllib.loads(file.read_text())["nodes"]["count"] == 2
    assert overlay("--replay", file).exit_code == 0


def test_workers_give_the_outcome_of_this_process():
    result = overlay("--seed", SMALL, "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["seeds"], document["failures"]) == (0, 1, [])
    assert document["converged_s_max"] == check_case(draw(SMALL)).converged_s


def test_the_checkers_change_no_datagram(monkeypatch):
    results = []
    monkeypatch.setattr(
        "emulator.fuzz.trial.run", lambda *a, **k: results.append(run(*a, **k)) or results[0]
    )
    check_case(draw(SMALL))
    assert results[0]["digest"] == run(to_scenario(draw(SMALL)))["digest"]


def test_seeds_draw_every_kind_of_event_and_flaw():
    cases = [draw(seed) for seed in range(100)]
    assert all(tomllib.loads(to_toml(case))["events"] == case["events"] for case in cases[:5])
    events = [event for case in cases for event in case["events"]]
    assert {event["do"] for event in events} == {
        *("kill", "leave", "restart", "join", "pause", "partition", "heal"),
        *("break_links", "degrade", "move"),
        *("put", "get", "mix", "cache", "job", "find", "aggregate", "publish", "rotate"),
    }
    assert {key for event in events for key in event} >= {"power", "wipe", "mtu", "one_way"}
    flaws = {key for case in cases for key in (*case["network"], *case["nodes"])}
    assert flaws >= {"loss", "duplication", "reordering", "jitter", "drift", "nat", "seeds"}


def test_half_of_the_seeds_run_the_shipped_settings_on_many_hosts():
    for case in map(draw, range(1, 200, 2)):
        joining = sum(event["count"] for event in case["events"] if event["do"] == "join")
        assert case["overlay"] == {}
        assert 21 <= case["nodes"]["count"] <= 150 - joining


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["--replay", "churn"], "lower nodes.count"),
        (["--replay", "churn", "--seeds", 3], "add only --json"),
        (["--out", f"{__file__}/cases"], "choose another folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(args, advice):
    result = overlay(*args)
    assert result.exit_code == 2
    assert advice in result.stderr
