"""Carries the fleet's clock over a restart, so that later writes still win after a power cut."""

from overlay.core.clock import Clock
from overlay.core.runtime import SECOND
from overlay.core.storage import Storage
from overlay.persistence.cell import Cell

UNNOTED_MAX = 120 * SECOND
"""A node that stops has run for less than this since its latest note reached the disk."""


class RememberedClock:
    """After a reboot only the wall clock says how long the stop was, so that counts for little."""

    __slots__ = ("_cell", "_clock", "_storage")

    def __init__(self, storage: Storage, clock: Clock) -> None:
        self._storage = storage
        self._clock = clock
        self._cell = Cell(storage, "fleet_clock", tuple[int, int])
        if noted := self._cell.load():
            reading, when = noted
            clock.advance(reading + min(storage.now - when, UNNOTED_MAX))
        clock.on_first_contact.append(lambda _: self.note())

    def note(self) -> None:
        self._cell.note((self._clock.now, self._storage.now))
