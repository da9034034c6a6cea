"""`overlay forget`: stop listing a host as missing."""

import click

from overlay.cli.common import Output, client_command
from overlay.client import Client


@click.command()
@click.argument("name")
@client_command
def command(client: Client, name: str) -> Output:
    """Strike the host NAME off `overlay members --missing`, on every node."""
    return Output(client.call("DELETE", "missing", name))
