"""What a node gets from its disk: named tables of bytes, and a clock that outlasts the node.

The state file and the emulator's disks each supply a `Storage`. A table is made by writing to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from overlay.core.errors import OverlayError

Changes = Mapping[bytes, bytes | None]
"""New values by key. None removes the key."""
Synced = Callable[[OverlayError | None], object]


class Storage(ABC):
    __slots__ = ()

    durable = True
    """Whether what is stored outlives the program."""

    @property
    @abstractmethod
    def now(self) -> int:
        """Microseconds on a clock that never goes back, and runs on while the node is down."""

    @abstractmethod
    def load(self, table: str) -> Mapping[bytes, bytes]:
        """What the table held when the node booted. Call it before writing to that table."""

    @abstractmethod
    def write(self, table: str, changes: Changes) -> None:
        """Make all the changes, or none and raise `StoreFull`.

        A power cut may undo the latest writes, back to the last `sync`. It keeps their order.
        """

    def write_behind(self, table: str, changes: Changes) -> None:
        """As `write`, but without waiting for the disk, so a failure may show only at a `sync`.

        Until then, even the end of the process may undo it.
        """
        self.write(table, changes)

    @abstractmethod
    def sync(self, done: Synced) -> None:
        """Call back, perhaps at once, when all writes so far would survive a power cut."""

    def commit(self, done: Synced) -> None:
        """As `sync`, unless the operator has chosen only to survive the end of the process."""
        self.sync(done)


class NoStorage(Storage):
    """Keeps nothing."""

    __slots__ = ()
    durable = False

    @property
    def now(self) -> int:
        return 0

    def load(self, table: str) -> Mapping[bytes, bytes]:
        return {}

    def write(self, table: str, changes: Changes) -> None:
        pass

    def sync(self, done: Synced) -> None:
        done(None)
