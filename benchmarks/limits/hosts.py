"""A host's settings, the lists of hosts, its exporters, and its messages."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from emulator.fleet import Fleet
from overlay.core.wire import Message
from overlay.dht.records import HOSTS, LIFETIME_MAX
from overlay.files.tomltext import parse_toml
from overlay.host.attributes.exporters import Exporter
from overlay.host.attributes.settings import ExporterSettings
from overlay.host.keyring import new_key, read_key_file, write_key_file
from overlay.launch.hostlist import read_hosts
from overlay.roster.service import LEFT

from .kit import KIB, MIB, Curbed, Trial, dense, each, kept, on_a_fleet, saved, settings

GAP = 'overlay.tree.shape = "gap"\noverlay.tree.root = "r"\n'


class Load(Message, tag=128):
    data: bytes


def key_file(count: int) -> object:
    write_key_file(Path("keys"), [new_key() for _ in range(count)])
    return read_key_file(Path("keys"))


def inventory(head: str, pattern: str) -> Callable[[int], object]:
    return lambda size: read_hosts(saved(dense(size, head, pattern)), "ansible")


def ranged(pattern: str, entries: int) -> object:
    return read_hosts(saved(pattern + each(" a@=1", entries // 10_000 - 1)))


def nested_groups(levels: int) -> object:
    parents = "".join(f"[g{n + 1}:children]\ng{n}\n[g{n}:vars]\na{n}=1\n" for n in range(1, levels))
    return read_hosts(saved(f"[g1]\nh[1:10000]\n{parents}"))


async def missing(fleet, node, _, count: int) -> None:
    """The hosts' records are written for them, as 700 joins would take a minute."""
    for number in range(count):
        fleet.live[0].node.dht.put(f"{number:0253}", LEFT, LIFETIME_MAX, namespace=HOSTS)
    await trio.sleep(10)
    kept(len((await node.missing()).hosts), count, 700)


async def scrape(size: int) -> None:
    page = dense(size, "", 'bytes_total{device="disk@",mode="read"} @\n').encode()

    async def export(stream: trio.SocketStream) -> None:
        await stream.receive_some()
        with suppress(trio.BrokenResourceError):
            await stream.send_all(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + page)

    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(partial(trio.serve_tcp, export, 0, host="127.0.0.1"))
        url, values = f"http://127.0.0.1:{listener.socket.getsockname()[1]}", {}
        await Exporter(ExporterSettings({"a": "bytes_total"}, url), values.update).scrape()
        nursery.cancel_scope.cancel()
    if not values:
        raise Curbed("the scrape failed")


async def message(fleet, _, __, size: int) -> None:
    sender, receiver = (host.node.membership.endpoint for host in fleet.live)
    heard = []
    receiver.serve(Load, lambda _, load: heard.append(len(load.data)))
    try:
        sender.send(receiver.me, Load(bytes(size)))
    except ValueError as error:
        raise Curbed(error) from None
    await trio.sleep(2)
    assert heard == [size]


ROWS = {
    "A node's name": [Trial("bytes", 253, lambda n: settings(f'name = "{"x" * n}"'))],
    "A host's attributes": [
        Trial("attributes", 1024, lambda n: settings("[attributes]\n" + each("a@ = 1\n", n - 1))),
        Trial(
            "bytes",
            128 * KIB,
            lambda n: settings(f'name = "n"\nattributes.a = "{"x" * (n - len("namena"))}"'),
        ),
    ],
    "A settings file": [
        Trial(
            "bytes", 4 * MIB, lambda n: settings(dense(n, "overlay.tree.members = [", '"h@",', "]"))
        ),
    ],
    "Levels of tables and arrays, in any TOML file": [
        Trial("parts of a key", 64, lambda n: parse_toml(each("a", n, ".") + " = 1", "input", "")),
        Trial(
            "levels", 64, lambda n: parse_toml("a = " + "[" * (n - 1) + "]" * (n - 1), "input", "")
        ),
    ],
    "Addresses in `join`, or in `tree.neighbours`": [
        Trial("seeds", 1024, lambda n: settings("join = [" + each('"h@",', n) + "]")),
        Trial(
            "neighbours",
            1024,
            lambda n: settings(GAP + "overlay.tree.neighbours = [" + each('"h@",', n) + "]"),
        ),
    ],
    "Cluster keys held at once": [Trial("keys", 8, key_file)],
    "A host list": [
        Trial("hosts", 10_000, lambda n: read_hosts(saved(each("h@\n", n)))),
        Trial(
            "bytes",
            16 * MIB,
            lambda n: read_hosts(saved(dense(n, "", "h@" + each(' a@="v @"', 150) + "\n"))),
        ),
        Trial("hosts of a range", 10_000, lambda n: read_hosts(saved(f"h[1-{n}] a=1"))),
    ],
    "Its hosts and their values, with ranges written out": [
        Trial("in a list", 2_000_000, partial(ranged, "h[1-10000]"), beyond=10_000),
        Trial("in an inventory", 2_000_000, partial(ranged, "h[1:10000]"), beyond=10_000),
    ],
    "An Ansible inventory": [
        Trial("hosts", 10_000, lambda n: read_hosts(saved(f"[web]\nh[1:{n}]"))),
        Trial("bytes of INI", 16 * MIB, inventory("[web]\n", "h@" + each(' a@="v @"', 150) + "\n")),
        Trial(
            "bytes of YAML",
            8 * MIB,
            inventory("web:\n hosts:\n", "  h@:\n" + each("   a@: v @\n", 150)),
        ),
        Trial("bytes of variables", 16 * MIB, inventory("h[1:10000]\n[all:vars]\n", "a@=@\n")),
        Trial("bytes of groups", 16 * MIB, inventory("h[1:10000]\n", "[g@:vars]\na=1\n[g@]\n")),
        Trial("groups of a host", 256, nested_groups),
    ],
    "Missing hosts that are listed": [
        Trial(
            "longest names",
            700,
            on_a_fleet(missing, 2, lambda: Fleet()),
        ),
    ],
    "An exporter's page": [Trial("bytes", 16 * MIB, partial(trio.run, scrape))],
    "A message between nodes": [Trial("bytes", 256 * KIB, on_a_fleet(message, 2), beyond=KIB)],
}
