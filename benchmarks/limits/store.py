"""Keys and values, in the fleet's own store and in a `kademlia` network."""

from functools import partial

import trio

from emulator.fleet import Fleet
from overlay.core.errors import OverlayError
from overlay.dht.records import ABSENT
from overlay.dht.settings import DhtSettings
from overlay.dht.store import StoreFull
from overlay.directory.backend import Unsupported
from overlay.host.http.records import routes
from overlay.settings import Settings

from .kit import ANY_PORT, KIB, MIB, Curbed, Trial, each, kept, on_a_node, real_node, settings

NETWORK = '[kademlia.n@]\nbind = "127.0.0.1:0"\njoin = ["127.0.0.1:1@"]\n'


def lone_store(store_mib: int = 256):
    fleet = Fleet(settings=Settings(dht=DhtSettings(store_mib=store_mib)))
    [host] = fleet.join(1)
    fleet.run_for(5)
    return fleet, host.node.dht


def page(count: int, value: bytes, limit: int) -> None:
    fleet, dht = lone_store()
    for number in range(count):
        fleet.wait(dht.put("k", value, sub=chr(number + 1)))
    first = fleet.wait(dht.page("k"))
    rest = fleet.wait(dht.page("k", first.after)).records if first.after else []
    assert len(first.records) + len(rest) == count
    assert len(first.records) <= limit
    if rest:
        raise Curbed(f"the page ends after {len(first.records):,}")


def fill(store_mib: int, value_bytes: int, size: int) -> None:
    """A record is charged its key, its value and 540 bytes. The node's own records count too."""
    fleet, dht = lone_store(store_mib)
    try:
        for number in range((size - dht.store.used_bytes) // (8 + value_bytes + 540)):
            fleet.wait(dht.put(f"{number:08}", number.to_bytes(value_bytes)))
            fleet.run_for(0.1)
    except StoreFull as error:
        raise Curbed(error) from None
    finally:
        assert fleet.wait(dht.get("0" * 8)), "the oldest record was evicted"


def list_page(count: int) -> None:
    (route,) = [each for each in routes if each.path == "/v1/records"]
    route.bind({}, {"limit": str(count)}, b"")


async def lease(node, seconds: int) -> None:
    await node.locks.acquire("k", 0, seconds)


def conditional_writes(count: int) -> None:
    """All but the last stand as the voter remembers them, as making them would take minutes."""
    fleet, dht = lone_store()
    acceptor = fleet.live[0].node.consensus.group.acceptor
    for number in range(count - 1):
        acceptor.close(number.to_bytes(16), None)
    try:
        fleet.wait(dht.put("k", b"", expect=ABSENT))
    except OverlayError as error:
        raise Curbed(error) from None


async def watches(node, count: int) -> None:
    try:
        for number in range(count):
            await anext(node.watch_key(f"k{number}"))
    except OverlayError as error:
        raise Curbed(error) from None


async def foreign_value(size: int) -> None:
    from kademlia.network import Server

    from overlay.host.kademlia.loop import LoopThread

    async with LoopThread.running() as loop:
        await loop.call((server := Server()).listen, 0, "127.0.0.1")
        seed = "{}:{}".format(*server.transport.get_extra_info("sockname"))
        async with real_node(kademlia={"n": {"bind": ANY_PORT, "join": [seed]}}) as node:
            try:
                await node.namespace("n").put("k", "x" * size)
            except Unsupported as error:
                raise Curbed(error) from None
            assert await loop.call(server.get, "k") == "x" * size


def foreign_values(count: int) -> None:
    from overlay.host.kademlia.peer import BoundedStorage

    storage = BoundedStorage()
    for number in range(count):
        storage[number.to_bytes(20)] = number.to_bytes(8137)
    kept(len(storage.data), count, 8192)


ROWS = {
    "A value": [
        Trial("bytes", 64 * KIB, on_a_node(lambda node, n: node.put("k", "x" * n))),
        Trial("bytes in kademlia", 8137, partial(trio.run, foreign_value)),
    ],
    "A key or sub-key": [
        Trial("key", 1024, on_a_node(lambda node, n: node.put("k" * n, ""))),
        Trial("sub-key", 1024, on_a_node(lambda node, n: node.put("k", "", sub="s" * n))),
    ],
    "A namespace's name": [
        Trial("characters", 128, on_a_node(lambda node, n: node.namespaces.create("n" * n))),
    ],
    "A lifetime": [Trial("days", 36_500, on_a_node(lambda node, n: node.put("k", "", n * 86400)))],
    "Replicas; `dht.parallelism`": [
        Trial("replicas", 64, lambda n: settings(f"overlay.dht.replicas = {n}")),
        Trial("parallelism", 16, lambda n: settings(f"overlay.dht.parallelism = {n}")),
    ],
    "A page": [
        Trial("sub-keys of a KiB", 31, lambda n: page(n, bytes(KIB), 32), beyond=2),
        Trial("empty sub-keys", 750, lambda n: page(n, b"", 800), beyond=51),
    ],
    "A node's store": [
        Trial("bytes, in large values", 256 * MIB, partial(fill, 256, 64 * KIB), beyond=MIB),
        Trial("bytes, in small values", 8 * MIB, partial(fill, 8, 8), beyond=KIB),
    ],
    "A page of `list`": [Trial("keys", 10_000, list_page)],
    "A lock's lease": [
        Trial("most seconds", 86_400, on_a_node(lease)),
        Trial("least seconds", 3, on_a_node(lease), beyond=-1),
    ],
    "Conditional writes in 30 s, over the whole fleet": [
        Trial("writes", 131_072, conditional_writes)
    ],
    "A node's watches": [Trial("watches", 16_384, on_a_node(watches))],
    "A node's `kademlia` networks": [Trial("networks", 64, lambda n: settings(each(NETWORK, n)))],
    "Values that it keeps for one of them": [Trial("values", 8192, foreign_values)],
}
