"""`overlay put`: store a value."""

import os
import sys
from base64 import b64encode

import click

from overlay.cli.common import Output, client_command
from overlay.cli.store.namespace import namespace_option
from overlay.client import Client
from overlay.core.errors import InputError

INPUT_BYTES_MAX = 512 * 1024
"""Above the node's limit for a value, so that the node can say by how much one is too large."""


@click.command(epilog="Put -- before a VALUE that starts with a dash.")
@click.argument("key")
@click.argument("value", required=False)
@click.option("--ttl", metavar="T", help="Let it expire after this long, such as 30s or 48h.")
@namespace_option
@client_command
def command(
    client: Client, key: str, value: str | None, ttl: str | None, namespace: str | None
) -> Output:
    """Store VALUE, of up to 64 KiB, under KEY. With - or no VALUE, read standard input."""
    context = click.get_current_context()
    if value is None and sys.stdin.isatty():
        raise click.UsageError("Give a VALUE, or - to type one and end it with Ctrl-D.", context)
    data = _read_input(value is None) if value in (None, "-") else os.fsencode(value or "")
    encoded = b64encode(data).decode()
    return Output(client.call("PUT", "records", key, base64=encoded, ttl=ttl, namespace=namespace))


def _read_input(implied: bool) -> bytes:
    data = sys.stdin.buffer.read(INPUT_BYTES_MAX + 1)
    if len(data) > INPUT_BYTES_MAX:
        raise InputError("standard input holds far more than the 64 KiB that a value may have")
    if implied and not data:
        raise InputError('no VALUE, and standard input is empty; write "" for an empty value')
    return data
