"""A replica's side of `watch`: tells subscribers of each new entry in a slot.

A subscription lapses unless it is renewed. It has one notice in flight at most, so a key that
changes quickly costs no more than its subscriber can take. The answer to a renewal repeats any
news, so a notice that is lost, or a subscription that found no room, only delays it.
"""

from collections import OrderedDict

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, expect
from overlay.dht.messages import Changed, Subscribe, Subscribed, Verdict
from overlay.dht.neighbours import Neighbours
from overlay.dht.records import Slot
from overlay.dht.store import Store

LEASE = 45 * SECOND
SUBSCRIPTIONS_MAX = 65536


class Subscription(Caller):
    def __init__(self, endpoint: Endpoint, store: Store, peer: Contact, request: Subscribe) -> None:
        self.slot = request.slot
        self.until = 0
        self._endpoint = endpoint
        self._store = store
        self._peer = peer
        self._watch = request.watch
        self._in_flight = self._changed_since = False

    def notify(self) -> None:
        if self._in_flight:
            self._changed_since = True
        elif self._endpoint.runtime.now < self.until and (entry := self._store.get(self.slot)):
            self._in_flight, self._changed_since = True, False
            self._endpoint.request(self._peer, Changed(self._watch, entry), self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if not expect(reply, Verdict).accepted:
            self.until = 0
        self._in_flight = False
        if self._changed_since:
            self.notify()

    def on_timeout(self, peer: Contact) -> None:
        self.until, self._in_flight = 0, False


class Subscriptions:
    def __init__(self, endpoint: Endpoint, store: Store, neighbours: Neighbours) -> None:
        self._endpoint = endpoint
        self._store = store
        self._neighbours = neighbours
        self._by_age: OrderedDict[tuple[Contact, int], Subscription] = OrderedDict()
        """From the least recently renewed. A plain dict takes quadratic time to drain that way."""
        self._by_slot: dict[Slot, dict[Subscription, None]] = {}
        endpoint.serve(Subscribe, self._on_subscribe, Subscribed)

    def _on_subscribe(self, sender: Contact, request: Subscribe) -> Subscribed:
        self._drop_lapsed()
        self._renew(sender, request)
        entry = self._store.get(request.slot)
        behind = entry is not None and entry.version < request.known[0]
        sound = not behind and self._neighbours.wanted.has(request.slot[0], request.replicas)
        return Subscribed(sound, entry if entry and entry.precedence > request.known else None)

    def _renew(self, sender: Contact, request: Subscribe) -> None:
        subscription = self._by_age.pop((sender, request.watch), None)
        if subscription is None:
            if len(self._by_age) >= SUBSCRIPTIONS_MAX:
                return
            if self._on_change not in self._store.on_change:
                self._store.on_change.append(self._on_change)  # most nodes never need it
            subscription = Subscription(self._endpoint, self._store, sender, request)
            self._by_slot.setdefault(request.slot, {})[subscription] = None
        subscription.until = self._endpoint.runtime.now + LEASE
        self._by_age[sender, request.watch] = subscription

    def _drop_lapsed(self) -> None:
        now, by_age = self._endpoint.runtime.now, self._by_age
        while by_age and by_age[oldest := next(iter(by_age))].until <= now:
            lapsed = by_age.pop(oldest)
            del self._by_slot[lapsed.slot][lapsed]
            if not self._by_slot[lapsed.slot]:
                del self._by_slot[lapsed.slot]

    def _on_change(self, slot: Slot) -> None:
        for subscription in self._by_slot.get(slot, ()):
            subscription.notify()
