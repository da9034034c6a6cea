"""One host's entries, in slot order, within a bound on memory.

An entry is only ever replaced by one of greater precedence, so nothing extends a lifetime. A value
that expires becomes a tombstone, and a tombstone that expires is forgotten. The journal hears of
each new entry before anyone else does. Tombstones never keep a value out: a full store drops them,
those with the least time left first.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from typing import Protocol

from msgspec import structs
from mypy_extensions import mypyc_attr

from overlay.core.contact import hash_id
from overlay.core.errors import OverlayError
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND, Alarm, Runtime
from overlay.core.wire import encode
from overlay.dht.records import HOSTS, TOMBSTONE_LIFETIME, Entry, Slot, Version

BOOKKEEPING_BYTES = 500
"""What an entry costs in memory beyond its names and value."""
EVICTED_SHARE = 64
"""A full store frees one part in so many, so that it need not search at each write."""
SLEEP_MAX = 60 * SECOND
"""A timer cannot be withdrawn, so far-off ones would pile up, and pin a stopped node's store."""


class StoreFull(OverlayError):
    """A host has no room for a write, in memory or on disk."""


class Journal(Protocol):
    """Keeps entries across restarts. `Dht.restore` takes them back."""

    def save(self, entries: Sequence[Entry]) -> None:
        """Store these, each replacing its slot's last, or raise `StoreFull`."""

    def forget(self, slots: Sequence[Slot]) -> None:
        """Drop these. It need not be durable, and must not raise."""

    def sync(self, done: Callable[[OverlayError | None], object]) -> None:
        """Call back when all that was saved is as durable as the settings ask."""


@mypyc_attr(acyclic=True)
class Held:
    __slots__ = ("blind", "entry", "fingerprint", "key_id", "replicas", "since", "slot")

    def __init__(self, slot: Slot, entry: Entry, since: int, blind: bool) -> None:
        self.slot = slot
        self.entry = entry
        self.key_id, self.replicas = slot[0], entry.replicas
        self.since = since
        """When the entry's `ttl` was true, on this host's clock."""
        self.fingerprint = hash_id(encode((slot, entry.precedence)))
        """Equal on two hosts if they hold the same thing in the same slot."""
        self.blind = blind
        """Its writer could not reach a majority of the replicas."""

    def at(self, now: int) -> Entry:
        return self.entry.aged(now - self.since)


