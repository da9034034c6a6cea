"""Keeps a node supplied with ways into its fleet, and says when none of them works.

Seeds are the `join` addresses, the contacts remembered from the last run, and whatever mDNS has
seen. Names are resolved again for ever; one that stops resolving keeps its last addresses.
"""

import logging
from collections.abc import Sequence
from typing import NoReturn

import trio

from overlay.core.contact import BOOT, Address, Contact, format_address
from overlay.core.endpoint import Caller
from overlay.core.wire import Message
from overlay.host.network.addresses import HostPort, resolve
from overlay.membership.joining import FOUND_AFTER, REMEMBERED
from overlay.node import Node

RESOLVE_ALONE_S = 2
RESOLVE_JOINED_S = 60
COMPLAIN_AFTER_S = 3
COMPLAIN_EVERY_S = 60

log = logging.getLogger(__name__)


class _FirstSeed(Caller):
    """Hears who is at the first `join` address. That host alone may found the group of voters."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._node.quorum.may_found = peer[BOOT] == self._node.endpoint.me[BOOT]


class Seeds(Caller):
    def __init__(self, node: Node, family: int, join: Sequence[HostPort]) -> None:
        self._node = node
        self._joining = node.membership.joining
        self._family = family
        self._join = join
        self._reaches_itself = False

    def start(self, remembered: Sequence[Address], listening: bool) -> None:
        """Start the node. `listening` means that seeds may yet be offered from elsewhere."""
        remembered = [address for address in remembered if address != self._address]
        confined = self._node.membership.confined
        self._joining.expects_seeds = bool(self._join or remembered or listening) and not confined
        self._node.quorum.may_found = not self._join
        self._node.start()
        if confined:
            return
        self.offer(REMEMBERED, remembered)
        if not self._join:
            self._found_soon()
        self._node.endpoint.hello(self._address, self)

    def offer(self, source: object, addresses: Sequence[Address]) -> None:
        if self._address in self._joining.offer(source, addresses):
            self._found_soon()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for host_port in self._join:
                nursery.start_soon(self._follow, host_port)
            await trio.sleep(COMPLAIN_AFTER_S)
            while self._alone and (complaint := self._complaint()):
                log.warning("%s", complaint)
                await trio.sleep(COMPLAIN_EVERY_S)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._reaches_itself = peer[BOOT] == self._node.endpoint.me[BOOT]

    @property
    def _address(self) -> Address:
        return self._node.runtime.address

    @property
    def _alone(self) -> bool:
        membership = self._node.membership
        return not (membership.table or membership.confined)

    def _found_soon(self) -> None:
        runtime = self._node.runtime
        runtime.call_at(runtime.now + FOUND_AFTER, self._joining.found_if_alone)

    async def _follow(self, host_port: HostPort) -> NoReturn:
        failing = False
        while True:
            try:
                addresses = await resolve(host_port, self._family)
                self.offer(host_port, addresses)
                if addresses and host_port == self._join[0] and self._node.quorum.group is None:
                    self._node.endpoint.hello(min(addresses), _FirstSeed(self._node), tries=1)
                failing = False
            except OSError as error:
                if not failing:
                    log.warning(
                        "cannot resolve %s: %s; still trying", host_port.host, error.strerror
                    )
                failing = True
            await trio.sleep(RESOLVE_ALONE_S)
            if not (self._alone or self._node.cut_off):
                await trio.sleep(RESOLVE_JOINED_S)

    def _complaint(self) -> str | None:
        if self._join and not self._node.membership.joined:
            return (
                f"no answer from {', '.join(map(str, self._join))}; still trying. Check that a "
                "node runs there with the same key, and that UDP passes both ways"
            )
        if not self._reaches_itself:
            return (
                "this node is unreachable at its advertised address, "
                f"{format_address(self._address)}: neither a peer nor its own probe has arrived "
                "there; check --advertise and the firewall"
            )
        return None
