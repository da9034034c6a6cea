"""Every shape, and gossip, under the same faults and the same churn.

A seed fixes the victims and the sessions, so all meet the same ones; only the root differs.
"""

from bisect import bisect
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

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
from emulator.report.drawing import BLUE, INK, RED, draw_band
from emulator.report.series import FleetSize, read_counts
from emulator.report.summary import events_with

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
POINTS_DRAWN = 80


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
    plot = Plot(
        "shapes",
        "The fleet's count of itself, under faults and under churn",
        "The first seed. The black line is the true size, and the band spans the answers of eight "
        "random nodes. No answer counts as zero.",
        partial(_draw, faulty, churned),
        height_inches=0.7 + 0.95 * len(CONTENDERS),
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


def _draw(faulty: Mapping[str, Trials], churned: Mapping[str, Trials], figure: "Figure") -> None:
    rows = figure.subplots(len(CONTENDERS), 2, sharex="col", sharey=True, width_ratios=[3, 2])
    for name, (left, right) in zip(CONTENDERS, rows, strict=True):
        _draw_size(left, faulty[name])
        _draw_size(right, churned[name])
        left.set_ylabel(name, color=INK)
    faults = events_with(faulty["zones"].results[0], "heal_s")
    top = rows[0][0].secondary_xaxis("top")
    names = [name.replace("_", "\n") for name in faults]
    top.set_xticks([fault["at_s"] for fault in faults.values()], names, color=RED)
    rows[0][1].set_title("churn", color=RED, fontsize="medium")
    for axes in rows[-1]:
        axes.set_xlabel("time (s)")


def _draw_size(axes: "Axes", runs: Trials) -> None:
    result = runs.results[0]
    size = FleetSize(runs.folders[0], result["virtual_s"], POINTS_DRAWN)
    draw_band(axes, size.reported, BLUE)
    for edge in (size.live.highs, size.live.lows):
        axes.step(size.live.times, edge, where="post", color=INK, linewidth=0.8)
    axes.set(xlim=(0, result["virtual_s"]), ylim=(0, 1.4 * result["nodes"]))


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
