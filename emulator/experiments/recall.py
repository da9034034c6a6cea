"""What can still be read at once, and a minute after, many nodes fail (XtreemOS, figure 2.2).

With the default of 20 copies hardly anything is lost, so each failure is also met with three.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from emulator.experiments.frame import Experiment, Findings, Plot, Table, Trials, Variant
from emulator.report.chart import Axis, Chart, Color, Series, categories

SIZES = (484,)
COPIES = (20, 3)
FAILED = (0.16, 0.33, 0.66)
READS = ("at_once", "later")
SERIES: dict[str, Color] = {
    "at once": "orange",
    "a minute later": "blue",
    "expected to keep a copy": "grey",
}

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
        _draw(sweeps),
    )
    note = "The records of dead nodes are read too."
    return Findings(tables, [plot], note)


def _shares(runs: Trials, failed: float) -> list[float | None]:
    """One for each of `SERIES`."""
    kept = 1 - failed**runs.scenario.overlay.dht.replicas
    return [*runs.medians(f"events.{read}.recall" for read in READS), kept]


def _draw(sweeps: Mapping[str, _Sweep]) -> list[Chart]:
    failures = categories("nodes that fail", [f"{failed:.0%}" for failed in FAILED])
    charts = []
    for fleet, sweep in sweeps.items():
        by_series = zip(*map(_shares, sweep, FAILED), strict=True)
        bars = [
            Series(name, list(range(len(FAILED))), shares, "bars", color)
            for shares, (name, color) in zip(by_series, SERIES.items(), strict=True)
        ]
        charts.append(Chart(fleet, failures, Axis("recall"), bars))
    return charts


RECALL = Experiment(
    "recall",
    "Recall at once and a minute after 16%, 33% and 66% of the nodes fail",
    _variants(SIZES),
    _present,
    _variants,
)
