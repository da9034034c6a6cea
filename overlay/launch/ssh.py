"""Starts, lists and stops nodes through the user's own OpenSSH.

The remote command is the same for every host. Names, attributes and the key travel as JSON on its
standard input, so no shell reads them and no process list shows them.
"""

import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence

import msgspec
import trio
from msgspec import Struct, structs

from overlay.concurrency import for_each
from overlay.launch.process import STOP_S_MAX, Report
from overlay.launch.remote import Order
from overlay.launch.target import ListedHost

SESSIONS_MAX = 8
"""Under sshd's MaxStartups of 10, as all may pass through one jump host."""
SESSION_S_MAX = STOP_S_MAX + 30
SEEDS = 3
SSH_OPTIONS = (
    *("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15"),
    # A user's configuration may have these for interactive logins, and they would fail ours.
    *("-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"),
)
_NOT_FOUND = 127

# A shell that is not interactive often lacks ~/.local/bin, and never has a virtual environment.
_FIND_OVERLAY = (
    'PATH="$PATH:$HOME/.local/bin"; command -v overlay >/dev/null && exec overlay "$@"; '
    'exec "$0" -P -m overlay "$@"'
)
REMOTE_COMMAND = shlex.join(["sh", "-c", _FIND_OVERLAY, sys.executable])


class Launcher(Struct):
    ssh: Sequence[str]
    remote_command: str
    directory: str | None
    on_report: Callable[[Report], object]

    async def survey(self, hosts: Sequence[ListedHost]) -> list[Report]:
        return await self._ask_all(hosts, Order("list", "", self.directory))

    async def stop(self, hosts: Sequence[ListedHost]) -> list[Report]:
        return await self._ask_all(hosts, Order("stop", "", self.directory))

    async def start(
        self,
        hosts: Sequence[ListedHost],
        keys: list[bytes],
        config: str | None,
        arguments: Sequence[str],
    ) -> list[Report]:
        """Start the nodes that are not running. They join those that are, or the first to start."""
        quiet = structs.replace(self, on_report=lambda _: None)
        reports = {report.name: report for report in await quiet.survey(hosts)}
        waiting = [host for host in hosts if reports[host.name].state == "stopped"]
        for report in reports.values():
            if report.state != "stopped":
                self.on_report(report)
        while waiting:
            seeds = [f"--join={each.address}" for each in reports.values() if each.address][:SEEDS]
            count = len(waiting) if seeds else 1
            order = Order("start", "", self.directory, [*arguments, *seeds], keys, config)
            reports |= {each.name: each for each in await self._ask_all(waiting[:count], order)}
            del waiting[:count]
        return list(reports.values())

    async def _ask_all(self, hosts: Sequence[ListedHost], order: Order) -> list[Report]:
        reports: dict[str, Report] = {}

        async def ask(host: ListedHost) -> None:
            reports[host.name] = await self._ask(host, order)
            self.on_report(reports[host.name])

        await for_each(hosts, ask, SESSIONS_MAX)
        return [reports[host.name] for host in hosts]

    async def _ask(self, host: ListedHost, order: Order) -> Report:
        arguments = [*order.arguments, *host.node_arguments]
        port = ["-p", str(host.ssh_port)] if host.ssh_port else []
        remote = f"{self.remote_command} launch --obey"
        with trio.move_on_after(SESSION_S_MAX):
            done = await trio.run_process(
                [*self.ssh, *SSH_OPTIONS, *host.ssh_options, *port, "--", host.destination, remote],
                stdin=msgspec.json.encode(
                    structs.replace(order, name=host.name, arguments=arguments)
                ),
                capture_stdout=True,
                capture_stderr=True,
                check=False,
            )
            return _read_report(host, done)
        return Report(host.name, "failed", error=f"no answer within {SESSION_S_MAX} s")


def _read_report(host: ListedHost, done: subprocess.CompletedProcess[bytes]) -> Report:
    try:  # login scripts may print before it
        return msgspec.json.decode(done.stdout.strip().rpartition(b"\n")[2], type=Report)
    except msgspec.DecodeError:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if done.returncode == _NOT_FOUND or "No module named overlay" in cause:
            cause += "; install Overlay there, or give its path with --remote-command"
        return Report(host.name, "failed", error=cause or f"ssh ended with {done.returncode}")
