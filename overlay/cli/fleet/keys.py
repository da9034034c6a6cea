"""`overlay keys`: the cluster key, across the running fleet."""

from typing import Any

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command, hosts, table
from overlay.client import Client

_KEPT = (
    "some hosts were not reached, so the old keys still work; rotate again once they are back, "
    "or shut them out with `overlay keys retire`"
)


class _ListsByDefault(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        says_what = not {*self.commands, *ctx.help_option_names}.isdisjoint(args)
        if not says_what and (not args or args[0].startswith("-")):
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_ListsByDefault)
def command() -> None:
    """List (the default), rotate or retire the cluster keys. Only fingerprints are shown."""


@command.command("list")
@client_command
def list_(client: Client) -> Output:
    """Show how many hosts accept each key, and how many seal with it."""
    return _report(client.call("GET", "keys"))


@command.command()
@client_command
def rotate(client: Client) -> Output:
    """Move the fleet to a new key, and retire the others unless a host is missing."""
    return _report(client.call("POST", "keys", "rotate"), _KEPT)


@command.command()
@client_command
def retire(client: Client) -> Output:
    """Drop every key but the one in use. A host that is down will need the new key file."""
    return _report(client.call("POST", "keys", "retire"))


def _report(listing: Any, if_incomplete: str | None = None) -> Output:
    rows = ((key["fingerprint"], key["accepted_by"], key["used_by"]) for key in listing["keys"])
    lines = [
        *table(("KEY", "ACCEPTED BY", "USED BY"), *rows),
        f"{hosts(listing['nodes'])} answered.",
        *(f"{name}: {cause}" for name, cause in listing["failures"].items()),
    ]
    return Output(listing, lines, None if listing["complete"] else if_incomplete)
