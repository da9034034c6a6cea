"""One host's part of the SWORD index: the listings whose keys it owns.

A range index needs each host to own one run of keys, which XOR distance does not give. So a key
belongs to the host that shares the longest prefix with it, and of those to the numerically nearest.
Greedy routing on the id-space table finds that host.

As in SWORD, a listing is soft state, with one copy: its host renews it, and nothing removes it but
time. It is handed to a newcomer who takes its key over, and is lost with an owner who dies.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from overlay.baselines.messages import Listing, Post, Scan, Scanned, Values
from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.endpoint import Caller
from overlay.core.errors import InputError
from overlay.core.messages import Pong
from overlay.core.wire import Message, encode
from overlay.discovery.messages import Refusal
from overlay.expr import parse
from overlay.membership.service import Membership

LAST_KEY = (1 << ID_BITS) - 1
INDEX_BYTES_MAX = 32 << 20
PAGE_BYTES = 32 << 10
"""A reply ends with the match that takes it past this size."""
POST_TRIES = 4


def remoteness(contact: Contact, key: int) -> tuple[int, int]:
    """The owner of a key is the least remote host."""
    return (id_of(contact) ^ key).bit_length(), abs(id_of(contact) - key)


class _Held(NamedTuple):
    listing: Listing
    until: int
    size_bytes: int


class RangeIndex:
    def __init__(self, membership: Membership, on_visit: Callable[[int], None]) -> None:
        self._membership = membership
        self._runtime = membership.runtime
        self._on_visit = on_visit
        self._held: dict[tuple[int, int], _Held] = {}
        """By key and fingerprint."""
        self._size_bytes = 0
        self._steady_since: int | None = None
        """When our range of keys last grew or lost listings. None until the index is first used."""
        membership.endpoint.serve(Post, self._on_post, Pong)
        membership.endpoint.serve(Scan, self._on_scan, Scanned, Refusal)

    def wake(self) -> None:
        if self._steady_since is None:
            self._unsettle()
            membership = self._membership
            membership.on_added.append(self._on_added)
            membership.on_removed.append(self._on_removed)
            membership.on_returned.append(lambda _: self._unsettle())
            membership.on_resumed.append(self._unsettle)
            membership.on_joined.append(self._unsettle)
            membership.on_tick.append(self._expire)

    def towards(self, key: int, silent: Collection[Contact] = ()) -> Contact:
        """The best host that we know for a key, who may be this one."""
        table, me = self._membership.table, self._membership.endpoint.me
        # The least remote is next to the key in numeric order, on one side or the other.
        at, reach = bisect_left(table.keys, key), 1 + len(silent)
        beside = (table.entries[each] for each in table.keys[max(at - reach, 0) : at + reach])
        known = (me, *(contact for contact in beside if contact not in silent))
        return min(known, key=lambda contact: remoteness(contact, key))

    def post(self, listing: Listing, silent: tuple[Contact, ...] = ()) -> None:
        self.wake()
        endpoint = self._membership.endpoint
        peer = self.towards(listing.key, silent)
        if peer == endpoint.me:
            self._keep(listing)
        else:
            endpoint.request(peer, Post(listing), _Posting(self, listing, silent))

    def _keep(self, listing: Listing) -> None:
        slot, size_bytes = (listing.key, listing.fingerprint), len(encode(listing))
        until = self._runtime.now + listing.ttl
        if slot in self._held:
            if self._held[slot].until > until:
                return  # an older copy, handed over late
            self._take(slot)
        if self._size_bytes + size_bytes > INDEX_BYTES_MAX:
            self._unsettle()
        else:
            self._held[slot] = _Held(listing, until, size_bytes)
            self._size_bytes += size_bytes

    def _take(self, slot: tuple[int, int]) -> _Held:
        held = self._held.pop(slot)
        self._size_bytes -= held.size_bytes
        return held

    def _expire(self) -> None:
        now = self._runtime.now
        for slot in [slot for slot, held in self._held.items() if held.until <= now]:
            self._take(slot)

    def _unsettle(self) -> None:
        self._steady_since = self._runtime.now

    def _on_added(self, contact: Contact) -> None:
        if self._bucket_size(contact) > 1:
            return  # only the first host of a bucket takes keys from us
        self._expire()
        me = self._membership.endpoint.me
        for slot in [slot for slot in self._held if self.towards(slot[0]) != me]:
            held = self._take(slot)
            self.post(replace(held.listing, ttl=held.until - self._runtime.now))

    def _on_removed(self, contact: Contact) -> None:
        if not self._bucket_size(contact):
            self._unsettle()

    def _bucket_size(self, contact: Contact) -> int:
        table = self._membership.table
        return table.sizes[table.bucket_of(id_of(contact))]

    def _on_post(self, _: Contact, post: Post) -> Pong:
        self.post(post.listing)
        return Pong()

    def _on_scan(self, sender: Contact, scan: Scan) -> Message:
        me = self._membership.endpoint.me
        if sender != me:
            self._on_visit(scan.query_id)
        self.wake()
        if (onward := self.towards(scan.first, scan.silent)) != me:
            return Scanned(onward)
        try:
            matches, until = self._read(scan, min(scan.last, self._last_owned(scan.silent)))
        except InputError:
            return Refusal()
        assert self._steady_since is not None
        onward = self.towards(min(until + 1, LAST_KEY), scan.silent)
        return Scanned(onward, until, matches, self._runtime.now - self._steady_since)

    def _last_owned(self, silent: Collection[Contact]) -> int:
        """Our keys end where the zone of the next host begins."""
        table = self._membership.table
        for key in table.keys[bisect_left(table.keys, table.own_key) :]:
            if table.entries[key] not in silent:
                return table.own_key | (1 << table.bucket_of(key) - 1) - 1
        return LAST_KEY

    def _read(self, scan: Scan, last: int) -> tuple[list[Values], int]:
        """A page of matches, and the last key that it covers."""
        expression, matches, size_bytes = parse(scan.expression), [], 0
        for held in self._between(scan.fingerprint, scan.first, last):
            if expression.matches(held.listing.values):
                matches.append(held.listing.values)
                size_bytes += held.size_bytes
                if len(matches) == scan.wanted or size_bytes > PAGE_BYTES:
                    return matches, held.listing.key
        return matches, last

    def _between(self, fingerprint: int, first: int, last: int) -> Iterable[_Held]:
        self._expire()
        slots = (slot for slot in self._held if first <= slot[0] <= last and slot[1] == fingerprint)
        return map(self._held.__getitem__, sorted(slots))


class _Posting(Caller):
    def __init__(self, index: RangeIndex, listing: Listing, silent: tuple[Contact, ...]) -> None:
        self._index = index
        self._listing = listing
        self._silent = silent

    def on_timeout(self, peer: Contact) -> None:
        if len(self._silent) + 1 < POST_TRIES:
            self._index.post(self._listing, (*self._silent, peer))
