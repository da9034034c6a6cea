"""Addresses as users write them, and the choice of the one that a node gives to its peers."""

import errno
import logging
import re
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

import psutil
import trio

from overlay.core.contact import Address, pack_address, unpack_address
from overlay.core.errors import Unreachable
from overlay.core.wording import quote

OVERLAY_PORT = 7400
HTTP_PORT = 7401
DNS_PORT = 8600
PORT_MAX = 65535
RESOLVE_TIMEOUT_S = 5
_ROUTES = Path("/proc/net/route")
_DNS_NAME = re.compile(r"([\w-]{1,63}\.)*(?!\d+\.?$)[\w-]{1,63}\.?", re.ASCII)
_INTERFACE = re.compile(r"(?=.{1,15}\Z)[\w-]+(\.[\w-]+)*", re.ASCII)

log = logging.getLogger(__name__)

Ip = IPv4Address | IPv6Address


class HostPort(NamedTuple):
    host: str
    """An IP address, a DNS name, or empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_host_port(text: str, default_port: int = OVERLAY_PORT) -> HostPort:
    """Read `host`, `host:port`, `:port`, `[::1]:port` or a bare IPv6 address."""
    host, port = text, str(default_port)
    if text.startswith("[") and text.endswith("]"):
        host = text[1:-1]
    elif text.startswith("[") and "]:" in text:
        host, _, port = text[1:].partition("]:")
    elif text.count(":") == 1:
        host, _, port = text.partition(":")
    if not (text and _is_host(host) and port.isdecimal() and int(port) <= PORT_MAX):
        raise ValueError(
            f"{quote(text)} is not an address; write HOST:PORT, as in 10.0.0.1:{default_port}, "
            f"seed.example.org:{default_port} or [::1]:{default_port}"
        )
    return HostPort(host, int(port))


def literal_ip(host: str) -> Ip | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_wildcard(host: str) -> bool:
    ip = literal_ip(host)
    return not host or (ip is not None and ip.is_unspecified)


async def resolve(host_port: HostPort, family: int = socket.AF_UNSPEC) -> list[Address]:
    """Every address of a host. Raises OSError if it has none."""
    with trio.move_on_after(RESOLVE_TIMEOUT_S):
        found = await trio.socket.getaddrinfo(
            host_port.host, host_port.port, family, socket.SOCK_DGRAM
        )
        return list(dict.fromkeys(pack_address(str(each[4][0]), host_port.port) for each in found))
    raise socket.gaierror(socket.EAI_AGAIN, "the name server did not answer")


def reach_of(udp: socket.socket) -> int:
    """The family of the addresses that a socket can send to."""
    both = udp.family == socket.AF_INET6 and is_wildcard(udp.getsockname()[0])
    return socket.AF_UNSPEC if both else udp.family


async def advertised_address(udp: socket.socket, given: str | None, join: Sequence[str]) -> Address:
    """The one given, or the one bound, or that by which a seed is reached, or the likeliest."""
    host, port = udp.getsockname()[:2]
    family = reach_of(udp)
    if given:
        try:
            return (await resolve(parse_host_port(given, port), family))[0]
        except OSError as error:
            raise Unreachable(  # not the user's mistake, if the network is not up yet
                f"cannot advertise {given}: {error.strerror}; check --advertise against --bind"
            ) from None
    if not is_wildcard(host):
        return pack_address(host, port)
    seeds: list[Address] = []
    with trio.move_on_after(RESOLVE_TIMEOUT_S):
        for seed in join:
            with suppress(OSError):
                seeds += await resolve(parse_host_port(seed), family)
    ip = choose_own_ip(seeds, family)
    if ip is None:
        log.warning("this host has no address but loopback, and the node waits for one")
    return pack_address(str(ip or "127.0.0.1"), port)


def choose_own_ip(peers: Iterable[Address], family: int, present: Ip | None = None) -> Ip | None:
    """That by which peers are reached, or else the likeliest. The present one stays if it can."""
    sources = []
    for peer in peers:
        source = _source_towards(peer)
        if source and str(source) != unpack_address(peer)[0]:  # or it is on this host
            if source == present:
                return present
            sources.append(source)
    if towards_peers := choose_ip(sources, family):
        return towards_peers
    if present and not present.is_loopback and _is_assigned(present):
        return present
    return choose_ip(_interface_ips(), family)


def is_temporary(error: OSError) -> bool:
    """Whether an address or a name may only be missing because the network is not up yet."""
    return isinstance(error, socket.gaierror) or error.errno == errno.EADDRNOTAVAIL


def choose_ip(candidates: Iterable[Ip], family: int) -> Ip | None:
    """The first that another host could use. Private, shared and public ranges count alike."""
    version = {socket.AF_INET: 4, socket.AF_INET6: 6}.get(socket.AddressFamily(family))
    for ip in candidates:
        if version in (None, ip.version) and not (ip.is_loopback or ip.is_link_local):
            return ip
    return None


def _is_host(host: str) -> bool:
    if "%" in host:  # `ip_address` takes any text for the interface, and the resolver does not
        return bool(literal_ip(host) and _INTERFACE.fullmatch(host.partition("%")[2]))
    return bool(not host or literal_ip(host) or _DNS_NAME.fullmatch(host))


def _source_towards(address: Address) -> Ip | None:
    host, port = unpack_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((host, port))  # this consults the routing table, and sends nothing
        return ip_address(probe.getsockname()[0])
    return None


def _is_assigned(ip: Ip) -> bool:
    family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((str(ip), 0))
        return True
    return False


def _interface_ips() -> list[Ip]:
    """Those with a carrier first, then those of the default route, then IPv4 before IPv6."""
    running = {name for name, link in psutil.net_if_stats().items() if link.isup}
    routes = map(str.split, _ROUTES.read_text().splitlines()) if _ROUTES.exists() else ()
    default = {route[0] for route in routes if route[1] == "00000000"}
    ranked = [
        ((name not in running, name not in default, each.family), ip_address(each.address))
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family in (socket.AF_INET, socket.AF_INET6)
    ]
    return [ip for _, ip in sorted(ranked, key=lambda pair: pair[0])]
