"""Every shape, and gossip, under the same faults and the same churn.

A seed fixes the victims and the sessions, so all meet the same ones; only the root differs.
"""

from bisect import bisect
from collections.abc import Mapping

from emulator.experiments.frame import (
    Cell,
    Experiment,
    Findings,
    Plot,
    Table,
    Trials,
    Variant,
    over_seeds,
)
from emulator.observers.distribution import Distribution
from emulator.report.chart import TIME, Axis, Chart
from emulator.report.series import FleetSize, read_counts, true_sizes
from emulator.report.summary import events_with

CONTENDERS: dict[str, dict[str, object]] = {
    "zones": {},
    "gap": {"overlay.tree.shape": "gap", "overlay.tree.gap_policy": "conservative"},
    "gap cache": {"overlay.tree.shape": "gap", "overlay.tree.gap_policy": "cache"},
    "kary": {"overlay.tree.shape": "kary"},
    "star": {"overlay.tree.shape": "star"},
    "chain": {"overlay.tree.shape": "chain"},
    "gossip": {"overlay.tree.pattern": "gossip"},
}
SCENARIOS = {"faults": "shapes-faults", "churn": "shapes-churn"}
POINTS_DRAWN = 160


def _present(trials: Mapping[str, Trials]) -> Findings:
    faulty, churned = (
        {name: trials[f"{name} {kind}"] for name in CONTENDERS} for kind in SCENARIOS
    )
    faults = list(events_with(faulty["zones"].results[0], "heal_s"))
    tables = [
        _table(
            "At rest",
            faulty,
            {
                "TTA (s)": "tree.tta_s.p50",
                "sent a second": "load.sent_per_s.mean",
                "bytes a second": "load.bytes_per_s.mean",
                "busiest receives": "load.received_per_s.max",
                "count error (%)": "tree.count_error.mean",
            },
        ),
        _table("Healed after (s)", faulty, {one: f"events.{one}.heal_s" for one in faults}),
        _table(
            "Lowest count, as a share of the truth",
            faulty,
            {one: f"events.{one}.lowest" for one in faults},
        ),
        Table(
            "Mean count error until the next fault (%)",
            ["shape", *faults],
            [[name, *_errors_by_fault(runs)] for name, runs in faulty.items()],
        ),
        _table(
            "Under churn",
            churned,
            {
                "TTA (s)": "tree.tta_s.p50",
                "sent a second": "load.sent_per_s.mean",
                "count error (%)": "tree.count_error.mean",
                "its p99 (%)": "tree.count_error.p99",
            },
        ),
    ]
    events = faulty["zones"].results[0]["events"]
    starts = [f"{name} at {events[name]['at_s']:g} s" for name in faults]
    plot = Plot(
        "shapes",
        "The fleet's count of itself, under faults and under churn",
        "The first seed. The band spans the answers of eight random nodes, and no answer counts as "
        f"zero. The faults are {', '.join(starts)}.",
        _draw(faulty, churned),
    )
    note = (
        "A dash among the healing times means that the count was still off at the next fault. "
        "Gossip only estimates, so judge it by its mean error; it has no TTA, and no root to lose."
    )
    return Findings(tables, [plot], note)


def _table(title: str, trials: Mapping[str, Trials], figures: Mapping[str, str]) -> Table:
    rows: list[list[Cell]] = []
    for name, runs in trials.items():
        rows.append([name])
        for column, figure in figures.items():
            value = runs.median(figure)
            rows[-1].append(value and 100 * value if column.endswith("(%)") else value)
    return Table(title, ["shape", *figures], rows)


def _errors_by_fault(runs: Trials) -> list[Cell]:
    starts_s = [fault["at_s"] for fault in events_with(runs.results[0], "heal_s").values()]
    by_seed = []
    for folder in runs.folders:
        periods = [Distribution() for _ in range(1 + len(starts_s))]
        for time_s, live, count in read_counts(folder):
            periods[bisect(starts_s, time_s)].add(100 * abs(count - live) / live)
        by_seed.append([errors.mean for errors in periods[1:]])
    return list(map(over_seeds, zip(*by_seed, strict=True)))


def _draw(faulty: Mapping[str, Trials], churned: Mapping[str, Trials]) -> list[Chart]:
    return [
        _draw_size(f"{name}, under {kind}", trials[name])
        for name in CONTENDERS
        for kind, trials in zip(SCENARIOS, (faulty, churned), strict=True)
    ]


def _draw_size(title: str, runs: Trials) -> Chart:
    folder, duration_s = runs.folders[0], runs.results[0]["virtual_s"]
    reported = FleetSize(folder, duration_s, POINTS_DRAWN).reported
    answers = [reported.band("what nodes answer", "blue")] if reported else []
    return Chart(title, TIME, Axis("hosts"), answers + true_sizes(folder, duration_s, POINTS_DRAWN))


SHAPES = Experiment(
    "shapes",
    "Every shape, and gossip, under the same faults and churn",
    {
        f"{name} {kind}": Variant(scenario, changes)
        for name, changes in CONTENDERS.items()
        for kind, scenario in SCENARIOS.items()
    },
    _present,
)
