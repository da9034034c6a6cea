"""Events, commands and DNS."""

from contextlib import AsyncExitStack

import dns.message
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.hosts.commands import EmulatedRunner
from overlay.core.runtime import SECOND
from overlay.execution.outcome import Outcome
from overlay.host.dns.server import serve_dns
from overlay.host.dns.zone import Zone
from overlay.host.programs.process import run_process
from overlay.registry.records import Service
from overlay.registry.service import Row

from .kit import ANY_PORT, KIB, Trial, kept, on_a_fleet, on_a_node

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


class ManyServices:
    """Stands in for the lookups in a fleet with so many hosts."""

    def __init__(self, count: int) -> None:
        hosts = ((f"host-{n}", f"10.0.{n // 256}.{n % 256}") for n in range(count))
        self._rows = [Row(Service("web", *host, 80, {}), True) for host in hosts]

    async def services(self, name: str) -> list[Row]:
        return self._rows


def dns_answer(count: int) -> None:
    query = dns.message.make_query("web.service.overlay", "SRV").to_wire()
    response = dns.message.from_wire(trio.run(Zone(ManyServices(count)).respond, query, True))
    kept(len(response.answer[0]), count, 512)


async def dns_connections(count: int) -> int:
    """How many of them stay open."""
    async with trio.open_nursery() as nursery, AsyncExitStack() as stack:
        host_port, streams = await nursery.start(serve_dns, None, ANY_PORT), []
        for _ in range(count):
            streams.append(await stack.enter_async_context(await trio.open_tcp_stream(*host_port)))
        await trio.sleep(0.5)
        still_open = 0
        for stream in streams:
            with trio.move_on_after(0.01) as quiet:
                await stream.receive_some()
            still_open += quiet.cancelled_caught
        nursery.cancel_scope.cancel()
    return still_open


ROWS = {
    "A command and its expression": [
        Trial("bytes", 8 * KIB - 64, on_a_node(lambda node, n: node.exec(["x" * n], KEY)), 64)
    ],
    "Its timeout": [
        Trial("seconds", 3600, on_a_node(lambda node, n: node.exec(["x"], KEY, timeout=n)))
    ],
    "Its output on a host": [Trial("bytes", 16 * KIB, output)],
    "Commands that a host runs at once": [Trial("commands", 16, on_a_fleet(commands_at_once, 1))],
    "Services in a DNS answer": [Trial("services", 512, dns_answer)],
    "DNS connections": [
        Trial("connections", 64, lambda n: kept(trio.run(dns_connections, n), n, 64))
    ],
}
