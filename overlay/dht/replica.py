"""Answers the reads and writes that other nodes send to this one."""

from itertools import takewhile

from msgspec import structs

from overlay.core.contact import ID_BITS, Contact
from overlay.core.wire import Malformed
from overlay.dht.messages import (
    TROUBLE_CHARACTERS_MAX,
    Answer,
    Read,
    Scope,
    Verdict,
    Write,
)
from overlay.dht.records import take_batch
from overlay.dht.repair import Repair
from overlay.dht.store import Store, StoreFull
from overlay.membership.service import Membership


class Replica:
    def __init__(self, membership: Membership, store: Store, repair: Repair) -> None:
        self._runtime = membership.runtime
        self._table = membership.table
        self._store = store
        self._repair = repair
        endpoint = membership.endpoint
        endpoint.serve(Read, self._on_read, Answer)
        endpoint.serve(Write, self._on_write, Verdict)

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
        try:
            self._store.merge(write.entries)
        except StoreFull as error:
            return Verdict(False, str(error)[:TROUBLE_CHARACTERS_MAX])
        return Verdict(True)
