"""Saves every key of the fleet, and puts them back. Each key is read at a moment of its own."""

from collections import deque
from collections.abc import AsyncIterator
from io import BytesIO

from overlay.concurrency import for_each
from overlay.core.errors import InputError, Unreachable
from overlay.core.wording import quote
from overlay.dht.scan import FullName, Scan
from overlay.files import snapshot
from overlay.files.snapshot import Checksum, Header, Line, Row, Space
from overlay.handle.driver import Driver
from overlay.handle.keyspace import KeySpace, Namespace
from overlay.handle.listing import list_names
from overlay.handle.namespaces import Namespaces

CALLS_AT_ONCE = 32
BATCH_RECORDS = 256


class Snapshots:
    def __init__(self, driver: Driver, default: Namespace, namespaces: Namespaces) -> None:
        self._driver = driver
        self._default = default
        self._namespaces = namespaces

    async def save(self) -> bytes:
        """A snapshot, as its file holds it. Raises Unreachable rather than leave a key out."""
        return b"".join([snapshot.encode(line) async for line in self.lines()])

    def lines(self) -> AsyncIterator[Line]:
        """The same, a line at a time."""
        return _Lines(self._driver, self._default, self._namespaces)

    async def restore(self, data: bytes, source: str = "snapshot") -> int:
        """Put a snapshot's records over what is there, and count its keys. Other keys stay."""
        if not isinstance(data, bytes):
            raise InputError(f"a snapshot is the bytes of its file, not {type(data).__name__}")
        keys = snapshot.check(BytesIO(data), source)
        items = list(snapshot.read(BytesIO(data), source))
        rows = [item for item in items if isinstance(item, Row)]
        known = {each.name for each in await self._namespaces.list()}
        for item in items:
            if isinstance(item, Space) and item.name not in known:
                await self._namespaces.join(item.name, replicas=item.replicas, ttl=item.ttl_s)
        spaces: dict[str, KeySpace] = {"": self._default}
        for name in sorted({row.namespace for row in rows} - {""}):
            spaces[name] = await self._namespaces.open(name)

        async def put(row: Row) -> None:
            written = await spaces[row.namespace].put(row.key, row.data, row.ttl_s, sub=row.sub)
            if not written.complete:
                raise Unreachable(
                    f"too few replicas of {quote(row.key)} answered, so the snapshot is only "
                    "partly restored; try again"
                )

        await for_each(rows, put, CALLS_AT_ONCE)
        return keys


class _Lines(AsyncIterator[Line]):
    """Not a generator, as a reader may stop at any line."""

    def __init__(self, driver: Driver, default: Namespace, namespaces: Namespaces) -> None:
        self._driver = driver
        self._namespaces = namespaces
        self._spaces: dict[str, KeySpace] = {"": default}
        self._checksum: Checksum | None = Checksum()
        self._unread: deque[FullName] | None = None
        self._ready: deque[Line] = deque()

    async def __anext__(self) -> Line:
        if self._checksum is None:
            raise StopAsyncIteration
        if self._unread is None:
            self._unread = await self._begin()
        while self._unread and not self._ready:
            batch = [self._unread.popleft() for _ in range(min(BATCH_RECORDS, len(self._unread)))]
            self._ready += await self._read(batch)
        if not self._ready:
            end, self._checksum = self._checksum.end(), None
            return end
        line = self._ready.popleft()
        if isinstance(line, Space | Row):
            self._checksum.add(line)
        return line

    async def _begin(self) -> deque[FullName]:
        self._ready.append(Header(snapshot.VERSION))
        definitions = await self._namespaces.list()
        usual = (await self._driver.node()).settings.dht.replicas
        replicas = min([usual, *(each.replicas for each in definitions if each.replicas)])
        names, complete = await list_names(self._driver, Scan(None, replicas))
        if not (complete and definitions.complete):
            raise _unsure()
        for each in definitions:
            if each.backend == "native":
                self._spaces[each.name] = await self._namespaces.open(each.name)
                self._ready.append(Space(each.name, each.replicas, each.ttl_s))
        return deque(name for name in names if name[0] in self._spaces)

    async def _read(self, names: list[FullName]) -> list[Row]:
        rows: dict[FullName, Row] = {}

        async def read(name: FullName) -> None:
            namespace, key, sub = name
            record = await self._spaces[namespace].record(key, sub=sub)
            if record and not record.complete:
                raise _unsure()
            if record and record.ttl_s != 0:
                rows[name] = Row(namespace, key, sub, record.data, record.ttl_s)

        await for_each(names, read, CALLS_AT_ONCE)
        return [rows[name] for name in names if name in rows]


def _unsure() -> Unreachable:
    return Unreachable(
        "too few hosts answered to be sure of every key; try again, or if hosts are gone for "
        "good, run `overlay forget --failed`"
    )
