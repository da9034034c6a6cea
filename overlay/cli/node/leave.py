"""`overlay leave`: stop this host's node politely."""

import time
from contextlib import suppress

import click

from overlay.cli.common import Output, client_command
from overlay.client import Client
from overlay.core.errors import Unreachable

ASK_EVERY_S = 0.1
SHOW_EVERY_S = 1


@click.command()
@client_command
def command(client: Client) -> Output:
    """Hand this node's records over, say goodbye, and wait until it has stopped."""
    leaving = client.call("POST", "leave")
    shown, shown_at, progress = "", time.monotonic(), None
    client.wait_s = 0
    while not client.stops_within(ASK_EVERY_S):
        with suppress(Unreachable):  # it may stop as we ask
            progress = client.call("GET", "status")["hand_over"]
        line = _describe(**progress) if progress else shown
        if line != shown and time.monotonic() - shown_at >= SHOW_EVERY_S:
            click.echo(line, err=True)
            shown, shown_at = line, time.monotonic()
    if progress and progress["stuck"]:
        return Output(leaving, [f"{leaving['name']} has stopped; its log says what it kept."])
    return Output(leaving, [f"{leaving['name']} has left."])


def _describe(records: int, remaining: int, stuck: bool) -> str:
    line = f"Handed over {records - remaining:,} of {records:,} records."
    return f"{line} Waiting for a host that will take the rest." if stuck else line
