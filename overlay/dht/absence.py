"""Keeps a host that was away for long from reviving what the fleet has deleted.

Tombstones last a day, so a host that was away for longer cannot tell which of its entries still
stand. It sets them aside until it has asked its peers. If most of them have been in service for a
day, the fleet went on without it and their word is final. If not, the fleet was off as well, and
the entries are all there is.
"""

from collections.abc import Collection
from statistics import median_low

from overlay.core.runtime import SECOND, Runtime
from overlay.dht.records import TOMBSTONE_LIFETIME, Entry
from overlay.dht.store import Store

LONG = TOMBSTONE_LIFETIME * 23 // 24
"""A little less than a tombstone's life, which each copying shortens."""
WAIT_FOR_PEERS = 30 * SECOND


class Absence:
    def __init__(self, runtime: Runtime, store: Store) -> None:
        self._runtime = runtime
        self._store = store
        self._serving_since = runtime.now
        self._aside: list[Entry] = []
        self._inherits = True

    @property
    def served(self) -> int:
        return self._runtime.now - self._serving_since

    @property
    def is_pending(self) -> bool:
        return bool(self._aside)

    def rules_out(self, age: int) -> bool:
        """Whether a write of this age must have waited in the socket through the absence."""
        return self.is_pending and age >= LONG

    def note(self, away: int) -> None:
        """This host has just come back."""
        if away >= LONG and not self._aside:
            self._aside = self._store.unload()
            self._serving_since = self._runtime.now
            self._inherits = False  # or one host left running would soon speak for a whole fleet

    def inherit(self, peers_served: Collection[int]) -> None:
        """Service is handed down, so that a fleet of short-lived hosts still has a long memory."""
        if self._inherits and peers_served:
            since = self._runtime.now - median_low(peers_served)
            self._serving_since = min(self._serving_since, since)

    def settle(self, peers_served: Collection[int]) -> bool:
        """Decide on the peers' word. False if there are none, and they may yet come."""
        if not peers_served and self.served < WAIT_FOR_PEERS:
            return False
        entries, self._aside = self._aside, []
        if median_low(peers_served or [0]) >= LONG:
            self._store.drop(entry for entry in entries if self._store.get(entry.slot) is None)
        else:
            self._store.load(entry.aged(self.served) for entry in entries)
        return True
