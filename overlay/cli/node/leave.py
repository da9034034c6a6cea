"""`overlay leave`: stop this host's node politely."""

import click

from overlay.cli.common import Output, client_command
from overlay.client import Client


@click.command()
@client_command
def command(client: Client) -> Output:
    """Hand this node's records over, say goodbye, and wait until it has stopped."""
    leaving = client.call("POST", "leave")
    client.wait_until_stopped()
    return Output(leaving, [f"{leaving['name']} has left."])
