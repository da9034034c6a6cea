"""`overlay status`: how this host's node is doing."""

import click

from overlay.cli.common import Output, client_command, table
from overlay.client import Client


@click.command()
@client_command
def command(client: Client) -> Output:
    """Show this host's node, and the size of its fleet. Exit 1 if it has not joined."""
    status = client.call("GET", "status")
    rows = [(key.replace("_", " "), _cell(value)) for key, value in status.items()]
    failure = "the node has not joined yet; check its --join addresses, its key and the firewall"
    return Output(status, table(*rows), None if status["joined"] else failure)


def _cell(value: object) -> object:
    return ", ".join(value) or None if isinstance(value, list) else value
