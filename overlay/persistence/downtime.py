"""How long a host has been out of service, from a note that its node renews while it runs."""

from overlay.core.storage import Storage
from overlay.dht import absence
from overlay.persistence.cell import Cell


class Downtime:
    """A long absence stays on record until the fleet has judged it, even across further crashes."""

    __slots__ = ("_served_at", "_serving_from", "_storage", "length")

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._served_at = Cell(storage, "served_at", int)
        now, served_at = storage.now, self._served_at.load()
        self.length = 0 if served_at is None else now - served_at
        """Before this boot."""
        self._serving_from = None if self.length >= absence.LONG else now

    def on_joined(self) -> None:
        if self._serving_from is None:
            self._serving_from = self._storage.now + 2 * absence.WAIT_FOR_PEERS

    def note(self) -> None:
        now = self._storage.now
        if self._serving_from is not None and now >= self._serving_from:
            self._served_at.note(now)
