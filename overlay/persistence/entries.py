"""The DHT's entries on disk. A lifetime is stored as its end, so it runs on through a stop."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import msgpack

from overlay.core.storage import Storage, Synced
from overlay.dht.records import LIFETIME_MAX, TOMBSTONE_LIFETIME, Entry, Slot, Version
from overlay.dht.store import StoreFull

TABLE = "entries"

_encode = msgpack.Encoder().encode
_decode_names = msgpack.Decoder(tuple[str, str, str]).decode
"""Namespace, key and sub-key."""
_decode_row = msgpack.Decoder(tuple[int, int, bytes | None, int | None, int]).decode
"""The version's counter and writer, the value, when it ends, and the number of replicas."""


class EntryJournal:
    """The DHT's `Journal`."""

    __slots__ = ("_storage",)

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def load(self) -> list[Entry]:
        now = self._storage.now
        return [_revive(names, row, now) for names, row in self._storage.load(TABLE).items()]

    def save(self, entries: Sequence[Entry]) -> None:
        now = self._storage.now
        rows = {_encode((each.namespace, each.key, each.sub)): _row(each, now) for each in entries}
        self._storage.write_behind(TABLE, rows)

    def forget(self, slots: Sequence[Slot]) -> None:
        with suppress(StoreFull):
            self._storage.write_behind(TABLE, {_encode(slot[1:]): None for slot in slots})

    def sync(self, done: Synced) -> None:
        self._storage.commit(done)


def _row(entry: Entry, now: int) -> bytes:
    ends = None if entry.ttl is None else now + entry.ttl
    return _encode((*entry.version, entry.value, ends, entry.replicas))


def _revive(names: bytes, row: bytes, now: int) -> Entry:
    counter, writer, value, ends, replicas = _decode_row(row)
    version, ttl = Version(counter, writer), None
    if ends is not None:
        left = ends - now
        if left <= 0 and value is not None:
            # This tombstone hides every older value, but yields to the very one that it stands
            # for: a host that wakes with its clock years ahead must not erase the others' copies.
            version, value, left = _just_before(version), None, left + TOMBSTONE_LIFETIME
        ttl = min(max(left, 0), LIFETIME_MAX)
    return Entry(*_decode_names(names), version, value, ttl, replicas)


def _just_before(version: Version) -> Version:
    return Version(*divmod(max((version.counter << 63) + version.writer - 1, 0), 1 << 63))
