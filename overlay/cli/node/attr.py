"""`overlay attr`: this host's attributes."""

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command, table
from overlay.client import Client
from overlay.core.attributes import parse_assignment


@click.group(cls=LazyGroup)
def command() -> None:
    """List, set or unset this host's attributes."""


@command.command("list")
@client_command
def list_(client: Client) -> Output:
    """List them all: sensed, configured and set."""
    answer = client.call("GET", "attributes")
    return Output(answer, table(*sorted(answer["attributes"].items())))


@command.command("set")
@click.argument("assignments", metavar="KEY=VALUE...", nargs=-1, required=True)
@client_command
def set_(client: Client, assignments: tuple[str, ...]) -> Output:
    """Set attributes, also across restarts. A value that reads as a number is one."""
    changes = dict(map(parse_assignment, assignments))
    return Output(client.call("PATCH", "attributes", attributes=changes))


@command.command()
@click.argument("names", metavar="KEY...", nargs=-1, required=True)
@client_command
def unset(client: Client, names: tuple[str, ...]) -> Output:
    """Take back `attr set`. A sensed or configured value shows again."""
    return Output(client.call("PATCH", "attributes", attributes=dict.fromkeys(names)))
