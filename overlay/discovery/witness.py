"""What a host can testify about the zones beside it, from either routing table.

A bucket that holds fewer than `FEW` hosts holds all that there are, so when they die the zone is
empty. A fuller one is a sample: when that dies the zone is unknown, until upkeep has had time to
look again.
"""

from collections.abc import Iterable, Iterator

from overlay.core.contact import CONTACT_BYTES, Contact
from overlay.core.endpoint import Endpoint
from overlay.core.runtime import SECOND
from overlay.discovery.space import Region
from overlay.membership.messages import Suspect
from overlay.membership.table import Route, RoutingTable

FEW = 4
DOUBT = 30 * SECOND
LEADS_MAX = 6


def contact_of(entry: Route) -> Contact:
    return entry[-CONTACT_BYTES:]


def point_of(entry: Route) -> bytes:
    return entry[:-CONTACT_BYTES]


def zone_around(key: int, free_bits: int) -> tuple[int, int]:
    """The first and last keys that differ from `key` in its last `free_bits` bits at most."""
    low = key >> free_bits << free_bits
    return low, low | (1 << free_bits) - 1


def filled_buckets(table: RoutingTable, up_to: int | None = None) -> list[int]:
    """The numbers of the buckets that are not empty, nearest first."""
    own = table.own_key
    keys = table.keys if up_to is None else table.subtree(own, up_to)
    return sorted({(key ^ own).bit_length() for key in keys})


class Witness:
    def __init__(self, endpoint: Endpoint, table: RoutingTable) -> None:
        self.table = table
        self.populations: dict[int, int] = {}
        """The hosts in the zone of each bucket, where gossip has told."""
        self._endpoint = endpoint
        self._sampled: set[int] = set()
        self._doubted_until: dict[int, int] = {}

    def doubt(self, *buckets: int) -> None:
        """For a while, do not take these buckets for empty zones."""
        self._doubted_until |= dict.fromkeys(buckets, self._endpoint.runtime.now + DOUBT)

    def on_removed(self, entry: Route) -> None:
        table, runtime = self.table, self._endpoint.runtime
        index = table.bucket_of(table.key_of(entry))
        if max(table.sizes[index] + 1, self.populations.get(index, 0)) >= FEW:
            self._sampled.add(index)
        if table.sizes[index]:
            return
        self.populations.pop(index, None)
        if index in self._sampled:
            self._sampled.remove(index)
            self.doubt(index)
        # Our nearer neighbours probably list the same dead host in the same bucket.
        for nearer in filled_buckets(table, index):
            neighbour = table.entries[runtime.stream("discovery").choice(table.bucket(nearer))]
            self._endpoint.send(contact_of(neighbour), Suspect(contact_of(entry)))

    def entries(self, region: Region, free_bits: int) -> Iterator[Route]:
        """The buckets in the zone around us that overlap the region, each of them whole."""
        table = self.table
        for index in filled_buckets(table, free_bits):
            if self._overlaps(region, index):
                yield from map(table.entries.__getitem__, table.bucket(index))

    def doubted(self, free_bits: int) -> bytes:
        now = self._endpoint.runtime.now
        return bytes(
            index
            for index, until in self._doubted_until.items()
            if now < until and index <= free_bits and not self.table.sizes[index]
        )

    def population(self, index: int) -> int:
        size = self.table.sizes[index]
        return max(size, self.populations.get(index, 0)) if size else 0

    def side(self, index: int) -> int:
        """The hosts on our side of a bucket's split."""
        return 1 + sum(map(self.population, filled_buckets(self.table, index - 1)))

    def draw(self, keys: Iterable[int]) -> list[int]:
        """Shuffle keys as if drawing from the hosts that they stand for, each equally likely.

        Otherwise a host in a small zone, which all its neighbours hold, would always come first.
        """
        table, random = self.table, self._endpoint.runtime.stream("discovery")

        def turn(key: int) -> float:
            index = table.bucket_of(key)
            return random.expovariate(self.population(index) / table.sizes[index])

        return sorted(keys, key=turn)

    def leads(self, region: Region) -> list[Route]:
        """Likely matches, the likeliest first and otherwise in a fair order."""
        promises = {key: promise for key in self.table.keys if (promise := region.promise(key))}
        keys = sorted(self.draw(promises), key=promises.__getitem__, reverse=True)
        return [self.table.entries[key] for key in keys[:LEADS_MAX]]

    def _overlaps(self, region: Region, index: int) -> bool:
        return region.overlaps(*zone_around(self.table.own_key ^ 1 << (index - 1), index - 1))
