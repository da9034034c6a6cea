"""The zone `overlay.`: what each name in it means.

NAME.service    A, AAAA and SRV of the listed services; also as _NAME._tcp.service (RFC 2782)
NAME.host       A or AAAA of a live host
HEX.addr        that address, as the target of an SRV record that no host's name fits
"""

import random
import re
import struct
from collections.abc import Hashable, Sequence
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rdata
import trio
from cachetools import LRUCache
from dns.rcode import Rcode
from dns.rdataclass import RdataClass
from dns.rdatatype import RdataType
from dns.rrset import RRset

from overlay.core.errors import OverlayError
from overlay.host.dns.lookups import Lookups
from overlay.host.network.addresses import literal_ip
from overlay.registry.service import FoundRows, Row

ZONE = dns.name.from_text("overlay")
DEADLINE_S = 2
"""Resolvers ask again after 1 to 5 s."""
UDP_BYTES_MIN, UDP_BYTES_MAX, TCP_BYTES_MAX = 512, 8192, 65535
SERVICES_MAX = 512
"""In one answer. So many SRV records with names of common length fit in a TCP message."""
HEADER_BYTES = 12
RENDERED_MAX = 128
RECORDS_PER_REUSE = 4
"""A long response is slow to render, so it is sent several times before it is shuffled again."""

_SOA = dns.rdata.from_text("IN", "SOA", "overlay. hostmaster.overlay. 1 3600 600 86400 0")
_PLAIN_HOST = re.compile(r"[a-z0-9-]{1,63}(\.[a-z0-9-]{1,63})*")
_HEX = re.compile(r"[0-9a-fA-F]{8}|[0-9a-fA-F]{32}")

Record = tuple[dns.name.Name, dns.rdata.Rdata]


class _Records(NamedTuple):
    answer: Sequence[dns.rdata.Rdata] = ()
    additional: Sequence[Record] = ()
    services: FoundRows | None = None


class _Rendered(NamedTuple):
    wire: bytes
    services: FoundRows
    uses_left: int


