"""The thesis's formulas give its own figures, and the experiments run from end to end."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from emulator.experiments import EXPERIMENTS, methods, models
from emulator.experiments.frame import over_seeds
from emulator.grid import Job, run_grid
from emulator.run import run
from emulator.scenario import load
from overlay.cli import main
from overlay.core.errors import InputError
from overlay.tree.plan import Plan

TINY = ("nodes.count=8", "duration=45s")


def experiment(*arguments):
    return CliRunner().invoke(main, ["experiment", *map(str, arguments)])


def tables(name, *arguments):
    """Each table's cells, by row and column."""
    done = experiment(name, "--json", "--jobs", 1, *arguments)
    assert done.exit_code == 0, done.output
    return [
        {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["rows"]}
        for table in json.loads(done.stdout)["tables"]
    ]


def test_equation_1_follows_the_slowest_branch():
    plan = Plan("root", {"a": "root", "b": "root", "c": "a"})
    costs = models.EchoCosts(compute_s=100, send_s=10, delay_s=1)
    assert models.echo_time_s(plan, plan.root, costs) == 3 * 100 + 2 * 10 + 4
    assert models.echo_time_s(plan, plan.root, costs, serial=True) == 4 * 100 + 3 * 10 + 6


def test_the_formulas_give_the_figures_of_the_thesis():
    assert round(models.serial_fraction(4.74, 20), 2) == 0.17
    assert round(models.serial_fraction(1.89, 20), 2) == 0.50
    assert models.best_fan_out(20, 0.1, models.thesis_depth) == 5


@pytest.mark.parametrize(
    ("sleep_s", "charge_wraps", "tta_s"),
    [(0, False, 19 * 30), (3, True, 57), (12, False, 228), (12, True, 228 + 3 * 60)],
)
def test_the_model_of_a_chain(sleep_s, charge_wraps, tta_s):
    schedule = models.Schedule(period_s=60, sleep_s=sleep_s, noise_s=0.19)
    assert models.periodic_tta_s(20, 1, schedule, charge_wraps) == pytest.approx(tta_s, rel=0.02)


def test_a_figure_that_was_never_reached_ranks_highest():
    assert over_seeds([1, None, 3]) == 3
    assert over_seeds([1, None, None]) is None


def test_a_grid_gives_the_results_of_single_runs_and_keeps_errors_apart():
    good, bad = Job("fan-out", TINY, seed=2), Job("fan-out", ("nodes.count=0",), seed=2)
    with ThreadPoolExecutor(1) as executor:
        ended = dict(run_grid([bad, good], executor))
    assert ended[good].result()["digest"] == run(load("fan-out", 2, TINY))["digest"]
    assert isinstance(ended[bad].exception(), InputError)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_variant_loads(name):
    for variant in EXPERIMENTS[name].variants.values():
        assert list(load(variant.scenario, overrides=variant.overrides).warnings()) == []


def test_no_name_lists_them():
    assert [line.split()[0] for line in experiment().output.splitlines()] == list(EXPERIMENTS)
    assert list(json.loads(experiment("--json").output)["experiments"]) == list(EXPERIMENTS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fanout"], "did you mean 'fan-out'"),
        (["echo", "--set", "nodes.cuont=3"], "did you mean 'count'"),
        (["echo", "--seeds", "0"], "--seeds"),
        (["echo", "--nodes", "50"], "use --set nodes.count"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    done = experiment(*arguments)
    assert (done.exit_code, message in done.output) == (2, True)


def test_the_report_stands_alone_beside_the_raw_data(tmp_path):
    done = experiment("fan-out", "--seeds", 2, "--out", tmp_path, *(f"--set={one}" for one in TINY))
    assert done.exit_code == 0, done.output
    assert "Fan-out on 8 nodes" in done.stdout
    assert "cost at alpha = 0.1</text>" in (tmp_path / "fan-out.svg").read_text()
    assert "Fan-out on 8 nodes" in (tmp_path / "report.html").read_text()
    runs = json.loads((tmp_path / "experiment.json").read_text())["runs"]
    assert [one["seed"] for one in runs] == [1, 2] * 6
    assert json.loads((tmp_path / "runs/64/seed-2/result.json").read_text()) == runs[-1]["result"]


def test_echoes_take_the_time_that_equation_1_predicts(tmp_path):
    times, _ = tables("echo", "--out", tmp_path)
    for row in times.values():
        assert row["TTA (s)"] == pytest.approx(row["equation 1 (s)"], rel=0.02)
    assert [row["workload"] for row in times.values()] == [1, 19, 3]


@pytest.mark.slow
def test_sleep_factors_take_the_time_that_the_model_predicts(tmp_path):
    short = ("nodes.count=3", "duration=6m", "measure.from=4m")
    tta, _ = tables("binary-tree", "--out", tmp_path, *(f"--set={one}" for one in short))
    for phasing in ("1s", "15s", "42s"):
        assert tta[phasing]["measured"] == pytest.approx(tta[phasing]["model"], abs=0.005)
    assert tta["auto"]["measured"] < tta["1s"]["measured"]


@pytest.mark.slow
def test_all_shapes_meet_the_same_faults(tmp_path):
    _, healing, *_ = tables("shapes", "--out", tmp_path, "--set=nodes.count=6")
    assert healing["zones"]["root_dies"] < 10
    assert healing["gap"]["root_dies"] is None
    sessions = {path.read_text() for path in tmp_path.glob("runs/*-churn/seed-1/uptime.csv")}
    assert len(sessions) == 1


def test_gets_are_timed_at_the_sizes_asked_for():
    one, third = tables("get-latency", "--nodes", 24, "--nodes", 6, "--nodes", 24)
    assert list(one) == list(third) == [6, 24]
    assert one[24]["recall"] == third[24]["recall"] == 1
    assert one[6]["datagrams a get"] < one[24]["datagrams a get"]


@pytest.mark.slow
def test_few_copies_lose_records_that_twenty_keep():
    twenty, three = tables("recall", "--nodes", 16)
    assert twenty["66%"]["at once"] == twenty["66%"]["a minute later"] == 1
    assert three["66%"]["at once"] < 1


@pytest.mark.slow
def test_publishing_is_charged_and_sword_pays_by_the_attribute(tmp_path):
    few = [f"--set=events.{event}.count=3" for event in methods.CONFINED]
    *queries, traffic = tables("range-queries", "--nodes", 12, "--out", tmp_path, *few)
    for table in queries:
        assert {(row["recall"], row["wrong"]) for row in table.values()} == {(1, 0)}
    received = {row: cells["mean received"] for row, cells in traffic.items()}
    assert received["sword, 20"] > max(received["sword, 3"], received["walk, 20"])
    assert received["walk, 3"] < received["two-phase, 3"]


@pytest.mark.slow
def test_published_records_go_stale_where_the_walk_does_not(tmp_path):
    few = [f"--set=events.{event}.count=10" for event in methods.KINDS]
    static, changing, _ = tables("inventory", "--out", tmp_path, *few)
    assert [row["wrong"] for row in static.values()] == [0, 0, 0]
    assert changing["walk"]["wrong"] == 0 < changing["sword"]["wrong"]
