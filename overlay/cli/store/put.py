"""`overlay put`: store a value."""

import os
import sys
from base64 import b64encode
from typing import Any

import click

from overlay.cli.common import Output, client_command, warn
from overlay.cli.store.namespace import namespace_option
from overlay.client import Client
from overlay.core.errors import InputError

INPUT_BYTES_MAX = 512 * 1024
"""Above the node's limit for a value, so that the node can say by how much one is too large."""

if_version_option = click.option(
    "--if-version",
    metavar="V",
    help="Only if KEY has this version, from `get --json`. Else exit 1.",
)


@click.command(epilog="Put -- before a VALUE that starts with a dash.")
@click.argument("key")
@click.argument("value", required=False)
@click.option("--ttl", metavar="T", help="Let it expire after this long, such as 30s or 48h.")
@if_version_option
@click.option("--if-absent", is_flag=True, help="Only if KEY has no value. Exit 1 if it has.")
@namespace_option
@client_command
def command(
    client: Client,
    key: str,
    value: str | None,
    ttl: str | None,
    if_version: str | None,
    if_absent: bool,
    namespace: str | None,
) -> Output:
    """Store VALUE, of up to 64 KiB, under KEY. With - or no VALUE, read standard input."""
    context = click.get_current_context()
    if value is None and sys.stdin.isatty():
        raise click.UsageError("Give a VALUE, or - to type one and end it with Ctrl-D.", context)
    data = _read_input(value is None) if value in (None, "-") else os.fsencode(value or "")
    options = {"ttl": ttl, "if_version": if_version, "if_absent": if_absent, "namespace": namespace}
    return written(client.call("PUT", "records", key, base64=b64encode(data).decode(), **options))


def written(record: Any) -> Output:
    """A write that few replicas hold has still succeeded."""
    if not record["complete"]:
        warn("less than a majority of the key's replicas hold this; others may not see it yet")
    return Output(record, exit_status=0)


def _read_input(implied: bool) -> bytes:
    data = sys.stdin.buffer.read(INPUT_BYTES_MAX + 1)
    if len(data) > INPUT_BYTES_MAX:
        raise InputError("standard input holds far more than the 64 KiB that a value may have")
    if implied and not data:
        raise InputError('no VALUE, and standard input is empty; write "" for an empty value')
    return data
