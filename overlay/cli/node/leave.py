"""`overlay leave`: stop this host's node politely."""

from contextlib import suppress

import click

from overlay.cli.common import Output, client_command
from overlay.client import Client
from overlay.core.errors import Unreachable

PROGRESS_EVERY_S = 1


@click.command()
@client_command
def command(client: Client) -> Output:
    """Hand this node's records over, say goodbye, and wait until it has stopped."""
    leaving = client.call("POST", "leave")
    shown, progress = "", None
    client.wait_s = 0
    while not client.stops_within(PROGRESS_EVERY_S):
        with suppress(Unreachable):  # it may stop as we ask
            progress = client.call("GET", "status")["hand_over"]
        if progress and (line := _describe(**progress)) != shown:
            click.echo(shown := line, err=True)
    if progress and progress["stuck"]:
        return Output(leaving, [f"{leaving['name']} has stopped; its log says what it kept."])
    return Output(leaving, [f"{leaving['name']} has left."])


def _describe(records: int, remaining: int, stuck: bool) -> str:
    line = f"Handed over {records - remaining:,} of {records:,} records."
    return f"{line} Waiting for a host that will take the rest." if stuck else line
