"""The one CSV reader: rows of trimmed cells, and errors that name the line and the column.

Cells are separated by commas, semicolons or tabs. Titles above the header, blank rows and `# `
comments are skipped. A number that could be read in two ways is refused, never guessed.

As in a spreadsheet, an apostrophe keeps a cell as text that would otherwise be taken for a formula,
a number or a comment. `write_csv` adds it, and the reader takes it off.

Rows are made as they are asked for, so reading takes little more memory than what is kept of them.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from overlay.core.errors import InputError
from overlay.core.wording import printable, quote
from overlay.files.textfile import MEBIBYTE, read_text

FILE_BYTES_MAX = 64 * MEBIBYTE
LINES_MAX = COLUMNS_MAX = 2_000_000
CELLS_MAX = 20_000_000
TITLE_ROWS_MAX = 20
REMEMBERED_MAX = 65_536
"""Cells whose values are kept. Most cells repeat, and are then read once and held once."""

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
    return cell[1:] if cell.startswith("'") and _needs_mark(cell) else cell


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
        self._data = read_text(path, FILE_BYTES_MAX).encode()
        self._title_rows = 0
        self._values: dict[str, int | float | str] = {}
        self._check_size()
        if required:
            self._find_header(required)
        else:
            self._delimiter = next((x for x in _DELIMITERS if x.encode() in self._data), ",")
        if (first := next(self._body(), None)) is None:
            raise InputError(f"{path}: there are no rows of data; add some")
        self._width = len(self.columns or first.cells)

    def rows(self) -> Iterator[Row]:
        for row, following in pairwise(chain(self._body(), [None])):
            assert row
            line, cells = row
            if len(cells) < self._width or any(cells[self._width :]):
                raise self.error(
                    line,
                    f"expected {self._width} cells, found {len(cells)}; "
                    "give every column a cell, and quote any text that holds the separator",
                )
            del cells[self._width :]
            if cells == self.columns:
                raise self.error(line, "the header appears again; remove this line")
            if not following and cells[0].lower() in ("total", "totals"):
                raise self.error(line, "this looks like a row of totals; remove it")
            yield row

    def column(self, name: str) -> int:
        return [column.lower() for column in self.columns].index(name)

    def value(self, row: Row, column: int) -> int | float | str:
        """A cell as a number if it reads as one, or else as text."""
        cell = row.cells[column]
        if (value := self._values.get(cell)) is None:
            if (value := self._read(cell)) is None:
                cause = "could be read in two ways; write numbers like 1234 or 1234.5"
                raise self.error(row.line, f"{quote(cell)} {cause}", column)
            if len(self._values) < REMEMBERED_MAX:
                self._values[cell] = value
        return value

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

    def _read(self, cell: str) -> int | float | str | None:
        """None if it could be read in two ways."""
        if cell.startswith("'"):
            return unmarked(cell)
        plain = _as_ascii(cell)
        digits = plain.replace(",", ".") if "," in plain and self._decimal_comma else plain
        if not _NUMBER.fullmatch(digits):
            is_text = not _LOCAL_NUMBER.fullmatch(plain) or _DOTTED_TEXT.fullmatch(plain)
            return cell if is_text else None
        if digits.lstrip("+-").isdigit():
            return int(digits) if len(digits) < 19 else cell  # too long for a count
        if self._delimiter != "," and _DOTTED_THOUSANDS.fullmatch(plain) and self._dots_may_group:
            return None
        return number if math.isfinite(number := float(digits)) else cell

    @cached_property
    def _decimal_comma(self) -> bool:
        return self._delimiter != "," and self._holds(_DECIMAL_COMMA)

    @cached_property
    def _dots_may_group(self) -> bool:
        return self._decimal_comma or (self._delimiter == ";" and not self._holds(_DECIMAL_POINT))

    def _holds(self, pattern: re.Pattern[str]) -> bool:
        cells = chain.from_iterable(row.cells for row in self._body())
        return any(map(pattern.fullmatch, map(_as_ascii, cells)))

    def _check_size(self) -> None:
        """Counts line ends and separators, as that is quick."""
        if not self._data.strip():
            raise InputError(f"{self.path}: the file is empty; add its rows")
        lines = max(map(self._data.count, b"\r\n"))
        if lines > LINES_MAX:
            raise InputError(f"{self.path}: more than {LINES_MAX:,} lines; keep a part of them")
        if lines + max(map(self._data.count, _DELIMITERS.encode())) > CELLS_MAX:
            raise InputError(f"{self.path}: more than {CELLS_MAX:,} cells; keep a part of them")

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8", newline="")

    def _split(self) -> Iterator[Row]:
        """From the header on. Text is composed, as it is when typed; macOS may save it apart."""
        below = islice(self._lines(), self._title_rows, None)
        lines = chain([_SEPARATOR_HINT.sub("", next(below))], below)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        trim = str.strip if self._data.isascii() else lambda cell: normalize("NFC", cell.strip())
        line = first_line = self._title_rows + 1
        try:
            for cells in reader:
                if len(cells) > COLUMNS_MAX:
                    raise self.error(line, f"more than {COLUMNS_MAX:,} cells; keep a part of them")
                cells = list(map(trim, cells))
                if len(cells) > 1 or (any(cells) and not cells[0].startswith("#")):
                    yield Row(line, cells)
                line = first_line + reader.line_num
        except csv.Error as error:
            cause = f"not valid CSV: {printable(str(error))}; check the quotes"
            raise self.error(line, cause) from None

    def _body(self) -> Iterator[Row]:
        """With no header, a row of empty cells counts: it is a row of gaps."""
        rows = self._split()
        if self.columns:
            rows = (row for row in islice(rows, 1, None) if any(row.cells))
        return (row for row in rows if not row.cells[0].startswith("# "))

    def _find_header(self, required: Sequence[str]) -> None:
        """The delimiter is the one that reveals it."""
        top = list(islice(self._lines(), TITLE_ROWS_MAX + 1))
        for index, line in enumerate(top):
            for delimiter in reversed(_DELIMITERS):
                cells = line.lower().split(delimiter, COLUMNS_MAX)
                if set(required).difference(cell.strip().strip('"').strip() for cell in cells):
                    continue
                self._title_rows, self._delimiter = index, delimiter
                header = next(self._split(), None)  # its quotes may join what was split above
                if header and not set(required).difference(map(str.lower, header.cells)):
                    self._name_columns(header)
                    return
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
