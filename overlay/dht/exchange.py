"""How one node fetches from another the entries that it lacks.

Equal digests show that there is nothing to fetch. Otherwise the asker lists the fingerprints that
it has in a span of slots, and gets the rest. A span that holds more than one batch is split in two,
and the halves are fetched at once. Each lifetime counts from the moment of asking, so a copy can
only end sooner than its original.
"""

from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, IntEnum, auto
from functools import partial
from itertools import islice

from overlay.core.contact import BOOT, Contact, id_of
from overlay.core.endpoint import TRIES, Caller, Endpoint
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.core.window import Job, Window
from overlay.core.wire import Malformed, Message, expect
from overlay.dht.inheritance import Inheritance
from overlay.dht.messages import (
    FINGERPRINTS_MAX,
    LISTED_MAX,
    Behind,
    Compare,
    Pull,
    Pulled,
    Status,
    Summary,
)
from overlay.dht.neighbours import Neighbour, Neighbours
from overlay.dht.ranges import ReplicaRange
from overlay.dht.records import Entry, Slot, take_batch
from overlay.dht.store import Held, Store, StoreFull

TRIES_IF_SILENT = 2
WRITE_TIME_MAX = 2 * SECOND
"""A younger entry may still be on its way to the replicas."""
LIFETIME_LOSS_MAX = 5 * SECOND
"""A later reply, as after a pause, is asked for again, or the wait would end lifetimes early."""
PULLS_MAX = 3


def _expires(entry: Entry) -> bool:
    return entry.value is not None and entry.ttl is not None


def digest(entries: list[Held]) -> int:
    total = 0
    for held in entries:
        total ^= held.fingerprint
    return total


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
        pull = Pull(self._wanted.counts, after, until, [held.fingerprint for held in mine])
        for _ in range(PULLS_MAX):
            asked_at = runtime.now
            pulled = expect((yield pull), Pulled)
            if runtime.now - asked_at <= LIFETIME_LOSS_MAX or not any(
                map(_expires, pulled.entries)
            ):
                break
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


class Cause(IntEnum):
    """Why an exchange is made. What the last two fetch was missed, perhaps by others too."""

    CHANGE = 0
    BEHIND = 1
    ROUTINE = 2


class Outcome(Enum):
    FETCHED = auto()
    REFUSED = auto()
    """Our store had no room."""
    SILENT = auto()


class Exchange(Caller):
    """One comparison with a neighbour, which a `Fetch` follows if the digests differ."""

    def __init__(
        self,
        owner: "Exchanges",
        neighbour: Neighbour,
        compared: ReplicaRange,
        now: int,
        cause: Cause,
    ) -> None:
        self.neighbour = neighbour
        self.contact = neighbour.contact
        self.compared = compared
        self.began = now
        self.cause = cause
        self.summary: Summary
        self.found_gap = False
        """It fetched a write that this node should have had long ago."""
        self._owner = owner

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self.summary = expect(reply, Summary)
        self._owner.take_summary(self)

    def on_timeout(self, peer: Contact) -> None:
        self._owner.end(self, Outcome.SILENT)


