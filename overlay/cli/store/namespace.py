"""`overlay namespace`: sets of keys, each with its own replication and lifetime."""

from typing import Any

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command, table
from overlay.client import Client

namespace_option = click.option("--namespace", metavar="NAME", help="The namespace of KEY.")
_replicas_option = click.option(
    "--replicas", type=int, help="Copies of each key: at most, and by default, dht.replicas."
)
_ttl_option = click.option("--ttl", metavar="T", help="The lifetime of values put without one.")


@click.group(cls=LazyGroup)
def command() -> None:
    """Create, join or list namespaces. Use one with --namespace, on any host."""


@command.command()
@click.argument("name")
@_replicas_option
@_ttl_option
@client_command
def create(client: Client, name: str, replicas: int | None, ttl: str | None) -> Output:
    """Make the namespace NAME. Exit 1 if it exists."""
    made = client.call("POST", "namespaces", name, replicas=replicas, ttl=ttl)
    return Output(made, _describe(made))


@command.command()
@click.argument("name")
@_replicas_option
@_ttl_option
@client_command
def join(client: Client, name: str, replicas: int | None, ttl: str | None) -> Output:
    """Show NAME, making it if need be. Exit 1 if it has another --replicas or --ttl."""
    joined = client.call("PUT", "namespaces", name, replicas=replicas, ttl=ttl)
    return Output(joined, _describe(joined))


@command.command("list")
@client_command
def list_(client: Client) -> Output:
    """List the fleet's namespaces."""
    listing = client.call("GET", "namespaces")
    return Output(listing, _describe(*listing["namespaces"]))


def _describe(*namespaces: Any) -> list[str]:
    rows = [
        (
            each["name"],
            each["backend"],
            each["replicas"],
            each["ttl_s"] and f"{each['ttl_s']:.12g}s",
        )
        for each in namespaces
    ]
    return list(table(("NAME", "BACKEND", "REPLICAS", "TTL"), *rows))
