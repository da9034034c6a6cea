"""A delimited file as a table of records (Couch and Sun, section 8.2).

Rendering gives back every byte that no edit asked to change. An edit that fails changes nothing.
"""

import re
from functools import cached_property, lru_cache

from overlay.core.wording import quote
from overlay.policy.dialects.dialect import matches
from overlay.policy.editing.placing import (
    BLANKS,
    SCRIPT_MARK,
    line_ending,
    place,
    split_lines,
    without_ending,
)
from overlay.policy.editing.sections import parse
from overlay.policy.model import Columns, Fields, Layout, RecordEdit
from overlay.policy.system import Failure

SCANS_MAX = 16
"""Selections that only search the lines' text. With more, or a vague one, an index is quicker."""

_WORD = re.compile(r"[^ \t]+")
_JOINT = re.compile(r"\\[ \t]*\r?\n")
_Index = dict[tuple[str, ...], list[int]]


def split(columns: Columns, line: str) -> list[str]:
    """The values of a line's fields. A comment or a blank line has none."""
    start, comment = line.lstrip(BLANKS), columns.comment
    if not start or (comment and start.startswith(comment)):
        return []
    if columns.separator:
        return list(map(_unquote, _field_pattern(columns.separator).findall(line)))
    words = _WORD.findall(line)
    if comment and comment in line:
        return words[: next((n for n, word in enumerate(words) if word.startswith(comment)), None)]
    return words


def values_of(columns: Columns, line: str) -> list[str]:
    """As `split`, for a line that has its ending, and maybe lines that continue it."""
    line = without_ending(line)
    return split(columns, _joined(line) if "\n" in line else line)


def is_field(columns: Columns, value: str) -> bool:
    """Whether the text reads back as one field with just that value."""
    return split(columns, f"x{columns.separator or ' '}{value}") == ["x", value]


def selects(selection: Fields, values: list[str]) -> bool:
    return all(values[field : field + 1] == [value] for field, value in selection)


def disagree(first: Fields, second: Fields) -> bool:
    """Whether they give some field different values."""
    values = dict(first)
    return any(values.get(field, value) != value for field, value in second)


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


