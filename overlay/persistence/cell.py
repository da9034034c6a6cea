"""One small value that a node keeps on disk, and always replaces whole."""

from contextlib import suppress
from typing import Generic, TypeVar

from msgspec import msgpack

from overlay.core.errors import OverlayError
from overlay.core.storage import Storage

T = TypeVar("T")


class Cell(Generic[T]):
    """A table with one row, whose key is empty."""

    __slots__ = ("_kind", "_storage", "_table")

    def __init__(self, storage: Storage, table: str, kind: type[T]) -> None:
        self._storage = storage
        self._table = table
        self._kind = kind

    def load(self) -> T | None:
        data = self._storage.load(self._table).get(b"")
        return None if data is None else msgpack.decode(data, type=self._kind)

    def save(self, value: T) -> None:
        """Raises `StoreFull`."""
        self._storage.write(self._table, {b"": msgpack.encode(value)})

    def save_behind(self, value: T | None) -> None:
        """A failure may show only at the storage's next `sync`. None empties the cell."""
        data = None if value is None else msgpack.encode(value)
        self._storage.write_behind(self._table, {b"": data})

    def note(self, value: T | None) -> None:
        """For what the node can do without: it neither waits nor fails."""
        with suppress(OverlayError):
            self.save_behind(value)
