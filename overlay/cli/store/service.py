"""`overlay service`: named endpoints, listed while they and their hosts are in order."""

import shlex
from collections.abc import Iterator
from typing import Any

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, assignments, client_command, table, warn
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
@click.option("--check-tcp", is_flag=True, help="List it only while it takes connections.")
@click.option("--check-http", metavar="PATH", help="Only while PATH gives a status below 400.")
@click.option(
    "--check-command",
    metavar="'NAME ARG...'",
    type=shlex.split,
    help="Only while this succeeds. NAME is under [checks] in the host's settings.",
)
@click.option("--ttl", hidden=True)
@client_command
def register(client: Client, name: str, pairs: tuple[str, ...], **offer: object) -> Output:
    """List PORT of this host as NAME, also across restarts. It replaces this host's last NAME."""
    attributes = dict(map(parse_assignment, pairs))
    service = client.call("PUT", "services", name, attributes=attributes, **offer)
    for each in client.call("GET", "own-services")["services"]:
        if each["service"]["name"] == name and each["failure"]:
            warn(f"{name} is registered, but not listed for now: {each['failure']}")
    return Output(service)


@command.command("list")
@client_command
def list_(client: Client) -> Output:
    """List this host's own services, and say why any is left out of `find`."""
    own = client.call("GET", "own-services")
    rows = [
        [
            *(each["service"][field] for field in ("name", "address", "port")),
            each["check"] and " ".join([each["check"]["kind"], *each["check"]["words"]]),
            each["failure"] or "listed",
        ]
        for each in own["services"]
    ]
    return Output(own, table(["NAME", "ADDRESS", "PORT", "CHECK", "STATE"], *rows))


@command.command()
@click.argument("name")
@client_command
def unregister(client: Client, name: str) -> Output:
    """Stop listing a service of this host."""
    return Output(client.call("DELETE", "services", name))


@command.command()
@click.argument("name", required=False)
@click.option("--where", metavar="EXPR", help="On the attributes of a service and of its host.")
@click.option("--watch", is_flag=True, help="Print the list again whenever it changes.")
@client_command
def find(
    client: Client, name: str | None, where: str | None, watch: bool
) -> Output | Iterator[Output]:
    """List the healthy services called NAME, or all of them."""
    if watch:
        return _changes(client.stream("service-changes", name=name, where=where))
    found = client.call("GET", "services", name=name, where=where)
    return Output(found, _table(found))


def _changes(listings: Iterator[Any]) -> Iterator[Output]:
    for found in listings:
        if not found["complete"]:
            warn("this list is incomplete, as some hosts did not reply")
        yield Output(found, [*_table(found), ""])


def _table(found: Any) -> Iterator[str]:
    rows = [
        [*(service[field] for field in _FIELDS), assignments(service["attributes"])]
        for service in found["services"]
    ]
    return table([*map(str.upper, _FIELDS), "ATTRIBUTES"], *rows)
