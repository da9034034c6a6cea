"""Which keys a node is a replica of.

Every node in bucket `b` is nearer to a key than we are exactly when the key's distance from us has
bit `b` set. So our rank among a key's replicas is a sum of bucket counts, and those few bytes tell
a peer precisely which keys we want.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, zip_longest

from msgspec import Struct

from overlay.core.contact import ID_BITS
from overlay.dht.store import Held


@lru_cache(maxsize=2048)
def _weights(counts: bytes) -> tuple[int, int]:
    """Numbers for which `(distance * copies & mask).bit_count()` is the rank at that distance.

    Multiplying lays copies of the distance side by side, and the mask keeps each bucket's bit in as
    many of them as the bucket has nodes. The distance is first cut to one bit for each count.
    """
    width = len(counts)
    runs = list(
        accumulate((1 << width * copy for copy in range(max(counts, default=0))), initial=0)
    )
    return runs[-1], sum(runs[count] << bit for bit, count in enumerate(reversed(counts)) if count)


class ReplicaRange(Struct, frozen=True, gc=False):
    """A node's id, and the number of nodes in each of its buckets, farthest first."""

    owner: int
    counts: bytes

    @classmethod
    def of(cls, owner: int, sizes: list[int], size_max: int) -> "ReplicaRange":
        """From the size of each bucket, by its index."""
        capped = sizes if max(sizes) <= size_max else [min(size, size_max) for size in sizes]
        return cls(owner, bytes(capped[:0:-1]).rstrip(b"\0"))

    @property
    def size(self) -> int:
        """How many nodes it counts, the owner included."""
        return 1 + sum(self.counts)

    def has(self, key_id: int, replicas: int) -> bool:
        return self.rank(key_id) < replicas

    def rank(self, key_id: int) -> int:
        """How many nodes are nearer to a key than the owner."""
        copies, mask = _weights(self.counts)
        return (((key_id ^ self.owner) >> ID_BITS - len(self.counts)) * copies & mask).bit_count()

    def select(self, entries: Iterable[Held], inside: bool = True) -> Iterator[Held]:
        """The entries of which the owner is a replica; or else the others."""
        owner, free_bits = self.owner, ID_BITS - len(self.counts)
        copies, mask = _weights(self.counts)
        for held in entries:
            rank = (((held.slot[0] ^ owner) >> free_bits) * copies & mask).bit_count()
            if (rank < held.entry.replicas) is inside:
                yield held

    def count(self, bucket: int) -> int:
        index = ID_BITS - bucket
        return self.counts[index] if index < len(self.counts) else 0

    def population(self, bucket: int) -> int:
        """How many nodes, the owner included, are on the owner's side of one of its buckets."""
        return 1 + sum(self.counts[ID_BITS - bucket + 1 :])

    def __and__(self, other: "ReplicaRange") -> "ReplicaRange":
        """A range that lies within both."""
        if self.counts == other.counts:
            return self
        pairs = zip_longest(self.counts, other.counts, fillvalue=0)
        return ReplicaRange(self.owner, bytes(map(max, pairs)))
