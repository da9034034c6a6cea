"""`overlay job`: the job directory. Values stay text, so `007` and `1.10` are kept as written."""

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, assignments, client_command, table, warn
from overlay.client import Client
from overlay.core.errors import InputError
from overlay.core.wording import quote

namespace_option = click.option(
    "--namespace", metavar="NAME", help="Use the job directory in this namespace."
)


@click.group(cls=LazyGroup)
def command() -> None:
    """Add, read, change, remove or find jobs."""


@command.command()
@click.argument("id")
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1)
@namespace_option
@client_command
def add(client: Client, id: str, pairs: tuple[str, ...], namespace: str | None) -> Output:
    """Add a job, unless there is one with that ID."""
    attributes: dict[str, str] = {}
    for name, value in map(_split, pairs):
        if name in attributes:
            raise InputError(f"the attribute {quote(name)} is given twice; give it once")
        attributes[name] = value
    return Output(client.call("POST", "jobs", id=id, attributes=attributes, namespace=namespace))


@command.command()
@click.argument("id")
@namespace_option
@client_command
def get(client: Client, id: str, namespace: str | None) -> Output:
    """Show all of a job's attributes."""
    job = client.call("GET", "jobs", id, namespace=namespace)
    return Output(job, table(*job["attributes"].items()))


@command.command()
@click.argument("id")
@namespace_option
@client_command
def remove(client: Client, id: str, namespace: str | None) -> Output:
    """Remove a job."""
    return Output(client.call("DELETE", "jobs", id, namespace=namespace))


@command.command()
@click.argument("pair", metavar="KEY=VALUE")
@namespace_option
@client_command
def find(client: Client, pair: str, namespace: str | None) -> Output:
    """List the jobs whose attribute has this value."""
    name, value = _split(pair)
    found = client.call("GET", "jobs", name=name, value=value, namespace=namespace)
    if value.startswith("=") and not found["jobs"]:
        warn("this is no expression; write KEY=VALUE with one equals sign")
    rows = [(job["id"], assignments(job["attributes"])) for job in found["jobs"]]
    return Output(found, table(("ID", "ATTRIBUTES"), *rows))


@command.group(cls=LazyGroup)
def attr() -> None:
    """Add, update, get or remove one attribute of a job."""


@attr.command("add")
@click.argument("id")
@click.argument("pair", metavar="KEY=VALUE")
@namespace_option
@client_command
def add_attribute(client: Client, id: str, pair: str, namespace: str | None) -> Output:
    """Give a job an attribute that it lacks."""
    return _write(client, "POST", id, pair, namespace)


@attr.command("update")
@click.argument("id")
@click.argument("pair", metavar="KEY=VALUE")
@namespace_option
@client_command
def update_attribute(client: Client, id: str, pair: str, namespace: str | None) -> Output:
    """Change an attribute that a job has."""
    return _write(client, "PUT", id, pair, namespace)


@attr.command("get")
@click.argument("id")
@click.argument("name", metavar="KEY")
@namespace_option
@client_command
def get_attribute(client: Client, id: str, name: str, namespace: str | None) -> Output:
    """Print an attribute's value."""
    answer = client.call("GET", "job-attributes", id, name=name, namespace=namespace)
    return Output(answer, [str(answer["value"])])


@attr.command("remove")
@click.argument("id")
@click.argument("name", metavar="KEY")
@namespace_option
@client_command
def remove_attribute(client: Client, id: str, name: str, namespace: str | None) -> Output:
    """Remove an attribute."""
    return Output(client.call("DELETE", "job-attributes", id, name=name, namespace=namespace))


def _write(client: Client, method: str, id: str, pair: str, namespace: str | None) -> Output:
    name, value = _split(pair)
    return Output(
        client.call(method, "job-attributes", id, name=name, value=value, namespace=namespace)
    )


def _split(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return name.strip(), value
