"""No message makes a live node raise or spin, then or later.

A small emulated fleet joins, works and loses hosts, while its own datagrams are damaged on the way.
So requests and replies arrive in the states that expect them. The first byte of an input chooses
the settings, and each further four damage one datagram.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from random import Random

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.fleet import Fleet
from emulator.hosts import Host
from overlay.core.errors import OverlayError
from overlay.core.wire import DECODE_ERRORS, encode
from overlay.dht.records import ABSENT
from overlay.expr import parse
from overlay.node import Node
from overlay.policy.fleet.signing import Signer
from overlay.settings import Settings
from overlay.tree.selection import Question
from overlay.tree.standing import StandingQuery

HOSTS = 4
SETTINGS = [
    msgspec.convert(table, Settings)
    for table in (
        {"roster": True},
        {"tree": {"pattern": "pull", "fan_out": 2}, "discovery": {"method": "two-phase"}},
        {"tree": {"pattern": "voluntary", "echo": "voluntary"}, "dht": {"replicas": 2}},
        {"tree": {"pattern": "gossip"}},
        {"tree": {"shape": "gap"}, "discovery": {"method": "sword"}},
        {"tree": {"shape": "chain"}},
    )
]
SEEDS = [bytes([number]) + Random(number).randbytes(2000) for number in range(len(SETTINGS))]
PARCEL = Signer(Ed25519PrivateKey.from_private_bytes(bytes(32))).publish('name = "p"', "p.toml")
WORK: list[Callable[[Node], object]] = [
    lambda node: node.dht.watch("k"),
    lambda node: node.dht.put("k", bytes(1500)),
    lambda node: node.dht.put("k", b"v", 10**6, sub="s", expect=ABSENT),
    lambda node: node.dht.get("k"),
    lambda node: node.dht.page("k"),
    lambda node: node.discovery.find(parse("cores >= 2"), None),
    lambda node: node.tree.register(StandingQuery("q", "avg(cores)", None, "arch")),
    lambda node: node.tree.echo(Question("max(cores)", "cores > 0", "arch")),
    lambda node: node.policies.publish(PARCEL),
    lambda node: node.policies.status(),
    lambda node: node.tree.answers(),
]
EDGES = [0, 1, -1, 63, 64, 65, 255, 2**32 - 1, 2**48 - 1, 2**62 - 1, 2**63 - 1, 2**64 - 1]
STRANGERS = [None, True, 0, -1.5, float("nan"), float("inf"), "", "(", b"", [], {}]


def check(data: bytes) -> None:
    if not data:
        return
    fleet = Fleet(1, SETTINGS[data[0] % len(SETTINGS)])
    fleet.on_boot.append(_Saboteur(data[1:]).intercept)
    hosts = fleet.join(HOSTS, 0.1, lambda number: {"cores": 2**number, "arch": "arm"})
    fleet.run_for(2)
    for turn, work in enumerate(WORK):
        with suppress(OverlayError):
            work(hosts[turn % HOSTS].node)
        fleet.run_for(0.2)
    fleet.restart(hosts[1])
    fleet.leave(hosts[2])
    fleet.run_for(3)


class _Saboteur:
    def __init__(self, data: bytes) -> None:
        self._steps: Iterator[tuple[int, ...]] = zip(*[iter(data)] * 4, strict=False)
        self._bodies: list[object] = []

    def intercept(self, host: Host) -> None:
        host.machine.deliver = partial(self._deliver, host.node)

    def _deliver(self, node: Node, datagram: bytes) -> None:
        """The damaged copy comes first, and the true one after it, so that the work goes on."""
        frame = msgspec.msgpack.decode(datagram)
        self._bodies.append(frame[-1])
        verb, *choices = next(self._steps, (0,))
        if verb % 8 >= 3:
            random = Random(bytes(choices))
            if verb % 8 == 3:
                frame[-1] = random.choice(self._bodies)
            else:
                part = frame if verb % 32 == 4 else frame[-1]
                if len(part) > 1:
                    at = random.randrange(1, len(part))
                    part[at] = _damage(part[at], random)
            node.receive(encode(frame))
        node.receive(datagram)


def _damage(value: object, random: Random) -> object:
    """Mostly a value of the same type, which gets past the decoder."""
    match value if random.random() < 0.9 else None:
        case bool():
            return not value
        case int():
            return random.choice([*EDGES, value // 2, value ^ 1])
        case float():
            return random.choice([0.0, -1.0, 1e308, float("inf"), float("nan")])
        case b"" | "" | []:
            return random.choice([*STRANGERS, random.randbytes(random.choice([1, 8, 39, 64]))])
        case bytes():
            with suppress(*DECODE_ERRORS, TypeError):
                return encode(_damage(msgspec.msgpack.decode(value), random))
            at = random.randrange(len(value))
            changed = value[:at] + random.choice([b"\0", b"\xff", b"\x41"]) + value[at + 1 :]
            return random.choice([changed, changed, value[:at], value * 2, b"\xff" * len(value)])
        case list():
            at = random.randrange(len(value))
            changed = [*value[:at], _damage(value[at], random), *value[at + 1 :]]
            return random.choice([changed, changed, changed, value[:at], value * 2])
        case dict() if value:
            key = random.choice(list(value))
            changed = {**value, key: _damage(value[key], random)}
            return random.choice([changed, changed, dict(list(value.items())[1:])])
        case str():
            return value[: random.randrange(len(value))]
    return random.choice([*STRANGERS, *EDGES])
