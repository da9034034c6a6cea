"""Which values each key of the soak may hold, given the guarantees of docs/reference/dht.md.

The run is cut into numbered phases, and the fleet has healed before any fault begins. A key is
written by one client at a time, so its writes have an order.
"""

from collections import defaultdict
from dataclasses import dataclass


@dataclass(frozen=True)
class Write:
    value: str | None
    """None for a delete."""
    phase: int
    side: int | None
    """The side of the network that took it, or None if it need not outrank what came before."""


class Ledger:
    def __init__(self) -> None:
        self._standing: dict[str, list[Write]] = defaultdict(lambda: [Write(None, -1, None)])

    def record(self, key: str, write: Write) -> None:
        kept = [earlier for earlier in self._standing[key] if not _replaces(write, earlier)]
        self._standing[key] = [*kept, write]

    def allowed(self, key: str) -> list[str | None]:
        """Oldest first."""
        return [write.value for write in self._standing[key]]


def _replaces(write: Write, earlier: Write) -> bool:
    return write.side is not None and (earlier.phase < write.phase or earlier.side == write.side)
