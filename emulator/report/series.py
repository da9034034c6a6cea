"""Boils the raw files down to what a chart can show, so that a long run makes no larger a page.

A folder of format 1 lacks some of the files, and then there is nothing to show for them.
"""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import Any

from emulator.observers.distribution import Distribution
from emulator.report.chart import Color, Series

POINTS_MAX = 1200
SIDES_MAX = 8


class Band:
    """The lowest and the highest value in each slice of a run."""

    def __init__(self, duration_s: float, points: int = POINTS_MAX) -> None:
        self._slice_s = duration_s / points or 1
        self._slices: dict[int, tuple[float, float, float]] = {}

    def __bool__(self) -> bool:
        return bool(self._slices)

    def add(self, time_s: float, value: float) -> None:
        index, value = int(time_s / self._slice_s), float(f"{value:.6g}")
        first_s, low, high = self._slices.get(index, (round(time_s, 3), inf, -inf))
        self._slices[index] = first_s, min(low, value), max(high, value)

    @property
    def highest(self) -> float:
        return max((high for _, _, high in self._slices.values()), default=0)

    def band(self, name: str, color: Color) -> Series:
        times, lows, highs = zip(*sorted(self._slices.values()), strict=True)
        return Series(name, times, highs, "band", color, low=lows)

    def peaks(self, name: str, color: Color) -> Series:
        band = self.band(name, color)
        return Series(name, band.x, band.y, "dots", color)

    def troughs(self, name: str, color: Color) -> Series:
        """Only where they differ from the peaks."""
        spread = [each for each in sorted(self._slices.values()) if each[1] < each[2]]
        return Series(
            name, [each[0] for each in spread], [each[1] for each in spread], "dots", color
        )


class FleetSize:
    def __init__(self, folder: Path, duration_s: float, points: int = POINTS_MAX) -> None:
        self.reported, self.error_percent = Band(duration_s, points), Band(duration_s, points)
        for time_s, live, count in read_counts(folder):
            self.reported.add(time_s, count)
            self.error_percent.add(time_s, 100 * (count - live) / live)


def read_counts(folder: Path) -> Iterator[tuple[float, int, int]]:
    """When a node was asked the fleet's size, the truth, and its answer."""
    for row in rows(folder / "fleet.csv"):
        yield float(row["time_s"]), int(row["live"]), int(row["count"])


def true_sizes(folder: Path, duration_s: float, points: int = POINTS_MAX) -> list[Series]:
    """The live hosts on the largest side, and on each other side while there is one."""
    slices: dict[int, tuple[float, list[int]]] = {}
    for time_s, sizes in (_sides(folder) or _all_hosts(folder, duration_s)).items():
        slices[int(time_s / (duration_s / points or 1))] = time_s, sizes[:SIDES_MAX]
    if not slices:
        return []
    steps = list(slices.values())
    steps.append((duration_s, steps[-1][1]))
    series = []
    for side in range(max(len(sizes) for _, sizes in steps)):
        times: list[float] = []
        values: list[int | None] = []
        for time_s, sizes in steps:
            if side < len(sizes):
                times.append(time_s)
                values.append(sizes[side])
            elif values and values[-1] is not None:  # draw its last step, and then leave a gap
                times += time_s, time_s
                values += values[-1], None
        name = f"true size of side {side + 1}" if side else "true size"
        series.append(Series(name, times, values, "steps", "ink", dashed=side > 0))
    return series


def _sides(folder: Path) -> dict[float, list[int]]:
    sides = defaultdict(list)
    for row in rows(folder / "sides.csv"):
        sides[float(row["time_s"])].append(int(row["hosts"]))
    return sides


def _all_hosts(folder: Path, duration_s: float) -> dict[float, list[int]]:
    """Format 1 has no sides, but it has each host's sessions."""
    changes: Counter[float] = Counter()
    for row in rows(folder / "uptime.csv"):
        changes[float(row["up_s"])] += 1
        changes[float(row["down_s"])] -= 1
    times = sorted(time_s for time_s in changes if time_s < duration_s)
    sizes = accumulate(changes[time_s] for time_s in times)
    return {time_s: [size] for time_s, size in zip(times, sizes, strict=True)}


class Ages:
    def __init__(self, folder: Path, duration_s: float, from_s: float, to_s: float) -> None:
        self.at_root, self.at_nodes = Band(duration_s), Band(duration_s)
        self.by_depth: defaultdict[int, Distribution] = defaultdict(Distribution)
        for row in rows(folder / "tta.csv"):
            time_s, depth, age_s = float(row["time_s"]), int(row["depth"]), float(row["age_s"])
            if depth == 0:
                self.at_root.add(time_s, age_s)
            if from_s <= time_s < to_s:
                self.by_depth[depth].add(age_s)
        for row in rows(folder / "age.csv"):
            self.at_nodes.add(float(row["time_s"]), float(row["age_s"]))
        self.overdue = [
            (float(row["from_s"]), float(row["to_s"]), float(row["age_s"]))
            for row in rows(folder / "overdue.csv")
        ]


def ranked_loads(folder: Path) -> dict[str, list[int]]:
    """Each count of nodes.csv on its own, highest first."""
    hosts = list(rows(folder / "nodes.csv"))
    return {
        column: sorted((int(host[column]) for host in hosts), reverse=True)
        for column in ("window_received", "window_sent", "queries")
    }


def by_rank(name: str, values: Sequence[float], color: Color, dashed: bool = False) -> Series:
    """Every one of the highest values, and then ever fewer, as the rest lie close together."""
    sparse = (round(len(values) ** (step / POINTS_MAX)) for step in range(POINTS_MAX + 1))
    ranks = sorted(set(sparse)) if values else []
    shown = [float(f"{values[rank - 1]:.4g}") for rank in ranks]
    return Series(name, ranks, shown, "line", color, dashed)


@dataclass
class Latencies:
    """Of one event's operations."""

    answered: Band
    failed: Band
    all: Distribution = field(default_factory=Distribution)


def read_latencies(folder: Path, duration_s: float) -> dict[str, Latencies]:
    events: defaultdict[str, Latencies] = defaultdict(
        lambda: Latencies(Band(duration_s, POINTS_MAX // 2), Band(duration_s, POINTS_MAX // 2))
    )
    for operation in lines(folder / "operations.jsonl"):
        event, latency_s = events[operation["event"]], operation["latency_s"]
        event.all.add(latency_s)
        (event.answered if operation["ok"] else event.failed).add(operation["at_s"], latency_s)
    return events


def rows(path: Path) -> Iterator[dict[str, str]]:
    if path.exists():
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from csv.DictReader(file)


def lines(path: Path) -> Iterator[Any]:
    if path.exists():
        with path.open(encoding="utf-8") as file:
            yield from map(json.loads, file)
