"""The short things that flags and settings hold: each is refused, or survives being rewritten.

One input is tried as a duration, an address, an attribute, an aggregate and an order.
"""

import socket
from contextlib import suppress
from math import isclose

from fuzz.reading import attempt
from overlay.core.attributes import Attributes, parse_assignment
from overlay.core.wire import encode
from overlay.discovery.order import Order
from overlay.expr import quote_name
from overlay.files.config import format_duration
from overlay.files.duration import parse_duration
from overlay.host.network.addresses import parse_host_port
from overlay.tree.functions.calls import parse_call

SEEDS = [
    b"1.5 ms",
    b"seed.example.org:7400",
    b"[fe80::1%eth0]:1",
    b"load=-1.5e3",
    b"quantile(0.99, `a b`)",
    b"top(5, load1)",
    b"gpus desc, -`a,b`",
]
WORDS = "us s m h d count sum asc nan 65536 :: \0 \x1b \u0663 \u00b2 \u0130 ".encode() + b"\xff"


def check(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")
    if duration := attempt(parse_duration, text, refusal=ValueError):
        assert isclose(parse_duration(format_duration(duration)), duration)
    if place := attempt(parse_host_port, text, refusal=ValueError):
        assert str(place).isprintable() and parse_host_port(str(place)) == place
        with suppress(OSError):  # with this flag, no name server is asked
            socket.getaddrinfo(*place, flags=socket.AI_NUMERICHOST)
    assignment = attempt(parse_assignment, text)
    if assignment and (attributes := attempt(Attributes, "n", dict([assignment]))):
        encode(attributes.values)
    if aggregate := attempt(parse_call, text):
        assert parse_call(aggregate.text).text == aggregate.text
        encode(aggregate.text)
    if order := attempt(Order.parse, text):
        terms = ("-" * down + quote_name(name) for name, down in order.descending.items())
        assert Order.parse(",".join(terms)).descending == order.descending