class Records:
    """A line is known by its number, so a removed one stays as "", and new ones follow the old.

    They take their places only in `render`. A line is split only when it may be selected.
    """

    def __init__(self, text: str, columns: Columns) -> None:
        self._columns = columns
        self._newline = line_ending(text)
        # Neither a script nor a line that a backslash continues may be broken into.
        is_ordered = text.startswith(SCRIPT_MARK) or f"\\{self._newline}" in text
        self._may_sort = not is_ordered
        self._sorting: set[int] = set()
        self._text = text
        self._lines = split_lines(text, columns.dialect.continues if columns.dialect else "")
        self._heeds_backslashes = not columns.separator and "\\" in text
        self._head = ""
        """The header, with all that is above it."""
        if columns.header:
            end = next((n for n, line in enumerate(self._lines, 1) if self._values(line)), 0)
            self._head, self._lines = "".join(self._lines[:end]), self._lines[end:]
        self._old_count = len(self._lines)
        self._scans = 0
        self._indexes: dict[tuple[int, ...], _Index] = {}
        """By the fields that select. A line stays listed under values that it no longer has."""

    def render(self) -> str:
        lines = list(filter(None, self._lines[: self._old_count]))
        new = list(enumerate(self._lines[self._old_count :], self._old_count))
        merged = [line for n, line in new if line and n in self._sorting]
        appended = [line for n, line in new if line and n not in self._sorting]
        place(lines, len(lines), merged, appended, self._rank)
        *above, last = [self._head, *lines]
        ended = [line if not line or line[-1] == "\n" else line + self._newline for line in above]
        return "".join([*ended, last])

    def apply(self, edit: RecordEdit) -> bool:
        """Make the assertion true, and say whether that took a change."""
        if edit.line and edit.line.endswith("\\") and not self._columns.separator:
            raise Failure("its last backslash could take in the next line; write it as one line")
        numbers = self._select(edit.selection)
        if self._heeds_backslashes and any(
            self._dangles(n) or self._dangles(n - 1) for n in numbers
        ):
            raise Failure(
                "a backslash may join the record to another line; "
                'if it does, set format = "continued"'
            )
        if not numbers and not edit.removes:
            self._add(edit)
            return True
        lines = dict.fromkeys(numbers, "")
        for number in numbers if edit.make else numbers[:1] if edit.line else ():
            text = without_ending(old := self._lines[number])
            lines[number] = (edit.line or self._made(text, edit.make)) + old[len(text) :]
        changes = [(number, line) for number, line in lines.items() if line != self._lines[number]]
        for number, line in changes:
            self._lines[number] = line
            self._index(number)
        return bool(changes)

    def _select(self, selection: Fields) -> list[int]:
        candidates = self._candidates(selection)
        return [n for n in candidates if selects(selection, self._values(self._lines[n]))]

    def _candidates(self, selection: Fields) -> list[int]:
        """In order, the lines that are selected, and maybe others."""
        fields, values = zip(*selection, strict=True)
        if self._scans < SCANS_MAX and fields not in self._indexes:
            self._scans += 1
            clue = max('"'.join(values).split('"'), key=len)  # the file may double a quote
            found = [number for number, line in enumerate(self._lines) if clue in line]
            if len(found) <= len(self._lines) // SCANS_MAX + 1:
                return found
        if fields not in self._indexes:
            index = self._indexes[fields] = {}
            for number, line in enumerate(self._lines):
                index.setdefault(_project(self._values(line), fields), []).append(number)
        return sorted(set(self._indexes[fields].get(values, ())))

    def _index(self, number: int) -> None:
        if values := self._values(self._lines[number]):
            for fields, index in self._indexes.items():
                index.setdefault(_project(values, fields), []).append(number)

    def _add(self, edit: RecordEdit) -> None:
        values = new_record(edit)
        if values is None:
            raise Failure("no record is selected, and `make` does not give all fields of a new one")
        if self._columns.header and not self._head:
            raise Failure("the file has no header line")
        if self._obstacle:
            raise Failure(self._obstacle)
        if edit.position == "sorted" and self._may_sort:
            self._sorting.add(len(self._lines))
        text = edit.line or (self._columns.separator or " ").join(values)
        self._lines.append(text + self._newline)
        self._index(len(self._lines) - 1)

    @cached_property
    def _obstacle(self) -> str:
        """Why a line at the end would not be read as a record of its own."""
        if self._heeds_backslashes and self._dangles(self._old_count - 1):
            return "its last line ends in a backslash, which could take in a new one"
        if not (dialect := self._columns.dialect):
            return ""
        lines = [bare for line in self._text.split("\n") if (bare := line.strip())]
        lines = [line for line in lines if not line.startswith(dialect.comments)]
        if lines and matches(dialect.final, lines[-1]):
            return f"nothing after its last line, {quote(lines[-1])}, is read; assert the `content`"
        try:
            may_have_sections = dialect.opens or dialect.statement
            layout = Layout(dialect, dialect.separator)
            if may_have_sections and parse(self._text, layout, is_strict=False).sections:
                return "it has sections, of which a record knows nothing; assert a `key`"
        except Failure as failure:
            return str(failure)
        return ""

    def _dangles(self, number: int) -> bool:
        return number >= 0 and without_ending(self._lines[number]).endswith("\\")

    def _made(self, text: str, make: Fields) -> str:
        values, separator = self._values(text), self._columns.separator
        pattern, group = (_field_pattern(separator), 1) if separator else (_WORD, 0)
        spans = [match.span(group) for match in pattern.finditer(_joined(text))][: len(values)]
        pieces, done = [], 0
        for field, value in make:
            if field > len(values):
                raise Failure(f"a selected record has no field {field}, so none can follow it")
            if values[field : field + 1] != [value]:
                start, end = spans[field] if field < len(spans) else (spans[-1][1],) * 2
                pieces += [text[done:start], "" if field < len(spans) else separator or " ", value]
                done, values[field : field + 1] = end, [value]
        text = "".join(pieces) + text[done:]
        if self._values(text) != values:
            raise Failure("the new value would change how the record's other fields are read")
        return text

    def _values(self, line: str) -> list[str]:
        return values_of(self._columns, line)

    def _rank(self, line: str) -> list[str]:
        """A path in the second field leads, so that a mount follows the one that holds it.

        An indented line has no rank, as it often goes on from the one above it.
        """
        values = [] if line[0] in BLANKS else self._values(line)
        path = "".join(values[1:2])
        return values and [path if path.startswith("/") else "", *values]


def _joined(text: str) -> str:
    """With blanks for each continuation, so that all else stays where it is."""
    return _JOINT.sub(lambda joint: " " * len(joint[0]), text)


def _project(values: list[str], fields: tuple[int, ...]) -> tuple[str, ...]:
    return tuple([values[field] for field in fields]) if fields[-1] < len(values) else ()


@lru_cache(maxsize=16)
def _field_pattern(separator: str) -> re.Pattern[str]:
    mark = re.escape(separator)
    bare = rf"(?: ++|[^ {mark}])*?"  # a run of spaces is one step, or a long one is quadratic
    return re.compile(rf'(?:^|(?<={mark})) *+("(?:[^"]|"")*+"|{bare}) *+(?:{mark}|\Z)')


def _unquote(field: str) -> str:
    quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"') if quoted else field
