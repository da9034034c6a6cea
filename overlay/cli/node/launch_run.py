"""What `overlay launch` does: it starts the nodes, and shows how each fared."""

import json
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count as counting
from pathlib import Path

import click
import msgspec
import trio

from overlay import statedir
from overlay.cli.common import table, warn
from overlay.cli.progress import progress_bar
from overlay.core.errors import InputError, OverlayError
from overlay.core.wording import printable
from overlay.files.config import FILE_BYTES_MAX
from overlay.files.textfile import read_text
from overlay.host.keyring import read_key_file
from overlay.host.policy.keys import make_signing_key, public_text, read_signing_key
from overlay.launch import local, remote, ssh
from overlay.launch.hostlist import Format, read_hosts
from overlay.launch.keys import ensure_key
from overlay.launch.process import NodeProcess, Report

WATCH_EVERY_S = 0.5


class Options(msgspec.Struct):
    hosts_format: Format | None
    host_var: tuple[str, ...]
    listing: bool
    stop: bool
    policies: bool
    config: Path | None
    attr: tuple[str, ...]
    key_file: Path | None
    state_dir: str | None
    ssh_command: str
    remote_command: str | None
    as_json: bool

    @property
    def node_arguments(self) -> list[str]:
        return [f"--attr={assignment}" for assignment in self.attr]


def obey_order() -> None:
    """What runs on the remote host, in a launch over SSH."""
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=remote.Order)
    click.echo(b"\n" + msgspec.json.encode(remote.obey(order)))


def launch_here(count: int, options: Options, on_started: Callable[[], object]) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    arguments = options.node_arguments + [f"--config={options.config}"] * bool(options.config)
    directory = Path(options.state_dir).absolute() if options.state_dir else None
    with local.Fleet(count, directory) as fleet:
        advice = _open_sandboxes(fleet) if options.policies else []
        with _progress("Starting", count) as advance:
            reports = fleet.start(options.key_file, arguments, advance)
        on_started()
        with suppress(KeyboardInterrupt):
            _show(reports, options.as_json)
            _advise(
                options.as_json,
                "Query the fleet from another terminal:",
                f"  export {statedir.ENVIRONMENT_VARIABLE}={shlex.quote(str(fleet.directory))}",
                "  overlay members",
                "  overlay top",
                *advice,
                "Kill a node to see the rest heal. Ctrl-C stops them all.",
            )
            _watch(fleet.nodes)


def _open_sandboxes(fleet: local.Fleet) -> list[str]:
    file = Path(os.environ.get("OVERLAY_SIGNING_KEY") or statedir.default_signing_key())
    key = read_signing_key(file) if file.exists() else make_signing_key(file)
    folder = fleet.open_sandboxes(public_text(key))
    return [
        "  overlay policy publish FILE",
        "  overlay policy status",
        f"The nodes trust {file}. For node-1, / is {folder / 'node-1'}, and so on.",
    ]


def _watch(nodes: Sequence[NodeProcess]) -> None:
    running = list(nodes)
    while running:
        time.sleep(WATCH_EVERY_S)
        for node in [each for each in running if each.ended]:
            running.remove(node)
            click.echo(f"{node.name} has ended; {len(running)} still run.", err=True)


def launch_on_hosts(file: Path, options: Options) -> None:
    hosts = read_hosts(file, options.hosts_format, options.host_var, warn)
    with _progress("Asking", len(hosts)) as advance:
        launcher = ssh.Launcher(
            _ssh_words(options.ssh_command),
            options.remote_command or ssh.REMOTE_COMMAND,
            options.state_dir,
            lambda _: advance(),
        )
        if options.listing or options.stop:
            reports = trio.run(launcher.stop if options.stop else launcher.survey, hosts)
        else:
            ring = read_key_file(options.key_file or ensure_key(statedir.default_state_dir()))
            config = read_text(options.config, FILE_BYTES_MAX) if options.config else None
            reports = trio.run(launcher.start, hosts, [*ring.keys], config, options.node_arguments)
    _show(reports, options.as_json)
    for host, report in zip(hosts, reports, strict=True):
        if report.state == "running" and not options.listing:
            query = f"overlay members --state-dir {shlex.quote(str(report.state_dir))}"
            _advise(
                options.as_json,
                f"Query the fleet from any of them; on {host.destination}:",
                f"  {query}",
            )
            break
    wanted = "stopped" if options.stop else "running"
    if others := [report for report in reports if report.state != wanted]:
        causes = [printable(f"  {each.name}: {each.error}") for each in others if each.error]
        summary = f"{len(others)} of {len(reports)} nodes are not {wanted}"
        raise OverlayError("\n".join([summary, *causes]))


def _ssh_words(text: str) -> list[str]:
    with suppress(ValueError):
        if (words := shlex.split(text)) and shutil.which(words[0]):
            return words
    raise InputError(f"cannot run {text!r}; install OpenSSH's client, or name it with --ssh")


@contextmanager
def _progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    done = counting(1)
    with progress_bar(label, total, "nodes") as advance:
        yield lambda: advance(next(done))


def _show(reports: Sequence[Report], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"nodes": msgspec.to_builtins(reports)}))
        return
    columns = ("name", "state", "address", "pid", "version", "fleet_nodes", "state_dir")
    rows = ([getattr(report, column) for column in columns] for report in reports)
    click.echo("\n".join(table([column.upper() for column in columns], *rows)))


def _advise(as_json: bool, *lines: str) -> None:
    click.echo("\n".join(["", *map(printable, lines)]), err=as_json)
