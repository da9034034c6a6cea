"""`overlay aggregate`: one figure for the whole fleet."""

from collections.abc import Iterator
from typing import Any

import click

from overlay.cli.common import Output, client_command, table
from overlay.client import Client

where_option = click.option("--where", metavar="EXPR", help="Only the hosts that match.")
by_option = click.option("--by", metavar="ATTR", help="One figure for each value of an attribute.")

_NOT_STANDING = "No standing query answers this yet, so every host is asked each time."


@click.command()
@click.argument("expr")
@where_option
@by_option
@click.option("--watch", is_flag=True, help="Print each new answer; with --json, one a line.")
@click.option(
    "--echo",
    type=click.Choice(["parallel", "serial"]),
    help="Ask the hosts by this kind of echo, whatever is standing.",
)
@client_command
def command(
    client: Client, expr: str, where: str | None, by: str | None, watch: bool, echo: str | None
) -> Output | Iterator[Output]:
    """Compute EXPR over the fleet, or show the standing query of that name.

    \b
    count()  sum(x)  avg(x)  min(x)  max(x)  stddev(x)  quantile(0.99, x)  top(5, x)
    """
    if watch and echo:
        raise click.UsageError("--echo asks once, so it cannot go with --watch")
    if watch:
        return _follow(client.stream("watch", expr=expr, where=where, by=by), expr, by)
    answer = client.call("GET", "aggregate", expr=expr, where=where, by=by, echo=echo)
    return Output(answer, _describe(answer, expr, by))


def _follow(answers: Iterator[Any], expr: str, by: str | None) -> Iterator[Output]:
    for turn, answer in enumerate(answers):
        if not turn and not answer["standing"]:
            click.echo(_NOT_STANDING, err=True)
        warning = [] if answer["complete"] else ["Incomplete: some hosts did not reply."]
        yield Output(answer, [*_describe(answer, expr, by), *warning, ""])


def _describe(answer: Any, expr: str, by: str | None) -> Iterator[str]:
    value = answer["value"]
    coverage = {
        "HOSTS": answer["nodes"],
        "EXCLUDED": answer["excluded"],
        "AGE": f"{answer['age_s']:.1f}s",
    }
    filtered = {"WITHIN": answer["error_max"], "ALERT": answer["alert"]}
    coverage |= {title: shown for title, shown in filtered.items() if shown is not None}
    if isinstance(value, dict | list):
        if rows := list(_rows(value)):
            labels = [(by or "group").upper()] if isinstance(value, dict) else []
            labels += ["NAME"] * (len(rows[0]) - len(labels) - 1)
            yield from (*table((*labels, expr), *rows), "")
        yield from table(list(coverage), list(coverage.values()))
    else:
        yield from table((expr, *coverage), (value, *coverage.values()))
    if answer["note"]:
        yield f"{'Note' if answer['alert'] else 'Empty'}: {answer['note']}."


def _rows(value: Any) -> Iterator[tuple[object, ...]]:
    """Each figure, after its group and its host where it has them."""
    if isinstance(value, dict):
        yield from ((group, *row) for group, each in value.items() for row in _rows(each))
    elif isinstance(value, list):
        yield from ((host["name"], host["value"]) for host in value)
    else:
        yield (value,)
