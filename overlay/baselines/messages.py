"""The messages of `two-phase` and `sword`. Their tags are 100-107."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from overlay.core.attributes import ATTRIBUTES_MAX, Value
from overlay.core.contact import Contact
from overlay.core.messages import PAGE_MAX
from overlay.core.wire import Message, Natural
from overlay.dht.records import Name
from overlay.discovery.settings import PERIOD_MAX

SILENT_MAX = 16
MATCHES_MAX = 256
LISTING_LIFETIME_MAX = 3 * PERIOD_MAX

Values: TypeAlias = Annotated[dict[str, Value], Meta(max_length=ATTRIBUTES_MAX)]


class Fetch(Message, tag=100):
    """A step of a lookup for a host's record in the DHT."""

    query_id: int
    name: Name
    count: Annotated[int, Meta(ge=1, le=PAGE_MAX)]
    skip: Natural


class Fetched(Message, tag=101):
    record: bytes | None
    contacts: bytes = b""


class Listing(Struct, array_like=True, frozen=True):
    """One host's record, filed under the value of one of its attributes."""

    fingerprint: Natural
    """The hash of the index settings under which `key` was made."""
    key: Natural
    values: Values
    ttl: Annotated[int, Meta(ge=0, le=LISTING_LIFETIME_MAX)]


class Post(Message, tag=102):
    """Asks the receiver to keep a listing, or to pass it towards the owner of its key."""

    listing: Listing


class Scan(Message, tag=103):
    """Asks the owner of `first` for the matches that it holds from there up to `last`."""

    query_id: int
    expression: str
    fingerprint: Natural
    first: Natural
    last: Natural
    wanted: Annotated[int, Meta(ge=1, le=MATCHES_MAX)]
    silent: Annotated[list[Contact], Meta(max_length=SILENT_MAX)]
    """Hosts not to refer the asker to."""


class Scanned(Message, tag=104):
    onward: Contact
    """Whom to ask next."""
    until: Natural | None = None
    """The last key that was read, or None if the sender does not own the first."""
    matches: Annotated[list[Values], Meta(max_length=MATCHES_MAX)] = []
    steady_for: Natural = 0
    """For how long the sender has owned these keys, and so heard all that was posted to them."""
