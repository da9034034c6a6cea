"""`overlay service`: named endpoints, listed for as long as their hosts live."""

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, assignments, client_command, table
from overlay.client import Client
from overlay.core.attributes import parse_assignment

_FIELDS = ("name", "host", "address", "port")


@click.group(cls=LazyGroup)
def command() -> None:
    """Register this host's services, or find those of the fleet."""


@command.command()
@click.argument("name")
@click.argument("port", type=int)
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--address", metavar="HOST", help="Where it listens. Default: this host's address.")
@click.option("--ttl", metavar="T", help="How long it stays listed if the host dies. Default: 30s.")
@client_command
def register(client: Client, name: str, pairs: tuple[str, ...], **offer: object) -> Output:
    """List PORT of this host as NAME, also across restarts. It replaces this host's last NAME."""
    attributes = dict(map(parse_assignment, pairs))
    return Output(client.call("PUT", "services", name, attributes=attributes, **offer))


@command.command()
@click.argument("name")
@client_command
def unregister(client: Client, name: str) -> Output:
    """Stop listing a service of this host."""
    return Output(client.call("DELETE", "services", name))


@command.command()
@click.argument("name", required=False)
@click.option("--where", metavar="EXPR", help="Only services whose attributes match.")
@client_command
def find(client: Client, name: str | None, where: str | None) -> Output:
    """List the live services called NAME, or all of them."""
    found = client.call("GET", "services", name=name, where=where)
    rows = [
        [*(service[field] for field in _FIELDS), assignments(service["attributes"])]
        for service in found["services"]
    ]
    return Output(found, table([*map(str.upper, _FIELDS), "ATTRIBUTES"], *rows))
