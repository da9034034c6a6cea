"""`overlay list`: the keys that have values."""

import click

from overlay.cli.common import Output, client_command
from overlay.cli.store.namespace import namespace_option
from overlay.client import Client

PAGE_KEYS = 10_000


@click.command()
@click.argument("prefix", default="")
@click.option("--limit", type=click.IntRange(1), help="List only this many.")
@click.option("--after", metavar="KEY", default="", help="Begin after this key.")
@namespace_option
@client_command
def command(
    client: Client, prefix: str, limit: int | None, after: str | None, namespace: str | None
) -> Output:
    """List, in order, the keys that have a value and begin with PREFIX."""
    keys: list[str] = []
    complete = True
    while after is not None and len(keys) != limit:
        wanted = min(limit - len(keys), PAGE_KEYS) if limit else PAGE_KEYS
        page = client.call(
            "GET", "records", prefix=prefix, after=after, limit=wanted, namespace=namespace
        )
        keys += page["keys"]
        after, complete = page["after"], complete and page["complete"]
    return Output({"keys": keys, "complete": complete, "after": after}, keys)
