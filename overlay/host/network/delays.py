"""Measures round trips between hosts of the fleet, when an operator asks.

The asker has each source ping the targets, and polls it for the result. Every request here is tried
once, which accuses nobody: a host of an older release ignores the order, and stays in the fleet.
"""

from collections import deque
from collections.abc import Sequence
from typing import Annotated

from cachetools import FIFOCache
from msgspec import Meta

from overlay.core.contact import Contact, hash_id, id_of
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.messages import Ping
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import Message, Natural
from overlay.membership.lookup import Lookup
from overlay.node import Node

HOSTS_MAX = 32
"""Sources in one survey, and also its targets."""
PINGS = 3
"""The quickest of them counts, as the others also measure a queue."""
IN_FLIGHT_MAX = 4
ORDERS_MAX = 8
"""The most orders that one host keeps. A new one ends the oldest."""
SILENCES_MAX = 3
POLL = 200 * MILLISECOND
LOCATE_TIMEOUT = 10 * SECOND
SURVEY_TIMEOUT = 40 * SECOND

Trips = list[int | None]
"""In microseconds, a target each. None where no reply came."""


class Measure(Message, tag=116):
    """Asks the receiver to ping the targets; or, when repeated, how far it has got."""

    order_id: Natural
    targets: Annotated[list[Contact], Meta(max_length=HOSTS_MAX)]


class Measured(Message, tag=117):
    trips: Annotated[list[Natural | None], Meta(max_length=HOSTS_MAX)]
    done: bool


class DelayMeter:
    """A source's part: it carries out orders."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._orders: FIFOCache[tuple[Contact, int], _Pinging] = FIFOCache(ORDERS_MAX)
        endpoint.serve(Measure, self._on_measure, Measured)

    def _on_measure(self, sender: Contact, order: Measure) -> Measured:
        key = sender, order.order_id
        if key not in self._orders:
            if len(self._orders) == ORDERS_MAX:
                _, oldest = self._orders.popitem()
                oldest.waiting.clear()
            self._orders[key] = _Pinging(self._endpoint, order.targets)
        pinging = self._orders[key]
        return Measured([pinging.best.get(target) for target in order.targets], pinging.done)


class _Pinging(Caller):
    def __init__(self, endpoint: Endpoint, targets: Sequence[Contact]) -> None:
        self.best: dict[Contact, int] = {endpoint.me: 0}
        self.waiting = deque([each for each in targets if each != endpoint.me] * PINGS)
        self._endpoint = endpoint
        self._sent_at: dict[Contact, int] = {}
        self._advance()

    @property
    def done(self) -> bool:
        return not self.waiting and not self._sent_at

    def on_reply(self, peer: Contact, reply: Message) -> None:
        trip = self._endpoint.runtime.now - self._sent_at.pop(peer)
        self.best[peer] = min(trip, self.best.get(peer, trip))
        self._advance()

    def on_timeout(self, peer: Contact) -> None:
        del self._sent_at[peer]
        self._advance()

    def _advance(self) -> None:
        sent_at = self._sent_at
        while self.waiting and len(sent_at) < IN_FLIGHT_MAX and self.waiting[0] not in sent_at:
            target = self.waiting.popleft()
            sent_at[target] = self._endpoint.runtime.now
            self._endpoint.request(target, Ping(), self, tries=1)


class Locate(Operation[dict[str, Contact]]):
    """Finds the contacts of those of the named hosts that are up."""

    def __init__(self, node: Node, names: Sequence[str]) -> None:
        node.membership.require_routing("measuring delays")
        super().__init__(node.runtime, LOCATE_TIMEOUT)
        self._found = {node.name: node.endpoint.me}
        self._names = {hash_id(name): name for name in names if name != node.name}
        self._left = len(self._names)
        self._lookups = [
            Lookup(node.endpoint, node.membership.table, target, 1, self._on_found)
            for target in self._names
        ]
        for lookup in self._lookups:
            lookup.start()
        if not self._lookups:
            self.finish(self._found)

    def on_deadline(self) -> None:
        self.finish(self._found)

    def on_end(self) -> None:
        for lookup in self._lookups:
            lookup.stop()

    def _on_found(self, nearest: list[Contact]) -> None:
        self._found |= {self._names[id_of(c)]: c for c in nearest if id_of(c) in self._names}
        self._left -= 1
        if not self._left:
            self.finish(self._found)


class Survey(Operation[dict[Contact, Trips]], Caller):
    """The asker's part. It gives the trips of each source that answered."""

    def __init__(
        self, endpoint: Endpoint, sources: Sequence[Contact], targets: Sequence[Contact]
    ) -> None:
        super().__init__(endpoint.runtime, SURVEY_TIMEOUT)
        self._endpoint = endpoint
        self._order = Measure(endpoint.runtime.random.getrandbits(63), list(targets))
        self._trips: dict[Contact, Trips] = {}
        self._silences = dict.fromkeys(sources, 0)
        """For each source that has yet to finish, how many polls in a row it has not answered."""
        self._asked: set[Contact] = set()
        self._poll()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if not isinstance(reply, Measured) or len(reply.trips) != len(self._order.targets):
            self.on_timeout(peer)
            return
        self._asked.remove(peer)
        self._trips[peer], self._silences[peer] = reply.trips, 0
        if reply.done:
            del self._silences[peer]

    def on_timeout(self, peer: Contact) -> None:
        self._asked.remove(peer)
        self._silences[peer] += 1
        if self._silences[peer] == SILENCES_MAX:
            del self._silences[peer]

    def on_deadline(self) -> None:
        self.finish(self._trips)

    def _poll(self) -> None:
        if self.done or not self._silences:
            self.finish(self._trips)
            return
        for source in self._silences:
            if source not in self._asked:
                self._asked.add(source)
                self._endpoint.request(source, self._order, self, tries=1)
        runtime = self._endpoint.runtime
        runtime.call_at(runtime.now + POLL, self._poll)
