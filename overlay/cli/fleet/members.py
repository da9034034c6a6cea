"""`overlay members`: the hosts that are up, or those that are not."""

import click

from overlay.cli.common import Output, client_command, span, table
from overlay.cli.fleet.listing import columns_option, format_option, list_hosts
from overlay.client import Client
from overlay.core.errors import InputError


@click.command()
@click.option("--missing", is_flag=True, help="List the hosts that have left or failed instead.")
@format_option
@columns_option
@client_command
def command(client: Client, missing: bool, style: str, columns: str | None) -> Output:
    """List the hosts of the fleet."""
    if not missing:
        return list_hosts(client.call("GET", "hosts"), style, columns)
    if columns or style not in ("table", "names"):
        raise InputError("missing hosts have no attributes; use --format table or names alone")
    absent = client.call("GET", "missing")
    if style == "names":
        return list_hosts(absent, style, columns)
    rows = ((host["name"], host["state"], _ago(host["last_seen_s"])) for host in absent["hosts"])
    return Output(absent, table(("NAME", "STATE", "LAST SEEN"), *rows))


def _ago(seconds: float | None) -> str:
    return "unknown" if seconds is None else f"{span(seconds)} ago"
