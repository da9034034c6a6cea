"""Remembers a node's fellow replicas, so that after a restart it knows whom to catch up with."""

from overlay.core.contact import Contact
from overlay.core.storage import Storage
from overlay.dht.service import Dht
from overlay.persistence.cell import Cell


class RememberedReplicas:
    __slots__ = ("_cell", "_dht", "_is_stale", "contacts")

    def __init__(self, storage: Storage, dht: Dht) -> None:
        self._dht = dht
        self._cell = Cell(storage, "replicas", list[Contact])
        self.contacts = self._cell.load()
        """None if the node was no replica."""
        self._is_stale = False
        dht.anti_entropy.on_step.append(self._on_step)

    def note_if_stale(self) -> None:
        if self._is_stale:
            self.note()

    def note(self) -> None:
        self._is_stale, contacts = False, self._dht.fellow_replicas()
        if contacts != self.contacts:
            self._cell.note(contacts)
            self.contacts = contacts

    def _on_step(self) -> None:
        self._is_stale = True
