"""Damages and forges the datagrams of an emulated fleet, as the bytes of an input direct.

The first byte chooses the kinds of message to work on, and each further four deal with one
datagram. With few kinds damaged, the fleet still gets as far as the states that expect them.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from random import Random

import msgspec

from emulator.hosts.host import Host
from overlay.core.contact import Contact
from overlay.core.wire import DECODE_ERRORS, Message, UnknownKind, diagnose, encode, frame_decoder
from overlay.node import Node

KIND_GROUPS = 8
EDGES = [0, 1, -1, 63, 64, 65, 255, 2**32 - 1, 2**48 - 1, 2**62 - 1, 2**63 - 1, 2**64 - 1]
STRANGERS = [None, True, 0, -1.5, float("nan"), float("inf"), "", "(", b"", [], {}]


_PAST_BOUND = "Expected `int` <="
"""A node believes a member that says a counter is at its bound, and then counts on from there."""
_fields = cache(msgspec.structs.fields)


class Saboteur:
    def __init__(self, data: bytes) -> None:
        self._group = sum(data[:1]) % (KIND_GROUPS + 2)
        """Past the last group, it stands for all."""
        self._steps: Iterator[tuple[int, ...]] = zip(*[iter(data[1:])] * 4, strict=False)
        self._heard: dict[object, list[object]] = defaultdict(list)
        """The fields of true messages, by type."""

    def intercept(self, host: Host) -> None:
        host.machine.deliver = partial(self._deliver, host.node)

    def _deliver(self, node: Node, datagram: bytes, source: bytes) -> None:
        """The false copy comes first, and the true one after it, so that the work goes on."""
        try:
            true = frame_decoder(node.endpoint.kinds).decode(datagram)
        except DECODE_ERRORS as error:
            unknown = isinstance(diagnose(datagram, node.endpoint.kinds), UnknownKind)
            assert unknown or str(error).startswith(_PAST_BOUND), "a node passed damage on"
            return
        self._heard[Contact].append(true.sender)
        for field in _fields(type(true.body)):
            self._heard[field.type].append(getattr(true.body, field.name))
        if self._is_chosen(type(true.body)):
            verb, *choices = next(self._steps, (0,))
            if verb % 8 >= 3:
                frame = msgspec.msgpack.decode(datagram)
                self._falsify(frame, node, verb, Random(bytes(choices)))
                node.receive(encode(frame), source)
        node.receive(datagram, source)

    def _is_chosen(self, kind: type[Message]) -> bool:
        return self._group >= KIND_GROUPS or kind.__struct_config__.tag % KIND_GROUPS == self._group

    def _falsify(self, frame: list, node: Node, verb: int, random: Random) -> None:
        if verb % 8 < 5:
            frame[-1] = self._forge(random.choice(node.endpoint.kinds), random)
        part = frame if verb % 32 == 5 else frame[-1]
        if verb % 8 > 3 and len(part) > 1:
            at = random.randrange(1, len(part))
            part[at] = damage(part[at], random)

    def _forge(self, kind: type[Message], random: Random) -> list:
        """From the fields of others, so it reaches even kinds that this fleet never sends."""
        values = [random.choice(self._heard[field.type] or STRANGERS) for field in _fields(kind)]
        return msgspec.msgpack.decode(encode(kind(*values)))


def damage(value: object, random: Random) -> object:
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
                return encode(damage(msgspec.msgpack.decode(value), random))
            at = random.randrange(len(value))
            changed = value[:at] + random.choice([b"\0", b"\xff", b"\x41"]) + value[at + 1 :]
            return random.choice([changed, changed, value[:at], value * 2, b"\xff" * len(value)])
        case list():
            at = random.randrange(len(value))
            changed = [*value[:at], damage(value[at], random), *value[at + 1 :]]
            return random.choice([changed, changed, changed, value[:at], value * 2])
        case dict() if value:
            key = random.choice(list(value))
            changed = {**value, key: damage(value[key], random)}
            return random.choice([changed, changed, dict(list(value.items())[1:])])
        case str():
            return value[: random.randrange(len(value))]
    return random.choice([*STRANGERS, *EDGES])
