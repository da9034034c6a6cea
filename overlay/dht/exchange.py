"""How one node fetches from another the entries that it lacks.

Equal digests show that there is nothing to fetch. Otherwise the asker lists the fingerprints that
it has in a span of slots, and gets the rest. A span that holds more than one batch is split in two,
and the halves are fetched at once. Each lifetime counts from the moment of asking, so a copy can
only end sooner than its original.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Endpoint
from overlay.core.runtime import SECOND
from overlay.core.window import Job, Window
from overlay.core.wire import Malformed, expect
from overlay.dht.messages import FINGERPRINTS_MAX, Pull, Pulled
from overlay.dht.ranges import ReplicaRange
from overlay.dht.records import Slot, take_batch
from overlay.dht.store import Held, Store, StoreFull

WRITE_TIME_MAX = 2 * SECOND
"""A younger entry may still be on its way to the replicas."""


def digest(entries: Iterable[Held]) -> int:
    total = 0
    for held in entries:
        total ^= held.fingerprint
    return total


def answer_pull(store: Store, now: int, sender: Contact, pull: Pull) -> Pulled:
    have = set(pull.have)
    wanted = ReplicaRange(id_of(sender), pull.counts).select(store.after(pull.after, pull.until))
    entries, full = take_batch(held.at(now) for held in wanted if held.fingerprint not in have)
    return Pulled(entries, store.middle(entries[-1].slot, pull.until) if full else None)


class Fetch:
    """Fetches all that a peer holds within a range, and tells `on_done` whether it could."""

    def __init__(
        self,
        endpoint: Endpoint,
        store: Store,
        peer: Contact,
        wanted: ReplicaRange,
        on_done: Callable[["Fetch"], object],
    ) -> None:
        self.succeeded = False
        self.was_large = False
        self.refused = False
        """The peer answered, but our store had no room."""
        self.missed: set[tuple[int, int]] = set()
        """The key's id and replicas, of each entry that was written long before it came."""
        self._endpoint = endpoint
        self._store = store
        self._wanted = wanted
        self._on_done = on_done
        self._window = Window(endpoint, peer, self._on_closed)
        self._window.add(self._pull(None, None))
        self._window.run()

    def _pull(self, after: Slot | None, until: Slot | None) -> Job:
        runtime, window = self._endpoint.runtime, self._window
        mine = list(islice(self._store.after(after, until), FINGERPRINTS_MAX))
        if len(mine) == FINGERPRINTS_MAX and mine[-1].slot != until:
            window.add(self._pull(mine[-1].slot, until))
            until = mine[-1].slot
        asked_at, have = runtime.now, [held.fingerprint for held in mine]
        pulled = expect((yield Pull(self._wanted.counts, after, until, have)), Pulled)
        try:
            news = self._store.merge(each.aged(runtime.now - asked_at) for each in pulled.entries)
        except StoreFull:
            self.refused = True
            window.close()
            return
        settled = self._endpoint.clock.now - WRITE_TIME_MAX
        self.missed |= {(each.slot[0], each.replicas) for each in news if each.version[0] < settled}
        if pulled.entries and (middle := pulled.middle):
            last = pulled.entries[-1].slot
            if (after and last <= after) or middle <= last or (until and middle > until):
                raise Malformed("a batch of entries lies outside its span")
            self.was_large = True
            window.add(self._pull(last, middle))
            window.add(self._pull(middle, until))

    def _on_closed(self, succeeded: bool) -> None:
        self.succeeded = succeeded
        self._on_done(self)
