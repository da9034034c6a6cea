"""The nodes with which this one shares keys, and the ranges that follow from them.

The routing table cannot serve for this. It holds only a sample of most buckets, and it forgets a
silent node at once, whereas a silent replica must go on counting against a majority.

The neighbours are every node within the `radius`, which encloses a full set of live replicas, and
those of any farther bucket that is too small to hold its own keys. They are learned from the
routing table, from their own requests, and from each other's introductions.
"""

from collections.abc import Iterable, Iterator
from typing import Final

from mypy_extensions import mypyc_attr

from overlay.core.bounded import remember
from overlay.core.contact import BOOT, ID_BITS, Contact, id_of, incarnation_of, is_guest, shared
from overlay.dht.messages import TAG, Compare, Introduction, Profile, Status
from overlay.dht.ranges import ReplicaRange
from overlay.membership.service import Membership

NEVER: Final = -(1 << 62)
FULL_MIN = 20
"""Even with fewer replicas, so many neighbours make it unlikely that all of them die at once."""
NEIGHBOURS_MAX = 512
DEPARTED_MAX = 512
_STATUS_BYTES = [bytes([status]) for status in Status]
# Reading a member from its class is slow.
_JOINING: Final = Status.JOINING
_ADMITTED: Final = Status.ADMITTED
_LEAVING: Final = Status.LEAVING


def _tag(contact: Contact, status: Status) -> bytes:
    return shared(contact[TAG] + _STATUS_BYTES[status])


@mypyc_attr(acyclic=True)
class Neighbour:
    __slots__ = (
        "bucket",
        "contact",
        "drained",
        "fetched_at",
        "has_asked",
        "id",
        "is_introduced",
        "met_at",
        "silent_since",
        "status",
        "tag",
        "tried_at",
    )

    def __init__(self, node_id: int, bucket: int, contact: Contact, met_at: int) -> None:
        self.id = node_id
        self.bucket = bucket
        self.met_at = met_at
        self.contact = shared(contact)
        self.status = _JOINING
        """A node that restarts stays admitted, as it may still hold what it acknowledged."""
        self.tag = _tag(contact, _JOINING)
        """Stands for its boot and status in a `Compare`."""
        self.has_asked = False
        """It may have inherited from us."""
        self.is_introduced = False
        """Its status is another's word, and not just a guess."""
        self.silent_since: int | None = None
        self.tried_at = NEVER
        """When the last exchange began."""
        self.fetched_at = NEVER
        """When the last exchange that succeeded began."""
        self.drained = False
        """We have fetched from it since it began to leave, and so stopped taking writes."""

    def update(self, contact: Contact, status: Status) -> None:
        """The only way in which those two may change."""
        if status is not self.status or contact != self.contact:
            self.contact, self.status, self.tag = shared(contact), status, _tag(contact, status)

    @property
    def is_staying(self) -> bool:
        return self.silent_since is None and self.status is not _LEAVING

    @property
    def is_stranger(self) -> bool:
        return self.tried_at == NEVER and not self.has_asked and not self.is_introduced

    @property
    def is_heard(self) -> bool:
        return self.silent_since is None and (self.has_asked or self.fetched_at != NEVER)

    @property
    def is_replica(self) -> bool:
        """Whether it counts towards majorities. A silent node does, if it possibly could."""
        if self.silent_since is None:
            return self.status is _ADMITTED
        return self.has_asked or self.status is not _JOINING


