"""The raw files of `--out`. Rows are written as they happen, so none is kept in memory."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

RowWriter = Callable[[Iterable[object]], object]


class RawFiles(ExitStack):
    """With no folder, everything written is dropped."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        self.wanted = folder is not None
        self._folder = folder
        self.write_operation = self.lines("operations.jsonl")

    def table(self, name: str, *columns: str) -> RowWriter:
        file = self._open(name)
        if file is None:
            return lambda _: None
        write_row = csv.writer(file, lineterminator="\n").writerow
        write_row(columns)
        return write_row

    def lines(self, name: str) -> Callable[[Mapping[str, object]], object]:
        """A file with a JSON object on each line."""
        file = self._open(name)
        if file is None:
            return lambda _: None
        return lambda fields: file.write(json.dumps(fields) + "\n")

    def _open(self, name: str) -> TextIO | None:
        if self._folder is None:
            return None
        self._folder.mkdir(parents=True, exist_ok=True)
        return self.enter_context((self._folder / name).open("w", encoding="utf-8", newline=""))


def as_text(name: str) -> str:
    """Keep a spreadsheet from reading a host's name as a formula."""
    name = name.replace("\r", "\\r")  # csv may leave it unquoted, where it would start a row
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t")) else name


def from_text(cell: str) -> str:
    """A name as it was before `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
