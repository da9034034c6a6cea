"""Runs the `kademlia` package through a workload of `compare.py`, and prints one JSON document.

On loopback it is as released. For `dht.toml`, its servers run on an asyncio loop with a virtual
clock and an in-memory network, with the same delays as the emulator's. One method is then patched:
the package falls into an endless storm of `store` hand-offs at this size, and never finishes.
"""

import asyncio
import json
import logging
import random
import selectors
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any
from unittest import mock

from kademlia.network import Server  # type: ignore[import-untyped]
from kademlia.routing import KBucket  # type: ignore[import-untyped]

from benchmarks.dht.loopback import CALLERS, Rate, record
from emulator.engine.memory import HugePages
from emulator.network import Network
from overlay.core.runtime import SECOND

Address = tuple[str, int]
Report = dict[str, Any]
HOST, BASE_PORT = "127.0.0.1", 1024


class JumpSelector(selectors.SelectSelector):
    """Advances a clock where a real selector would wait."""

    now = 0.0

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            raise RuntimeError("deadlock: nothing is scheduled")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock and datagram endpoints are both emulated."""

    def __init__(self, network: Network) -> None:
        self.clock = JumpSelector()
        super().__init__(self.clock)
        self.network = network
        self.live: dict[Address, asyncio.DatagramProtocol] = {}
        self.datagrams = 0

    def time(self) -> float:
        return self.clock.now

    async def create_datagram_endpoint(  # type: ignore[override]
        self, factory: Callable[[], asyncio.DatagramProtocol], local_addr: Address
    ) -> tuple["Wire", asyncio.DatagramProtocol]:
        wire, protocol = Wire(self, local_addr), factory()
        self.live[local_addr] = protocol
        protocol.connection_made(wire)
        return wire, protocol

    def send(self, data: bytes, source: Address, destination: Address) -> None:
        if source not in self.live:
            return
        self.datagrams += 1
        link = source[1] - BASE_PORT, destination[1] - BASE_PORT
        delay = self.network.fate(*link, self.datagrams, len(data))
        if isinstance(delay, int):
            self.call_later(delay / SECOND, self.deliver, data, source, destination)

    def deliver(self, data: bytes, source: Address, destination: Address) -> None:
        if protocol := self.live.get(destination):
            protocol.datagram_received(data, source)


class Wire(asyncio.DatagramTransport):
    def __init__(self, loop: VirtualLoop, address: Address) -> None:
        self.loop, self.address = loop, address

    def sendto(self, data: Any, addr: Any = None) -> None:
        self.loop.send(data, self.address, addr)

    def close(self) -> None:
        self.loop.live.pop(self.address, None)


def is_new_node(bucket: KBucket, node: Any) -> bool:
    """The patch: a contact in the replacement cache is not new again with every datagram."""
    return node.id not in bucket.nodes and node.id not in bucket.replacement_nodes


async def timed(at_s: float, operation: Awaitable[Any]) -> tuple[bool, float]:
    loop = asyncio.get_running_loop()
    await asyncio.sleep(at_s - loop.time())
    try:
        ok = bool(await operation)
    except ValueError:  # `set` raises it when every contact timed out
        ok = False
    return ok, loop.time() - at_s


async def event(at_s: float, operations: list[Awaitable[Any]]) -> Report:
    outcomes = await asyncio.gather(*(timed(at_s, operation) for operation in operations))
    centiles = statistics.quantiles((took for _, took in outcomes), n=100, method="inclusive")
    return {
        "recall": statistics.fmean(ok for ok, _ in outcomes),
        "latency_s": {"p50": centiles[49], "p99": centiles[98]},
    }


async def workload(nodes: int, seed: int, fraction: float) -> Report:
    draw = random.Random(seed)
    servers = [Server(node_id=draw.randbytes(20)) for _ in range(nodes)]
    survivors = draw.sample(servers, nodes - round(nodes * fraction))

    async def join(number: int) -> bool:
        await servers[number].listen(BASE_PORT + number, HOST)
        return number == 0 or bool(await servers[number].bootstrap([(HOST, BASE_PORT)]))

    async def get(server: Server, number: int) -> bool:
        key, value = record(number)
        return bool(await server.get(key) == value)

    def gets(count: int, origins: list[Server]) -> list[Awaitable[Any]]:
        return [get(draw.choice(origins), draw.randrange(nodes)) for _ in range(count)]

    def crash() -> None:
        for server in servers:
            if server not in survivors:
                server.stop()

    loop, pages = asyncio.get_running_loop(), HugePages()
    for second in range(210):
        loop.call_at(second, pages.keep_up)  # as the emulator does
    loop.call_at(149.999, crash)
    events = {
        "store": event(90, [server.set(*record(number)) for number, server in enumerate(servers)]),
        "before": event(120, gets(1000, servers)),
        "at_once": event(150, gets(500, survivors)),
        "later": event(210, gets(500, survivors)),
    }
    joins = asyncio.gather(*(timed(60 * number / nodes, join(number)) for number in range(nodes)))
    reports = await asyncio.gather(*events.values())
    await joins
    return dict(zip(events, reports, strict=True))


def measure(nodes: int, seed: int, fraction: float, loss: float) -> Report:
    """The figures, under the same keys as in the result of `overlay run`."""
    random.seed(seed)
    loop, began = VirtualLoop(Network(seed, loss=loss)), time.process_time()
    with (
        mock.patch("time.monotonic", loop.time),
        mock.patch.object(KBucket, "is_new_node", is_new_node),
    ):
        events = loop.run_until_complete(workload(nodes, seed, fraction))
    cpu_s = time.process_time() - began
    return {
        "version": version("kademlia"),
        "cpu_s": cpu_s,
        "datagrams": loop.datagrams,
        "events": events,
    }


async def on_loopback(nodes: int, seed: int, puts: int, gets: int) -> Report:
    """The figures of `loopback.py`."""
    draw = random.Random(seed)
    servers = [Server(node_id=draw.randbytes(20)) for _ in range(nodes)]
    for server in servers:
        await server.listen(0, HOST)
        if server is not servers[0]:
            await server.bootstrap([servers[0].transport.get_extra_info("sockname")])

    async def put(key: str, value: bytes) -> bool:
        return bool(await draw.choice(servers).set(key, value))

    async def get(key: str, value: bytes) -> bool:
        return bool(await draw.choice(servers).get(key) == value)

    report: Report = {"version": version("kademlia")}
    for name, operation, count in (("put", put, puts), ("get", get, gets)):
        rate = Rate(operation, count, puts)
        await asyncio.gather(*(rate.call() for _ in range(CALLERS)))
        report[name] = rate.report()
    return report


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    mode, arguments = sys.argv[1], json.loads(sys.argv[2])
    result = asyncio.run(on_loopback(*arguments)) if mode == "udp" else measure(*arguments)
    print(json.dumps(result))
