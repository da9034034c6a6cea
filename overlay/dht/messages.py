"""The messages of the DHT."""

from enum import IntEnum
from typing import Annotated

from msgspec import Meta

from overlay.core.contact import ID_BITS
from overlay.core.messages import PAGE_MAX
from overlay.core.wire import Message, Natural
from overlay.dht.records import BATCH_ENTRIES_MAX, Batch, Entry, Replicas, Slot, Unsigned, Version

FINGERPRINTS_MAX = 1024
TROUBLE_CHARACTERS_MAX = 500

Counts = Annotated[bytes, Meta(max_length=ID_BITS)]


class Scope(IntEnum):
    VALUE = 0
    VERSION = 1
    """The same, with the value's bytes left out."""
    SUB_KEYS = 2
    """The sub-keys that follow the slot's own."""


class Read(Message, tag=32):
    """A step of a lookup for the slot's key, which also asks for what the node holds there."""

    slot: Slot
    replicas: Replicas
    scope: Scope
    limit: Annotated[int, Meta(ge=1, le=BATCH_ENTRIES_MAX)]
    count: Annotated[int, Meta(ge=0, le=PAGE_MAX)]
    skip: Natural


class Answer(Message, tag=33):
    contacts: bytes
    in_sync: bool
    """The sender is one of the key's replicas, and knows of no write that it may have missed."""
    entries: Batch
    more: bool


class Write(Message, tag=34):
    entries: Batch


class Verdict(Message, tag=35):
    accepted: bool
    trouble: Annotated[str, Meta(max_length=TROUBLE_CHARACTERS_MAX)] = ""
    """Why the host cannot store at all, for the user."""


class Compare(Message, tag=38):
    """Asks for a digest of what the receiver holds within the sender's reach."""

    reach: Counts


class Summary(Message, tag=39):
    reach: Counts
    digest: Natural | None
    """`None` if the sender holds nothing at all."""
    settled: bool
    """The sender has no catching up to do itself."""
    served: Unsigned
    """For how long the sender, or those it took over from, has been in service."""


class Pull(Message, tag=40):
    """Asks for the entries within a reach and a range of slots, other than those in `have`."""

    reach: Counts
    after: Slot | None
    until: Slot | None
    have: Annotated[list[Natural], Meta(max_length=FINGERPRINTS_MAX)]


class Pulled(Message, tag=41):
    entries: Batch
    more: bool


class Offer(Message, tag=42):
    """The sender holds entries that the receiver lacks."""


class Missed(Message, tag=43):
    """The receiver was silent during a write that it should have had."""


class Subscribe(Message, tag=108):
    """Asks to be told of a slot's changes for a while, under the number of the sender's watch."""

    watch: Unsigned
    slot: Slot
    replicas: Replicas
    known: tuple[Version, bool]
    """The precedence of the entry that the sender has."""


class Subscribed(Message, tag=109):
    sound: bool
    """The sender is in sync for the key, and holds no version older than the one that is known."""
    news: Entry | None


class Changed(Message, tag=110):
    watch: Unsigned
    entry: Entry
