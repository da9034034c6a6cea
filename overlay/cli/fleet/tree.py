"""`overlay tree`: who reports to whom."""

from collections.abc import Iterator
from typing import Any

import click

from overlay.cli.common import Output, client_command, hosts
from overlay.client import Client


@click.command()
@click.option("--depth", type=click.IntRange(min=0), metavar="N", help="Draw N levels of children.")
@client_command
def command(client: Client, depth: int | None) -> Output:
    """Draw the aggregation tree. A host appears once for each zone that it leads."""
    outline = client.call("GET", "tree")
    return Output(outline, (line for root in outline["branches"] for line in _draw(root, depth)))


def _draw(branch: Any, levels: int | None) -> Iterator[str]:
    children = branch["children"]
    label = f"zone {branch['zone']}" if branch["zone"].startswith("/") else branch["zone"]
    zone = f"  ({label}, {hosts(branch['hosts'])})"
    yield branch["name"] + (zone if children or branch["hosts"] != 1 else "")
    if levels == 0:
        return
    for child in children:
        twig, indent = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
        first, *rest = _draw(child, levels and levels - 1)
        yield twig + first
        yield from (indent + line for line in rest)
