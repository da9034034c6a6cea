"""The DHT as the rest of a node sees it. Times are in microseconds.

Bad arguments raise `InputError` at once. Every other failure ends the operation that is returned.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from overlay.core.contact import Contact
from overlay.core.errors import InputError
from overlay.core.operation import Operation
from overlay.dht.anti_entropy import AntiEntropy
from overlay.dht.handoff import HandOver, Strays
from overlay.dht.inheritance import JOINING, Inheritance
from overlay.dht.messages import Status
from overlay.dht.neighbours import Neighbours
from overlay.dht.reads import Get, GetPage, ReadEntry, ReadPage
from overlay.dht.records import (
    BATCH_ENTRIES_MAX,
    LIFETIME_MAX,
    TOMBSTONE_LIFETIME,
    VALUE_BYTES_MAX,
    Entry,
    Namespace,
    Slot,
    Version,
    Written,
    check_key,
    check_name,
    make_slot,
)
from overlay.dht.replica import Replica
from overlay.dht.scan import serve_scans
from overlay.dht.settings import DhtSettings
from overlay.dht.store import Journal, Store, StoreFull
from overlay.dht.subscriptions import Subscriptions
from overlay.dht.survey import Context
from overlay.dht.watch import Watch, Watches
from overlay.dht.writes import Put, WriteEntry
from overlay.membership.service import Membership

DEFAULT = Namespace()
WRITER_BITS = 62


class Dht:
    conditional: Callable[[Slot, int, bytes | None, int | None, Version], Operation[Written]]
    """Starts a conditional write. A higher layer supplies it."""

    def __init__(self, membership: Membership, settings: DhtSettings) -> None:
        endpoint, runtime = membership.endpoint, membership.runtime
        self.clock = endpoint.clock
        self.store = store = Store(runtime, settings.store_mib << 20)
        self.neighbours = neighbours = Neighbours(membership, settings.replicas)
        self.inheritance = inheritance = Inheritance(runtime, neighbours, settings.replicas)
        self.anti_entropy = anti_entropy = AntiEntropy(membership, store, neighbours, inheritance)
        self.handing_over: HandOver | None = None
        self._fellows_at_leave: list[Contact] | None = None
        self._membership = membership
        self._replicas = settings.replicas
        self._first_counter = self.clock.now
        """No version of this boot is lower."""
        replica = Replica(membership, store, neighbours, inheritance, anti_entropy)
        self._context = Context(membership, replica, inheritance, settings.parallelism)
        self._watches = Watches(endpoint)
        Subscriptions(endpoint, store, neighbours)
        serve_scans(endpoint, store, neighbours, inheritance)
        strays = Strays(self._context, neighbours, store)
        replica.on_stray.append(strays.check_soon)
        anti_entropy.on_reunion.append(strays.check_soon)
        anti_entropy.on_step.append(strays.check_if_narrowed)
        self.clock.on_first_contact.append(self._on_first_contact)

    @property
    def is_growing(self) -> bool:
        """Whether this node, or a neighbour, has yet to inherit its range."""
        return self.inheritance.state is JOINING or any(
            each.status is Status.JOINING and each.is_staying for each in self.neighbours
        )

    def put(
        self,
        key: str,
        value: bytes,
        ttl: int | None = None,
        *,
        sub: str = "",
        namespace: Namespace = DEFAULT,
        expect: Version | None = None,
    ) -> Operation[Written]:
        """Store a value, for `ttl` from now or else for good.

        With `expect`, fail with `Conflict` unless the key has that version; `ABSENT` means none.
        """
        if not isinstance(value, bytes):
            raise InputError(f"a value must be bytes, not {type(value).__name__}; encode it first")
        if len(value) > VALUE_BYTES_MAX:
            raise InputError(
                f"the value of {key!r} has {len(value):,} bytes, and the limit is "
                f"{VALUE_BYTES_MAX:,}; split it over several keys"
            )
        ttl = namespace.ttl if ttl is None else ttl
        _check_lifetime(ttl)
        return self._write(key, sub, namespace, value, ttl and int(ttl), expect)

    def delete(
        self,
        key: str,
        *,
        sub: str = "",
        namespace: Namespace = DEFAULT,
        expect: Version | None = None,
    ) -> Operation[Written]:
        """Remove a key's value, or one of its sub-keys."""
        return self._write(key, sub, namespace, None, TOMBSTONE_LIFETIME, expect)

    def get(self, key: str, *, sub: str = "", namespace: Namespace = DEFAULT) -> Get:
        """The newest value within reach. None is sure; if it cannot be, it is `Unreachable`."""
        return Get(
            self._context, partial(ReadEntry, self._context, *self._locate(key, sub, namespace))
        )

    def page(
        self,
        key: str,
        after: str = "",
        limit: int = BATCH_ENTRIES_MAX,
        *,
        namespace: Namespace = DEFAULT,
    ) -> GetPage:
        """Some sub-keys, in order. Go on from the page's `after` until that is `None`."""
        if limit < 1:
            raise InputError(f"a page's limit must be at least 1, not {limit}")
        slot, replicas = self._locate(key, after, namespace)
        limit = min(limit, BATCH_ENTRIES_MAX)
        return GetPage(self._context, partial(ReadPage, self._context, slot, replicas, limit))

    def read(self, slot: Slot, replicas: int) -> ReadEntry:
        """The newest entry of a slot, be it a tombstone. It ends even if it is not `complete`."""
        reading = ReadEntry(self._context, slot, replicas)
        reading.start()
        return reading

    def write(self, entry: Entry, after: ReadEntry | None = None) -> Operation[Written]:
        """Store an entry as it is; on the replicas that a read has just found, if one is given."""
        if after:
            return WriteEntry(self._context, entry, after)
        return Put(self._context, entry.slot, entry.replicas, lambda _: entry)

    def next_version(self, after: Version) -> Version:
        writer = self._membership.runtime.stream("dht").getrandbits(WRITER_BITS)
        return Version(self.clock.tick(after.counter), writer)

    def watch(self, key: str, *, sub: str = "", namespace: Namespace = DEFAULT) -> Watch:
        """Follows a key's value, or one of its sub-keys, while somebody waits on it."""
        return Watch(self._context, self._watches, *self._locate(key, sub, namespace))

    def resolve(self, namespace: Namespace) -> Namespace:
        """The namespace with its number of replicas filled in, if this node can serve it."""
        check_name("namespace", namespace.name)
        _check_lifetime(namespace.ttl)
        return Namespace(namespace.name, self._replicas_of(namespace), namespace.ttl)

    def hand_over(self) -> HandOver:
        """Take no more writes, and give every entry to nodes that are staying."""
        if self.handing_over is None:
            self._fellows_at_leave = self.fellow_replicas()
            self.inheritance.leave()
            self.anti_entropy.announce(Status.LEAVING)
            self.handing_over = HandOver(self._context, self.neighbours, self.store)
        return self.handing_over

    def restore(
        self, journal: Journal, entries: list[Entry], replicas: list[Contact] | None, downtime: int
    ) -> None:
        """Before the node starts: take back a journal's entries, and keep it from now on.

        Each `ttl` must be what is left of it now. `replicas` is what `fellow_replicas` last gave,
        and `downtime` is how long the host was off.
        """
        self.store.journal = journal
        self.store.load(entries)
        newest = max((entry.version.counter for entry in entries), default=0)
        self._first_counter = self.clock.tick(after=newest)
        self.anti_entropy.exchanges.brings_entries = bool(entries)
        self.anti_entropy.absence.note(downtime)
        if replicas is not None:
            self.neighbours.recall(replicas)
            self.inheritance.resume()

    def fellow_replicas(self) -> list[Contact] | None:
        """The replicas with which it shares keys. None unless it is one itself.

        A node that is leaving stays one until it has handed everything over.
        """
        if self.handing_over:
            return self._fellows_at_leave if self.handing_over.remaining else None
        if self.inheritance.state is JOINING:
            return None
        return [each.contact for each in self.neighbours if each.status is not Status.JOINING]

    def _on_first_contact(self, leap: int) -> None:
        """What it wrote while it was alone takes its true place among the fleet's writes."""
        if leap:
            with suppress(StoreFull):
                self.store.restamp(self._first_counter, leap)

    def _write(
        self,
        key: str,
        sub: str,
        namespace: Namespace,
        value: bytes | None,
        ttl: int | None,
        expect: Version | None,
    ) -> Operation[Written]:
        slot, replicas = self._locate(key, sub, namespace)

        def make_entry(base: Version) -> Entry:
            return Entry(*slot[1:], self.next_version(base), value, ttl, replicas, base.counter)

        if expect is None:
            return Put(self._context, slot, replicas, make_entry)
        if not isinstance(expect, Version):
            raise InputError(f"expect takes a record's version, or ABSENT, not {expect!r}")
        return self.conditional(slot, replicas, value, ttl, Version(*expect))

    def _locate(self, key: str, sub: str, namespace: Namespace) -> tuple[Slot, int]:
        self._membership.require_routing("the key-value store")
        check_key(key)
        check_name("sub-key", sub)
        check_name("namespace", namespace.name)
        return make_slot(namespace.name, key, sub), self._replicas_of(namespace)

    def _replicas_of(self, namespace: Namespace) -> int:
        replicas = self._replicas if namespace.replicas is None else namespace.replicas
        if not 1 <= replicas <= self._replicas:
            raise InputError(
                f"namespace {namespace.name!r} asks for {replicas} replicas; "
                f"choose from 1 to {self._replicas}, or raise dht.replicas"
            )
        return replicas


def _check_lifetime(ttl: int | None) -> None:
    if ttl is not None and not 1 <= ttl <= LIFETIME_MAX:
        raise InputError("a lifetime must be above zero and at most 100 years")
