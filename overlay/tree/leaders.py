"""Finds who leads a zone: the willing member nearest to its key, or else the nearest member.

One lookup does where the nearest is willing. Otherwise the search works outwards from the key, one
block of distances at a time. A block is small enough for one lookup to list it in full, so hosts
that search apart come to the same leader.
"""

from collections.abc import Callable

from overlay.core.contact import Contact, id_of, leads_willingly
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership

BLOCK_HOSTS = 20
"""A routing table holds at least this many of its nearest hosts."""
BLOCKS_MAX = 16
"""About 180 hosts. If none of them is willing, the search gives up."""


class LeaderSearch:
    def __init__(
        self,
        membership: Membership,
        key: int,
        free_bits: int,
        on_done: Callable[[list[Contact]], object],
    ) -> None:
        """The zone holds the ids that differ from `key` in its last `free_bits` bits at most."""
        self._membership = membership
        self._key = key
        self._zone_size = 1 << free_bits
        self._on_done = on_done
        self._known: list[Contact] = [membership.endpoint.me]
        self._nearest: list[Contact] = []
        self._searched = 0
        """No willing host is nearer to the key than this."""
        self._blocks = 0

    def start(self, *hints: Contact) -> None:
        self._known += hints
        self._look(1, self._on_nearest)

    def _look(self, width: int, on_done: Callable[[list[Contact]], object]) -> None:
        endpoint, table = self._membership.endpoint, self._membership.table
        Lookup(endpoint, table, self._key ^ self._searched, width, on_done).start(*self._known)

    def _on_nearest(self, nearest: list[Contact]) -> None:
        if all(map(leads_willingly, nearest)):
            self._on_done(nearest)
        else:
            self._nearest = nearest
            self._known += nearest
            self._look(BLOCK_HOSTS, self._on_block)

    def _on_block(self, hosts: list[Contact]) -> None:
        start = self._searched
        size = start & -start or self._zone_size  # a block is aligned to its size
        if len(hosts) == BLOCK_HOSTS:
            size = min(size, 1 << (self._distance(hosts[-1]) ^ start).bit_length() - 1)
        self._searched += size
        self._blocks += 1
        inside = (host for host in hosts if start <= self._distance(host) < self._searched)
        if leader := next(filter(leads_willingly, inside), None):
            self._on_done([leader])
        elif self._searched == self._zone_size or self._blocks == BLOCKS_MAX:
            self._on_done(self._nearest)
        else:
            self._look(BLOCK_HOSTS, self._on_block)

    def _distance(self, host: Contact) -> int:
        return id_of(host) ^ self._key
