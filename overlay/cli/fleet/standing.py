"""`overlay standing`: the questions that the fleet keeps answering."""

import click

from overlay.cli import LazyGroup
from overlay.cli.common import Output, client_command, table
from overlay.cli.fleet.aggregate import by_option, where_option
from overlay.client import Client

_GOAL = ("tolerance", "bound", "above", "below", "clear")
_COLUMNS = ("NAME", "EXPR", "WHERE", "BY", "GOAL", "STATE", "ALERT", "HOSTS", "NOTE")


@click.group(cls=LazyGroup)
def command() -> None:
    """Add, list or remove standing queries. Every node holds their answers, and exports them."""


@command.command()
@click.argument("name")
@click.argument("expr")
@where_option
@by_option
@click.option("--tolerance", type=float, help="Hold back changes that keep the error within this.")
@click.option(
    "--bound",
    type=click.Choice(["hard", "statistical"]),
    help="Whether the tolerance holds for any data (the default), or counts on errors to cancel.",
)
@click.option("--above", type=float, help="Raise an alert above this value.")
@click.option("--below", type=float, help="Raise an alert below this value.")
@click.option("--clear", type=float, help="End a raised alert at this value, not at its limit.")
@client_command
def add(client: Client, name: str, **query: object) -> Output:
    """Keep EXPR standing as NAME, in place of any query of that name."""
    return Output(client.call("PUT", "standing", name, **query))


@command.command("list")
@client_command
def list_(client: Client) -> Output:
    """List them. Read one with `overlay aggregate NAME`."""
    listing = client.call("GET", "standing")
    rows = []
    for each in listing["queries"]:
        query, answer = each["query"], each["answer"] or {}
        asked = [query.get(key) for key in ("name", "expr", "where", "by")]
        goal = ", ".join(f"{key} {query[key]}" for key in _GOAL if key in query) or None
        found = [answer.get(key) for key in ("alert", "nodes", "note")]
        rows.append([*asked, goal, each["state"], *found])
    return Output(listing, table(_COLUMNS, *rows))


@command.command()
@click.argument("name")
@client_command
def remove(client: Client, name: str) -> Output:
    """Stop keeping NAME, on every host."""
    return Output(client.call("DELETE", "standing", name))
