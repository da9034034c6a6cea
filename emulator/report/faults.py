"""A run's faults: their table, their marks on the charts, and the pictures of the tree."""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from pathlib import Path
from typing import NamedTuple

from emulator.observers.raw import as_text
from emulator.observers.snapshots import Cell
from emulator.report.page import Clock, Fault, Grid, Pictures, Zoom
from emulator.report.series import lines, rows
from emulator.report.summary import Figures, events_with, fault_table
from overlay.core.wording import printable

MARKS_MAX = 100
NAME_CHARACTERS_MAX = 64
ZOOM_MARGIN_S = 2


class _Outbreak(NamedTuple):
    at_s: float
    healed_at_s: float | None
    until_s: float

    @property
    def trouble_s(self) -> float:
        return (self.until_s if self.healed_at_s is None else self.healed_at_s) - self.at_s


class Faults:
    def __init__(self, folder: Path, result: Figures) -> None:
        self._result = result
        listed = defaultdict(list)
        for row in rows(folder / "faults.csv"):
            healed_at_s = float(row["healed_at_s"]) if row["healed_at_s"] else None
            listed[row["event"]].append(
                _Outbreak(float(row["at_s"]), healed_at_s, float(row["until_s"]))
            )
        self._outbreaks = {
            name: listed[as_text(name)] if result["format"] > 1 else self._first_of(event)
            for name, event in events_with(result, "heal_s").items()
        }

    def clock(self) -> Clock:
        """Of more repeats than can be told apart, every so many are marked."""
        firsts: list[Fault] = []
        repeats: list[Fault] = []
        for number, (name, outbreaks) in enumerate(self._outbreaks.items(), 1):
            for turn, (at_s, healed_at_s, _) in enumerate(outbreaks):
                fault = Fault(printable(name), number, at_s, healed_at_s, repeat=turn > 0)
                (repeats if turn else firsts).append(fault)
        marks = firsts[:MARKS_MAX] + repeats[:: ceil(len(repeats) / MARKS_MAX) or 1]
        window = self._result["measure"]["from_s"], self._result["measure"]["to_s"]
        return Clock(self._result["virtual_s"], window, sorted(marks, key=lambda it: it.at_s))

    def table(self) -> Iterator[Grid]:
        """A fault that repeats zooms to its longest trouble."""
        title, columns, plain = fault_table(self._result)
        grid: list[list[str | Zoom]] = []
        for number, (row, outbreaks) in enumerate(
            zip(plain, self._outbreaks.values(), strict=True)
        ):
            name: str | Zoom = f"{number + 1}. {row[0]}"
            if worst := max(outbreaks, key=lambda each: each.trouble_s, default=None):
                margin_s = max(worst.trouble_s / 4, ZOOM_MARGIN_S)
                to_s = worst.at_s + worst.trouble_s + 2 * margin_s
                name = Zoom(str(name), worst.at_s, worst.at_s - margin_s, to_s)
            grid.append([name, *row[1:]])
        if grid:
            yield Grid(title, columns, grid)

    def _first_of(self, event: Figures) -> list[_Outbreak]:
        """Format 1 does not list each beginning."""
        at_s, end_s = event["at_s"], self._result["virtual_s"]
        healed_at_s = None if event["heal_s"] is None else at_s + event["heal_s"]
        return [_Outbreak(at_s, healed_at_s, end_s)] if at_s <= end_s else []


def read_pictures(folder: Path) -> Pictures | None:
    """They open at the moment when the tree was most broken."""
    names: dict[str, int] = {}
    frames, damage = [], []
    for frame in lines(folder / "tree.jsonl"):
        cells = [Cell(*cell) for cell in frame["cells"]]
        indexed = [(*cell[:-1], names.setdefault(cell.name, len(names))) for cell in cells]
        frames.append({**frame, "cells": indexed})
        damage.append((max((cell.stale for cell in cells), default=0), frame["live"]))
    if not names:
        return None
    shown = [printable(name)[:NAME_CHARACTERS_MAX] for name in names]
    return Pictures(shown, frames, first=damage.index(max(damage)))
