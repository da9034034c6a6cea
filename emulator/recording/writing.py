"""Turns what was recorded into a scenario and its data files, and says what is not a true copy."""

import math
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit

from emulator.recording.delays import ROWS_MAX, Delays, in_row_order
from emulator.recording.history import History
from emulator.starter import create, render
from overlay.core.errors import InputError
from overlay.core.wording import printable, quote
from overlay.files.csvfile import write_csv
from overlay.tree.messages import QUERIES_MAX
from overlay.tree.settings import TOTALS

JOIN_S = 20
CALM_S = 90
"""The least that a scenario runs after the joins: room for a failure, and for healing."""

Rows = Iterable[Iterable[object]]


@dataclass(frozen=True)
class Recording:
    scenario: Path
    hosts: int
    seconds: float
    metrics: list[str]
    pairs: int
    measured_pairs: int
    notes: list[str]
    """Where the copy departs from the fleet. They also head the scenario."""


@dataclass(frozen=True)
class Destination:
    scenario: Path
    data: Path

    @classmethod
    def reserve(cls, target: Path) -> Self:
        """Refuse now, and not after an hour of recording."""
        scenario = target if target.suffix == ".toml" else target / "scenario.toml"
        data = scenario.with_name(f"{scenario.stem}-data")
        for path in (scenario, data):
            if os.path.lexists(path):
                raise InputError(f"{path}: it exists, and is left as it is; choose another name")
        above = next(folder for folder in scenario.absolute().parents if os.path.exists(folder))
        if not (above.is_dir() and os.access(above, os.W_OK | os.X_OK)):
            raise InputError(f"{above}: not a folder that you can write to; choose another")
        return cls(scenario, data)

    def write(self, name: str, rows: Rows) -> str:
        """Returns the path as the scenario gives it."""
        write_csv(self.data / name, rows)
        return f"{self.data.name}/{name}"


def write_recording(
    destination: Destination,
    history: History,
    delays: Delays,
    settings: Mapping[str, Any],
    registered: Sequence[Mapping[str, Any]],
) -> Recording:
    names, seconds = in_row_order(history), history.times_s[-1]
    overlay = dict(settings["overlay"])
    notes = [*history.notes, *_departures(history, delays, settings["services"])]
    notes += _add_standing(overlay, registered)
    try:
        destination.data.mkdir(parents=True)
        if parents := settings["parents"]:
            rows = [("name", "parent"), *parents.items()]
            overlay["tree"]["file"] = destination.write("tree.csv", rows)
        files = {
            "inventory": destination.write("hosts.csv", _inventory(history, names)),
            "uptime": destination.write("uptime.csv", _uptime(history, names)),
            "matrix": destination.write("rtt.csv", delays.rows()) if delays.median_ms else None,
            "metrics": {
                metric: destination.write(_file_name(rank, metric), _trace(history, metric, names))
                for rank, metric in enumerate(history.metrics, 1)
            },
        }
    except OSError as error:
        raise InputError(f"{error.filename or destination.data}: {error.strerror}") from None
    text = render(
        "recorded.toml.jinja",
        hosts=len(names),
        seconds=seconds,
        notes=[line for note in notes for line in textwrap.wrap(printable(note), 96)],
        join_s=JOIN_S,
        duration_s=JOIN_S + max(math.ceil(seconds), CALM_S),
        overlay=tomlkit.dumps({"overlay": overlay}).strip(),
        **files,
    )
    create(destination.scenario, text)
    counts = delays.pairs, delays.measured_pairs
    return Recording(destination.scenario, len(names), seconds, history.metrics, *counts, notes)


def _inventory(history: History, names: Sequence[str]) -> Rows:
    columns = sorted({attribute for host in history.hosts.values() for attribute in host})
    yield ["name", *columns]
    yield from ([name, *map(history.hosts[name].get, columns)] for name in names)


def _uptime(history: History, names: Sequence[str]) -> Rows:
    yield "node", "up_s", "down_s"
    yield from ((name, *session) for name in names for session in history.sessions[name])


def _trace(history: History, metric: str, names: Sequence[str]) -> Rows:
    header = {"time_s": "time_s"}
    for name in names:
        while name.lower() in header:  # headers ignore letter case, so a clashing name is altered
            name += "~"
        header[name.lower()] = name
    yield header.values()
    columns = (map(_shortened, history.series(metric, name)) for name in names)
    yield from zip(history.times_s, *columns, strict=True)


def _shortened(number: float | None) -> float | None:
    """With all 17 digits, a long recording would be larger than a scenario can read."""
    return float(f"{number:.12g}") if isinstance(number, float) else number


def _file_name(rank: int, metric: str) -> str:
    """Any host may name an attribute, so no name is trusted as a path."""
    return f"metric-{rank}-{re.sub(r'[^a-z0-9_]', '_', metric)[:40]}.csv"


def _add_standing(overlay: dict[str, Any], registered: Sequence[Mapping[str, Any]]) -> list[str]:
    """A scenario has only the queries of its settings, which are more tightly limited."""
    if not registered:
        return []
    tree = overlay.setdefault("tree", {})
    listed = tree.setdefault("standing", [])
    room = QUERIES_MAX - len(listed) - len(tree.get("totals", TOTALS))
    for query in registered[:room]:
        listed.append({key: value for key, value in query.items() if value is not None})
    spare = len(registered) - room
    return [f"{spare} standing queries are left out, past the limit."] if spare > 0 else []


def _departures(history: History, delays: Delays, services: Sequence[str]) -> Iterator[str]:
    if not delays.median_ms:
        yield "No round trip between two hosts was measured, so the delays are the default ones."
    elif delays.measured_pairs < delays.pairs:
        yield (
            f"Round trips were measured for {delays.measured_pairs:,} of {delays.pairs:,} pairs. "
            "Another pair takes the longer trip from either host to the landmark nearest the "
            f"other, or else the median, {delays.median_ms:.3g} ms."
        )
    if len(history.hosts) > ROWS_MAX:
        yield f"Hosts past the first {ROWS_MAX:,} borrow the delays of those, in turn."
    if history.incomplete:
        yield (
            f"{history.incomplete:,} of {len(history.times_s):,} listings were incomplete. "
            "A host that is absent from one of those does not count as down."
        )
    if history.withheld:
        names = ", ".join(map(quote, sorted(history.withheld)))
        yield f"These attributes are left out, as their names suggest secrets: {names}."
    if services:
        yield f"Your own services are left out: {', '.join(map(quote, services))}."
