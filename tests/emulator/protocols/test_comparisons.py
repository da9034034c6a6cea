"""The hull and the intervals are right, and both comparisons run from end to end."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from emulator.experiments import EXPERIMENTS
from emulator.experiments.conduct import conduct
from emulator.experiments.frame import Interval
from emulator.experiments.hull import latency_at, lower_hull


def test_the_hull_keeps_only_the_points_that_no_mixture_beats():
    hull = lower_hull([(4, 2), (1, 10), (3, 3.5), (2, 4), (2, 9), (6, 2), (8, 5), (1, 11)])
    assert hull == [(1, 10), (2, 4), (4, 2)]
    assert [latency_at(hull, cost) for cost in (0.5, 1, 3, 4, 9)] == [None, 10, 3, 2, 2]


def test_an_interval_is_students_and_needs_every_seed():
    assert Interval.of([1, 2, 3]) == (2, pytest.approx(4.303 / 3**0.5, rel=1e-3))
    assert (Interval.of([5]), Interval.of([1, None, 3])) == ((5, None), None)


def tables_of(experiment, folder, *overrides):
    with ThreadPoolExecutor(1) as executor:
        outcome = conduct(experiment, folder, executor, 1, overrides)
    assert experiment.title in outcome.write(folder, ["overlay"]).read_text()
    return [
        {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}
        for table in outcome.findings.tables
    ]


def test_churn_cost_sets_the_defaults_beside_each_hull(tmp_path):
    experiment = EXPERIMENTS["churn-cost"]
    short = "duration=45", "measure.from=35", "events.lookup.at=35", "events.lookup.over=5"
    *_, overlay, _, _, hulls = tables_of(
        experiment._replace(variants=experiment.at_sizes([3])), tmp_path, *short
    )
    assert overlay["whole node"]["bytes/s"].mean > overlay["defaults"]["bytes/s"].mean
    assert hulls["Overlay"]["Overlay's defaults over it"] >= 1


def test_overlay_finds_a_crash_sooner_than_swim(tmp_path):
    short = "nodes.count=4", "duration=70", "measure={from=45,to=50}", "events.one.at=50"
    sound, *_ = tables_of(EXPERIMENTS["failure-detection"], tmp_path, *short, "events.third.at=60")
    assert sound["Overlay"]["first verdict (s)"].mean < 4 < sound["SWIM"]["first verdict (s)"].mean
