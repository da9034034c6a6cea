"""`overlay delete`: remove a value."""

import click

from overlay.cli.common import Output, client_command
from overlay.cli.store.namespace import namespace_option
from overlay.client import Client


@click.command()
@click.argument("key")
@namespace_option
@client_command
def command(client: Client, key: str, namespace: str | None) -> Output:
    """Remove the value of KEY, if it has one."""
    return Output(client.call("DELETE", "records", key, namespace=namespace))
