"""Overlay's routing and failure detector, as a service.

On a bare node it runs them alone, so that they can be set beside a protocol that does no more.
"""

from collections.abc import Iterable

from emulator.protocols.roles import Detector, Found, Router
from overlay.core.contact import ADDRESS, BOOT, Contact, id_of, make_contact
from overlay.core.errors import Unreachable
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.membership.hints import Hints
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership
from overlay.node import NEIGHBOURS_MIN, BareNode, Node

LOOKUP_TIMEOUT = 20 * SECOND


class Kademlia(Router, Detector):
    def __init__(self, node: BareNode) -> None:
        self._node = node
        self._membership = node.membership if isinstance(node, Node) else _membership_for(node)

    def contacts(self) -> Iterable[Contact]:
        return self._membership.table.entries.values()

    @staticmethod
    def distance(node_id: int, target: int) -> int:
        return node_id ^ target

    def lookup(self, target: int) -> Operation[Found]:
        return _Routing(self._membership, target, self._node.settings.dht.parallelism)

    @property
    def on_failed(self) -> Listeners[[Contact]]:
        return self._node.endpoint.on_failed


def _membership_for(node: BareNode) -> Membership:
    me = node.endpoint.me
    node.endpoint.me = make_contact(id_of(me), 0, me[BOOT], me[ADDRESS])  # it joins as a guest
    membership = Membership(node.endpoint, node.seeds, NEIGHBOURS_MIN, node.settings.routing)
    membership.joining.seeds = node.seeds  # the emulator keeps that list fresh
    Hints(membership)
    node.on_start.append(membership.start)
    node.on_goodbye.append(membership.say_goodbye)
    return membership


class _Routing(Operation[Found]):
    """A node that has yet to join waits until it has, as it does for a get."""

    def __init__(self, membership: Membership, target: int, parallelism: int) -> None:
        super().__init__(membership.runtime, LOOKUP_TIMEOUT)
        self._lookup = _CountingLookup(
            membership.endpoint,
            membership.table,
            target,
            1,
            self._on_found,
            parallelism=parallelism,
        )
        if membership.joined:
            self._begin()
        else:
            membership.on_joined.append(self._begin)

    def on_end(self) -> None:
        self._lookup.stop()

    def _begin(self) -> None:
        me = self._lookup.endpoint.me
        self._lookup.hops = {self._lookup.table.key_of(me): 0}
        self._lookup.start(me)

    def _on_found(self, nearest: list[Contact]) -> None:
        if nearest:
            self.finish(Found(nearest[0], self._lookup.hops[self._lookup.table.key_of(nearest[0])]))
        else:
            self.fail(Unreachable("no node answered"))


class _CountingLookup(Lookup):
    hops: dict[int, int]
    """By id, the length of the first chain of referrals that named each node."""

    def start_from(self, entries: list[Contact]) -> None:
        self.hops = dict.fromkeys(map(self.table.key_of, entries), 1) | self.hops
        super().start_from(entries)

    def read(self, entry: Contact, reply: Message) -> bytes:
        packed, key_of = super().read(entry, reply), self.table.key_of
        for named in self.table.unpack(packed):
            self.hops.setdefault(key_of(named), self.hops[key_of(entry)] + 1)
        return packed
