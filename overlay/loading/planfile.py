"""Reads a tree from a CSV file of `name,parent`, in which the root's parent is empty."""

from pathlib import Path

from overlay.core.wording import quote, suggest
from overlay.files.csvfile import CsvFile, unmarked
from overlay.tree.plan import Plan

CYCLE_SHOWN_MAX = 6


def read_plan(path: Path) -> Plan:
    file = CsvFile(path, ["name", "parent"])
    name_column, parent_column = file.column("name"), file.column("parent")
    parents: dict[str, str] = {}
    lines: dict[str, int] = {}
    for line, cells in file.rows():
        name = unmarked(cells[name_column])
        if not name:
            raise file.error(line, "the name is missing; write it, or remove the row", name_column)
        if not name.isprintable():
            cause = f"{quote(name)} has a control character, which no host's name has; remove it"
            raise file.error(line, cause, name_column)
        if name in lines:
            cause = f"{quote(name)} is on line {lines[name]} already; give each host one parent"
            raise file.error(line, cause)
        parents[name], lines[name] = unmarked(cells[parent_column]), line

    roots = [name for name, parent in parents.items() if not parent]
    for name, parent in parents.items():
        if parent and parent not in parents:
            fix = "give it a row, and leave the root's parent empty"
            if roots:
                fix = f"give it a row, or {suggest(parent, parents)}"
            raise file.error(lines[name], f"{quote(parent)} is not listed; {fix}", parent_column)
    if len(roots) > 1:
        first, second = roots[:2]
        raise file.error(
            lines[second],
            f"{quote(second)} has no parent, and nor has {quote(first)} on line {lines[first]}; "
            "a tree has one root, so give one of them a parent",
        )
    if cycle := _find_cycle(parents):
        steps = [*map(quote, cycle[:CYCLE_SHOWN_MAX]), *["..."] * (len(cycle) > CYCLE_SHOWN_MAX)]
        raise file.error(
            lines[cycle[0]],
            f"the parents go round in a cycle, {' -> '.join(steps)} -> {quote(cycle[0])}; "
            "make each host lead up to the root, whose parent is empty",
        )
    del parents[roots[0]]
    return Plan(roots[0], parents)


def _find_cycle(parents: dict[str, str]) -> list[str]:
    rooted = {""}
    for name in parents:
        path: dict[str, int] = {}
        while name not in rooted:
            if name in path:
                return list(path)[path[name] :]
            path[name] = len(path)
            name = parents[name]
        rooted.update(path)
    return []