class Exchanges:
    """This node's exchanges in progress, at most one for each neighbour, and its side of theirs."""

    def __init__(
        self, endpoint: Endpoint, store: Store, neighbours: Neighbours, inheritance: Inheritance
    ) -> None:
        self.running: dict[Neighbour, Exchange] = {}
        self.brings_entries = False
        """It had entries when it started, so even as a newcomer it may hold what others lack."""
        self.on_summary: Listeners[[Exchange]] = Listeners()
        self.on_end: Listeners[[Exchange, Outcome]] = Listeners()
        self._endpoint = endpoint
        self._store = store
        self._neighbours = neighbours
        self._inheritance = inheritance
        self._to_fetch: deque[Exchange] = deque()
        self._fetches, self._fetches_max = 0, 1
        """Fetches overlap only while they are small, or each would bring the same entries."""
        endpoint.serve(Pull, self._on_pull, Pulled)

    def start(self, neighbour: Neighbour, cause: Cause) -> None:
        wanted, now = self._neighbours.wanted, self._endpoint.runtime.now
        self.running[neighbour] = exchange = Exchange(self, neighbour, wanted, now, cause)
        compare = self._neighbours.compare(self._inheritance.profile)
        tries = TRIES if neighbour.silent_since is None else TRIES_IF_SILENT
        self._endpoint.request(neighbour.contact, compare, exchange, tries)

    def take_summary(self, exchange: Exchange) -> None:
        """It waits for `fetch`, as its introductions may first narrow the range that we want."""
        self._to_fetch.append(exchange)
        self.on_summary(exchange)

    def fetch(self) -> None:
        while self._to_fetch and self._fetches < self._fetches_max:
            exchange = self._to_fetch.popleft()
            if self._has_all(exchange):
                self._conclude(exchange)
            else:
                self._fetches += 1
                wanted = exchange.compared & self._neighbours.wanted
                on_done = partial(self._on_fetched, exchange)
                Fetch(self._endpoint, self._store, exchange.contact, wanted, on_done)

    def end(self, exchange: Exchange, outcome: Outcome) -> None:
        neighbour = exchange.neighbour
        del self.running[neighbour]
        if neighbour.contact[BOOT] == exchange.contact[BOOT]:
            neighbour.tried_at = exchange.began
            if outcome is Outcome.FETCHED:
                neighbour.fetched_at = exchange.began
                neighbour.drained = exchange.summary.profile.status is Status.LEAVING
        self.on_end(exchange, outcome)

    def summarise(self, sender: Contact, compare: Compare, served: int) -> Summary:
        wanted = ReplicaRange(id_of(sender), compare.profile.counts).select(self._store)
        if compare.profile.status is Status.JOINING:  # those that displaced us have our strays
            wanted = self._neighbours.wanted.select(wanted)
        inherited = self._inheritance.range
        in_flux = compare.profile.status is Status.JOINING or not self._inheritance.is_idle
        lists = in_flux and 0 < len(wanted) <= LISTED_MAX
        return Summary(
            self._inheritance.profile,
            digest(wanted),
            inherited.counts,
            digest(inherited.select(wanted)),
            self._neighbours.introductions(sender, compare),
            served,
            [held.fingerprint for held in wanted] if lists else None,
        )

    def _on_pull(self, sender: Contact, pull: Pull) -> Pulled:
        entries, full = take_batch(self._lacking(ReplicaRange(id_of(sender), pull.counts), pull))
        return Pulled(entries, self._store.middle(entries[-1].slot, pull.until) if full else None)

    def _lacking(self, wanted: ReplicaRange, pull: Pull) -> Iterator[Entry]:
        now, have = self._endpoint.runtime.now, set(pull.have)
        for held in self._store.after(pull.after, pull.until):
            if held.fingerprint not in have and wanted.has(held.key_id, held.replicas):
                yield held.at(now)

    def _has_all(self, exchange: Exchange) -> bool:
        """Whether the summary shows that there is nothing to fetch."""
        summary = exchange.summary
        if summary.fingerprints is not None:
            return {held.fingerprint for held in self._store}.issuperset(summary.fingerprints)
        return not summary.digest or summary.digest == self._digest(
            exchange, summary.profile.counts
        )

    def _on_fetched(self, exchange: Exchange, fetch: Fetch) -> None:
        if fetch.succeeded:
            exchange.found_gap = any(self._inheritance.range.has(*each) for each in fetch.missed)
            self._conclude(exchange)
        else:
            self.end(exchange, Outcome.REFUSED if fetch.refused else Outcome.SILENT)
        self._fetches -= 1
        self._fetches_max = 1 if fetch.was_large or not self._to_fetch else 4 * self._fetches_max
        self.fetch()

    def _conclude(self, exchange: Exchange) -> None:
        """We have all that the neighbour has, so any difference is what it lacks."""
        summary, status = exchange.summary, self._inheritance.profile.status
        if (
            summary.profile.status is Status.ADMITTED
            and (status is Status.ADMITTED or self.brings_entries)
            and exchange.cause is not Cause.BEHIND
            and self._digest(exchange, summary.inherited) not in (0, summary.inherited_digest)
        ):
            self._endpoint.request(exchange.contact, Behind())
        self.end(exchange, Outcome.FETCHED)

    def _digest(self, exchange: Exchange, counts: bytes) -> int:
        """Of what we hold in the range that was compared, and in one of the neighbour's."""
        theirs = ReplicaRange(exchange.neighbour.id, counts)
        return digest(theirs.select(exchange.compared.select(self._store)))
