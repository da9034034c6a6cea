"""`overlay event`: tell the fleet that something has happened."""

import click

from overlay.cli.common import Output, client_command
from overlay.client import Client


@click.command()
@click.argument("name")
@click.argument("payload", default="")
@client_command
def command(client: Client, name: str, payload: str) -> Output:
    """Add an event of your own to the history, and give it to every handler that wants it."""
    return Output(client.call("POST", "events", name=name, payload=payload))
