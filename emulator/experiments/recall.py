"""What can still be read at once, and a minute after, many nodes fail (XtreemOS, figure 2.2).

With the default of 20 copies hardly anything is lost, so each failure is also met with three.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from emulator.experiments.frame import Experiment, Findings, Plot, Table, Trials, Variant, plotted
from emulator.report.drawing import BLUE, GREY, ORANGE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZES = (484,)
COPIES = (20, 3)
FAILED = (0.16, 0.33, 0.66)
READS = ("at_once", "later")
SERIES = {"at once": ORANGE, "a minute later": BLUE, "expected to keep a copy": GREY}

_Sweep = Sequence[Trials]
"""The runs of one fleet, for each of `FAILED`."""


def _variants(sizes: Sequence[int]) -> dict[str, Variant]:
    return {
        f"{nodes} nodes {copies} copies {failed} fail": Variant(
            "recall",
            {"nodes.count": nodes, "overlay.dht.replicas": copies, "events.crash.fraction": failed},
        )
        for nodes, copies, failed in product(sizes, COPIES, FAILED)
    }


def _present(trials: Mapping[str, Trials]) -> Findings:
    sweeps = defaultdict(list)
    for runs in trials.values():
        sweeps[f"{runs.nodes:,} nodes, {runs.scenario.overlay.dht.replicas} copies"].append(runs)
    tables = [
        Table(
            f"Recall on {fleet}",
            ["failed", *SERIES, "p99 at once (s)", "p99 later (s)"],
            [
                [
                    f"{failed:.0%}",
                    *_shares(runs, failed),
                    *runs.medians(f"events.{read}.latency_s.p99" for read in READS),
                ]
                for failed, runs in zip(FAILED, sweep, strict=True)
            ],
        )
        for fleet, sweep in sweeps.items()
    ]
    plot = Plot(
        "recall",
        "Recall after a share of the nodes fails",
        "A record keeps a copy with probability 1 - failed ** copies. Recall can pass that later, "
        "because the survivors publish again.",
        partial(_draw, sweeps),
        height_inches=0.4 + 2.6 * len(sweeps) / len(COPIES),
    )
    note = "The records of dead nodes are read too."
    return Findings(tables, [plot], note)


def _shares(runs: Trials, failed: float) -> list[float | None]:
    """One for each of `SERIES`."""
    kept = 1 - failed**runs.scenario.overlay.dht.replicas
    return [*runs.medians(f"events.{read}.recall" for read in READS), kept]


def _draw(sweeps: Mapping[str, _Sweep], figure: "Figure") -> None:
    panels = figure.subplots(len(sweeps) // len(COPIES), len(COPIES), sharey=True).flat
    width = 0.28
    for axes, (fleet, sweep) in zip(panels, sweeps.items(), strict=True):
        by_series = zip(*map(_shares, sweep, FAILED), strict=True)
        for index, (shares, color) in enumerate(zip(by_series, SERIES.values(), strict=True)):
            places = [place + (index - 1) * width for place in range(len(FAILED))]
            axes.bar_label(axes.bar(places, plotted(shares), width, color=color), fmt="%.3f")
        axes.set_xticks(range(len(FAILED)), [f"{failed:.0%} fail" for failed in FAILED])
        axes.set(title=fleet, ylabel="recall", ylim=(0, 1.1))
        axes.grid(False, axis="x")
    figure.legend(list(SERIES), loc="outside upper left", ncols=len(SERIES))


RECALL = Experiment(
    "recall",
    "Recall at once and a minute after 16%, 33% and 66% of the nodes fail",
    _variants(SIZES),
    _present,
    _variants,
)
