"""Any DNS query gets no reply, or one that parses, bears its id and fits its transport."""

import dns.message
import trio

from overlay.core.errors import Unreachable
from overlay.expr import parse, quote_value
from overlay.host.dns.zone import HEADER_BYTES, UDP_BYTES_MAX, UDP_BYTES_MIN, Zone
from overlay.registry.records import Service
from overlay.registry.service import FoundRows, Query, Row, bucket_of

_QUESTIONS = [
    ("web.service.overlay", "A", {}),
    ("_web._tcp.service.overlay", "SRV", {"use_edns": 0, "payload": 1232}),
    ("xn--caf-dma.service.overlay", "ANY", {"use_edns": 0, "pad": 128}),
    ("h1.host.overlay", "AAAA", {"want_dnssec": True}),
    ("c0000201.addr.overlay", "A", {}),
    ("overlay", "SOA", {}),
]
SEEDS = [dns.message.make_query(*each, id=1, **more).to_wire() for *each, more in _QUESTIONS]
_ADDRESSES = ["192.0.2.1", "2001:db8::1", "fe80::1%eth0", "db.example.org", "a..b", "é" * 70]


class _Lookups:
    """Handles a name as the real one does, and answers with no fleet."""

    async def services(self, name: str) -> FoundRows:
        hosts = enumerate(_ADDRESSES * (bucket_of(name) % 4))
        rows = [Row(Service(name, f"h{n}", at, 80, {}), n % 2 == 0) for n, at in hosts]
        return FoundRows(Query(), rows, True, {}, {}, 0)

    async def address(self, name: str) -> str | None:
        parse(f"name == {quote_value(name)}")
        if name.startswith("x"):
            raise Unreachable("no answer")
        return _ADDRESSES[len(name) % len(_ADDRESSES)] if name.startswith("h") else None


def check(data: bytes) -> None:
    over_tcp = data[:1] == b"\xff"
    reply = trio.run(Zone(_Lookups()).respond, data, over_tcp)
    if reply is None:
        assert len(data) < HEADER_BYTES or data[2] & 0x80
        return
    assert reply[:2] == data[:2] and reply[2] & 0x80
    dns.message.from_wire(reply)
    if len(reply) > UDP_BYTES_MIN and not over_tcp:
        assert len(reply) <= min(dns.message.from_wire(data).payload, UDP_BYTES_MAX)
