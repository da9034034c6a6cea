"""Which keys a node is a replica of.

Every node in bucket `b` is nearer to a key than we are exactly when the key's distance from us has
bit `b` set. So our rank among a key's replicas is a sum of bucket counts, and those few bytes tell
a peer precisely which keys we want.
"""

from collections.abc import Iterable
from typing import Final

from mypy_extensions import mypyc_attr

from overlay.core.contact import ID_BITS
from overlay.dht.store import Held


@mypyc_attr(acyclic=True)
class ReplicaRange:
    """A node's id, and the number of nodes in each of its buckets, farthest first."""

    __slots__ = ("_prefix", "counts", "owner")

    def __init__(self, owner: int, counts: bytes) -> None:
        self.owner: Final = owner
        self.counts: Final = counts
        self._prefix: Final = owner >> ID_BITS - len(counts)
        """One bit for each count. As a rule that fits a machine integer, which an id does not."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ReplicaRange)
            and self.counts == other.counts
            and self.owner == other.owner
        )

    @classmethod
    def of(cls, owner: int, sizes: list[int], size_max: int) -> "ReplicaRange":
        """From the size of each bucket, by its index."""
        nearest = 1
        while nearest <= ID_BITS and not sizes[nearest]:
            nearest += 1
        counts = [min(sizes[bucket], size_max) for bucket in range(ID_BITS, nearest - 1, -1)]
        return cls(owner, bytes(counts))

    @property
    def size(self) -> int:
        """How many nodes it counts, the owner included."""
        return 1 + sum(self.counts)

    def has(self, key_id: int, replicas: int) -> bool:
        return self.rank(key_id) < replicas

    def rank(self, key_id: int) -> int:
        """How many nodes are nearer to a key than the owner."""
        counts, rank = self.counts, 0
        distance = (key_id >> ID_BITS - len(counts)) ^ self._prefix
        while distance:
            bit = distance.bit_length()
            rank += counts[-bit]
            distance ^= 1 << bit - 1
        return rank

    def select(self, entries: Iterable[Held], inside: bool = True) -> list[Held]:
        """The entries of which the owner is a replica; or else the others."""
        return [held for held in entries if (self.rank(held.key_id) < held.replicas) == inside]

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
        longer, shorter = self.counts, other.counts
        if len(longer) < len(shorter):
            longer, shorter = shorter, longer
        common = [max(longer[index], shorter[index]) for index in range(len(shorter))]
        return ReplicaRange(self.owner, bytes(common) + longer[len(shorter) :])
