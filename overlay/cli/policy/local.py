"""The `overlay policy` commands that need no node: check, apply, backups and restore."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from overlay import __version__, statedir
from overlay.cli.common import Output, json_option, show, state_dir_option, table
from overlay.client import Client
from overlay.core.attributes import Value, parse_assignment
from overlay.core.errors import OverlayError
from overlay.core.wording import printable

if TYPE_CHECKING:
    from overlay.policy.report import Report

files_argument = click.argument(
    "files", metavar="FILE...", type=click.Path(path_type=Path), nargs=-1, required=True
)


@click.command()
@files_argument
@json_option
def check(files: tuple[Path, ...], as_json: bool) -> None:
    """Find assertions that conflict, within and across policies. Nothing is touched."""
    from overlay.host.policy import local

    policies = local.read_policies(files)
    found = local.describe_conflicts(policies)
    count = sum(len(policy.assertions) for policy in policies)
    lines = ["{first} conflicts with {second}: {reason}".format(**each) for each in found]
    verdict = lines or [f"No conflicts. Assertions: {count:,}."]
    failure = "some assertions conflict; change or remove one of each pair" if found else None
    show(Output({"assertions": count, "conflicts": found}, verdict, failure), as_json)


@click.command()
@files_argument
@click.option("--dry-run", is_flag=True, help="Only show what would change. Probes do run.")
@click.option("--attr", metavar="KEY=VALUE", multiple=True, help="An attribute, for this run.")
@click.option("--backup/--no-backup", default=True, help="Keep what is replaced. Default: yes.")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Act on DIR as if it were /.",
)
@json_option
@state_dir_option
def apply(
    files: tuple[Path, ...],
    attr: tuple[str, ...],
    as_json: bool,
    state_dir: Path | None,
    **options: Any,
) -> None:
    """Converge this host, with your own rights, and show the diff."""
    from overlay.host.policy import local

    given = {name.lower(): value for name, value in map(parse_assignment, attr)}
    policies = local.read_policies(files, rooted=bool(options["root"]))
    node, attributes = None, given
    if any(map(local.uses_attributes, policies)):
        node = _running_node(state_dir)
        attributes = _attributes(node) | given
    report = local.apply(policies, attributes, state_dir=_own(state_dir), **options)
    report = _assign(report, node, options["dry_run"])
    counts, diff = report.counts(), report.diff()
    troubles = [each for each in report.outcomes if each.status not in ("kept", "repaired")]
    failures = [f"{each.assertion}: {each.reason}" for each in troubles]
    summary = "{repaired} repaired, {kept} kept, {failed} failed".format(**counts)
    if not report.outcomes:
        summary += ": no assertion applies to this host"
    elif options["dry_run"]:
        summary += "; this was a dry run, so nothing was changed"
    document = counts | {"dry_run": options["dry_run"], "diff": diff, "failures": failures}
    failure = "\n  ".join(map(printable, failures)) or None
    show(Output(document, f"{diff}{summary}.\n".encode(), failure), as_json)


@click.command()
@click.argument("path", default="/")
@json_option
@state_dir_option
def backups(path: str, as_json: bool, state_dir: Path | None) -> None:
    """List this host's backups, or those at and below PATH."""
    from dataclasses import asdict

    from overlay.host.policy.restore import list_backups

    if node := _keeper(state_dir):
        listing = node.call("GET", "backups", path=_real(path))
    else:
        found = list_backups(state_dir or statedir.default_state_dir(), _real(path))
        listing = {"backups": list(map(asdict, found))}
    show(Output(listing, _describe(listing["backups"])), as_json)


@click.command()
@click.argument("backup", metavar="ID|PATH")
@json_option
@state_dir_option
def restore(backup: str, as_json: bool, state_dir: Path | None) -> None:
    """Put back a backup, or the latest of PATH. Withdraw a policy first, or it will undo this."""
    from dataclasses import asdict

    from overlay.host.policy.restore import restore as put_back

    which = backup if backup.isdecimal() else _real(backup)
    if node := _keeper(state_dir):
        done = node.call("POST", "backups", "restore", backup=which)
    else:
        directory = state_dir or statedir.default_state_dir()
        done = asdict(put_back(directory, which))
    show(Output(done, [f"{done['path']} is as it was before {_when(done)}."]), as_json)


def _running_node(state_dir: Path | None) -> Client | None:
    client = Client(state_dir)
    return client if client.finds_node() else None


def _own(state_dir: Path | None) -> Path:
    """Where the caller's backups go: never into the state directory of another user's node."""
    with suppress(OSError):
        if state_dir and state_dir.stat().st_uid != os.geteuid():
            state_dir = None
    return state_dir or statedir.default_state_dir()


def _keeper(state_dir: Path | None) -> Client | None:
    """A client of the node that holds the backups, or None if they are the caller's own."""
    from overlay.host.policy.backups import BACKUPS_FILE

    with suppress(OSError):
        file = (state_dir or statedir.default_state_dir()) / BACKUPS_FILE
        if file.stat().st_uid == os.geteuid():
            return None
    return _running_node(state_dir)


def _attributes(node: Client | None) -> dict[str, Value]:
    if node:
        held = node.call("GET", "attributes")["attributes"]
        return {name: value for name, value in held.items() if value is not None}
    from overlay.host.attributes.sensors import Sensors

    return {"version": __version__, **Sensors().read()}


def _assign(report: "Report", node: Client | None, dry_run: bool) -> "Report":
    """Hand changed attributes to the node. With none to keep them, their assertions fail."""
    try:
        if report.attributes and not node:
            raise OverlayError("only a node keeps attributes; start one, or give its --state-dir")
        if report.attributes and node and not dry_run:
            node.call("PATCH", "attributes", attributes=report.attributes)
    except OverlayError as error:
        return report.without_attributes(str(error))
    return report


def _real(path: str) -> str:
    """The path as backups record it, with the links among its directories resolved."""
    directory, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(directory), name)


def _when(backup: Any) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(backup["time_s"]))


def _describe(listed: list[Any]) -> Iterator[str]:
    rows = []
    for each in listed:
        access = None if each["was"] == "absent" else "{mode:04o} {uid}:{gid}".format(**each)
        rows.append([each["id"], _when(each), each["was"], access, each["bytes"], each["path"]])
    return table(("ID", "CHANGED", "WAS", "ACCESS", "BYTES", "PATH"), *rows)
