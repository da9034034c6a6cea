"""Gives a new node what its host has stored, and keeps the disk up to date from then on."""

from overlay.core.runtime import SECOND
from overlay.core.storage import Storage
from overlay.dht.service import Dht
from overlay.membership.service import Membership
from overlay.persistence.cell import Cell
from overlay.persistence.clock import RememberedClock
from overlay.persistence.contacts import RememberedContacts
from overlay.persistence.downtime import Downtime
from overlay.persistence.entries import EntryJournal
from overlay.persistence.replicas import RememberedReplicas
from overlay.tree.standing.register import QueryEntry, Register

NOTE_EVERY = 60 * SECOND


class Persistence:
    __slots__ = ("_clock", "_replicas", "_runtime", "contacts", "downtime")

    def __init__(
        self, storage: Storage, membership: Membership, dht: Dht, standing: Register
    ) -> None:
        self.contacts = RememberedContacts(storage, membership)
        self.downtime = Downtime(storage)
        membership.on_joined.append(self.downtime.on_joined)
        self._runtime = membership.runtime
        self._clock = RememberedClock(storage, dht.clock)
        self._replicas = RememberedReplicas(storage, dht)
        membership.on_tick.append(self._replicas.note_if_stale)
        journal = EntryJournal(storage)
        dht.restore(journal, journal.load(), self._replicas.contacts, self.downtime.length)
        queries = Cell(storage, "standing", list[QueryEntry])
        standing.merge(queries.load() or ())
        standing.save = queries.save

    def start(self) -> None:
        self.downtime.note()
        self._clock.note()
        self._runtime.call_at(self._runtime.now + NOTE_EVERY, self.start)

    def stop(self) -> None:
        self.contacts.note()
        self._replicas.note()
        self._clock.note()
        self.downtime.note()
