"""Pushes entries that this node is giving up: all of them when it leaves, and those for which
newcomers have taken its place. It drops nothing that nearer nodes have not acknowledged.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, expect
from overlay.dht.messages import Verdict, Write
from overlay.dht.records import Entry, Slot, take_batch
from overlay.dht.store import Held, Store
from overlay.membership.service import Membership

HAND_OVER_TIMEOUT = 30 * SECOND
SUCCESSORS = 3
"""Ours may be the last copy, which must not come to hang on one host."""


class Push(Caller):
    """Writes entries to one peer, a batch at a time. `on_done` gets those that it took."""

    def __init__(
        self,
        endpoint: Endpoint,
        peer: Contact,
        entries: list[Held],
        on_done: Callable[[list[Entry]], object],
    ) -> None:
        self._endpoint = endpoint
        self._peer = peer
        self._waiting = iter(entries)
        self._on_done = on_done
        self._taken: list[Entry] = []
        self._send()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if expect(reply, Verdict).accepted:
            self._taken += self._batch
            self._send()
        else:
            self._on_done(self._taken)

    def on_timeout(self, peer: Contact) -> None:
        self._on_done(self._taken)

    def _send(self) -> None:
        # Lifetimes are as they will be on arrival, so that the journey does not add to them.
        arrival = self._endpoint.runtime.now + self._endpoint.round_trips.timeout(self._peer)
        self._batch, _ = take_batch(held.at(arrival) for held in self._waiting)
        if self._batch:
            self._endpoint.request(self._peer, Write(self._batch), self)
        else:
            self._on_done(self._taken)


class HandOff:
    """Passes each entry to the nearest nodes that we know, which keep it or pass it on in turn."""

    def __init__(self, membership: Membership, store: Store, strays: Iterable[Held]) -> None:
        self._store = store
        self._awaited: Counter[Slot] = Counter()
        table = membership.table
        parcels: dict[Contact, list[Held]] = defaultdict(list)
        for held in strays:
            place, wanted = held.slot[0], min(held.entry.replicas, SUCCESSORS)
            self._awaited[held.slot] = wanted
            for peer in table.nearest(place, wanted):
                if id_of(peer) ^ place < table.own_key ^ place:
                    parcels[peer].append(held)
        for peer, parcel in parcels.items():
            Push(membership.endpoint, peer, parcel, self._on_pushed)

    def _on_pushed(self, taken: list[Entry]) -> None:
        self._awaited.subtract(entry.slot for entry in taken)
        self._store.drop(entry for entry in taken if not self._awaited[entry.slot])


class HandOver(Operation[None]):
    """Copies each entry to its nearest replica, and to the node that will take our place."""

    def __init__(self, membership: Membership, store: Store) -> None:
        super().__init__(membership.runtime, HAND_OVER_TIMEOUT)
        parcels: dict[Contact, list[Held]] = defaultdict(list)
        for held in store:
            heirs = membership.table.nearest(held.slot[0], held.entry.replicas + 1)
            # The second of the last two stands in if a neighbour is dead or leaving as well.
            for peer in dict.fromkeys(heirs[:1] + heirs[-2:]):
                parcels[peer].append(held)
        self._pushes = len(parcels)
        for peer, parcel in parcels.items():
            Push(membership.endpoint, peer, parcel, self._on_pushed)
        if not parcels:
            self.finish(None)

    def _on_pushed(self, _: list[Entry]) -> None:
        self._pushes -= 1
        if not self._pushes:
            self.finish(None)
