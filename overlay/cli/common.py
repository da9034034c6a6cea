"""What the commands share: their options, and output that is safe on a terminal.

To add one that asks a node, write a function that takes a `Client` and returns an `Output`, and put
`@client_command` under its click decorators. Import nothing slow: a test holds you to that.
A command that follows something returns an iterator of outputs.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from overlay.client import WAIT_S, WAIT_S_MAX, Client
from overlay.core.errors import OverlayError
from overlay.core.wording import printable
from overlay.statedir import ENVIRONMENT_VARIABLE

PADDED_CHARACTERS_MAX = 60
"""One long cell does not widen its whole column."""

INCOMPLETE = "the answer is incomplete, as some hosts did not reply; try again in a few seconds"


class Output(NamedTuple):
    document: Any
    """For `--json`. One whose `complete` is false makes the exit status 1."""
    text: Iterable[str] | bytes = ()
    """For people: lines, which are made printable; or bytes, which go out as they are."""
    failure: str | None = None
    """Why the answer is negative. It is printed after the output, and the exit status is 1."""
    exit_status: int | None = None
    """Decides in place of the two rules above."""


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
state_dir_option = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    envvar=ENVIRONMENT_VARIABLE,
    show_envvar=True,
    metavar="DIR",
    help="The node's state directory. Default: your own node's, else the system's.",
)
key_option = click.option(
    "--key",
    type=click.Path(path_type=Path),
    envvar="OVERLAY_SIGNING_KEY",
    show_envvar=True,
    metavar="FILE",
    help="The signing key. Default: ~/.config/overlay/signing.key.",
)


def read_seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """The callback of an option that takes a duration."""
    from overlay.core.runtime import SECOND
    from overlay.files.duration import parse_duration

    try:
        return None if text is None else parse_duration(text) / SECOND
    except ValueError as error:
        raise click.BadParameter(str(error), context, option) from None


def client_command(function: Callable[..., Output | Iterator[Output]]) -> Callable[..., None]:
    @json_option
    @state_dir_option
    @click.option(
        "--wait",
        type=click.IntRange(0, WAIT_S_MAX),
        default=WAIT_S,
        show_default=True,
        metavar="SECONDS",
        help="How long to wait for a node that is starting or joining.",
    )
    @wraps(function)
    def run(as_json: bool, state_dir: Path | None, wait: int, **arguments: Any) -> None:
        client = Client(state_dir, wait, say_waiting)
        output = function(client, **arguments)
        if not isinstance(output, Output):
            for each in output:
                _show(each, as_json, indent=None)
            return
        show(output, as_json)

    return run


def show(output: Output, as_json: bool) -> None:
    """Print it, and then fail if it is negative."""
    _show(output, as_json, indent=2)
    if output.exit_status is not None:
        click.get_current_context().exit(output.exit_status)
    if output.failure or output.document.get("complete") is False:
        raise OverlayError(output.failure or INCOMPLETE)


def _show(output: Output, as_json: bool, indent: int | None) -> None:
    if as_json:
        click.echo(json.dumps(output.document, indent=indent, allow_nan=False))
    elif isinstance(output.text, bytes):
        click.echo(output.text, nl=False)
    else:
        click.echo("".join(f"{printable(line)}\n" for line in output.text), nl=False)


def warn(text: str) -> None:
    click.echo(f"Warning: {printable(text)}", err=True)


def say_waiting() -> None:
    click.echo("Waiting for the fleet...", err=True)


def point_to_report(path: Path, as_json: bool) -> None:
    click.echo(f"Report: {printable(str(path.absolute()))}", err=as_json)


def cell(value: object) -> str:
    """A JSON value as people read it."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else printable(str(value))


def table(*rows: Sequence[object]) -> Iterator[str]:
    """One line a row, whatever the terminal's width, so that it suits grep."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [
        min(max(map(len, column)), PADDED_CHARACTERS_MAX) for column in zip(*cells, strict=True)
    ]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def assignments(attributes: dict[str, object]) -> str:
    return " ".join(f"{name}={cell(value)}" for name, value in attributes.items())


def span(seconds: float) -> str:
    """A length of time, roughly."""
    for unit, unit_s in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:.0f}{unit}"
    return f"{seconds:.0f}s"


def hosts(count: int) -> str:
    return f"{count:,} host" if count == 1 else f"{count:,} hosts"
