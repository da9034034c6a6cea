"""Answers the reads, writes and reservations that other nodes send to this one.

A reservation gives one writer the sole right to follow a version. It ends when a later version
arrives, when it is released, or after `LEASE`; from then on that writer's write is refused.
"""

from collections import OrderedDict
from itertools import takewhile
from typing import NamedTuple

from msgspec import structs

from overlay.core.contact import ID_BITS, Contact
from overlay.core.runtime import SECOND
from overlay.core.wire import Malformed
from overlay.dht.messages import (
    TROUBLE_CHARACTERS_MAX,
    Answer,
    Read,
    Release,
    Reserve,
    Scope,
    Verdict,
    Write,
)
from overlay.dht.records import ABSENT, Entry, Slot, Version, take_batch
from overlay.dht.repair import Repair
from overlay.dht.store import Store, StoreFull
from overlay.membership.service import Membership

LEASE = 5 * SECOND
RESERVATIONS_MAX = 16384


class Reservation(NamedTuple):
    base: Version
    writer: int
    until: int


class Replica:
    def __init__(self, membership: Membership, store: Store, repair: Repair) -> None:
        self._runtime = membership.runtime
        self._table = membership.table
        self._store = store
        self._repair = repair
        self._reservations: OrderedDict[Slot, Reservation] = OrderedDict()
        """Oldest first."""
        endpoint = membership.endpoint
        endpoint.serve(Read, self._on_read, Answer)
        endpoint.serve(Write, self._on_write, Verdict)
        endpoint.serve(Reserve, self._on_reserve, Verdict)
        endpoint.serve(Release, self._on_release, Verdict)

    def answer(self, read: Read, contacts: bytes = b"") -> Answer:
        slot = read.slot
        in_sync = self._repair.is_in_sync(slot[0], read.replicas)
        if read.scope is Scope.SUB_KEYS:
            now = self._runtime.now
            subs = takewhile(lambda held: held.slot[:3] == slot[:3], self._store.after(slot))
            entries, more = take_batch((held.at(now) for held in subs), read.limit)
            return Answer(contacts, in_sync, entries, more)
        entry = self._store.get(slot)
        if entry is None:
            return Answer(contacts, in_sync, [], False)
        if read.scope is Scope.VERSION and entry.value:
            entry = structs.replace(entry, value=b"")
        return Answer(contacts, in_sync, [entry], False)

    def _on_read(self, _: Contact, read: Read) -> Answer:
        place = read.slot[0]
        if place >> ID_BITS:
            raise Malformed("a key lies outside the id space")
        contacts = self._table.page(place, read.count, read.skip) if read.count else b""
        return self.answer(read, contacts)

    def _on_write(self, _: Contact, write: Write) -> Verdict:
        if write.reserved and not all(map(self._may_write, write.entries)):
            return Verdict(False)
        try:
            self._store.merge(write.entries)
        except StoreFull as error:
            return Verdict(False, str(error)[:TROUBLE_CHARACTERS_MAX])
        return Verdict(True)

    def _on_reserve(self, _: Contact, reserve: Reserve) -> Verdict:
        now, reservations = self._runtime.now, self._reservations
        while reservations and reservations[oldest := next(iter(reservations))].until <= now:
            del reservations[oldest]
        version, holder = self._version(reserve.slot), reservations.get(reserve.slot)
        if holder and version <= holder.base:
            return Verdict(holder.writer == reserve.writer)
        if version > reserve.base or len(reservations) >= RESERVATIONS_MAX:
            return Verdict(False)
        reservations.pop(reserve.slot, None)
        reservations[reserve.slot] = Reservation(reserve.base, reserve.writer, now + LEASE)
        return Verdict(True)

    def _on_release(self, _: Contact, release: Release) -> Verdict:
        if self._holds(release.slot, release.writer):
            del self._reservations[release.slot]
        return Verdict(True)

    def _may_write(self, entry: Entry) -> bool:
        slot = entry.slot
        return self._holds(slot, entry.version.writer) or self._version(slot) == entry.version

    def _holds(self, slot: Slot, writer: int) -> bool:
        holder = self._reservations.get(slot)
        return holder is not None and holder.writer == writer and self._runtime.now < holder.until

    def _version(self, slot: Slot) -> Version:
        entry = self._store.get(slot)
        return ABSENT if entry is None else entry.version
