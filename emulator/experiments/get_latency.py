"""How long a get takes as the fleet grows, while every node publishes (XtreemOS, figure 2.1)."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from emulator.experiments.frame import Experiment, Findings, Plot, Table, Trials, Variant, plotted
from emulator.report.drawing import BLUE, ORANGE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZES = (32, 64, 128, 256, 484, 1000)
REQUESTERS = {"one": ("One requester", BLUE), "third": ("A third of the nodes asking", ORANGE)}
"""By the scenario's event."""
FIGURES = {
    "median (s)": "latency_s.p50",
    "p99 (s)": "latency_s.p99",
    "datagrams a get": "datagrams_per_op",
    "recall": "recall",
}


def _variants(sizes: Sequence[int]) -> dict[str, Variant]:
    return {
        str(nodes): Variant("get-latency", {"nodes.count": nodes, "events.third.count": nodes})
        for nodes in sizes
    }


def _present(trials: Mapping[str, Trials]) -> Findings:
    sweep = list(trials.values())
    tables = [
        Table(
            title,
            ["nodes", *FIGURES],
            [
                [runs.nodes, *runs.medians(f"events.{event}.{one}" for one in FIGURES.values())]
                for runs in sweep
            ],
        )
        for event, (title, _) in REQUESTERS.items()
    ]
    plot = Plot(
        "get-latency",
        "Get latency by the size of the fleet",
        "Solid lines are medians, and dashed ones the 99th percentile.",
        partial(_draw, sweep),
    )
    note = (
        f"A mean round trip takes {2 * sweep[0].delay_s:.3g} s. Unless limits are set, hosts "
        "and links never queue, so more requesters cannot slow a get by congestion."
    )
    return Findings(tables, [plot], note)


def _draw(sweep: Sequence[Trials], figure: "Figure") -> None:
    latency, cost = panels = figure.subplots(1, 2, width_ratios=[3, 2])
    sizes = [runs.nodes for runs in sweep]
    for event, (title, color) in REQUESTERS.items():
        for axes, name, line, label in (
            (latency, "latency_s.p50", "o-", f"{title}: median"),
            (latency, "latency_s.p99", ".--", "p99"),
            (cost, "datagrams_per_op", "o-", None),
        ):
            values = plotted([runs.median(f"events.{event}.{name}") for runs in sweep])
            axes.plot(sizes, values, line, color=color, label=label)
    for axes, label in zip(panels, ("latency (s)", "datagrams a get"), strict=True):
        axes.set(xscale="log", xlabel="nodes", ylabel=label, ylim=(0, None))
        axes.set_xticks(sizes, [f"{nodes:,}" for nodes in sizes])
        axes.set_xticks([], minor=True)
    figure.legend(loc="outside upper left", ncols=4)


GET_LATENCY = Experiment(
    "get-latency",
    "Get latency by the size of the fleet, while every node publishes",
    _variants(SIZES),
    _present,
    _variants,
)
