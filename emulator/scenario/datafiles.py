"""The CSV files that a scenario can name, read and checked in full before a run starts."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self

from overlay.core.errors import InputError
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.files.csvfile import CsvFile, Row
from overlay.files.inventory import host_name

_MICROSECONDS_MAX = 2**63


class Session(NamedTuple):
    """One stretch of uptime, in the trace's microseconds. With no `down`, it never ends."""

    up: int
    down: int | None


@dataclass(frozen=True)
class ChurnTrace:
    """Nodes in order of their first row, each with its sessions: sorted, and not overlapping."""

    sessions: dict[str, list[Session]]

    @classmethod
    def read(cls, path: Path) -> Self:
        header = ("node", "up_s", "down_s")
        file = CsvFile(path, header)
        node_column, up_column, down_column = map(file.column, header)
        found: dict[str, dict[Session, int]] = {}
        for row in file.rows():
            up = _required_time(file, row, up_column)
            down = _time(file, row, down_column, SECOND)
            if down is not None and down < up:
                raise file.error(row.line, "down_s is before up_s; are the two swapped?")
            found.setdefault(host_name(file, row, node_column), {})[Session(up, down)] = row.line
        return cls({node: _in_order(file, lines) for node, lines in found.items()})

    def up_at(self, time: int) -> list[str]:
        """The nodes that are up at a point of the trace, in order of their first row."""
        return [
            node
            for node, sessions in self.sessions.items()
            if any(up <= time and (down is None or time < down) for up, down in sessions)
        ]


@dataclass(frozen=True)
class LatencyMatrix:
    """Round trips in microseconds: square, with every gap filled."""

    round_trips: list[list[int]]

    @classmethod
    def read(cls, path: Path) -> Self:
        file = CsvFile(path)
        measured = [
            [_time(file, row, column, MILLISECOND) for column in range(len(row.cells))]
            for row in file.rows()
        ]
        if len(measured) != len(measured[0]):
            measured = _without_padding(measured)
        size = len(measured)
        if size != len(measured[0]):
            raise InputError(
                f"{path}: {size} rows of {len(measured[0])} values; "
                "the matrix must be square, with no header and no column of names"
            )
        known = [
            trip
            for source, trips in enumerate(measured)
            for target, trip in enumerate(trips)
            if trip is not None and (source != target or size == 1)
        ]
        if not known:
            raise InputError(f"{path}: no round trip between two hosts; fill some in")
        typical = round(median(known))

        def filled(source: int, target: int) -> int:
            trip = measured[source][target]
            if trip is None:
                trip = 0 if source == target else measured[target][source]
            return typical if trip is None else trip

        return cls([[filled(source, target) for target in range(size)] for source in range(size)])


@dataclass(frozen=True)
class MetricTrace:
    """One value a column at each time. None means that the attribute is missing then.

    `times` are microseconds from the first row, and rise. The trace repeats after `period`.
    """

    times: list[int]
    columns: dict[str, list[int | float | None]]

    @property
    def period(self) -> int:
        """The last row lasts as long as the one before it."""
        return 2 * self.times[-1] - self.times[-2] if len(self.times) > 1 else SECOND

    @classmethod
    def read(cls, path: Path) -> Self:
        file = CsvFile(path, ["time_s"])
        time_column = file.column("time_s")
        columns = [column for column in range(len(file.columns)) if column != time_column]
        if not columns:
            raise InputError(f"{path}: only time_s is there; add a column for each node")
        samples: dict[int, list[int | float | None]] = {}
        for row in file.rows():
            time = _required_time(file, row, time_column)
            if time in samples:
                raise file.error(row.line, "this time appears twice; keep one row", time_column)
            samples[time] = [file.number(row, column) for column in columns]
        times = sorted(samples)
        series = zip(*(samples[time] for time in times), strict=True)
        names = (file.columns[column] for column in columns)
        starts = [time - times[0] for time in times]
        return cls(starts, dict(zip(names, map(list, series), strict=True)))


def _without_padding(rows: list[list[int | None]]) -> list[list[int | None]]:
    """Drop the empty rows and columns that a spreadsheet leaves round a matrix."""
    rows = [row for row in rows if set(row) != {None}] or [[None]]
    if all(set(row[len(rows) :]) <= {None} for row in rows):
        return [row[: len(rows)] for row in rows]
    return rows


def _time(file: CsvFile, row: Row, column: int, unit: int) -> int | None:
    number = file.number(row, column)
    if number is None:
        return None
    if not 0 <= number * unit < _MICROSECONDS_MAX:
        cause = f"{number} is out of range; write a time of zero or more, or leave a gap empty"
        raise file.error(row.line, cause, column)
    return round(number * unit)


def _required_time(file: CsvFile, row: Row, column: int) -> int:
    time = _time(file, row, column, SECOND)
    if time is None:
        raise file.error(row.line, "the time is missing; write it in seconds", column)
    return time


def _in_order(file: CsvFile, lines: dict[Session, int]) -> list[Session]:
    sessions = sorted(lines, key=lambda session: (session.up, session.down != session.up))
    for earlier, later in pairwise(sessions):
        if earlier.down is None or earlier.down > later.up:
            cause = f"the node is still up from line {lines[earlier]}; merge the two rows"
            raise file.error(lines[later], cause)
    return sessions
