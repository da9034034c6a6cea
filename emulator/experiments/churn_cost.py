"""Lookups under churn, for Overlay's routing and for Chord.

One part varies the length of sessions, as in Rhea and others, "Handling Churn in a DHT" (2004). The
other varies each protocol's settings at one length, and takes the hull of latency against traffic.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import log
from pathlib import Path
from statistics import fmean

from emulator.experiments.frame import (
    Cell,
    Experiment,
    Findings,
    Interval,
    Plot,
    Table,
    Trials,
    Variant,
    quotient,
)
from emulator.experiments.hull import Point, latency_at, lower_hull
from emulator.report.chart import Axis, Chart, Series, color

NODES = 200
SESSIONS_MIN = (1.4, 4.5, 15, 47)
"""Median lengths, in minutes."""
HULL_SESSION_MIN = 15
LOOKUPS_A_NODE = 10
PENALTY_S = 4
"""What a wrong or failed lookup is charged, lest a protocol gain by guessing. None costs more."""

OVERLAY, RECURSIVE, ITERATIVE = PROTOCOLS = "Overlay", "recursive Chord", "iterative Chord"
DEFAULTS = "defaults"
WHOLE_NODE = "whole node"

Changes = dict[str, object]


def _overlay_settings() -> Iterator[tuple[str, Changes]]:
    grid = [
        *product((2, 8, 32), (8, 32), (3,)),
        *product((2, 8, 32), (32,), (1,)),
        (8, 8, 1),
        (8, 2, 3),
    ]
    for bucket, gossip, parallelism in grid:
        changes: Changes = {
            "overlay.routing.bucket_size": bucket,
            "overlay.routing.gossip": gossip,
            "overlay.dht.parallelism": parallelism,
        }
        if (bucket, gossip, parallelism) != (8, 8, 3):
            yield f"bucket {bucket}, gossip {gossip} s, parallelism {parallelism}", changes


def _chord_settings() -> Iterator[tuple[str, Changes]]:
    for base, (stabilize, fix_fingers) in (
        *product((2, 8, 32), ((8, 60), (32, 120))),
        (8, (2, 15)),
    ):
        given = {"base": base, "stabilize": stabilize, "fix_fingers": fix_fingers}
        if (base, stabilize) != (8, 8):
            label = f"base {base}, stabilize {stabilize} s, fingers {fix_fingers} s"
            yield label, {f"overlay.services.chord.settings.{key}": given[key] for key in given}


SETTINGS: dict[str, dict[str, Changes]] = {
    protocol: {DEFAULTS: {}, **dict(others())}
    for protocol, others in zip(
        PROTOCOLS, (_overlay_settings, _chord_settings, _chord_settings), strict=True
    )
}


def _label(nodes: int, protocol: str, setting: str, session: float = HULL_SESSION_MIN) -> str:
    return f"{nodes} {protocol} {setting} {session} min".replace(",", "")


def _variants(sizes: Sequence[int]) -> dict[str, Variant]:
    variants = {}

    def add(nodes: int, protocol: str, setting: str, session: float, changes: Changes) -> None:
        common: Changes = {
            "nodes.count": nodes,
            "events.lookup.count": nodes * LOOKUPS_A_NODE,
            "churn.uptime.exponential": round(60 * session / log(2)),
        }
        if protocol == ITERATIVE:
            common["overlay.services.chord.settings.style"] = "iterative"
        scenario = "lookups" if protocol == OVERLAY else "chord"
        variants[_label(nodes, protocol, setting, session)] = Variant(scenario, common | changes)

    for nodes, protocol in product(sizes, PROTOCOLS):
        for session in SESSIONS_MIN:
            add(nodes, protocol, DEFAULTS, session, {})
        for setting, changes in SETTINGS[protocol].items():
            add(nodes, protocol, setting, HULL_SESSION_MIN, changes)
    for nodes in sizes:
        whole: Changes = {"overlay.builtin": "true", "overlay.services": "{}"}
        add(nodes, OVERLAY, WHOLE_NODE, HULL_SESSION_MIN, whole)
    return variants


COLUMNS = ("median (ms)", "charged mean (ms)", "consistent (%)", "bytes/s", "hops")


def _measures(runs: Trials) -> dict[str, Interval | None]:
    cells = (
        runs.interval("events.lookup.latency_s.p50", scale=1000),
        Interval.of(map(_charged_mean_ms, runs.folders)),
        runs.interval("events.lookup.consistent", scale=100),
        runs.interval("load.bytes_per_s.mean"),
        runs.interval("events.lookup.hops.mean"),
    )
    return dict(zip(COLUMNS, cells, strict=True))


def _charged_mean_ms(folder: Path) -> float | None:
    lookups = map(json.loads, (folder / "operations.jsonl").read_text("utf-8").splitlines())
    charges = [
        min(each["latency_s"], PENALTY_S) if each.get("consistent") else PENALTY_S
        for each in lookups
    ]
    return 1000 * fmean(charges) if charges else None


class _Study:
    """The runs at one size."""

    def __init__(self, trials: Mapping[str, Trials], nodes: int) -> None:
        self._nodes = nodes
        self._measures = {
            label: _measures(runs) for label, runs in trials.items() if runs.nodes == nodes
        }
        self._hulls = {
            protocol: lower_hull(filter(None, self._points(protocol))) for protocol in PROTOCOLS
        }

    def tables(self) -> Iterator[Table]:
        fleet = f"on {self._nodes:,} nodes"
        for protocol in PROTOCOLS:
            rows = [
                [f"{session} min", *self._of(protocol, DEFAULTS, session).values()]
                for session in SESSIONS_MIN
            ]
            yield Table(f"{protocol} by session, {fleet}", ["session", *COLUMNS], rows)
        for protocol in PROTOCOLS:
            settings = [*SETTINGS[protocol], *[WHOLE_NODE] * (protocol == OVERLAY)]
            yield Table(
                f"{protocol} by setting, {fleet}",
                ["setting", *COLUMNS, "over its hull"],
                [self._setting_row(protocol, setting) for setting in settings],
            )
        if point := self._point(OVERLAY, DEFAULTS):
            best = {each: latency_at(self._hulls[each], point[0]) for each in PROTOCOLS}
            yield Table(
                f"At the traffic of Overlay's defaults, {fleet}",
                ["hull", "charged mean (ms)", "Overlay's defaults over it"],
                [[each, best[each], quotient(point[1], best[each])] for each in PROTOCOLS],
            )

    def plot(self) -> Plot:
        charts = [self._by_session(column) for column in COLUMNS[1:4]]
        return Plot(
            f"churn-cost-{self._nodes}",
            f"Lookups under churn, on {self._nodes:,} nodes",
            f"The hull is at sessions of {HULL_SESSION_MIN} minutes, and each dot is a setting.",
            [*charts, self._hull_chart()],
        )

    def _of(
        self, protocol: str, setting: str, session: float = HULL_SESSION_MIN
    ) -> dict[str, Interval | None]:
        return self._measures[_label(self._nodes, protocol, setting, session)]

    def _point(self, protocol: str, setting: str) -> Point | None:
        measures = self._of(protocol, setting)
        cost, latency = measures["bytes/s"], measures["charged mean (ms)"]
        return (cost.mean, latency.mean) if cost and latency else None

    def _points(self, protocol: str) -> list[Point | None]:
        return [self._point(protocol, setting) for setting in SETTINGS[protocol]]

    def _setting_row(self, protocol: str, setting: str) -> list[Cell]:
        point = self._point(protocol, setting)
        excess = quotient(point[1], latency_at(self._hulls[protocol], point[0])) if point else None
        return [setting, *self._of(protocol, setting).values(), excess]

    def _by_session(self, column: str) -> Chart:
        lines = []
        for rank, protocol in enumerate(PROTOCOLS):
            cells = [self._of(protocol, DEFAULTS, session)[column] for session in SESSIONS_MIN]
            low, mean, high = (
                [cell.mean + side * (cell.margin or 0) if cell else None for cell in cells]
                for side in (-1, 0, 1)
            )
            line = Series(protocol, SESSIONS_MIN, mean, "line+dots", color(rank), False, low, high)
            lines.append(line)
        ticks = [(session, str(session)) for session in SESSIONS_MIN]
        sessions = Axis("median session (min)", log=True, ticks=ticks)
        return Chart(column.partition(" (")[0].capitalize(), sessions, Axis(column), lines)

    def _hull_chart(self) -> Chart:
        series = []
        for rank, protocol in enumerate(PROTOCOLS):
            points, hull = list(filter(None, self._points(protocol))), self._hulls[protocol]
            series.append(Series(protocol, *_apart(points), "dots", color(rank)))
            series.append(Series(f"{protocol}: hull", *_apart(hull), "line", color(rank)))
        return Chart("Latency against traffic", Axis("bytes/s"), Axis(COLUMNS[1]), series)


def _apart(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [x for x, _ in points], [y for _, y in points]


def _present(trials: Mapping[str, Trials]) -> Findings:
    sizes = dict.fromkeys(runs.nodes for runs in trials.values())
    studies = [_Study(trials, nodes) for nodes in sizes]
    note = (
        f"The charged mean counts a wrong or failed lookup as {PENALTY_S} s, and none as more. "
        "Traffic is what a live node sends, lookups and joins included. Overlay runs its routing "
        "alone, as Chord does, except in the row for the whole node."
    )
    tables = [table for study in studies for table in study.tables()]
    return Findings(tables, [study.plot() for study in studies], note, "Means with 95% intervals")


CHURN_COST = Experiment(
    "churn-cost",
    "Latency, consistency and traffic of lookups under churn, for Overlay and Chord",
    _variants([NODES]),
    _present,
    _variants,
    seeds=3,
)
