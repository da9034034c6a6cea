"""The `overlay` command. A subcommand's module is imported only when it runs.

To add one, give it a line in PACKAGES, and write `overlay/cli/PACKAGE/NAME.py` with a click command
called `command`. Commands raise OverlayError; only this module turns one into an exit status. This
package may import any other, and only `overlay.__main__` imports it.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, cast

import click

from overlay import __version__, is_compiled
from overlay.core.errors import OverlayError
from overlay.core.wording import nearest, printable, printable_message, quote

PACKAGES = {
    "emulation": {
        "run": "Emulate a scenario, and measure TTA, recall and hotspot load.",
        "sweep": "Emulate a grid of settings over many seeds, with confidence intervals.",
        "report": "Draw the report of a run or a sweep from its folder.",
        "scenario": "Write, list or check scenarios, or record a real fleet as one.",
        "fuzz": "Search random mixes of faults for a broken invariant.",
        "experiment": "Repeat a published experiment, and compare the figures.",
    },
    "node": {
        "launch": "Run a fleet on this host, or start nodes on others over SSH.",
        "keygen": "Make a cluster key.",
        "node": "Run this host's node.",
        "status": "Show this host's node, and the size of its fleet.",
        "attr": "List, set or unset this host's attributes.",
        "leave": "Stop this host's node politely.",
    },
    "fleet": {
        "members": "List the fleet's hosts, or those that are missing.",
        "forget": "Stop listing a host as missing, or declare all failed hosts dead.",
        "find": "Find the hosts that match an expression.",
        "aggregate": "Compute a figure over the whole fleet.",
        "standing": "Add, list or remove the queries that the fleet keeps answering.",
        "tree": "Draw the aggregation tree.",
        "top": "Watch the fleet's totals and its busiest hosts.",
        "keys": "List or rotate the cluster keys.",
    },
    "operations": {
        "events": "List or follow joins, departures, failures and restarts.",
        "event": "Add an event of your own.",
        "drain": "Take this host's services off the lists, or put them back.",
        "exec": "Run a command on the hosts that match, and gather their output.",
    },
    "store": {
        "put": "Store a value.",
        "get": "Read a value.",
        "delete": "Remove a value.",
        "list": "List the keys.",
        "lock": "Run a command while holding a lock.",
        "snapshot": "Save every key in one file, or restore them.",
        "watch": "Follow a value as it changes.",
        "namespace": "Create, join or list namespaces of keys.",
        "job": "Add, read, change, remove or find jobs.",
        "service": "Register this host's services, or find those of the fleet.",
    },
    "policy": {
        "policy": "Check, apply, publish or withdraw policies, and see who complies.",
    },
    "solve": {
        "solve": "Find or check a configuration by constraints, over the hosts that exist.",
    },
}
COMMANDS = {name: line for commands in PACKAGES.values() for name, line in commands.items()}

EXIT_INTERRUPTED = 130
NEVER_SUGGESTED = {
    *("delete", "drain", "forget", "leave", "remove", "restore", "retire", "rollback", "rotate"),
    *("unregister", "unset", "withdraw"),
}
"""These stop or delete something, and people run what is suggested without a second look."""


class LazyGroup(click.Group):
    """The subcommands that are `elsewhere`, each as MODULE:NAME, are imported only when needed.

    Every group is one of these, as click's own would suggest any command for a mistyped one.
    """

    def __init__(self, *, elsewhere: Mapping[str, str] = {}, **attributes: Any) -> None:
        super().__init__(**attributes)
        self._elsewhere = elsewhere

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*super().list_commands(ctx), *self._elsewhere]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._elsewhere:
            return super().get_command(ctx, cmd_name)
        module, name = self._elsewhere[cmd_name].split(":")
        return cast(click.Command, getattr(import_module(module), name))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (known := self.list_commands(ctx)) and not ctx.resilient_parsing:
            likely = nearest(args[0], known)
            if likely is None or likely in NEVER_SUGGESTED:
                advice = f"see `{ctx.command_path} --help`"
            else:
                advice = f"did you mean {quote(likely)}?"
            ctx.fail(f"{quote(args[0])} is not a command; {advice}")
        return super().resolve_command(ctx, args)


class _Overlay(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names_a_command = not COMMANDS.keys().isdisjoint(args)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if names_a_command:
                ctx.fail(f"write {printable(error.option_name)} after the command")
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OverlayError as error:
            click.echo(f"Error: {printable_message(str(error))}", err=True)
            ctx.exit(error.exit_status)
        except click.UsageError as error:  # click repeats arguments as they were given
            if (message := printable_message(error.format_message())) != error.format_message():
                raise click.UsageError(message, error.ctx) from None
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(EXIT_INTERRUPTED)


@click.group(
    cls=_Overlay,
    elsewhere={
        name: f"{__name__}.{package}.{name}:command"
        for package, commands in PACKAGES.items()
        for name in commands
    },
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(
    f"{__version__} ({'compiled' if is_compiled() else 'not compiled'})", prog_name="overlay"
)
def main() -> None:
    """A fleet that finds, measures and configures itself with no server.

    Start with: overlay run churn
    """
