"""`overlay delete`: remove a value."""

import click

from overlay.cli.common import Output, client_command
from overlay.cli.store.namespace import namespace_option
from overlay.cli.store.put import if_version_option, written
from overlay.client import Client


@click.command()
@click.argument("key")
@if_version_option
@namespace_option
@client_command
def command(client: Client, key: str, if_version: str | None, namespace: str | None) -> Output:
    """Remove the value of KEY, if it has one."""
    return written(
        client.call("DELETE", "records", key, if_version=if_version, namespace=namespace)
    )
