"""Which keys a node is a replica of.

Every node in bucket `b` is nearer to a key than we are exactly when the key's distance from us has
bit `b` set. So our rank among a key's replicas is a sum of bucket counts, and those few bytes tell
a peer precisely which keys we want.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress, zip_longest

from overlay.core.contact import ID_BITS
from overlay.dht.store import Held
from overlay.membership.table import BUCKET_SIZE, RoutingTable

_COUNT_MAX = 255
_RANKS_MAX = 128


@lru_cache(maxsize=1 << 14)
def _bits(number: int, width: int) -> bytes:
    """One byte for each bit, highest first."""
    return bytes(number >> shift & 1 for shift in reversed(range(width)))


class _Ranks(dict[int, int]):
    """The rank at each distance, cut to as many bits as there are counts; filled on demand."""

    def __init__(self, counts: bytes) -> None:
        self._counts = counts

    def __missing__(self, distance: int) -> int:
        if len(self) >= _RANKS_MAX:
            self.clear()
        self[distance] = rank = sum(compress(self._counts, _bits(distance, len(self._counts))))
        return rank


_ranks = lru_cache(maxsize=2048)(_Ranks)


class ReplicaRange:
    """A node's id, and the number of nodes in each of its buckets, farthest first."""

    __slots__ = ("counts", "owner")

    def __init__(self, owner: int, counts: bytes) -> None:
        self.owner = owner
        self.counts = counts

    def rank(self, place: int) -> int:
        """How many nodes are nearer to a place in the id space than the owner."""
        return _ranks(self.counts)[(place ^ self.owner) >> ID_BITS - len(self.counts)]

    def select(self, entries: Iterable[Held], inside: bool = True) -> Iterator[Held]:
        """The entries of which the owner is a replica; or else the others."""
        owner, free_bits = self.owner, ID_BITS - len(self.counts)
        ranks = _ranks(self.counts)
        for held in entries:
            if (ranks[(held.slot[0] ^ owner) >> free_bits] < held.entry.replicas) is inside:
                yield held

    def count(self, bucket: int) -> int:
        index = ID_BITS - bucket
        return self.counts[index] if index < len(self.counts) else 0

    def population(self, bucket: int) -> int:
        """How many nodes, the owner included, are on the owner's side of one of its buckets."""
        return 1 + sum(self.counts[ID_BITS - bucket + 1 :])

    def __and__(self, other: "ReplicaRange") -> "ReplicaRange":
        """A reach that lies within both."""
        pairs = zip_longest(self.counts, other.counts, fillvalue=0)
        return ReplicaRange(self.owner, bytes(map(max, pairs)))


class Census:
    """Counts the nodes in each bucket.

    The table holds only a sample of each bucket beyond the neighbourhood. Such a bucket is taken to
    have a full set of replicas of its own, unless one of its nodes says less. The neighbourhood's
    own farthest bucket fills slowly, so there too its nodes are believed if they say more.
    """

    def __init__(self, table: RoutingTable, replicas: int) -> None:
        self._table = table
        self._replicas = replicas
        self._reported: dict[int, int] = {}
        self._counted: list[int] = []
        """The bucket sizes from which `_to_hold` was worked out."""

    def report(self, bucket: int, population: int) -> bool:
        """Take a node's word for its bucket. True if that is far from what we had believed."""
        believed = self._reported.get(bucket)
        if not self.is_sampled(bucket) or believed == population:
            return False
        self._reported[bucket] = population
        self._counted = []
        if believed is None:
            return False
        change = min(believed, self._replicas) - min(population, self._replicas)
        return abs(change) > self._replicas // 4

    def note_departure(self, bucket: int) -> None:
        if self._reported.get(bucket):
            self._reported[bucket] -= 1
            self._counted = []  # the sizes may be the same again, if it has only restarted

    def matters(self, bucket: int) -> bool:
        """Whether a bucket may be small enough to leave some of its keys to us."""
        radius, sizes = self._table.radius, self._table.sizes
        return (
            bucket <= radius
            or sizes[bucket] < min(self._replicas, BUCKET_SIZE // 2)
            or not any(sizes[radius + 1 : bucket])
        )

    def buckets(self) -> list[int]:
        """The buckets whose nodes share keys with us, nearest first."""
        sizes = self._table.sizes
        return [bucket for bucket, size in enumerate(sizes) if size and self.matters(bucket)]

    def is_sampled(self, bucket: int) -> bool:
        return bucket >= self._table.radius

    def is_unknown(self, bucket: int) -> bool:
        return self.is_sampled(bucket) and bucket not in self._reported

    def to_hold(self) -> ReplicaRange:
        """Our best estimate, which decides what we keep."""
        if self._counted != self._table.sizes:
            self._counted = self._table.sizes.copy()
            self._to_hold = self._reach(hearsay=True)
        return self._to_hold

    def in_sync_range(self, departed_from: int = 0) -> ReplicaRange:
        """Only the keys for which we would see every node that took our place.

        With `departed_from`, as it was before that bucket lost a node.
        """
        return self._reach(hearsay=False, departed_from=departed_from)

    def _reach(self, hearsay: bool, departed_from: int = 0) -> ReplicaRange:
        table = self._table
        counts = table.sizes.copy()
        counts[departed_from] += 1
        if size := counts[table.radius]:
            counts[table.radius] = min(max(size, self._reported.get(table.radius, 0)), _COUNT_MAX)
        for bucket in range(table.radius + 1, ID_BITS + 1):
            if size := counts[bucket]:
                reported = self._reported.get(bucket, self._replicas)
                known = self.matters(bucket) and (hearsay or reported <= size)
                counts[bucket] = min(max(size, reported if known else self._replicas), _COUNT_MAX)
        return ReplicaRange(table.own_key, bytes(counts[:0:-1]).rstrip(b"\0"))