class Store:
    def __init__(self, runtime: Runtime, capacity_bytes: int) -> None:
        self.journal: Journal | None = None
        self.capacity_bytes = capacity_bytes
        self.used_bytes = 0
        self.on_change: Listeners[[Slot]] = Listeners()
        """Told of each slot that gets a new entry, or loses its entry."""
        self.overridden = 0
        """How many writes have lost here to one whose writer had not seen them."""
        self.on_overridden: Listeners[[Entry]] = Listeners()
        self.on_evicted: Listeners[[int, int]] = Listeners()
        """Told how many tombstones a full store is dropping, and the age of the youngest."""
        self._runtime = runtime
        self._tombstone_bytes = 0
        self._held: dict[Slot, Held] = {}
        self._slots: list[Slot] = []
        self._endings: list[tuple[int, Slot]] = []
        self._alarm = Alarm(runtime, self._expire)

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[Held]:
        return iter(self._held.values())

    def get(self, slot: Slot) -> Entry | None:
        held = self._held.get(slot)
        return None if held is None else held.at(self._runtime.now)

    def find(self, slot: Slot) -> list[Held]:
        """What the slot holds, if anything."""
        return [self._held[slot]] if slot in self._held else []

    def after(self, slot: Slot | None, until: Slot | None = None) -> Iterator[Held]:
        """What follows a slot, in order, up to and including `until`. None is no bound."""
        return map(self._held.__getitem__, map(self._slots.__getitem__, self._span(slot, until)))

    def middle(self, after: Slot, until: Slot | None) -> Slot | None:
        """The slot halfway through a span, unless that is empty."""
        span = self._span(after, until)
        return self._slots[span[(len(span) - 1) // 2]] if span else None

    def write(self, entry: Entry, blind: bool = False) -> None:
        """Keep an entry that comes from its writer, if it is news; or raise `StoreFull`."""
        self._keep([entry], blind)

    def merge(self, entries: Iterable[Entry]) -> list[Entry]:
        """Keep and return those of another store's entries that are news; or raise `StoreFull`."""
        news = []
        for slot, replaced in self._keep(entries).items():
            news.append(self._held[slot].entry)
            if replaced:
                self._judge(news[-1], replaced.entry, replaced.blind)
        return news

    def wants(self, offered: Entry) -> bool:
        """Whether an entry is news. If not, its holder is about to drop it."""
        known = self.get(offered.slot)
        if known is None or offered.precedence > known.precedence:
            return True
        self._judge(known, offered)
        return False

    def sync(self, done: Callable[[OverlayError | None], object]) -> None:
        """Call back, perhaps at once, when all that is stored may be acknowledged."""
        if self.journal:
            self.journal.sync(done)
        else:
            done(None)

    def restamp(self, since: int, leap: int) -> None:
        """Move on the versions from `since`, which were made on a clock that was so far behind."""
        now = self._runtime.now
        self._keep(
            structs.replace(held.at(now), version=Version(version.counter + leap, version.writer))
            for held in self
            if (version := held.entry.version).counter >= since
        )

    def load(self, entries: Iterable[Entry]) -> None:
        """Take back entries that the journal has already. The bound refuses none of them."""
        for slot, entry in sorted(((each.slot, each) for each in entries), key=lambda at: at[0]):
            known = self.get(slot)
            if known is None or entry.precedence > known.precedence:
                self._place(slot, entry)

    def unload(self) -> list[Entry]:
        """Take everything out of memory, and leave the journal as it is."""
        entries = [held.at(self._runtime.now) for held in self]
        self._held, self._slots, self._endings = {}, [], []
        self.used_bytes = self._tombstone_bytes = 0
        return entries

    def drop(self, entries: Iterable[Entry]) -> None:
        """Forget these entries' slots, except those that hold a later version by now."""
        slots = []
        for entry in entries:
            slot = entry.slot
            held = self._held.get(slot)
            if held is None or held.entry.version <= entry.version:
                slots.append(slot)
                if held is not None:
                    del self._held[slot], self._slots[bisect_left(self._slots, slot)]
                    self._account(held.entry, -1)
                    self.on_change(slot)
        if slots and self.journal:
            self.journal.forget(slots)

    def _span(self, after: Slot | None, until: Slot | None) -> range:
        slots = self._slots
        start = 0 if after is None else bisect_right(slots, after)
        return range(start, len(slots) if until is None else bisect_right(slots, until))

    def _keep(self, entries: Iterable[Entry], blind: bool = False) -> dict[Slot, Held | None]:
        """Gives each slot that has changed, and what it held."""
        news: dict[Slot, Entry] = {}
        for entry in entries:
            slot = entry.slot
            known = news.get(slot) or self.get(slot)
            if known is None or entry.precedence > known.precedence:
                news[slot] = entry
        if not news:
            return {}
        replaced = {slot: self._held.get(slot) for slot in news}
        growth = sum(map(_cost, news.values()))
        growth -= sum(_cost(held.entry) for held in replaced.values() if held)
        if growth > 0 and self.used_bytes + growth > self.capacity_bytes:
            self._make_room(self.used_bytes + growth - self.capacity_bytes, spared=news)
        if self.journal:
            self.journal.save(list(news.values()))
        for slot, entry in news.items():
            self._place(slot, entry, blind)
        return replaced

    def _make_room(self, needed_bytes: int, spared: Container[Slot]) -> None:
        tombstones = []
        if self._tombstone_bytes >= needed_bytes:
            tombstones = [
                (held.since + (held.entry.ttl or 0), held.slot)
                for held in self
                if held.entry.value is None and held.slot not in spared
            ]
            heapify(tombstones)
        evicted, freed_bytes, ends = [], 0, 0
        while tombstones and freed_bytes < needed_bytes + self.capacity_bytes // EVICTED_SHARE:
            ends, slot = heappop(tombstones)
            evicted.append(self._held[slot].entry)
            freed_bytes += _cost(evicted[-1])
        if freed_bytes < needed_bytes:
            raise StoreFull("its store is full; delete keys or raise dht.store_mib")
        self.on_evicted(len(evicted), max(TOMBSTONE_LIFETIME - (ends - self._runtime.now), 0))
        self.drop(evicted)

    def _judge(self, winner: Entry, loser: Entry, loser_was_blind: bool = False) -> None:
        """Count the loser if it seems that the winner's writer had not seen it."""
        follows, counter = winner.follows, loser.version.counter
        if follows is None or winner.version == loser.version or winner.namespace == HOSTS.name:
            return  # the roster's records race by design
        if follows < counter or (loser_was_blind and follows != counter):
            self.overridden += 1
            self.on_overridden(loser)

    def _place(self, slot: Slot, entry: Entry, blind: bool = False) -> None:
        now = self._runtime.now
        if (old := self._held.get(slot)) is None:
            insort(self._slots, slot)
        else:
            self._account(old.entry, -1)
        self._account(entry, +1)
        self._held[slot] = Held(slot, entry, now, blind)
        if entry.ttl is not None:
            heappush(self._endings, (now + entry.ttl, slot))
            self._wake_by(now + entry.ttl)
            if len(self._endings) > 2 * len(self._held):
                self._prune_endings()
        self.on_change(slot)

    def _account(self, entry: Entry, sign: int) -> None:
        cost = sign * _cost(entry)
        self.used_bytes += cost
        if entry.value is None:
            self._tombstone_bytes += cost

    def _prune_endings(self) -> None:
        self._endings = [
            (held.since + held.entry.ttl, held.slot) for held in self if held.entry.ttl is not None
        ]
        heapify(self._endings)

    def _expire(self) -> None:
        now, spent = self._runtime.now, []
        while self._endings and self._endings[0][0] <= now:
            when, slot = heappop(self._endings)
            held = self._held.get(slot)
            if held is None or held.entry.ttl != when - held.since:
                continue  # overwritten since
            if held.entry.value is None:
                spent.append(held.entry)
            else:
                self._place(slot, held.at(now))
        self.drop(spent)
        if self._endings:
            self._wake_by(self._endings[0][0])

    def _wake_by(self, when: int) -> None:
        self._alarm.set_by(min(when, self._runtime.now + SLEEP_MAX))


def _cost(entry: Entry) -> int:
    return BOOKKEEPING_BYTES + entry.size_bytes
