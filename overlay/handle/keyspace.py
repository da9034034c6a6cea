"""The async calls on keys: what every namespace offers, and how the fleet's own DHT answers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from math import isfinite

from overlay.core.errors import InputError, Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.dht import records
from overlay.dht.records import Version, Written
from overlay.dht.scan import Scan
from overlay.dht.service import Dht
from overlay.dht.watch import Watch
from overlay.directory.backend import Listing
from overlay.directory.jobs import Jobs
from overlay.handle.driver import Driver
from overlay.handle.listing import list_names
from overlay.node import Node


@dataclass(frozen=True, slots=True)
class Record:
    key: str
    sub: str
    data: bytes
    version: Version
    ttl_s: float | None
    """Time left, or None for a record that is kept for good."""
    complete: bool = True
    """False if too few replicas answered to be sure that there is no newer value."""

    @property
    def value(self) -> str:
        """The data as text. Bytes that are not UTF-8 survive being put back."""
        return self.data.decode(errors="surrogateescape")


class SubKeys(AsyncIterator[Record]):
    """A key's sub-keys in order, fetched a page at a time."""

    def __init__(self, fetch: Callable[[str], Awaitable[records.Page]]) -> None:
        self.complete = True
        """False once a page may have lacked something."""
        self._fetch = fetch
        self._after: str | None = ""
        self._ready: deque[records.Record] = deque()

    async def __anext__(self) -> Record:
        while not self._ready:
            if self._after is None:
                raise StopAsyncIteration
            page = await self._fetch(self._after)
            self._ready += page.records
            self._after = page.after
            self.complete &= page.complete
        return _to_record(self._ready.popleft())


class KeySpace(ABC):
    """A set of keys apart from all others. A key holds a value, and any number of sub-keys."""

    @abstractmethod
    async def put(
        self,
        key: str,
        value: str | bytes,
        ttl: float | None = None,
        *,
        sub: str = "",
        expect: Version | None = None,
    ) -> Written:
        """Store a value for `ttl` seconds, or else for the namespace's lifetime.

        With `expect`, raise Conflict unless the key has that version; `ABSENT` stands for none.
        """

    async def get(self, key: str, *, sub: str = "") -> str | None:
        record = await self.record(key, sub=sub)
        return None if record is None else record.value

    @abstractmethod
    async def record(self, key: str, *, sub: str = "") -> Record | None:
        """The value, with its version and the time that it has left."""

    @abstractmethod
    async def delete(self, key: str, *, sub: str = "", expect: Version | None = None) -> Written:
        """Remove the key's value, or one of its sub-keys."""

    def sub_keys(self, key: str) -> SubKeys:
        return SubKeys(partial(self.page, key))

    @abstractmethod
    async def page(self, key: str, after: str) -> records.Page:
        """Some of the key's sub-keys, from the one that follows `after`."""

    @abstractmethod
    async def list(
        self, prefix: str = "", after: str = "", limit: int | None = None
    ) -> Listing[str]:
        """In order, the keys that have a value, begin with `prefix` and come after `after`."""

    @abstractmethod
    def watch_key(self, key: str, *, sub: str = "") -> AsyncIterator[Record | None]:
        """`record` now, and again whenever it changes. A slow reader skips to the newest."""

    async def lifetime_s(self) -> float | None:
        """How long a value lasts that is put without a lifetime. None is for good."""
        return None

    async def require_versions(self) -> None:
        """Raise Unsupported if values have no versions, without which there is no directory."""
        return None

    @property
    def jobs(self) -> Jobs:
        """The job directory that lives in this namespace."""
        return Jobs(self)


class Namespace(KeySpace):
    """Keys in the fleet's own DHT."""

    def __init__(self, driver: Driver, namespace: records.Namespace) -> None:
        self._driver = driver
        self._namespace = namespace

    async def put(
        self,
        key: str,
        value: str | bytes,
        ttl: float | None = None,
        *,
        sub: str = "",
        expect: Version | None = None,
    ) -> Written:
        data, lifetime = to_bytes(value), to_microseconds(ttl)
        return await self._driver.complete(
            lambda node: node.dht.put(
                key, data, lifetime, sub=sub, namespace=self._namespace, expect=expect
            )
        )

    async def record(self, key: str, *, sub: str = "") -> Record | None:
        found = await self._driver.complete(
            lambda node: node.dht.get(key, sub=sub, namespace=self._namespace)
        )
        return None if found is None else _to_record(found)

    async def delete(self, key: str, *, sub: str = "", expect: Version | None = None) -> Written:
        return await self._driver.complete(
            lambda node: node.dht.delete(key, sub=sub, namespace=self._namespace, expect=expect)
        )

    async def page(self, key: str, after: str) -> records.Page:
        return await self._driver.complete(
            lambda node: node.dht.page(key, after, namespace=self._namespace)
        )

    async def list(
        self, prefix: str = "", after: str = "", limit: int | None = None
    ) -> Listing[str]:
        records.check_name("prefix", prefix)
        records.check_name("key to begin after", after)
        if limit is not None and not (type(limit) is int and limit > 0):
            raise InputError(f"a limit is a whole number above zero, not {limit!r}")
        name, replicas = self._namespace.name, self._namespace.replicas
        replicas = replicas or (await self._driver.node()).settings.dht.replicas
        scan = Scan(name, replicas, prefix, (name, after, ""))
        names, complete = await list_names(self._driver, scan, limit)
        return Listing((key for _, key, _ in names), complete)

    def watch_key(self, key: str, *, sub: str = "") -> AsyncIterator[Record | None]:
        return Changes(self._driver, lambda dht: dht.watch(key, sub=sub, namespace=self._namespace))

    async def lifetime_s(self) -> float | None:
        return self._namespace.ttl and self._namespace.ttl / SECOND


class Changes(AsyncIterator[Record | None]):
    """A caller may simply stop reading, or cancel a read and lose nothing."""

    def __init__(self, driver: Driver, make_watch: Callable[[Dht], Watch]) -> None:
        self._driver = driver
        self._make_watch = make_watch
        self._node: Node | None = None
        self._seen: Version | None = None

    async def __anext__(self) -> Record | None:
        while not await self._driver.complete(self._wait):
            pass
        self._seen, record = self._watch.version, self._watch.record
        return None if record is None else _to_record(record)

    def _wait(self, node: Node) -> Operation[bool]:
        if self._node is None:
            self._watch, self._node = self._make_watch(node.dht), node
        if node is not self._node:
            raise Unreachable(f"{node.name} has restarted since this watch began; watch again")
        return self._watch.wait(self._seen)


def to_bytes(value: str | bytes) -> bytes:
    if not isinstance(value, str | bytes):
        raise InputError(f"a value is text or bytes, not {type(value).__name__}; try json.dumps")
    try:
        return value.encode(errors="surrogateescape") if isinstance(value, str) else value
    except UnicodeEncodeError as error:
        raise InputError(f"the value is not valid Unicode at character {error.start}") from None


def to_microseconds(seconds: float | None) -> int | None:
    if seconds is None:
        return None
    if not isinstance(seconds, int | float) or not isfinite(seconds * SECOND):
        raise InputError(f"a lifetime is a number of seconds, not {seconds!r}; None means for good")
    return round(seconds * SECOND)


def _to_record(record: records.Record) -> Record:
    ttl_s = None if record.ttl is None else record.ttl / SECOND
    return Record(record.key, record.sub, record.value, record.version, ttl_s, record.complete)
