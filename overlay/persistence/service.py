"""Gives a new node what its host has stored, and keeps the disk up to date from then on."""

from overlay.core.storage import Storage
from overlay.dht.service import Dht
from overlay.membership.service import Membership
from overlay.persistence.cell import Cell
from overlay.persistence.contacts import RememberedContacts
from overlay.persistence.downtime import Downtime
from overlay.persistence.entries import EntryJournal
from overlay.tree.standing.register import QueryEntry, Register


class Persistence:
    __slots__ = ("contacts", "downtime")

    def __init__(
        self, storage: Storage, membership: Membership, dht: Dht, standing: Register
    ) -> None:
        self.contacts = RememberedContacts(storage, membership)
        self.downtime = Downtime(membership.runtime, storage)
        membership.on_joined.append(self.downtime.on_joined)
        journal = EntryJournal(storage)
        dht.restore(journal, journal.load(), self.downtime.length)
        queries = Cell(storage, "standing", list[QueryEntry])
        standing.merge(queries.load() or ())
        standing.save = queries.save

    def start(self) -> None:
        self.downtime.start()

    def stop(self) -> None:
        self.contacts.note()
        self.downtime.note()
