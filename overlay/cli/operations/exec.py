"""`overlay exec`: run a command on the hosts that match."""

from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from overlay.cli.common import Output, client_command, hosts, key_option, read_seconds
from overlay.client import Client

NAMED_MAX = 10


@click.command(epilog="Example: overlay exec --where 'role == \"web\"' -- service status nginx")
@click.argument("words", metavar="-- NAME [ARG]...", nargs=-1, required=True)
@click.option("--where", metavar="EXPR", default="true", help="Only on the hosts that match.")
@click.option(
    "--timeout",
    metavar="T",
    default="30s",
    callback=read_seconds,
    show_default=True,
    help="Stop it after T.",
)
@key_option
@client_command
def command(
    client: Client, words: tuple[str, ...], where: str, timeout: float, key: Path | None
) -> Output:
    """Run the command that each host's settings call NAME, if they allow your key to.

    Hosts with the same output are shown together. The exit status is 1 unless all succeed.
    """
    from overlay.execution.order import sign
    from overlay.host.policy.keys import read_signing_key

    private = read_signing_key(key)
    signed = sign(private, client.call("GET", "clock")["clock"], words, where, timeout)
    found = client.call("POST", "exec", signed=b64encode(signed).decode())
    return Output(found, _lines(found["hosts"]), _failure(found["hosts"]))


def _lines(outcomes: list[dict[str, Any]]) -> Iterator[str]:
    """Output is indented, so that no host can pass its own for a heading."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    for each in outcomes:
        groups.setdefault((_verdict(each), each["stdout"], each["stderr"]), []).append(each["name"])
    for (verdict, stdout, stderr), names in sorted(groups.items(), key=lambda each: -len(each[1])):
        yield f"{', '.join(names)} ({hosts(len(names))}): {verdict}"
        for mark, text in ("  ", stdout), ("! ", stderr):
            lines = text.removesuffix("\n").split("\n") if text else []
            yield from (mark + line.removesuffix("\r").expandtabs() for line in lines)


def _verdict(outcome: dict[str, Any]) -> str:
    status, cut = outcome["status"], ", output cut short" if outcome["truncated"] else ""
    if status is None:
        return f"{outcome['state']}: {outcome['reason']}{cut}"
    return f"exit {status}{cut}" if status >= 0 else f"killed by signal {-status}{cut}"


def _failure(outcomes: list[dict[str, Any]]) -> str | None:
    if not outcomes:
        return "no host matches"
    names = [each["name"] for each in outcomes if each["status"] != 0]
    if not names:
        return None
    more = ", ..." if len(names) > NAMED_MAX else ""
    return f"it did not succeed on {hosts(len(names))}: {', '.join(names[:NAMED_MAX])}{more}"
