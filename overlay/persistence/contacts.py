"""The addresses of a node's nearest peers, which are further seeds at its next boot."""

from overlay.core.contact import ADDRESS, Address, Contact
from overlay.core.runtime import SECOND, Alarm
from overlay.core.storage import Storage
from overlay.membership.service import Membership
from overlay.persistence.cell import Cell

CONTACTS_MAX = 16
NOTE_WITHIN = 10 * SECOND
FIRST_CONTACTS = 3
"""These are written at once, as a node may die in its first seconds."""


def stored_contacts(storage: Storage) -> Cell[list[Address]]:
    return Cell(storage, "contacts", list[Address])


class RememberedContacts:
    __slots__ = ("_alarm", "_cell", "_membership", "addresses")

    def __init__(self, storage: Storage, membership: Membership) -> None:
        self._cell = stored_contacts(storage)
        self._membership = membership
        self._alarm = Alarm(membership.runtime, self.note)
        self.addresses = self._cell.load() or []
        """Where other nodes were when this one last knew any."""
        membership.on_added.append(self._on_news)
        membership.on_moved.append(self._on_news)

    def note(self) -> None:
        table = self._membership.table
        live = [contact[ADDRESS] for contact in table.nearest(table.own_key, CONTACTS_MAX)]
        if not set(live) <= set(self.addresses):  # losing contacts forgets none: they may return
            addresses = list(dict.fromkeys(live + self.addresses))[:CONTACTS_MAX]
            self._cell.note(addresses)
            self.addresses = addresses

    def _on_news(self, _: Contact) -> None:
        if len(self._membership.table) <= FIRST_CONTACTS:
            self.note()
        else:
            self._alarm.set_by(self._membership.runtime.now + NOTE_WITHIN)
