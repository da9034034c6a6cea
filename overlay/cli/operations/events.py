"""`overlay events`: what has happened in the fleet."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from overlay.cli.common import Output, client_command, read_seconds, warn
from overlay.client import Client


def _read_since(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None or "-" not in text[1:]:
        return read_seconds(context, option, text)
    try:
        return max(time.time() - datetime.fromisoformat(text).timestamp(), 0)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a time such as 12h, or '2027-01-31 22:00'") from None


@click.command()
@click.option(
    "--since",
    metavar="T",
    callback=_read_since,
    help="How long ago, such as 12h; or a date and time. Default: all 7 days; with --follow, now.",
)
@click.option("--follow", is_flag=True, help="Go on printing events as they happen.")
@client_command
def command(client: Client, since: float | None, follow: bool) -> Output | Iterator[Output]:
    """List the hosts that joined, left, failed or restarted, and users' own events."""
    age = None if since is None else f"{since:f}"
    if follow:
        return _follow(client.stream("event-changes", since=age))
    found = client.call("GET", "events", since=age)
    return Output(found, map(_line, found["events"]))


def _follow(batches: Iterator[Any]) -> Iterator[Output]:
    for found in batches:
        if not found["complete"]:
            warn("some events may be missing here")
        yield Output(found, map(_line, found["events"]))


def _line(event: dict[str, Any]) -> str:
    when = datetime.fromtimestamp(event["time"]).astimezone().isoformat(timespec="seconds")
    words = when, event["kind"].ljust(9), event["host"], event["name"], event["payload"]
    return "  ".join(filter(None, words))
