"""The services that a host offers, kept on its disk for its next boot."""

from overlay.core.storage import Storage
from overlay.persistence.cell import Cell
from overlay.registry.records import Offer


def stored_offers(storage: Storage) -> Cell[list[Offer]]:
    return Cell(storage, "offers", list[Offer])
