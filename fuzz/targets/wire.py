"""No message makes a live node raise, spin, or send or store what cannot be read, then or later.

A small emulated fleet joins, works and loses hosts, while its own datagrams are damaged on the way.
So requests and replies arrive in the states that expect them. The first byte of an input chooses
the settings, and whether the network has NAT, a broken link and a move. The rest
directs the saboteur.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.fleet import Fleet
from emulator.hosts.commands import EmulatedRunner
from emulator.hosts.host import Host
from emulator.network.nat import Nat
from emulator.policy.sites import Sites
from fuzz.saboteur import Saboteur
from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.dht.records import ABSENT
from overlay.dht.scan import Scan, Scanning
from overlay.discovery.order import Order, find_best
from overlay.execution.order import sign
from overlay.execution.outcome import Outcome
from overlay.expr import parse
from overlay.host.keyring import read_key_file, save_keyring
from overlay.host.monitoring.news import FleetNews
from overlay.host.network.delays import DelayMeter, Locate, Survey
from overlay.host.network.sealing import Sealer
from overlay.keys.holder import KeyHolder
from overlay.keys.messages import InstallKey, RetireKeys, UseKey
from overlay.keys.ring import KEY_BYTES, Keyring, fingerprint
from overlay.keys.service import KeyOrder
from overlay.node import Node
from overlay.policy.fleet.release import verify
from overlay.policy.fleet.signing import Signer
from overlay.policy.system import Grant
from overlay.registry.records import Offer
from overlay.registry.service import Query
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.standing.register import StandingQuery

HOSTS = 4
SETTINGS = [
    msgspec.convert(table, Settings)
    for table in (
        {"roster": True},
        {"tree": {"pattern": "pull", "fan_out": 2}, "discovery": {"method": "two-phase"}},
        {"tree": {"pattern": "voluntary", "echo": "voluntary"}, "dht": {"replicas": 2}},
        {"tree": {"pattern": "gossip"}},
        {"tree": {"shape": "gap"}, "discovery": {"method": "sword"}},
        {"tree": {"shape": "chain", "echo": "serial", "phasing": "10ms"}},
    )
]
SEEDS = [bytes([number]) + Random(number).randbytes(2000) for number in range(len(SETTINGS) + 1)]
OLD_KEY, NEW_KEY = bytes(KEY_BYTES), b"k" * KEY_BYTES
SIGNING_KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
PARCEL = Signer(SIGNING_KEY).publish(
    'name = "p"\n[[ensure]]\nattribute = "tier"\nvalue = 1', "p.toml"
)
GRANTS = {verify(PARCEL.signed).signer: Grant()}
WORK: list[Callable[[Node], Operation]] = [
    lambda node: node.dht.watch("k").wait(ABSENT),
    lambda node: node.dht.put("k", bytes(1500)),
    lambda node: node.dht.put("k", b"v", 10**6, sub="s", expect=ABSENT),
    lambda node: node.dht.put("k", b"w", expect=ABSENT),
    lambda node: node.dht.get("k"),
    lambda node: node.dht.page("k"),
    lambda node: Scanning(
        node.endpoint, [*node.membership.table.entries.values(), node.endpoint.me][0], Scan(None, 1)
    ),
    lambda node: node.dht.delete("k"),
    lambda node: node.events.send("deploy", "v2"),
    lambda node: node.events.read(60),
    lambda node: node.registry.find(Query(where="port > 1")),
    lambda node: node.execution.submit(
        sign(SIGNING_KEY, node.endpoint.clock.now, ["c"], "true", 1)
    ),
    lambda node: find_best(node.discovery, parse("cores >= 2"), 2, Order.parse("arch, cores")),
    lambda node: node.tree.register(StandingQuery("q", "avg(cores)", None, "arch")),
    lambda node: node.tree.register(StandingQuery("r", "sum(cores)", tolerance=1, above=9)),
    lambda node: node.tree.register(StandingQuery("s", "quantile(0.5, cores)")),
    lambda node: node.tree.echo(Question("top(2, cores)", "cores > 0", "arch")),
    lambda node: node.tree.echo(Question("stddev(cores)")),
    lambda node: node.tree.echo(node.tree.outline_question),
    lambda node: node.policies.publish(PARCEL),
    lambda node: node.policies.status(),
    lambda node: Locate(node, ["node-0", "nobody"]),
    lambda node: Survey(node.endpoint, *[list(node.membership.table.entries.values())] * 2),
    lambda node: KeyOrder(node, "node-0", InstallKey(NEW_KEY)),
    lambda node: KeyOrder(node, "node-0", UseKey(NEW_KEY, 1)),
    lambda node: KeyOrder(node, "node-3", RetireKeys(fingerprint(OLD_KEY))),
]
LAST_WORK: list[Callable[[Node], Operation]] = [
    lambda node: node.tree.echo(node.roster.question),
    lambda node: node.dht.put("k", b"x"),
    lambda node: node.tree.unregister("q"),
    lambda node: node.forget_failed(),
    lambda node: node.discovery.find(parse("true"), None),
]


def check(data: bytes) -> None:
    if not data:
        return
    fleet = Fleet(1, SETTINGS[data[0] % len(SETTINGS)])
    Sites(fleet, lambda _: GRANTS)
    with TemporaryDirectory() as folder:
        fleet.on_boot.append(lambda host: _equip(host, Path(folder, host.name)))
        fleet.on_boot.append(Saboteur(data[1:]).intercept)
        hosts = fleet.join(HOSTS, 0.1, lambda number: {"cores": 2**number, "arch": "arm"})
        is_untidy = data[0] // len(SETTINGS) % 2
        if is_untidy:
            fleet.run_for(0.2)
            fleet.start(fleet.add("natted", {"cores": 1}, Nat()))
            fleet.break_link(hosts[0], hosts[3])
        fleet.run_for(2)
        _work(fleet, WORK)
        if is_untidy:
            fleet.move(hosts[3])
        fleet.restart(hosts[1])
        fleet.leave(hosts[2])
        fleet.run_for(3)
        _work(fleet, LAST_WORK)
        for path in Path(folder).iterdir():
            ring = fleet.hosts[path.name].node.services["keys"].ring
            assert read_key_file(path) == ring, ring


def _equip(host: Host, key_file: Path) -> None:
    """Add the services that only real hosts run."""
    node = host.node
    ring = read_key_file(key_file) if key_file.exists() else Keyring((OLD_KEY,), "source")
    sealer, save = Sealer(ring.keys, host.machine.address), partial(save_keyring, key_file)
    node.add("keys", lambda _: KeyHolder(node.membership, ring, sealer, save))
    programs = {"c": lambda *_: Outcome("exited", 0, stdout="done")}
    node.runner = EmulatedRunner(host, *GRANTS, programs)
    node.registry.show(Offer("web", None, 80, {"weight": 1}))
    DelayMeter(node.endpoint)
    FleetNews(node.tree)


def _work(fleet: Fleet, work: list[Callable[[Node], Operation]]) -> None:
    for turn, start in enumerate(work):
        node = fleet.live[turn % len(fleet.live)].node
        with suppress(OverlayError):
            start(node)
        fleet.run_for(0.2)
        msgspec.json.encode([node.tree.answers(), node.policies.totals(), node.cut_off])
