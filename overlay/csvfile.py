"""The one CSV reader: rows of trimmed cells, and errors that name the line and the column.

Cells are separated by commas, semicolons or tabs. Titles above the header, blank rows and `# `
comments are skipped. A number that could be read in two ways is refused, never guessed.

As in a spreadsheet, an apostrophe keeps a cell as text that would otherwise be taken for a formula,
a number or a comment. `write_csv` adds it, and the reader takes it off.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from overlay.core.errors import InputError
from overlay.textfile import MEBIBYTE, read_text
from overlay.wording import quote

FILE_BYTES_MAX = 64 * MEBIBYTE
TITLE_ROWS_MAX = 20

_DELIMITERS = "\t;,"
_SEPARATOR_HINT = re.compile(r"\Asep=.")  # a first line for Excel
_GAPS = {"", "na", "n/a", "nan", "null"}
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DECIMAL = r"[+-]?(\d+MARK(\d\d?|\d{4,})|(0|\d{4,})MARK\d+)"  # as 1,234 could be either
_DECIMAL_COMMA = re.compile(_DECIMAL.replace("MARK", ","))
_DECIMAL_POINT = re.compile(_DECIMAL.replace("MARK", r"\."))
_LOCAL_NUMBER = re.compile(r"[+-]?(\d+(,\d+)?|\d{1,3}([,.'\u2019\s]\d{3})+([.,]\d+)?)")
_DOTTED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_DOTTED_TEXT = re.compile(r"\d+(\.\d+){2,}")  # an address or a version
_AS_ASCII = {0x2212: ord("-")} | {ord(char) + 0xFEE0: ord(char) for char in "+,-.0123456789"}
"""The minus sign, and the full-width forms. NFKC would also make a square's exponent a digit."""
_ACTIVE = re.compile(r"[=+\-@#\s]|totals?$", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Text stays text, for a spreadsheet and for `CsvFile`. None leaves a cell empty."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows(map(_marked, row) for row in rows)


def unmarked(cell: str) -> str:
    return cell.removeprefix("'") if _needs_mark(cell) else cell


def _marked(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _needs_mark(cell) else cell


def _as_ascii(cell: str) -> str:
    return cell if cell.isascii() else cell.translate(_AS_ASCII)


def _needs_mark(text: str) -> bool:
    bare = _as_ascii(text.lstrip("'"))
    numeric = _NUMBER.fullmatch(bare.strip()) or _LOCAL_NUMBER.fullmatch(bare.strip())
    return bool(_ACTIVE.match(bare) or (numeric and not _DOTTED_TEXT.fullmatch(bare)))


class CsvFile:
    """A file with a header that holds the `required` columns, in any case; or with no header.

    There is at least one row, and every row is as wide as the header, or the first row.
    """

    def __init__(self, path: Path, required: Sequence[str] = ()) -> None:
        self.path = path
        self.columns: list[str] = []
        text = read_text(path, FILE_BYTES_MAX)
        if not text.strip():
            raise InputError(f"{path}: the file is empty; add its rows")
        if required:
            delimiter, self.rows = self._below_header(text, required)
        else:
            delimiter = next((mark for mark in _DELIMITERS if mark in text), ",")
            self.rows = list(self._split(_SEPARATOR_HINT.sub("", text), delimiter))
        self.rows = [row for row in self.rows if not row.cells[0].startswith("# ")]
        if not self.rows:
            raise InputError(f"{path}: there are no rows of data; add some")
        self._make_rectangular()
        if self.rows[-1].cells[0].lower() in ("total", "totals"):
            raise self.error(self.rows[-1].line, "this looks like a row of totals; remove it")
        self._decimal_comma = delimiter != "," and self._holds(_DECIMAL_COMMA)
        self._dots_may_group = self._decimal_comma or (
            delimiter == ";" and not self._holds(_DECIMAL_POINT)
        )

    def column(self, name: str) -> int:
        return [column.lower() for column in self.columns].index(name)

    def value(self, row: Row, column: int) -> int | float | str:
        """A cell as a number if it reads as one, or else as text."""
        cell = row.cells[column]
        if cell.startswith("'"):
            return unmarked(cell)
        plain = _as_ascii(cell)
        digits = plain.replace(",", ".") if self._decimal_comma else plain
        if _NUMBER.fullmatch(digits):
            ambiguous = self._dots_may_group and _DOTTED_THOUSANDS.fullmatch(plain)
            if not ambiguous:
                number = float(digits)
                if digits.lstrip("+-").isdigit():
                    return int(digits) if len(digits) < 19 else cell  # too long for a count
                return number if math.isfinite(number) else cell
        elif not _LOCAL_NUMBER.fullmatch(plain) or _DOTTED_TEXT.fullmatch(plain):
            return cell
        cause = f"{quote(cell)} could be read in two ways; write numbers like 1234 or 1234.5"
        raise self.error(row.line, cause, column)

    def number(self, row: Row, column: int) -> int | float | None:
        """A cell that must be a number, or None for a gap."""
        value = self.value(row, column)
        if not isinstance(value, str):
            return value
        if value.lower() in _GAPS:
            return None
        fix = "write digits only, with no unit"
        if not self.columns:
            fix = "this file takes only numbers between commas, with no header or names"
        raise self.error(row.line, f"{quote(value)} is not a number; {fix}", column)

    def error(self, line: int, cause: str, column: int | None = None) -> InputError:
        place = f"line {line}"
        if column is not None:
            name = self.columns[column] if column < len(self.columns) else ""
            place += f", column {quote(name) if name else column + 1}"
        return InputError(f"{self.path}: {place}: {cause}")

    def _holds(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.fullmatch(_as_ascii(cell)) for row in self.rows for cell in row.cells)

    def _split(self, text: str, delimiter: str) -> Iterator[Row]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if len(cells) > 1 or (any(cells) and not cells[0].startswith("#")):
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"not valid CSV: {error}; check the quotes") from None

    def _below_header(self, text: str, required: Sequence[str]) -> tuple[str, list[Row]]:
        """Find the header, and with it the delimiter, which is the one that reveals it."""
        top = list(islice(io.StringIO(text, newline=""), TITLE_ROWS_MAX + 1))
        for index, line in enumerate(top):
            for delimiter in reversed(_DELIMITERS):
                names = {cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)}
                if names.issuperset(required):
                    below = "\n" * index + text[sum(map(len, top[:index])) :]
                    header, *rows = self._split(below, delimiter)
                    self._name_columns(header)
                    return delimiter, [row for row in rows if any(row.cells)]
        raise self.error(
            1,
            f"expected a header with {', '.join(required)}, separated by commas, "
            f"within {TITLE_ROWS_MAX + 1} lines, but found {quote(top[0].strip())}",
        )

    def _name_columns(self, header: Row) -> None:
        self.columns = list(map(unmarked, header.cells))
        while not self.columns[-1]:
            self.columns.pop()
        uses = Counter(name.lower() for name in self.columns)
        for column, name in enumerate(self.columns):
            if not name:
                raise self.error(header.line, "it has no name; name it, or remove it", column)
            if uses[name.lower()] > 1:
                raise self.error(header.line, "two columns have this name; rename one", column)

    def _make_rectangular(self) -> None:
        width = len(self.columns or self.rows[0].cells)
        for row in self.rows:
            if len(row.cells) < width or any(row.cells[width:]):
                raise self.error(
                    row.line,
                    f"expected {width} cells, found {len(row.cells)}; "
                    "give every column a cell, and quote any text that holds the separator",
                )
            del row.cells[width:]
            if self.columns and row.cells == self.columns:
                raise self.error(row.line, "the header appears again; remove this line")
