"""The messages of the DHT."""

from enum import IntEnum
from typing import Annotated

from msgspec import Meta, Struct

from overlay.core.contact import BOOT, ID_BITS, Contact
from overlay.core.messages import PAGE_MAX
from overlay.core.wire import Message, Natural
from overlay.dht.records import BATCH_ENTRIES_MAX, Batch, Entry, Replicas, Slot, Unsigned, Version
from overlay.dht.settings import REPLICAS_MAX

FINGERPRINTS_MAX = 1024
LISTED_MAX = 100
INTRODUCTIONS_MAX = 3 * REPLICAS_MAX
TROUBLE_CHARACTERS_MAX = 500

Counts = Annotated[bytes, Meta(max_length=ID_BITS)]
Tags = bytes
"""A set of nodes, as their `TAG`s laid end to end."""
TAG = slice(BOOT.start, BOOT.start + 4)
"""Enough of a contact's boot to tell it from a few dozen others."""


class Scope(IntEnum):
    VALUE = 0
    VERSION = 1
    """The same, with the value's bytes left out."""
    SUB_KEYS = 2
    """The sub-keys that follow the slot's own."""


class Read(Message, tag=32):
    """Asks what the node holds in a slot, and who else should be asked."""

    slot: Slot
    replicas: Replicas
    scope: Scope
    limit: Annotated[int, Meta(ge=1, le=BATCH_ENTRIES_MAX)]
    asked: Tags
    whole: bool = False
    """Send the entries even if they are large."""
    count: Annotated[int, Meta(ge=0, le=PAGE_MAX)] = 0
    skip: Natural = 0
    """With `count`, it asks for a page of the routing table, as a step of a lookup."""


class Write(Message, tag=34):
    entry: Entry
    asked: Tags
    blind: bool
    """The writer has heard no in-sync replica of the key."""
    waited: Natural = 0
    """How long ago the put began."""


class Role(Struct, array_like=True, frozen=True, gc=False):
    """What a node is to one key."""

    in_sync: bool
    replicas: Annotated[int, Meta(ge=0, le=REPLICAS_MAX)]
    """How many in-sync replicas the key has, the silent ones included."""
    settling: bool
    """The two above are about to change, so it is worth asking again."""
    leaving: bool
    doubtful: bool
    """Some replicas have fallen silent since this node last heard of the quorum."""


class Answer(Message, tag=33):
    """To a read, or to a write that has been synced or refused."""

    role: Role
    others: bytes | None
    """The contacts of the replicas that have not been asked. None if it does not know them."""
    contacts: bytes = b""
    """From the routing table."""
    entries: Batch | None = []
    """None if they were left out for their size."""
    more: bool = False
    digest: Natural = 0
    """Equal in two answers that have, or would have had, the same entries."""
    outdated: bool = False
    """It has held a greater version since before the put began, so the writer's clock lags."""
    trouble: Annotated[str, Meta(max_length=TROUBLE_CHARACTERS_MAX)] = ""
    """Why the host cannot store a write, for the user."""


class Verdict(Message, tag=35):
    accepted: bool


class Status(IntEnum):
    """What a node is to its neighbours. Within one boot, it only rises."""

    JOINING = 0
    ADMITTED = 1
    """It has inherited its range, and counts towards majorities."""
    LEAVING = 2


class Profile(Struct, array_like=True, frozen=True, gc=False):
    status: Status
    counts: Counts
    """The range that it wants to hold."""


class Introduction(Struct, array_like=True, frozen=True, gc=False):
    contact: Contact
    status: Status
    silent: bool


class Compare(Message, tag=38):
    """Asks for a digest of what the receiver holds in the sender's range, and for introductions."""

    profile: Profile
    known: bytes
    """The `Neighbour.tag` of each that needs no introduction."""
    crowded: Natural
    """A bit for each of the sender's buckets whose nodes share no keys with it."""


class Summary(Message, tag=39):
    profile: Profile
    digest: Natural
    """Of all that it holds in the asker's range."""
    inherited: Counts
    inherited_digest: Natural
    """Of the part that lies in `inherited`, the range that it has fetched already."""
    introductions: Annotated[list[Introduction], Meta(max_length=INTRODUCTIONS_MAX)]
    served: Unsigned
    """For how long the sender, or those it took over from, has been in service."""
    fingerprints: Annotated[list[Natural], Meta(max_length=LISTED_MAX)] | None = None
    """Those behind `digest`, if they are few and hosts are coming or going. Digests seldom match
    then, as a node keeps for a while the entries that have left its range."""


class Pull(Message, tag=40):
    """Asks for the entries within a range and a span of slots, other than those in `have`."""

    counts: Counts
    after: Slot | None
    until: Slot | None
    have: Annotated[list[Natural], Meta(max_length=FINGERPRINTS_MAX)]


class Pulled(Message, tag=41):
    entries: Batch
    middle: Slot | None
    """If the batch is full, a slot that halves the rest of the span."""


class Behind(Message, tag=42):
    """A hint: the receiver lacks entries that the sender holds."""


class Silent(Message, tag=43):
    """A hint: that node does not answer, and may have missed a write."""

    node_id: Natural


class Announce(Message, tag=44):
    """A hint: the sender's status has changed."""

    profile: Profile


class Offer(Message, tag=45):
    """Lists entries without their values. The receiver has synced all that it does not ask for."""

    entries: Batch


class Wanted(Message, tag=46):
    indices: Annotated[list[Natural], Meta(max_length=BATCH_ENTRIES_MAX)]


class Deliver(Message, tag=47):
    entries: Batch


class Subscribe(Message, tag=108):
    """Asks to be told of a slot's changes for a while, under the number of the sender's watch."""

    watch: Unsigned
    slot: Slot
    replicas: Replicas
    known: tuple[Version, bool]
    """The precedence of the entry that the sender has."""


class Subscribed(Message, tag=109):
    sound: bool
    """The sender is a replica of the key, and holds no version older than the one that is known."""
    news: Entry | None


class Changed(Message, tag=110):
    watch: Unsigned
    entry: Entry