class Zone:
    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._rendered: LRUCache[Hashable, _Rendered] = LRUCache(RENDERED_MAX)

    async def respond(self, data: bytes, over_tcp: bool) -> bytes | None:
        """None for what is not a query, so that two servers cannot be set talking for ever."""
        if len(data) < HEADER_BYTES or data[2] & 0x80:
            return None
        try:
            query = dns.message.from_wire(data)
            response = dns.message.make_response(query, our_payload=UDP_BYTES_MAX)
        except (dns.exception.DNSException, ValueError):
            return data[:2] + bytes([0x80 | data[2] & 0x79, Rcode.FORMERR]) + bytes(8)
        size = TCP_BYTES_MAX if over_tcp else min(max(query.payload, UDP_BYTES_MIN), UDP_BYTES_MAX)
        try:
            if not (rcode := _refusal(query)):
                with trio.fail_after(DEADLINE_S):
                    return data[:2] + (await self._answer(response, size))[2:]
        except (OverlayError, trio.TooSlowError):
            rcode = Rcode.SERVFAIL
        response.set_rcode(rcode)
        return response.to_wire()

    async def _answer(self, response: dns.message.Message, size: int) -> bytes:
        """It may bear the id of an earlier query."""
        name, kind = response.question[0].name, response.question[0].rdtype
        key = name.labels, kind, response.flags, response.edns, size
        last = self._rendered.pop(key, None)
        if last and last.uses_left and await self._lookups.still_holds(last.services):
            self._rendered[key] = last._replace(uses_left=last.uses_left - 1)
            return last.wire
        records = await self._records(name, kind)
        answer, additional, services = records or _Records()
        wanted = [each for each in dict.fromkeys(answer) if kind in (each.rdtype, RdataType.ANY)]
        response.flags |= dns.flags.AA
        response.set_rcode(Rcode.NXDOMAIN if records is None else Rcode.NOERROR)
        # One set a record, so that a response which is cut short keeps those that fit.
        response.answer = [_rrset(name, each) for each in wanted]
        response.additional = [_rrset(*each) for each in dict.fromkeys(additional)]
        response.authority = [] if wanted else [_rrset(ZONE, _SOA)]
        wire = response.to_wire(max_size=size, prefer_truncation=True)
        if services:
            self._rendered[key] = _Rendered(wire, services, len(services.rows) // RECORDS_PER_REUSE)
        return wire

    async def _records(self, name: dns.name.Name, kind: RdataType) -> _Records | None:
        """None if there is no such name."""
        if name == ZONE:
            return _Records([_SOA])
        *labels, branch = map(_text, name.relativize(ZONE).labels)
        subject = ".".join(labels)
        match branch.lower():
            case "service" | "host" | "addr" if not labels:
                return _Records()
            case "service":
                return await self._service(subject, kind)
            case "host":
                address = await self._lookups.address(subject)
                return None if address is None else _Records(_addresses(address))
            case "addr" if _HEX.fullmatch(subject):
                return _Records(_addresses(str(ip_address(bytes.fromhex(subject)))))
        return None

    async def _service(self, name: str, kind: RdataType) -> _Records | None:
        if name.lower() in ("_tcp", "_udp"):  # names lie below it, so it is empty but exists
            return _Records()
        if name.startswith("_") and name.lower().endswith(("._tcp", "._udp")):
            name = name[1 : -len("._tcp")]
        found = await self._lookups.services(name)
        if not found.rows:
            return None
        rows = random.sample(found.rows, min(len(found.rows), SERVICES_MAX))
        if kind != RdataType.SRV:
            addresses = [each for row in rows for each in _addresses(row.service.address)]
            return _Records(addresses, services=found)
        targets = [(target, row.service) for row in rows if (target := _target(row))]
        return _Records(
            [_srv(each.port, to) for to, each in targets],
            [(to, rdata) for to, each in targets for rdata in _addresses(each.address)],
            found,
        )


def _refusal(query: dns.message.Message) -> Rcode | None:
    if query.opcode() != dns.opcode.QUERY:
        return Rcode.NOTIMP
    if query.edns > 0:
        return Rcode.BADVERS
    if len(query.question) != 1:
        return Rcode.FORMERR
    (question,) = query.question
    is_transfer = question.rdtype in (RdataType.AXFR, RdataType.IXFR)
    if is_transfer or question.rdclass != RdataClass.IN or not question.name.is_subdomain(ZONE):
        return Rcode.REFUSED
    return None


def _text(label: bytes) -> str:
    """A label may be UTF-8, or in the `xn--` form of international names."""
    if label.lower().startswith(b"xn--"):
        with suppress(UnicodeError):
            return label[4:].lower().decode("punycode").encode().decode()
    return label.decode(errors="replace")


def _rrset(name: dns.name.Name, rdata: dns.rdata.Rdata) -> RRset:
    """With no time to live, so that no resolver goes on giving out a service that has failed."""
    rrset = RRset(name, RdataClass.IN, rdata.rdtype)
    rrset.add(rdata, 0)
    return rrset


def _addresses(address: str) -> list[dns.rdata.Rdata]:
    if (ip := literal_ip(address)) is None:
        return []
    kind = RdataType.A if ip.version == 4 else RdataType.AAAA
    return [dns.rdata.from_wire(RdataClass.IN, kind, ip.packed, 0, len(ip.packed))]


def _srv(port: int, target: dns.name.Name) -> dns.rdata.Rdata:
    """All have one priority and one weight."""
    data = struct.pack("!HHH", 1, 1, port) + target.to_digestable()
    return dns.rdata.from_wire(RdataClass.IN, RdataType.SRV, data, 0, len(data))


def _target(row: Row) -> dns.name.Name | None:
    service = row.service
    if ip := literal_ip(service.address):
        is_named = row.at_host and len(service.host) < 240 and _PLAIN_HOST.fullmatch(service.host)
        return dns.name.from_text(
            f"{service.host}.host" if is_named else f"{ip.packed.hex()}.addr", ZONE
        )
    try:
        return dns.name.from_text(service.address)
    except (dns.exception.DNSException, UnicodeError):
        return None
