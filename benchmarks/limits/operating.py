"""Events, commands and DNS."""

import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.hosts.commands import EmulatedRunner
from overlay.core.runtime import SECOND
from overlay.execution.outcome import Outcome
from overlay.host.programs.process import run_process

from .kit import KIB, Trial, kept, on_a_fleet, on_a_node

KEY = Ed25519PrivateKey.generate()


def output(size: int) -> None:
    outcome = trio.run(run_process, ["/usr/bin/head", f"-c{size}", "/dev/zero"], 10 * SECOND)
    kept(len(outcome.stdout), size, 16 * KIB)


async def commands_at_once(fleet, node, count: int) -> None:
    (host,), statuses = fleet.live, []
    programs = {"slow": lambda *_: Outcome("exited", 0)}
    host.node.runner = EmulatedRunner(host, KEY.public_key().public_bytes_raw(), programs, 5)

    async def ask() -> None:
        statuses.append((await node.exec(["slow"], KEY)).hosts[0].status)

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(ask)
    kept(statuses.count(0), count, 16)


ROWS = {
    "A command and its expression": [
        Trial("bytes", 8 * KIB - 64, on_a_node(lambda node, n: node.exec(["x" * n], KEY)), 64)
    ],
    "Its timeout": [
        Trial("seconds", 3600, on_a_node(lambda node, n: node.exec(["x"], KEY, timeout=n)))
    ],
    "Its output on a host": [Trial("bytes", 16 * KIB, output)],
    "Commands that a host runs at once": [Trial("commands", 16, on_a_fleet(commands_at_once, 1))],
}
