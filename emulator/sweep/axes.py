"""What a sweep varies: keys with their values, and the cells of the grid that they span.

A value is kept as it would follow `--set KEY=`, so that a cell means just what that flag means.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple, Self

from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.files.config import parse_value

CELLS_MAX = 10_000
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|.""", re.DOTALL)


class Axis(NamedTuple):
    key: str
    texts: tuple[str, ...]

    @classmethod
    def parse(cls, option: str) -> Self:
        """Read `KEY=A,B,C`, or `KEY=` and a TOML array."""
        key, _, text = option.partition("=")
        if not key.strip() or not text.strip():
            raise InputError(f"--vary {quote(option)}: write KEY=A,B,C, as in nodes.count=100,200")
        if isinstance(array := parse_value(text), list):
            return cls.of(key.strip(), array)
        return cls(key.strip(), tuple(_between_commas(text)))

    @classmethod
    def of(cls, key: str, values: Iterable[object]) -> Self:
        return cls(key, tuple(as_toml(key, value) for value in values))

    @property
    def option(self) -> str:
        """What `parse` reads as this axis."""
        return f"{self.key}=[{', '.join(as_toml(self.key, value) for value in self.values)}]"

    @property
    def values(self) -> list[object]:
        return list(map(parse_value, self.texts))


class Cell(NamedTuple):
    """One value from each axis."""

    assignments: tuple[tuple[str, str], ...]

    @property
    def overrides(self) -> tuple[str, ...]:
        return tuple(f"{key}={text}" for key, text in self.assignments)

    @property
    def settings(self) -> dict[str, object]:
        return {key: parse_value(text) for key, text in self.assignments}

    def __str__(self) -> str:
        return ", ".join(f"{key}={label(value)}" for key, value in self.settings.items())


def cells(axes: Sequence[Axis]) -> list[Cell]:
    """The whole grid, with the last axis changing fastest."""
    for axis in axes:
        _check(axis, axes)
    if (count := prod(len(axis.texts) for axis in axes)) > CELLS_MAX:
        raise InputError(f"--vary: {count:,} cells, and the limit is {CELLS_MAX:,}; vary less")
    choices = [[(axis.key, text) for text in axis.texts] for axis in axes]
    return list(map(Cell, product(*choices)))


def label(value: object) -> str:
    """A value for people to read: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def as_toml(key: str, value: object) -> str:
    import tomlkit  # slow to import

    holder = tomlkit.array()  # within an array, tables are written inline
    try:
        holder.append(value)
    except (TypeError, ValueError):
        fix = "give a number, text, a list or a dict"
        raise InputError(f"{key}: TOML cannot hold {quote(value)}; {fix}") from None
    return holder.as_string()[1:-1]


def _check(axis: Axis, axes: Sequence[Axis]) -> None:
    place = f"--vary {axis.key}"
    if axis.key == "seed":
        raise InputError(f"{place}: use --seeds N, and --set seed=N for the first of them")
    if sum(other.key == axis.key for other in axes) > 1:
        raise InputError(f"{place}: given twice; list all its values in one --vary")
    if not axis.texts or not all(axis.texts):
        raise InputError(f"{place}: a value is missing; write KEY=A,B,C")
    seen = set()
    for text in map(label, axis.values):
        if text in seen:
            raise InputError(f"{place}: {quote(text)} is listed twice; to repeat runs, use --seeds")
        seen.add(text)


def _between_commas(text: str) -> Iterator[str]:
    """Commas inside quotes or brackets belong to their value."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "," and depth <= 0:
            yield text[start : token.start()].strip()
            start = token.end()
    yield text[start:].strip()
