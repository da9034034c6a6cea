"""Network address translation, in the terms of RFC 3489, with one machine behind each gateway.

A cone NAT keeps one mapping, and admits whom the machine has sent to (it is port-restricted). A
symmetric NAT makes a mapping for each destination, and admits only that destination. Only outgoing
datagrams keep a mapping alive, and one that has expired comes back on another port.
"""

from collections import OrderedDict
from typing import Literal, NamedTuple

from emulator.network.addresses import address_of
from overlay.core.contact import Address
from overlay.core.runtime import SECOND

PORTS = range(10_000, 2**16)
TIMEOUT = 30 * SECOND

NatKind = Literal["cone", "symmetric"]


class Nat(NamedTuple):
    kind: NatKind = "symmetric"
    timeout: int = TIMEOUT
    """How long a mapping outlasts its last outgoing datagram, in microseconds."""


class _Mapping(NamedTuple):
    public: Address
    expires: int


class Gateway:
    """One machine's mappings. They outlast its boots, and live on its own rank only."""

    def __init__(self, nat: Nat, number: int, moves: int) -> None:
        self.nat = nat
        self._number = number
        self._moves = moves
        self._mapped = 0
        self._by_peer: OrderedDict[Address, _Mapping] = OrderedDict()
        """The first to expire comes first."""

    def translate(self, now: int, peer: Address) -> Address:
        """The source address that `peer` sees on a datagram sent now."""
        by_peer = self._by_peer
        while by_peer and next(iter(by_peer.values())).expires <= now:
            by_peer.popitem(last=False)
        reused = (
            next(iter(by_peer.values()), None) if self.nat.kind == "cone" else by_peer.get(peer)
        )
        public = reused.public if reused else self._next_address()
        by_peer[peer] = _Mapping(public, now + self.nat.timeout)
        by_peer.move_to_end(peer)
        return public

    def admits(self, now: int, peer: Address, public: Address) -> bool:
        mapping = self._by_peer.get(peer)
        return mapping is not None and mapping.public == public and now < mapping.expires

    def _next_address(self) -> Address:
        self._mapped += 1
        return address_of(self._number, self._moves, PORTS[self._mapped % len(PORTS)])
