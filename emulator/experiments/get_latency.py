"""How long a get takes as the fleet grows, while every node publishes (XtreemOS, figure 2.1)."""

from collections.abc import Iterator, Mapping, Sequence

from emulator.experiments.frame import Experiment, Findings, Plot, Table, Trials, Variant
from emulator.report.chart import Axis, Chart, Color, Series

SIZES = (32, 64, 128, 256, 484, 1000)
REQUESTERS: dict[str, tuple[str, Color]] = {
    "one": ("One requester", "blue"),
    "third": ("A third of the nodes asking", "orange"),
}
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
        _draw(sweep),
    )
    note = (
        f"A mean round trip takes {2 * sweep[0].delay_s:.3g} s. Unless limits are set, hosts "
        "and links never queue, so more requesters cannot slow a get by congestion."
    )
    return Findings(tables, [plot], note)


def _draw(sweep: Sequence[Trials]) -> list[Chart]:
    sizes = [runs.nodes for runs in sweep]
    nodes = Axis("nodes", log=True, ticks=[(size, f"{size:,}") for size in sizes])

    def lines(name: str, suffix: str = "", dashed: bool = False) -> Iterator[Series]:
        for event, (title, color) in REQUESTERS.items():
            values = [runs.median(f"events.{event}.{name}") for runs in sweep]
            yield Series(title + suffix, sizes, values, "line+dots", color, dashed)

    latencies = [*lines("latency_s.p50", ": median"), *lines("latency_s.p99", ": p99", dashed=True)]
    return [
        Chart("Latency", nodes, Axis("latency (s)"), latencies),
        Chart("Cost", nodes, Axis("datagrams a get"), list(lines("datagrams_per_op"))),
    ]


GET_LATENCY = Experiment(
    "get-latency",
    "Get latency by the size of the fleet, while every node publishes",
    _variants(SIZES),
    _present,
    _variants,
)
