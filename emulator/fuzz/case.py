"""A case is a scenario as plain data. It always runs from its own text, so that text replays it."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from emulator.scenario import Scenario, load

Case = dict[str, Any]
Table = dict[str, Any]


def naming(numbers: Iterable[int]) -> str:
    """The expression that selects the hosts with these numbers."""
    return f"name in ({', '.join(repr(f'node-{number}') for number in sorted(numbers))})"


def to_toml(case: Case) -> str:
    """A table for each section and each event, with all that is deeper written inline."""
    filled = {key: value for key, value in case.items() if value not in ({}, [])}
    return tomlkit.dumps({key: _section(value) for key, value in filled.items()})


def to_scenario(case: Case) -> Scenario:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "case.toml"
        path.write_text(to_toml(case), "utf-8")
        return load(path)


def _section(value: object) -> object:
    if isinstance(value, list):
        return list(map(_section, value))
    return {key: _inline(each) for key, each in value.items()} if isinstance(value, dict) else value


def _inline(value: object) -> object:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
