"""`overlay forget`: stop listing a host as missing, or declare all failed hosts dead."""

import click

from overlay.cli.common import Output, client_command, warn
from overlay.client import Client


@click.command()
@click.argument("name", required=False)
@click.option("--failed", is_flag=True, help="Declare every failed host dead.")
@client_command
def command(client: Client, name: str | None, failed: bool) -> Output:
    """Strike the host NAME, or all that have --failed, off `overlay members --missing`.

    If the majority of the voters went with them, --failed also restores the quorum. It assumes
    that every host out of this one's reach is dead. If some are only cut off, both sides may grant
    the same lock until they meet again.
    """
    if failed == (name is not None):
        raise click.UsageError("Give either a NAME or --failed.", click.get_current_context())
    if name is not None:
        return Output(client.call("DELETE", "missing", name))
    warn(
        "this assumes that every host out of this one's reach is dead; if some still run, "
        "conditional writes and locks may have two winners until they meet this one again"
    )
    forgotten = client.call("POST", "forget-failed")
    return Output(forgotten, forgotten["names"])
