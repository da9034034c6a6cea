"""Follows this host's own address, as leases end, interfaces come up and names are repointed."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

import trio

from overlay.core.contact import ADDRESS, Address, format_address, pack_address, unpack_address
from overlay.core.runtime import SECOND
from overlay.host.network.addresses import (
    choose_own_ip,
    is_wildcard,
    literal_ip,
    parse_host_port,
    reach_of,
    resolve,
)
from overlay.membership.reachability import ADDRESS_CHECK_EVERY
from overlay.membership.service import Membership

RESOLVE_EVERY_S = 30
PEERS_CONSULTED = 8

log = logging.getLogger(__name__)


class OwnAddress:
    def __init__(
        self,
        udp: socket.socket,
        advertise: str | None,
        membership: Membership,
        adopt: Callable[[Address], object],
    ) -> None:
        self._bound, self._port = udp.getsockname()[:2]
        self._family = reach_of(udp)
        self._advertised = parse_host_port(advertise, self._port) if advertise else None
        self._membership = membership
        self._adopt = adopt

    async def follow(self) -> None:
        if self._advertised is None and is_wildcard(self._bound):
            await self._follow_routes()
        elif self._advertised and not literal_ip(self._advertised.host):
            await self._follow_name()

    async def _follow_routes(self) -> NoReturn:
        while True:
            await trio.sleep(ADDRESS_CHECK_EVERY / SECOND)
            present = literal_ip(unpack_address(self._membership.runtime.address)[0])
            ip = choose_own_ip(self._peers(), self._family, present)
            if ip and ip != present:
                self._move_to(pack_address(str(ip), self._port))

    async def _follow_name(self) -> NoReturn:
        assert self._advertised
        while True:
            await trio.sleep(RESOLVE_EVERY_S)
            with suppress(OSError):
                addresses = await resolve(self._advertised, self._family)
                if self._membership.runtime.address not in addresses:
                    self._move_to(addresses[0])

    def _peers(self) -> Iterator[Address]:
        table = self._membership.table
        yield from (contact[ADDRESS] for contact in table.nearest(table.own_key, PEERS_CONSULTED))
        yield from self._membership.joining.seeds[:PEERS_CONSULTED]

    def _move_to(self, address: Address) -> None:
        log.info("this host's address is now %s", format_address(address))
        self._adopt(address)
        self._membership.reachability.check()
