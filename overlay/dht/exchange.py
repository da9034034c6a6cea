"""How one node fetches from another the entries that it lacks.

Two datagrams show that there is nothing to fetch. Otherwise the asker lists the fingerprints that
it has, a range of slots at a time, and gets the rest. It counts each lifetime from the moment when
it asked, so a copy can only end sooner than its original.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from itertools import islice, takewhile
from operator import xor

from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.wire import Malformed, Message, expect
from overlay.dht.messages import FINGERPRINTS_MAX, Compare, Pull, Pulled, Summary
from overlay.dht.ranges import Census, ReplicaRange
from overlay.dht.records import Entry, Slot, take_batch
from overlay.dht.store import Held, Store, StoreFull


def digest(entries: Iterable[Held]) -> int:
    return reduce(xor, (held.fingerprint for held in entries), 0)


def answer_pull(store: Store, now: int, sender: Contact, pull: Pull) -> Pulled:
    until, have = pull.until, set(pull.have)
    in_range = takewhile(lambda held: until is None or held.slot <= until, store.after(pull.after))
    wanted = ReplicaRange(id_of(sender), pull.reach).select(in_range)
    return Pulled(*take_batch(held.at(now) for held in wanted if held.fingerprint not in have))


class Exchange(Caller):
    def __init__(
        self,
        endpoint: Endpoint,
        store: Store,
        census: Census,
        peer: Contact,
        on_done: Callable[["Exchange"], object],
    ) -> None:
        self.peer = peer
        self.bucket = (id_of(peer) ^ id_of(endpoint.me)).bit_length()
        self.summary: Summary | None = None
        """What the peer said of itself; `None` if it fell silent."""
        self.news = 0
        self.peer_lacks = False
        self.surprised = False
        """The peer's count of its bucket was far from ours, so one of us is out of date."""
        self._endpoint = endpoint
        self._store = store
        self._census = census
        self._on_done = on_done
        self._reach = census.to_hold()
        self._after: Slot | None = None
        self._until: Slot | None = None
        self._asked_at = 0
        endpoint.request(peer, Compare(self._reach.counts), self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if self.summary is None:
            self._on_summary(expect(reply, Summary))
        else:
            self._on_pulled(expect(reply, Pulled))

    def on_timeout(self, peer: Contact) -> None:
        self.summary = None
        self._on_done(self)

    def _on_summary(self, summary: Summary) -> None:
        self.summary = summary
        self._theirs = ReplicaRange(id_of(self.peer), summary.reach)
        self.surprised |= self._census.report(self.bucket, self._theirs.population(self.bucket))
        compared, self._reach = self._reach, self._census.to_hold()
        if summary.digest is None:
            self._finish()
        elif compared.counts != self._reach.counts:  # its digest is of a reach that has since moved
            self.summary = None
            self._endpoint.request(self.peer, Compare(self._reach.counts), self)
        elif summary.digest == self._shared_digest():
            self._on_done(self)
        else:
            self._pull()

    def _pull(self) -> None:
        mine = list(islice(self._store.after(self._after), FINGERPRINTS_MAX))
        self._until = mine[-1].slot if len(mine) == FINGERPRINTS_MAX else None
        self._asked_at = self._endpoint.runtime.now
        have = [held.fingerprint for held in mine]
        pull = Pull(self._reach.counts, self._after, self._until, have)
        self._endpoint.request(self.peer, pull, self)

    def _on_pulled(self, pulled: Pulled) -> None:
        after = pulled.entries[-1].slot if pulled.more and pulled.entries else self._until
        if after and self._after and after <= self._after:
            raise Malformed("a page of entries goes backwards")
        elapsed = self._endpoint.runtime.now - self._asked_at
        self._keep([entry.aged(elapsed) for entry in pulled.entries])
        self._after = after
        if after:
            self._pull()
        else:
            self._finish()

    def _keep(self, entries: list[Entry]) -> None:
        try:
            self.news += self._store.merge(entries)
        except StoreFull:
            # Holding nothing is safe, but holding what we know to be outdated is not.
            self._store.drop(entry for entry in entries if self._outdates(entry))
            with suppress(StoreFull):
                self._store.merge(entry for entry in entries if entry.value is None)

    def _outdates(self, entry: Entry) -> bool:
        known = self._store.get(entry.slot)
        return known is not None and entry.precedence > known.precedence

    def _shared_digest(self) -> int:
        return digest(self._theirs.select(self._reach.select(self._store)))

    def _finish(self) -> None:
        assert self.summary
        self.peer_lacks = self._shared_digest() not in (0, self.summary.digest)
        self._on_done(self)
