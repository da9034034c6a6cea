"""A delimited file as a table of records (Couch and Sun, section 8.2).

Rendering gives back every byte that no edit asked to change. An edit that fails changes nothing.
"""

import re
from contextlib import suppress
from functools import lru_cache

from overlay.policy.model import Columns, Fields, RecordEdit
from overlay.policy.placing import BLANKS, line_ending, place, split_lines
from overlay.policy.system import Failure

_WORD = re.compile(r"[^ \t]+")
_Index = dict[tuple[str, ...], list["_Row"]]


def split(columns: Columns, line: str) -> list[str]:
    """The values of a line's fields. A comment or a blank line has none."""
    values = [match[1 if columns.separator else 0] for match in _matches(columns, line)]
    return list(map(_unquote, values)) if columns.separator else values


def is_field(columns: Columns, value: str) -> bool:
    """Whether the text reads back as one field with just that value."""
    return split(columns, f"x{columns.separator or ' '}{value}") == ["x", value]


def selects(selection: Fields, values: list[str]) -> bool:
    return all(values[field : field + 1] == [value] for field, value in selection)


def new_record(edit: RecordEdit) -> list[str] | None:
    """The fields of the record that an edit adds when it selects none, if it gives them all."""
    if edit.line is not None:
        return split(edit.syntax, edit.line)
    given = dict(edit.selection + edit.make)
    if not edit.make or len(given) <= max(given) or len(given) < edit.width:
        return None
    if edit.syntax.separator and not edit.width:
        return None  # a short line in a file such as passwd would be a broken one
    return [given[field] for field in range(len(given))]


class _Row:
    __slots__ = ("ending", "text", "values")

    def __init__(self, text: str, ending: str, values: list[str]) -> None:
        self.text, self.ending, self.values = text, ending, values


class Records:
    def __init__(self, text: str, columns: Columns) -> None:
        self._columns = columns
        self._newline = line_ending(text)
        self._rows = [_Row(line, end, split(columns, line)) for line, end in split_lines(text)]
        self._indexes: dict[tuple[int, ...], _Index] = {}
        self._ascending = 0
        """So many rows at the end are known to be in order, which spares each new one a scan."""
        if columns.header and (header := next((r for r in self._rows if r.values), None)):
            header.values = []

    def render(self) -> str:
        return "".join([row.text + row.ending for row in self._rows])

    def apply(self, edit: RecordEdit) -> bool:
        """Make the assertion true, and say whether that took a change."""
        rows = self._select(edit.selection)
        if not rows and not edit.removes:
            self._add(edit)
            return True
        texts: list[str | None] = [None] * len(rows)
        if edit.line is not None:
            if len(rows) > 1:
                rows.sort(key=self._rows.index)
            texts[0] = edit.line
        elif edit.make:
            texts = [self._made(row, edit.make) for row in rows]
        changes = [(row, text) for row, text in zip(rows, texts, strict=True) if row.text != text]
        for row, text in changes:
            self._rewrite(row, text)
        return bool(changes)

    def _select(self, selection: Fields) -> list[_Row]:
        fields, values = zip(*selection, strict=True)
        if fields not in self._indexes:
            index = self._indexes[fields] = {}
            for row in self._rows:
                index.setdefault(_project(row, fields), []).append(row)
        return list(self._indexes[fields].get(values, ()))

    def _add(self, edit: RecordEdit) -> None:
        values = new_record(edit)
        if values is None:
            raise Failure("no record is selected, and `make` does not give all fields of a new one")
        if self._columns.header and not any(split(self._columns, row.text) for row in self._rows):
            raise Failure("the file has no header line")
        row = _Row(
            edit.line or (self._columns.separator or " ").join(values), self._newline, values
        )
        at = len(self._rows)
        if not self._columns.adds_at_end:
            at = place(self._rows, at, _rank(row), _rank, self._ascending)
            self._ascending = max(self._ascending, len(self._rows) - at) + 1
        if at and not self._rows[at - 1].ending:
            self._rows[at - 1].ending = self._newline
        self._rows.insert(at, row)
        self._index(row)

    def _rewrite(self, row: _Row, text: str | None) -> None:
        with suppress(ValueError):  # a row above the known order leaves it whole
            at = self._rows.index(row, len(self._rows) - self._ascending)
            self._ascending = len(self._rows) - at - 1
        for fields, index in self._indexes.items():
            index[_project(row, fields)].remove(row)
        if text is None:
            self._rows.remove(row)
        else:
            row.text, row.values = text, split(self._columns, text)
            self._index(row)

    def _index(self, row: _Row) -> None:
        for fields, index in self._indexes.items():
            index.setdefault(_project(row, fields), []).append(row)

    def _made(self, row: _Row, make: Fields) -> str:
        text, wanted, separator = row.text, list(row.values), self._columns.separator
        for field, value in make:
            if wanted[field : field + 1] == [value]:
                continue
            if field > len(wanted):
                raise Failure(f"a selected record has no field {field}, so none can follow it")
            spans = [match.span(1 if separator else 0) for match in _matches(self._columns, text)]
            if field < len(spans):
                text = text[: spans[field][0]] + value + text[spans[field][1] :]
            else:
                text = text[: spans[-1][1]] + (separator or " ") + value + text[spans[-1][1] :]
            wanted[field : field + 1] = [value]
        if text != row.text and split(self._columns, text) != wanted:
            raise Failure("the new value would change how the record's other fields are read")
        return text


def _rank(row: _Row) -> list[str]:
    """A path in the second field leads, so that in fstab a mount follows the one that holds it."""
    path = "".join(row.values[1:2])
    return row.values and [path if path.startswith("/") else "", *row.values]


def _project(row: _Row, fields: tuple[int, ...]) -> tuple[str, ...]:
    return tuple([row.values[field] for field in fields]) if fields[-1] < len(row.values) else ()


def _matches(columns: Columns, line: str) -> list[re.Match[str]]:
    start = line.lstrip(BLANKS)
    if not start or (columns.comment and start.startswith(columns.comment)):
        return []
    if columns.separator:
        return list(_field_pattern(columns.separator).finditer(line))
    words = list(_WORD.finditer(line))
    if columns.comment and columns.comment in line:
        remarks = (n for n, word in enumerate(words) if word[0].startswith(columns.comment))
        return words[: next(remarks, None)]
    return words


@lru_cache(maxsize=16)
def _field_pattern(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    bare = rf"(?: ++|[^ {mark}])*?"  # a run of spaces is one step, or a long one is quadratic
    return re.compile(rf'(?:^|(?<={mark})) *+("(?:[^"]|"")*+"|{bare}) *+(?:{mark}|\Z)')


def _unquote(field: str) -> str:
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"') if quoted else field
