"""What the DHT stores: entries as they travel and rest, and records as users see them.

Of two entries for one slot, the one with the greater `precedence` wins on every host, so replicas
converge in whatever order they hear of them. A lifetime is always time left, never a date.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Annotated, NamedTuple, NewType

from msgspec import Meta, Struct, structs

from overlay.core.contact import hash_id
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND
from overlay.dht.settings import REPLICAS_MAX

NAME_CHARACTERS_MAX = 1024
VALUE_BYTES_MAX = 64 * 1024
BATCH_BYTES = 32 * 1024
"""A batch of entries ends with the one that takes it past this size."""
BATCH_ENTRIES_MAX = 1024
TOMBSTONE_LIFETIME = 24 * 3600 * SECOND
LIFETIME_MAX = 100 * 365 * 24 * 3600 * SECOND
_FIXED_BYTES = 40

Name = Annotated[str, Meta(max_length=NAME_CHARACTERS_MAX)]
Unsigned = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Replicas = Annotated[int, Meta(ge=1, le=REPLICAS_MAX)]

Slot = NewType("Slot", tuple[int, Name, Name, Name])
"""The key's id, its namespace, the key, and a sub-key or `""`."""


class Version(NamedTuple):
    counter: Unsigned
    """A reading of the fleet's clock."""
    writer: Unsigned
    """Drawn for each write, to order those that chose the same counter."""


class Written(Version):
    """The version of a write, and whether a majority of the key's in-sync replicas hold it."""

    complete: bool

    def __new__(cls, version: Version, complete: bool) -> "Written":
        written = super().__new__(cls, *version)
        written.complete = complete
        return written

    def __getnewargs__(self) -> tuple[Version, bool]:
        return Version(*self), self.complete


ABSENT = Version(0, 0)
"""What a conditional put expects of a key that has no value."""


class Namespace(Struct, frozen=True):
    """A set of keys apart from all others. Its users must agree on `replicas`."""

    name: str = ""
    replicas: int | None = None
    """At most, and by default, the setting `dht.replicas`."""
    ttl: int | None = None
    """The lifetime in microseconds of a value that is put without one."""


HOSTS = Namespace(".hosts")
"""A key here is a host's name, and has that host's own id."""


class Record(Struct, frozen=True):
    key: str
    sub: str
    value: bytes
    version: Version
    ttl: int | None
    """Microseconds left when a replica answered."""
    complete: bool = True
    """False if too few in-sync replicas answered to rule out a newer value."""


class Page(Struct, frozen=True):
    records: list[Record]
    after: str | None
    """Where the next page starts, or `None` after the last. Any page may be short or empty."""
    complete: bool = True


class Entry(Struct, array_like=True, frozen=True, gc=False):
    namespace: Name
    key: Name
    sub: Name
    version: Version
    value: Annotated[bytes, Meta(max_length=VALUE_BYTES_MAX)] | None
    """`None` in a tombstone."""
    ttl: Annotated[int, Meta(ge=0, le=LIFETIME_MAX)] | None
    replicas: Replicas
    follows: Unsigned | None = None
    """The counter of the version that its writer read, if that is known."""

    @property
    def slot(self) -> Slot:
        return make_slot(self.namespace, self.key, self.sub)

    @property
    def precedence(self) -> tuple[Version, bool]:
        """A value that expired on one replica has expired on all."""
        return self.version, self.value is None

    @property
    def size_bytes(self) -> int:
        names = self.namespace + self.key + self.sub
        return _FIXED_BYTES + len(names.encode()) + len(self.value or b"")

    def aged(self, elapsed: int) -> "Entry":
        """This entry after some time. A value that ran out has become a fresh tombstone."""
        if self.ttl is None:
            return self
        if self.value is not None and self.ttl <= elapsed:
            return structs.replace(self, value=None, ttl=TOMBSTONE_LIFETIME)
        return structs.replace(self, ttl=max(self.ttl - elapsed, 0))

    def without_value(self) -> "Entry":
        """Enough to tell its precedence."""
        return structs.replace(self, value=b"") if self.value else self

    def record(self, complete: bool = True) -> Record | None:
        if self.value is None:
            return None
        return Record(self.key, self.sub, self.value, self.version, self.ttl, complete)


Batch = Annotated[list[Entry], Meta(max_length=BATCH_ENTRIES_MAX)]


@lru_cache(maxsize=4096)
def make_slot(namespace: str, key: str, sub: str) -> Slot:
    key_id = hash_id(key if namespace == HOSTS.name else f"{namespace}\0{key}")
    return Slot((key_id, namespace, key, sub))


def take_batch(
    entries: Iterator[Entry], count: int = BATCH_ENTRIES_MAX
) -> tuple[list[Entry], bool]:
    """The next entries that fit in one message, and whether they filled it."""
    batch, size_bytes = [], 0
    for entry in entries:
        batch.append(entry)
        size_bytes += entry.size_bytes
        if size_bytes >= BATCH_BYTES or len(batch) == count:
            return batch, True
    return batch, False


def newest(entries: Iterable[Entry]) -> Entry | None:
    return max(entries, key=lambda entry: entry.precedence, default=None)


def check_key(key: str) -> None:
    check_name("key", key)
    if not key:
        raise InputError("a key cannot be empty")


def check_name(what: str, name: str) -> None:
    if not isinstance(name, str):
        raise InputError(f"the {what} must be text, not {type(name).__name__}; convert it")
    if len(name) > NAME_CHARACTERS_MAX:
        raise InputError(
            f"the {what} has {len(name):,} characters; shorten it to {NAME_CHARACTERS_MAX:,}"
        )
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InputError(f"the {what} {name!r} is not valid Unicode; write it in UTF-8") from None
