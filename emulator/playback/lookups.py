"""The operation of `lookup`: find the node that is responsible for an id, and count the hops."""

from typing import NamedTuple

from overlay.core.contact import Contact, id_of
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.membership.lookup import Lookup
from overlay.node import Node

TIMEOUT = 20 * SECOND


class Route(NamedTuple):
    owner: int
    """The id of the nearest node that answered."""
    hops: int
    """The nodes in the chain of referrals that led to it, itself included and the origin not."""


class Routing(Operation[Route]):
    def __init__(self, node: Node, target: int) -> None:
        super().__init__(node.runtime, TIMEOUT)
        self._lookup = _CountingLookup(
            node.endpoint, node.membership.table, target, 1, self._on_found
        )
        self._lookup.hops = {node.endpoint.me: 0}
        self._lookup.start(node.endpoint.me)

    def on_end(self) -> None:
        self._lookup.stop()

    def _on_found(self, nearest: list[Contact]) -> None:
        if nearest:
            self.finish(Route(id_of(nearest[0]), self._lookup.hops[nearest[0]]))
        else:
            self.fail(Unreachable("no node answered"))


class _CountingLookup(Lookup):
    hops: dict[Contact, int]

    def start_from(self, entries: list[Contact]) -> None:
        self.hops = dict.fromkeys(entries, 1) | self.hops
        super().start_from(entries)

    def read(self, entry: Contact, reply: Message) -> bytes:
        packed = super().read(entry, reply)
        for named in self.table.unpack(packed):
            self.hops.setdefault(named, self.hops[entry] + 1)
        return packed
