"""`overlay get`: read a value."""

import sys
from base64 import b64decode

import click

from overlay.cli.common import Output, client_command
from overlay.cli.store.namespace import namespace_option
from overlay.client import Client
from overlay.core.errors import NotFound


@click.command()
@click.argument("key")
@click.option("--raw", is_flag=True, help="Write the exact bytes, with no newline added.")
@namespace_option
@client_command
def command(client: Client, key: str, raw: bool, namespace: str | None) -> Output:
    """Print the value of KEY. Exit 1 if it has none, or if the value may be out of date."""
    try:
        record = client.call("GET", "records", key, namespace=namespace)
    except NotFound as error:
        return Output(
            {"key": key, "value": None, "version": None, "complete": True}, failure=str(error)
        )
    text, binary = record["value"], record["base64"]
    if sys.stdout.isatty() and not raw:
        return Output(record, text.removesuffix("\n").split("\n"))
    if binary:
        return Output(record, b64decode(binary))
    return Output(record, (text if raw or text.endswith("\n") else f"{text}\n").encode())
