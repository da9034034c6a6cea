"""`overlay scenario`: write, list and check scenarios, or record a real fleet as one."""

import json
from collections.abc import Iterator
from typing import Any

import click

from emulator.outline import outline, purpose
from emulator.scenario import load, shipped
from overlay.cli import LazyGroup
from overlay.cli.common import json_option, table, warn
from overlay.core.wording import printable


@click.group(
    cls=LazyGroup,
    elsewhere={name: f"overlay.cli.emulation.scenario_write:{name}" for name in ("new", "record")},
)
def command() -> None:
    """Write, list or check scenarios, or record a real fleet as one."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the shipped scenarios, which run by name."""
    found = [
        {"name": n, "about": purpose(path), "path": str(path)} for n, path in shipped().items()
    ]
    lines = table(*((each["name"], each["about"]) for each in found))
    click.echo(json.dumps({"scenarios": found}, indent=2) if as_json else "\n".join(lines))


@command.command()
@click.argument("source", metavar="SCENARIO")
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Replace a value, as for `run`."
)
@json_option
def check(source: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Load SCENARIO and its data files, and say what would run. Bad input exits with status 2."""
    plan = outline(load(source, overrides=overrides))
    for warning in plan["warnings"]:
        warn(f"{source}: {warning}")
    lines = [printable(f"{source} is valid."), *table(*_in_words(plan))]
    click.echo(json.dumps(plan, indent=2) if as_json else "\n".join(lines))


def _in_words(plan: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Nodes", "{nodes:,}, joining over {join_over_s:g} s".format_map(plan)
    yield "Duration", "{duration_s:g} s, seed {seed}".format_map(plan)
    yield "Measured", "from {from_s:g} s to {to_s:g} s".format_map(plan["measure"])
    yield "Attributes", ", ".join(plan["attributes"])
    yield "Metrics", ", ".join(plan["metrics"]) or "none"
    yield "Network", f"delays: {plan['latency']}; loss: {100 * plan['loss']:g}%"
    yield "Churn", plan["churn"] or "none"
    tree = "{shape}, {pattern} every {period_s:g} s".format_map(plan["tree"])
    yield "Tree", tree if plan["builtin"] else "none, as the nodes are bare"
    for event in plan["events"]:
        repeats = f", {event['times']:,} times" if event["times"] > 1 else ""
        yield "Event", "{name}: {do} at {at_s:g} s".format_map(event) + repeats
    yield from (("Expects", name) for name in plan["expect"])
    yield from (("A run will execute", plugin) for plugin in plan["executes"])