class Neighbours:
    def __init__(self, membership: Membership, replicas: int) -> None:
        self._endpoint = membership.endpoint
        self._runtime = membership.runtime
        self._table = membership.table
        self._own_id = own_id = membership.table.own_key
        self._full = max(replicas, FULL_MIN)
        self.by_id: dict[int, Neighbour] = {}
        self.radius = ID_BITS
        self._close: int | None = 1 << ID_BITS
        """The distance within which lie the nearest few, be they replicas yet or not."""
        self.wanted = ReplicaRange(own_id, b"")
        """What this node should hold: its range among the live replicas."""
        self.assigned = self.wanted
        """What it should answer for: its range among all replicas, the silent ones included."""
        self._crowded: dict[int, bool] = {}
        """The buckets taken to hold a full set of replicas, and whether there is proof of that."""
        self._departed: dict[bytes, None] = {}
        """Boots that an introduction must not bring back."""

    def __iter__(self) -> Iterator[Neighbour]:
        return iter(self.by_id.values())

    def __len__(self) -> int:
        return len(self.by_id)

    # Keys

    def covers(self, key_id: int) -> bool:
        """Whether all the replicas of that key are among the neighbours."""
        return self._table.bucket_of(key_id) not in self._crowded

    def nearest(self, key_id: int) -> list[Neighbour]:
        return list(map(self.by_id.__getitem__, sorted(self.by_id, key=key_id.__xor__)))

    # Learning

    def hear(self, contact: Contact, profile: Profile) -> Neighbour | None:
        """Take a node's word for itself. None if it is no neighbour."""
        node_id = id_of(contact)
        bucket = self._table.bucket_of(node_id)
        if bucket > self.radius and profile.status is _ADMITTED:
            if ReplicaRange(node_id, profile.counts).population(bucket) >= self._full:
                self._crowded[bucket] = True
            else:
                self._crowded.pop(bucket, None)
        if bucket > self.radius and self._crowded.get(bucket):
            self.by_id.pop(node_id, None)
            return None
        if neighbour := self._add(node_id, contact):
            self._rebind(neighbour, contact)
            neighbour.update(contact, max(neighbour.status, profile.status))
        return neighbour

    def learn(self, introductions: Iterable[Introduction], is_joining: bool) -> None:
        """Silent nodes are only believed in where we have no memory of our own."""
        for each in introductions:
            contact = each.contact
            node_id, boot = id_of(contact), contact[BOOT]
            if each.silent and not is_joining and self.covers(node_id):
                continue
            if boot in self._departed or not (neighbour := self._add(node_id, contact)):
                continue
            if neighbour.silent_since is not None and not each.silent:
                self._rebind(neighbour, contact)
            neighbour.is_introduced = True
            limit = _LEAVING if neighbour.contact[BOOT] == boot else _ADMITTED
            neighbour.update(neighbour.contact, max(neighbour.status, min(each.status, limit)))

    def ghosts(self, introductions: Iterable[Introduction]) -> list[int]:
        """The ids of those that are introduced as alive, though they have departed."""
        alive = (each.contact for each in introductions if not each.silent)
        gone = (id_of(each) for each in alive if each[BOOT] in self._departed)
        return [each for each in gone if each not in self.by_id]

    def recall(self, replicas: Iterable[Contact]) -> None:
        """Take back those of an earlier boot."""
        self.learn((Introduction(each, Status.ADMITTED, True) for each in replicas), True)

    def introductions(self, asker: Contact, compare: Compare) -> list[Introduction]:
        """Those that the asker may share keys with, and does not know as we do.

        Of two nodes that join at once, the second to ask is so introduced to the first.
        """
        asker_id, known, crowded = id_of(asker), compare.known, compare.crowded
        most = 3 * self._full
        unknown = [
            each
            for each in self.by_id.values()
            if known.find(each.tag) < 0  # `in` would first try to read the tag as a number
            and (each.status is not _JOINING or each.has_asked)
            and each.id != asker_id
            and not crowded >> (each.id ^ asker_id).bit_length() - 1 & 1
        ]
        if unknown and len(self) > most:
            far = set(self.nearest(asker_id)[most:])
            unknown = [each for each in unknown if each.status is not _JOINING or each not in far]
        unknown.sort(key=lambda each: each.id ^ asker_id)
        return [
            Introduction(each.contact, each.status, not each.is_heard) for each in unknown[:most]
        ]

    def compare(self, profile: Profile) -> Compare:
        proven = (each for each, proof in self._crowded.items() if proof and each > self.radius)
        known = b"".join([each.tag for each in self.by_id.values()])
        return Compare(profile, known, sum(1 << bucket - 1 for bucket in proven))

    def find(self, contact: Contact) -> Neighbour | None:
        """The neighbour that has this contact's boot."""
        neighbour = self.by_id.get(id_of(contact))
        return neighbour if neighbour and neighbour.contact[BOOT] == contact[BOOT] else None

    def remove(self, contact: Contact) -> None:
        remember(self._departed, contact[BOOT], None, DEPARTED_MAX)
        if neighbour := self.find(contact):
            del self.by_id[neighbour.id]

    def review(self) -> None:
        """Work out the radius and the ranges, and take from the routing table what lies within."""
        live, assigned = [0] * (ID_BITS + 1), [0] * (ID_BITS + 1)
        own_id, unasked = self._own_id, set[int]()
        for each in self.by_id.values():
            bucket = each.bucket
            if each.status is _ADMITTED and each.silent_since is None:
                assigned[bucket] += 1
                live[bucket] += 1
            elif each.is_replica:
                assigned[bucket] += 1
            if not each.has_asked and each.is_stranger:
                unasked.add(bucket)
        radius, full = self.radius, self._full
        for bucket in [each for each in self._crowded if each <= radius or assigned[each]]:
            # Our own count takes over, once it rests on more than a sample.
            if bucket not in unasked if bucket <= radius else not self._crowded[bucket]:
                del self._crowded[bucket]
        for bucket in self._crowded:
            live[bucket] = assigned[bucket] = max(assigned[bucket], full)
        radius = within = 0
        while within < full and radius < ID_BITS:
            radius += 1
            within += live[radius]
        self.radius = radius
        for bucket in range(radius + 1, ID_BITS + 1):
            # Only a live member can tell us that its bucket is larger than we know it to be.
            if bucket not in self._crowded and not 0 < live[bucket] < full:
                self._crowded[bucket] = bool(live[bucket])
                live[bucket] = assigned[bucket] = full
        self.wanted = ReplicaRange.of(own_id, live, full)
        self.assigned = self.wanted if live == assigned else ReplicaRange.of(own_id, assigned, full)
        self._prune()
        self._scan_table()
        self._close = None

    def is_close(self, neighbour: Neighbour) -> bool:
        if self._close is None:
            distances = sorted(map(self._own_id.__xor__, self.by_id))
            self._close = distances[self._full] if len(distances) > self._full else 1 << ID_BITS
        return neighbour.id ^ self._own_id < self._close

    def _prune(self) -> None:
        for each in [each for each in self.by_id.values() if each.bucket > self.radius]:
            if each.bucket in self._crowded:
                del self.by_id[each.id]

    def _scan_table(self) -> None:
        table = self._table
        for node_id in table.subtree(self._own_id, self.radius):
            contact, neighbour = table.entries[node_id], self.by_id.get(node_id)
            if neighbour is None:
                if not self._endpoint.has_failed(contact):
                    self._add(node_id, contact)
            elif neighbour.contact != contact and (
                neighbour.silent_since is not None
                or neighbour.contact[BOOT] == contact[BOOT]
                or incarnation_of(contact) > incarnation_of(neighbour.contact)
            ):
                self._rebind(neighbour, contact)

    def meet(self, contact: Contact) -> Neighbour | None:
        return self._add(id_of(contact), contact)

    def _add(self, node_id: int, contact: Contact) -> Neighbour | None:
        neighbour = self.by_id.get(node_id)
        if neighbour is None:
            if node_id == self._own_id or is_guest(contact) or len(self) >= NEIGHBOURS_MAX:
                return None
            bucket = self._table.bucket_of(node_id)
            neighbour = Neighbour(shared(node_id), bucket, contact, self._runtime.now)
            self.by_id[neighbour.id] = neighbour
        return neighbour

    def _rebind(self, neighbour: Neighbour, contact: Contact) -> None:
        if neighbour.contact == contact:
            return
        if neighbour.contact[BOOT] != contact[BOOT]:
            neighbour.tried_at, neighbour.drained = NEVER, False
            neighbour.update(contact, min(neighbour.status, _ADMITTED))
        else:
            neighbour.update(contact, neighbour.status)
