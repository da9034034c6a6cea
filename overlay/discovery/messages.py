"""The messages of discovery. Entries travel laid end to end, and zones as counts of free bits.

A reply's `point` is where its sender now is in the table that was asked about, which exposes
stale entries. It is empty in the id space.
"""

from typing import Annotated

from msgspec import Meta

from overlay.core.attributes import ATTRIBUTES_MAX, Value
from overlay.core.contact import CONTACT_BYTES
from overlay.core.messages import PAGE_MAX
from overlay.core.wire import Message, Natural
from overlay.discovery.space import KEY_BITS, POINT_BYTES

_ENTRY_BYTES = POINT_BYTES + CONTACT_BYTES

Point = Annotated[bytes, Meta(min_length=POINT_BYTES, max_length=POINT_BYTES)]
Buckets = Annotated[bytes, Meta(max_length=KEY_BITS)]  # a byte for each bucket's number
Population = Annotated[int, Meta(ge=1, lt=2**32)]
FreeBits = Annotated[int, Meta(ge=0, le=KEY_BITS)]


class Ask(Message, tag=48):
    """Asks a host whether it matches, and whom it knows in the zone around it."""

    query_id: int
    expression: str
    fingerprint: int | None
    """The asker's index, or None to walk the id space."""
    free_bits: FreeBits
    wants_leads: bool


class Answer(Message, tag=49):
    point: bytes | None
    """None while the sender's table is not fit to testify."""
    attributes: Annotated[dict[str, Value], Meta(max_length=ATTRIBUTES_MAX)] | None
    """None unless the sender matches."""
    entries: bytes = b""
    """Its buckets in the zone that overlap the query."""
    leads: bytes = b""
    """Likely matches from anywhere, in the order in which to try them."""
    doubted: Buckets = b""
    """Buckets that are empty although their zones may not be."""
    settled: bool = True
    """False while the sender has yet to confirm its point in the attribute space."""


class Refusal(Message, tag=50):
    """The sender cannot read the expression, as an older release might not."""


class Find(Message, tag=51):
    """One step of a lookup, in either table."""

    target: Annotated[bytes, Meta(max_length=KEY_BITS // 8)]
    """A key, whose width tells which table is meant."""
    count: Annotated[int, Meta(ge=1, le=PAGE_MAX)]
    skip: Natural
    query_id: int | None


class Meet(Message, tag=52):
    """Gossip. Asks for samples of the receiver's side, and for entries that the sender lacks."""

    point: Point
    filled: Buckets
    samples: Annotated[int, Meta(ge=0, le=PAGE_MAX)]


class Copy(Message, tag=53):
    """Asks a neighbour for its whole table."""


class Introduce(Message, tag=54):
    """Asks the receiver to take an entry, and to pass it on in the zone around it."""

    entry: Annotated[bytes, Meta(min_length=_ENTRY_BYTES, max_length=_ENTRY_BYTES)]
    free_bits: FreeBits
    insists: bool = False
    """Pass it on even if it is no news."""


class Entries(Message, tag=55):
    """The reply to `Find`, `Meet`, `Copy` and `Introduce`."""

    point: bytes
    """Also empty while the sender has not announced itself."""
    entries: bytes = b""
    populations: Annotated[dict[FreeBits, Population], Meta(max_length=KEY_BITS)] = {}
    """Hosts by bucket. For `Meet` just the asker's bucket for the sender, and for `Copy` all."""
