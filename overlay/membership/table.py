"""A Kademlia routing table (Maymounkov and Mazières, section 2.4), for keys of any width.

An entry is fixed-width bytes that begin with its key and end with a contact. In the id space the
entry is just the contact. Bucket `b` holds the keys whose XOR distance from ours has `b` bits.

The table wants the whole neighbourhood: every bucket out to the one that holds its `neighbours`-th
nearest key. In each farther bucket it wants `bucket_size` keys, spread evenly if it can get them.
With eight, that is one in each eighth, so every hop of a lookup gains four bits.
"""

from bisect import bisect_left, insort
from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

from overlay.core.contact import CONTACT_BYTES, ID_BYTES, id_of, shared
from overlay.core.wire import Malformed

Route: TypeAlias = bytes
"""An entry of a routing table."""

BUCKET_SIZE = 8


class RoutingTable:
    __slots__ = (
        "_within_radius",
        "bucket_size",
        "entries",
        "entry_bytes",
        "key_bytes",
        "key_of",
        "keys",
        "neighbours",
        "own_key",
        "radius",
        "sizes",
    )

    def __init__(
        self,
        own_key: int,
        key_bytes: int = ID_BYTES,
        neighbours: int = 20,
        bucket_size: int = BUCKET_SIZE,
    ) -> None:
        self.own_key = own_key
        self.key_bytes = key_bytes
        self.entry_bytes = key_bytes - ID_BYTES + CONTACT_BYTES
        self.key_of: Callable[[Route], int] = id_of if key_bytes == ID_BYTES else self._leading_key
        self.neighbours = neighbours
        self.bucket_size = bucket_size
        self.entries: dict[int, Route] = {}
        self.keys: list[int] = []
        """Sorted, so that each subtree of the key space is a slice."""
        self.sizes = [0] * (8 * key_bytes + 1)
        self.radius = 8 * key_bytes
        """The farthest bucket of the neighbourhood."""
        self._within_radius = 0

    def __len__(self) -> int:
        return len(self.keys)

    def _leading_key(self, entry: Route) -> int:
        return int.from_bytes(entry[: self.key_bytes])

    def bucket_of(self, key: int) -> int:
        return (key ^ self.own_key).bit_length()

    def unpack(self, packed: bytes) -> list[Route]:
        """Split the entries that a peer laid end to end."""
        width = self.entry_bytes
        if len(packed) % width:
            raise Malformed("entries are cut short")
        return [packed[start : start + width] for start in range(0, len(packed), width)]

    def subtree(self, key: int, free_bits: int) -> list[int]:
        """The keys that differ from `key` in its last `free_bits` bits at most."""
        low = key >> free_bits << free_bits
        keys = self.keys
        return keys[bisect_left(keys, low) : bisect_left(keys, low + (1 << free_bits))]

    def bucket(self, index: int) -> list[int]:
        return self.subtree(self.own_key ^ (1 << (index - 1)), index - 1)

    def nearest(self, target: int, count: int) -> list[Route]:
        """The `count` entries nearest to `target`, nearest first."""
        keys = self.keys
        last_start = len(keys) - count
        index = (target ^ self.own_key).bit_length()
        if 0 < index < len(self.sizes) and self.sizes[index] >= count:
            keys = self.subtree(target, index - 1)  # the target's own bucket is enough
        elif last_start > 2 * count > 0:
            # Any `count` keys bound the subtree to search; those around the target bound it well.
            start = bisect_left(keys, target, count // 2, last_start + count // 2) - count // 2
            reach = (keys[start] ^ target) | (keys[start + count - 1] ^ target)
            keys = self.subtree(target, reach.bit_length())
        return list(map(self.entries.__getitem__, sorted(keys, key=target.__xor__)[:count]))

    def estimate_size(self) -> int:
        """The number of nodes, from how crowded the neighbourhood is. Keys must be uniform."""
        return (1 + self._within_radius) << (8 * self.key_bytes - self.radius)

    def page(self, target: int, count: int, skip: int) -> bytes:
        """The answer to a step of a peer's lookup."""
        return b"".join(self.nearest(target, skip + count)[skip:])

    def wants(self, key: int) -> bool:
        """Whether a key that is not in the table would earn a place."""
        index = (key ^ self.own_key).bit_length()
        size = self.sizes[index]
        if size < self.bucket_size:
            return index > 0
        if index <= self.radius:
            return size < self.bucket_size + 3 * self.neighbours
        # Its parts are a power of two, and no more than its places, so an overfull one has twins.
        return not self.subtree(key, max(index - self.bucket_size.bit_length(), 0))

    def put(self, entry: Route) -> None:
        """Add or replace an entry, wanted or not."""
        key = shared(self.key_of(entry))
        assert key != self.own_key
        if key not in self.entries:
            index = self.bucket_of(key)
            insort(self.keys, key)
            self._count(index, +1)
        self.entries[key] = shared(entry)

    def remove(self, key: int) -> Route:
        index = self.bucket_of(key)
        del self.keys[bisect_left(self.keys, key)]
        self._count(index, -1)
        return self.entries.pop(key)

    def trim(self) -> list[Route]:
        """Remove from each overfull bucket the entries that add least to its spread."""
        removed = []
        for index in range(self.radius + 1, len(self.sizes)):
            while self.sizes[index] > self.bucket_size:
                twins = min(pairwise(self.bucket(index)), key=lambda pair: pair[0] ^ pair[1])
                # The twin nearer to us stays, so that different nodes keep different ones.
                removed.append(self.remove(max(twins, key=self.own_key.__xor__)))
        return removed

    def _count(self, index: int, change: int) -> None:
        sizes = self.sizes
        sizes[index] += change
        if index > self.radius:
            return
        self._within_radius += change
        while self._within_radius < self.neighbours and self.radius < len(sizes) - 1:
            self.radius += 1
            self._within_radius += sizes[self.radius]
        while self._within_radius - sizes[self.radius] >= self.neighbours:
            self._within_radius -= sizes[self.radius]
            self.radius -= 1
