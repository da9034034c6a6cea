"""Reads hosts from a CSV file: a `name` column, then one column an attribute.

A name with a range, such as `node[001-064]`, stands for that many hosts alike.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from overlay.core.attributes import NAME_BYTES_MAX, Value, check_size
from overlay.core.errors import InputError
from overlay.core.wording import lookalikes, quote
from overlay.files.csvfile import CsvFile, Row, unmarked
from overlay.files.hostranges import expand

RANGED_HOSTS_MAX = 1_000_000
"""That the ranges of one file give together."""

_DRESSED_NUMBER = re.compile(r"\([\d.,]+\)|[\d.,]+(-|\s?%|\s[A-Za-z]{1,4})")  # (5), 5-, 5%, 5 GB


@dataclass(frozen=True)
class Inventory:
    """Hosts in file order: each name's attributes, without `name` and without empty cells.

    The hosts of one range share one dict, so copy it before a change.
    """

    hosts: dict[str, dict[str, Value]]
    columns: list[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        file = CsvFile(path, ["name"])
        name_column = file.column("name")
        columns = [column.lower() for column in file.columns]
        hosts: dict[str, dict[str, Value]] = {}
        ranged = 0
        for row in file.rows():
            attributes = {
                columns[column]: file.value(row, column)
                for column, cell in enumerate(row.cells)
                if cell and column != name_column
            }
            names = _host_names(file, row, name_column)
            ranged += len(names) if len(names) > 1 else 0
            if ranged > RANGED_HOSTS_MAX:
                cause = f"the ranges give more than the limit of {RANGED_HOSTS_MAX:,} hosts"
                raise file.error(row.line, cause)
            for name in names:
                if name in hosts:
                    cause = f"{quote(name)} appears twice; give each host one row and its own name"
                    raise file.error(row.line, cause)
                hosts[name] = attributes
            try:
                check_size(attributes | {"name": max(names, key=len)})
            except InputError as error:
                raise file.error(row.line, f"{error}; remove some columns") from None
        return cls(hosts, columns)

    def warnings(self) -> Iterator[str]:
        """Text among numbers is valid, but is more often a unit or a spreadsheet's error."""
        for column in self.columns:
            values = [host[column] for host in self.hosts.values() if column in host]
            texts = [value for value in values if isinstance(value, str)]
            if alike := lookalikes(dict.fromkeys(texts)):
                yield f"column {quote(column)}: {alike}"
            dressed = all(map(_DRESSED_NUMBER.fullmatch, dict.fromkeys(texts)))
            if texts and (dressed or len(texts) <= len(values) / 2):
                name = next(name for name, it in self.hosts.items() if it.get(column) == texts[0])
                yield (
                    f"column {quote(column)} holds numbers, but {quote(name)} has the text "
                    f"{quote(texts[0])}, which no comparison with a number will match"
                )


def host_name(file: CsvFile, row: Row, column: int) -> str:
    return _checked(unmarked(row.cells[column]), file, row, column)


def _host_names(file: CsvFile, row: Row, column: int) -> list[str]:
    try:
        names = expand(unmarked(row.cells[column]), RANGED_HOSTS_MAX)
    except ValueError as error:
        raise file.error(row.line, str(error), column) from None
    return [_checked(name, file, row, column) for name in names]


def _checked(name: str, file: CsvFile, row: Row, column: int) -> str:
    if not name:
        raise file.error(row.line, "empty; every row needs a name", column)
    if len(name.encode()) > NAME_BYTES_MAX:
        raise file.error(row.line, f"longer than {NAME_BYTES_MAX} bytes; shorten it", column)
    return name
