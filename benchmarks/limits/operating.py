"""Events, commands and DNS."""

from contextlib import AsyncExitStack, suppress
from pathlib import Path

import dns.flags
import dns.message
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from trio.testing import MockClock

from emulator.hosts.commands import EmulatedRunner
from overlay.core.errors import OverlayError
from overlay.core.runtime import SECOND
from overlay.dht.records import Version
from overlay.events.event import Event
from overlay.execution.outcome import Outcome
from overlay.execution.service import _Gathering
from overlay.host.dns.server import serve_dns
from overlay.host.dns.zone import Zone
from overlay.host.programs.handlers import Handler
from overlay.host.programs.process import run_process
from overlay.host.programs.settings import HandlerSettings
from overlay.registry.records import Service
from overlay.registry.service import FoundRows, Query, Row

from .http import wait
from .kit import ANY_PORT, KIB, MIB, Curbed, Trial, kept, on_a_fleet, on_a_node, settings

KEY = Ed25519PrivateKey.generate()


def output(size: int) -> None:
    outcome = trio.run(run_process, ["/usr/bin/head", f"-c{size}", "/dev/zero"], 10 * SECOND)
    kept(len(outcome.stdout), size, 16 * KIB)


def gathered(characters: int) -> None:
    """That takes 2,048 hosts, so their outcomes are handed to the asker with no fleet."""
    gathering, hosts = _Gathering(), characters // (16 * KIB)
    for number in range(hosts):
        gathering.add(f"h{number}", Outcome("exited", 0, stdout=f"{number:{16 * KIB}}"))
    assert len(gathering.outcomes) == hosts
    kept(sum(len(each.stdout) for each in gathering.outcomes.values()), characters, 32 * MIB)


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

    async def services(self, name: str) -> FoundRows:
        return FoundRows(Query(), self._rows, True, {}, {}, 0)


def dns_answer(count: int) -> None:
    query = dns.message.make_query("web.service.overlay", "SRV").to_wire()
    response = dns.message.from_wire(trio.run(Zone(ManyServices(count)).respond, query, True))
    kept(len(response.answer[0]), count, 512)


def dns_datagram(size: int) -> None:
    query = dns.message.make_query("web.service.overlay", "SRV", payload=size).to_wire()
    wire = trio.run(Zone(ManyServices(512)).respond, query, False)
    assert dns.message.from_wire(wire).flags & dns.flags.TC
    assert 8 * KIB - 64 < len(wire) <= 8 * KIB
    if size > 8 * KIB:
        raise Curbed(f"only {len(wire):,}")


async def dns_idle(seconds: int) -> None:
    async with trio.open_nursery() as nursery:
        host_port = await nursery.start(serve_dns, None, ANY_PORT)
        async with await trio.open_tcp_stream(*host_port) as stream:
            await wait(seconds)
            is_closed = stream.socket.is_readable()
        nursery.cancel_scope.cancel()
    if is_closed:
        raise Curbed("closed")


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


async def burst(node, count: int) -> None:
    sent = 0
    with suppress(OverlayError):
        for _ in range(count):
            await node.events.send("e")
            sent += 1
    kept(sent, count, 1000)


async def after_a_burst(node, pause_s: int) -> None:
    await burst(node, 1000)
    try:
        for _ in range(20):
            await trio.sleep(pause_s)
            await node.events.send("e")
    except OverlayError as error:
        raise Curbed(error) from None


async def old_event(fleet, node, hours: int) -> None:
    """The wall clock is put forward, all but a minute of that."""
    (host,), sent = fleet.live, await node.events.send("e")
    host.node.events.wall_clock = lambda: int((sent.time + hours * 3600 - 60) * SECOND)
    if sent not in (await node.events.list()).events:
        raise Curbed("it is not listed")


async def unread(fleet, node, count: int) -> None:
    (host,), follower = fleet.live, node.events.follow()
    await anext(follower)
    for number in range(count):
        if number % 500 == 0:
            await trio.sleep(1)
        host.node.events.note_change(f"h{number}", "failed", Version(1, 1), 0)
    await trio.sleep(5)
    news = await anext(follower)
    assert news.complete == (count <= 10_000)
    kept(len(news.events), count, 10_000)


async def listing(fleet, node, count: int) -> None:
    (host,) = fleet.live
    for number in range(count - 1):  # its own joining is one
        host.node.events.note_change(f"h{number}", "failed", Version(1, 1), 0)
        if number % 100 == 0:
            await trio.sleep(1)
    await trio.sleep(5)
    kept(len((await node.events.list()).events), count, 100_000)


async def backlog(count: int) -> None:
    handler = Handler(HandlerSettings(("/usr/bin/tee", "-a", str(Path("log").absolute()))))
    for number in range(count):
        handler.offer(Event(0, "user", "h", "h", str(number)))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(handler.run)
        before, handled = -1, 0
        while handled > before:
            await trio.sleep(1)
            before, handled = handled, Path("log").read_text().count("\n")
        nursery.cancel_scope.cancel()
    kept(handled, count, 1024)


ROWS = {
    "An event's name; its payload": [
        Trial("characters", 128, on_a_node(lambda node, n: node.events.send("e" * n))),
        Trial("bytes", KIB, on_a_node(lambda node, n: node.events.send("e", "p" * n))),
    ],
    "Events that a host sends": [
        Trial("events", 1000, on_a_node(burst), gradual=True),
        Trial("seconds between later ones", 6, on_a_node(after_a_burst), beyond=-1),
    ],
    "Events that are listed": [
        Trial("events", 100_000, on_a_fleet(listing, 1), gradual=True),
        Trial("hours", 7 * 24, on_a_fleet(old_event, 1)),
    ],
    "Events that a follower has yet to read": [Trial("events", 10_000, on_a_fleet(unread, 1))],
    "A host's handlers": [
        Trial("handlers", 64, lambda n: settings('[[handlers]]\nrun = ["/bin/true"]\n' * n))
    ],
    "Events waiting for a handler": [
        Trial("events", 1024, lambda n: trio.run(backlog, n), gradual=True)
    ],
    "A command and its expression": [
        Trial("bytes", 8 * KIB - 64, on_a_node(lambda node, n: node.exec(["x" * n], KEY)), 64)
    ],
    "Its timeout": [
        Trial("seconds", 3600, on_a_node(lambda node, n: node.exec(["x"], KEY, timeout=n)))
    ],
    "Its output on a host": [
        Trial("bytes", 16 * KIB, output),
        Trial("characters of all hosts", 32 * MIB, gathered, beyond=16 * KIB),
    ],
    "Commands that a host runs at once": [Trial("commands", 16, on_a_fleet(commands_at_once, 1))],
    "Services in a DNS answer": [
        Trial("services", 512, dns_answer),
        Trial("bytes over UDP", 8 * KIB, dns_datagram, beyond=KIB),
    ],
    "DNS connections": [
        Trial("connections", 64, lambda n: kept(trio.run(dns_connections, n), n, 64)),
        Trial("idle seconds", 5, lambda n: trio.run(dns_idle, n, clock=MockClock())),
    ],
}
