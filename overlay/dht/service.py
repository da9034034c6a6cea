"""The DHT as the rest of a node sees it. Times are in microseconds.

Bad arguments raise `InputError` at once. Every other failure ends the operation that is returned.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from overlay.core.errors import InputError
from overlay.core.operation import Operation
from overlay.dht.exact import ReadEntry, WriteEntry
from overlay.dht.handoff import HandOver
from overlay.dht.reads import Get, GetPage
from overlay.dht.records import (
    BATCH_ENTRIES_MAX,
    LIFETIME_MAX,
    TOMBSTONE_LIFETIME,
    VALUE_BYTES_MAX,
    Entry,
    Namespace,
    Page,
    Record,
    Slot,
    Version,
    Written,
    check_key,
    check_name,
    make_slot,
)
from overlay.dht.reminders import Reminders
from overlay.dht.repair import Repair
from overlay.dht.replica import Replica
from overlay.dht.scan import serve_scans
from overlay.dht.settings import DhtSettings
from overlay.dht.store import Journal, Store
from overlay.dht.subscriptions import Subscriptions
from overlay.dht.survey import Context, KeyOperation
from overlay.dht.watch import Watch, Watches
from overlay.dht.writes import Put
from overlay.membership.service import Membership

DEFAULT = Namespace()

T = TypeVar("T")


class Dht:
    conditional: Callable[[Slot, int, bytes | None, int | None, Version], Operation[Written]]
    """Starts a conditional write. A higher layer supplies it."""

    def __init__(self, membership: Membership, settings: DhtSettings) -> None:
        self.store = Store(membership.runtime, settings.store_mib << 20)
        self._membership = membership
        self._replicas = settings.replicas
        self._repair = Repair(membership, self.store, settings.replicas)
        replica = Replica(membership, self.store, self._repair)
        reminders = Reminders(membership.endpoint)
        self._context = Context(membership, replica, reminders, settings.parallelism)
        self._watches = Watches(membership.endpoint)
        Subscriptions(membership.endpoint, self.store, self._repair)
        self.clock = membership.endpoint.clock
        serve_scans(membership.endpoint, self.store, lambda: membership.joined)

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

    def get(
        self, key: str, *, sub: str = "", namespace: Namespace = DEFAULT
    ) -> Operation[Record | None]:
        return _started(Get(self._context, *self._locate(key, sub, namespace)))

    def read(self, slot: Slot, replicas: int) -> ReadEntry:
        """The newest entry of a slot, be it a tombstone."""
        reading = ReadEntry(self._context, slot, replicas)
        reading.start()
        return reading

    def write(self, entry: Entry, after: ReadEntry | None = None) -> Operation[Written]:
        """Store an entry as it is; on the replicas that a read has just found, if one is given."""
        return _started(WriteEntry(self._context, entry, after))

    def next_version(self, after: Version) -> Version:
        writer = self._membership.runtime.stream("dht").getrandbits(62)
        return Version(self.clock.tick(after.counter), writer)

    def page(
        self,
        key: str,
        after: str = "",
        limit: int = BATCH_ENTRIES_MAX,
        *,
        namespace: Namespace = DEFAULT,
    ) -> Operation[Page]:
        """Some sub-keys, in order. Go on from the page's `after` until that is `None`."""
        if limit < 1:
            raise InputError(f"a page's limit must be at least 1, not {limit}")
        slot, replicas = self._locate(key, after, namespace)
        return _started(GetPage(self._context, slot, replicas, min(limit, BATCH_ENTRIES_MAX)))

    def watch(self, key: str, *, sub: str = "", namespace: Namespace = DEFAULT) -> Watch:
        """Follows a key's value, or one of its sub-keys, while somebody waits on it."""
        return Watch(self._context, self._watches, *self._locate(key, sub, namespace))

    def resolve(self, namespace: Namespace) -> Namespace:
        """The namespace with its number of replicas filled in, if this node can serve it."""
        check_name("namespace", namespace.name)
        _check_lifetime(namespace.ttl)
        return Namespace(namespace.name, self._replicas_of(namespace), namespace.ttl)

    def hand_over(self) -> Operation[None]:
        """Copy this node's entries to those who will hold them once it has left."""
        return HandOver(self._membership, self.store)

    def restore(self, journal: Journal, entries: Iterable[Entry], downtime: int) -> None:
        """Before the node starts: take back a journal's entries, and keep it from now on.

        Each `ttl` must be what is left of it now. `downtime` is how long the host was off.
        """
        self.store.journal = journal
        self.store.load(entries)
        self._repair.absence.note(downtime)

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
        if expect is None:
            return _started(Put(self._context, slot, replicas, value, ttl))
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


def _started(operation: KeyOperation[T]) -> Operation[T]:
    operation.start()
    return operation
