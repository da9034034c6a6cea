"""The three methods of discovery under the same queries (XtreemOS, figures 2.3 and 2.4).

Visits alone would flatter a method that does its work beforehand, by publishing. So each is also
charged all the datagrams of the measured window.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from emulator.experiments.frame import Experiment, Findings, Plot, Table, Trials, Variant
from emulator.report.chart import Axis, Chart, Color, Series
from emulator.report.series import by_rank, ranked_loads

METHODS: dict[str, Color] = {"walk": "blue", "two-phase": "green", "sword": "orange"}
SIZES = (1000,)
ATTRIBUTES = (3, 5, 10, 20)
CONFINED = {"three": "three attributes", "all": "all attributes"}
"""By the event of the scenario `range-queries`."""
KINDS = {"static": "static ranges", "changing": "a changing value"}
"""By the event of the scenario `inventory`."""

QUERY_FIGURES = {
    "overhead": "overhead",
    "busiest": "busiest",
    "datagrams": "datagrams_per_op",
    "median (s)": "latency_s.p50",
    "recall": "recall",
    "wrong": "wrong",
}
TRAFFIC_FIGURES = {
    "mean received": "load.received_per_s.mean",
    "busiest receives": "load.received_per_s.max",
    "mean bytes": "load.bytes_per_s.mean",
    "busiest's bytes": "load.bytes_per_s.max",
}
RANKED = {"queries": "queries handled", "window_received": "datagrams received"}
"""By the column of nodes.csv."""
NOTE = (
    "Overhead is the nodes that a query visited and did not return; busiest is the most queries "
    "that visited one node. Traffic counts publishing and upkeep too."
)

_Rows = Mapping[str, Trials]
"""Runs, by the name of their row."""


def _variants(sizes: Sequence[int]) -> dict[str, Variant]:
    return {
        f"{nodes} nodes {method} {attributes}": Variant(
            "range-queries",
            {"nodes.count": nodes, "overlay.discovery.method": method, **_space(attributes)},
        )
        for nodes, method, attributes in product(sizes, METHODS, ATTRIBUTES)
    }


def _space(attributes: int) -> dict[str, object]:
    """Uniform attributes of eight cells each, all of them indexed."""
    names = [f"a{number}" for number in range(1, attributes + 1)]
    changes: dict[str, object] = {
        "overlay.discovery.index": names,
        "events.all.dimensions": attributes,
    }
    for name in names:
        changes[f"nodes.attributes.{name}.uniform"] = [0, 80]
        changes[f"overlay.discovery.cells.{name}"] = list(range(10, 80, 10))
    return changes


def _present_ranges(trials: Mapping[str, Trials]) -> Findings:
    fleets: defaultdict[int, dict[str, Trials]] = defaultdict(dict)
    for runs in trials.values():
        discovery = runs.scenario.overlay.discovery
        fleets[runs.nodes][_row(discovery.method, len(discovery.index))] = runs
    tables, plots = [], []
    for nodes, rows in fleets.items():
        tables += _tables(nodes, rows, CONFINED)
        plots += [
            Plot(
                f"ranked-load-{nodes}",
                f"Ranked load on {nodes:,} nodes",
                "The first seed, and both kinds of query together.",
                _draw_extremes(rows),
            ),
            Plot(
                f"overhead-{nodes}",
                f"The cost of a query on {nodes:,} nodes, by the number of attributes",
                "Solid lines are queries that confine three attributes, and dashed ones all.",
                _draw_costs(rows),
            ),
        ]
    return Findings(tables, plots, f"A row names the method and the number of attributes. {NOTE}")


def _present_inventory(trials: Mapping[str, Trials]) -> Findings:
    nodes = trials["walk"].nodes
    plot = Plot(
        "inventory",
        f"Ranked load on an inventory of {nodes:,} hosts",
        "The first seed, and both kinds of query together.",
        _draw_ranked(trials),
    )
    return Findings(_tables(nodes, trials, KINDS), [plot], NOTE)


def _row(method: str, attributes: int) -> str:
    return f"{method}, {attributes}"


def _tables(nodes: int, rows: _Rows, events: Mapping[str, str]) -> list[Table]:
    figures = {
        f"Queries on {subject}": {
            column: f"events.{event}.{name}" for column, name in QUERY_FIGURES.items()
        }
        for event, subject in events.items()
    } | {"Traffic a second": TRAFFIC_FIGURES}
    return [
        Table(
            f"{title}, {nodes:,} nodes",
            ["method", *columns],
            [[row, *runs.medians(columns.values())] for row, runs in rows.items()],
        )
        for title, columns in figures.items()
    ]


def _draw_extremes(rows: _Rows) -> list[Chart]:
    return [
        chart
        for attributes in (ATTRIBUTES[0], ATTRIBUTES[-1])
        for chart in _draw_ranked(
            {method: rows[_row(method, attributes)] for method in METHODS},
            f", {attributes} attributes",
        )
    ]


def _draw_ranked(by_method: _Rows, suffix: str = "") -> list[Chart]:
    loads = {method: ranked_loads(runs.folders[0]) for method, runs in by_method.items()}
    return [
        Chart(
            label.capitalize() + suffix,
            Axis("nodes, busiest first"),
            Axis(label),
            [by_rank(method, each[column], METHODS[method]) for method, each in loads.items()],
        )
        for column, label in RANKED.items()
    ]


def _draw_costs(rows: _Rows) -> list[Chart]:
    def line(name: str, method: str, event: str) -> Series:
        counts = [count for count in ATTRIBUTES if _row(method, count) in rows]
        values = [rows[_row(method, count)].median(f"events.{event}.{name}") for count in counts]
        dashed = event == "all"
        return Series(f"{method}: {event}", counts, values, "line+dots", METHODS[method], dashed)

    return [
        Chart(
            title,
            Axis("attributes", ticks=[(count, str(count)) for count in ATTRIBUTES]),
            Axis(unit),
            [line(name, method, event) for method, event in product(METHODS, CONFINED)],
        )
        for name, title, unit in (
            ("overhead", "Overhead", "visits a query"),
            ("busiest", "The busiest node", "queries"),
            ("datagrams_per_op", "Traffic", "datagrams a query"),
        )
    ]


RANGE_QUERIES = Experiment(
    "range-queries",
    "Load and overhead of the three methods of discovery, over 3 to 20 attributes",
    _variants(SIZES),
    _present_ranges,
    _variants,
)
INVENTORY = Experiment(
    "inventory",
    "The three methods of discovery on an inventory, counting the load of publishing",
    {method: Variant("inventory", {"overlay.discovery.method": method}) for method in METHODS},
    _present_inventory,
)
