"""`overlay watch`: follow a value."""

from collections.abc import Iterator
from itertools import islice

import click

from overlay.cli.common import Output, client_command
from overlay.cli.store.namespace import namespace_option
from overlay.client import Client

NO_VALUE = "(no value)"


@click.command()
@click.argument("key")
@namespace_option
@click.option(
    "--count", type=click.IntRange(1, 2**31), help="Stop after this many lines, the first included."
)
@client_command
def command(client: Client, key: str, namespace: str | None, count: int | None) -> Iterator[Output]:
    """Print the value of KEY now, and again whenever it changes: one a line, also with --json."""
    for record in islice(client.stream("changes", key, namespace=namespace), count):
        yield Output(record, [NO_VALUE if record["value"] is None else record["value"]])
