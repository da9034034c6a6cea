"""`overlay drain`: take this host's services off the lists."""

import click

from overlay.cli.common import Output, client_command
from overlay.client import Client


@click.command()
@click.option("--off", is_flag=True, help="List them again.")
@client_command
def command(client: Client, off: bool) -> Output:
    """Take this host's services out of `service find`, /sd and DNS, also across restarts.

    The node stays in the fleet, with the attribute `drained`.
    """
    answer = client.call("DELETE" if off else "PUT", "drain")
    return Output(answer, [f"{answer['name']} is {'in service' if off else 'drained'}."])
