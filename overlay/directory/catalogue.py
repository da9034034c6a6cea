"""The directory's engine: items that are found by id, or in reverse by a term that they have.

An item is one record, changed by conditional puts unless it has only one writer, and that record
alone is the truth. The index holds *hints*, each saying that an item may have a term. Three rules
keep queries exact, wherever a writer stops:

1. A hint is written before the record that needs it, and outlives that record.
2. A query checks every hint against its record, and writes nothing.
3. A hint bears the random stamp of the write that brought its term in. A stamp that has left the
   record never returns, so dropping its hint cannot undo another writer's work.

A term's hints are spread over several keys by the item's id, so a popular term has no hotspot.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from secrets import token_hex
from typing import Generic, Literal, NamedTuple, TypeVar
from zlib import crc32

import msgspec
import trio

from overlay.concurrency import for_each
from overlay.core.errors import Conflict, InputError, OverlayError, Unreachable
from overlay.core.wording import quote
from overlay.dht.records import ABSENT, VALUE_BYTES_MAX, Version
from overlay.directory.backend import Backend, Listing, Stored

CHANGE_DEADLINE_S = 60
HINT_MARGIN_MIN_S = 2 * CHANGE_DEADLINE_S
HINT_MARGIN_S = 600
"""By this much a new hint outlives its record, so that most renewals leave the index alone."""
CALLS_AT_ONCE = 128
"""With more, replies queue at the asker until they count as late, and a query takes longer."""
STAMP_BYTES = 6
DIGEST_BYTES = 12

T = TypeVar("T")


class Row(msgspec.Struct, Generic[T], array_like=True):
    format: Literal[1]
    item: T
    stamps: dict[str, str]
    """By the digest of each of the item's terms."""


class Hint(NamedTuple):
    key: str
    sub: str


class Catalogue(Generic[T]):
    """All users of one `kind` in a namespace must agree on its `terms` and `shards`."""

    def __init__(
        self,
        backend: Backend,
        kind: str,
        row_type: type[Row[T]],
        terms: Callable[[T], Iterable[str]],
        shards: int,
        new_stamp: Callable[[int], str] = token_hex,
    ) -> None:
        self._backend = backend
        self._kind = kind
        self._row_type = row_type
        self._terms = terms
        self._shards = shards
        self._new_stamp = new_stamp

    async def get(self, id: str) -> T | None:
        row = self._decode(id, await self._fetch(id))
        return row.item if row else None

    async def find(self, term: str) -> Listing[T]:
        """In order of id: all that have the term throughout the call, and none that never has."""
        digest = _digest(term)
        hinted: dict[str, None] = {}
        found: dict[str, T] = {}
        complete = True

        async def gather(shard: int) -> None:
            nonlocal complete
            hints = self._backend.sub_keys(self._index_key(digest, shard))
            async for hint in hints:
                hinted[hint.sub.partition("/")[2]] = None
            complete &= hints.complete

        async def confirm(id: str) -> None:
            nonlocal complete
            try:
                record = await self._fetch(id)
            except Unreachable:
                complete = False
                return
            complete &= record is None or record.complete
            if (row := self._decode(id, record)) and term in self._terms(row.item):
                found[id] = row.item

        await for_each(range(self._shards), gather, CALLS_AT_ONCE)
        await for_each(hinted, confirm, CALLS_AT_ONCE)
        return Listing((found[id] for id in sorted(found)), complete)

    async def change(
        self, id: str, edit: Callable[[T | None], T | None], ttl_s: float | None = None
    ) -> None:
        """Replace the item with `edit(item)`, atomically. None stands for no item.

        `edit` runs again whenever another writer gets in first. It may refuse by raising.
        """
        ttl_s = ttl_s or await self._backend.lifetime_s()
        stamp = self._new_stamp(STAMP_BYTES)
        touched: list[Hint] = []
        with trio.move_on_after(CHANGE_DEADLINE_S) as deadline:
            while True:
                version, old = await self._read(id)
                try:
                    new = self._successor(id, old, edit(old.item if old else None), stamp)
                except OverlayError:
                    await self._drop(touched, keep=self._hints(id, old))
                    raise
                needed = self._hints(id, new)
                touched += needed
                await for_each(needed, partial(self._secure, stamp, ttl_s), CALLS_AT_ONCE)
                with suppress(Conflict):
                    await self._commit(id, new, ttl_s, version)
                    break
        if deadline.cancelled_caught:
            raise Unreachable(
                f"{self._kind} {quote(id)} could not be changed within {CHANGE_DEADLINE_S} s; "
                "read it to see its state, and try again"
            )
        await self._drop(touched + self._hints(id, old), keep=needed)

    async def _read(self, id: str) -> tuple[Version, Row[T] | None]:
        record = await self._fetch(id)
        return record.version if record else ABSENT, self._decode(id, record)

    async def _fetch(self, id: str) -> Stored | None:
        await self._backend.require_versions()
        return await self._backend.record(self._key(id))

    def _decode(self, id: str, record: Stored | None) -> Row[T] | None:
        try:
            return msgspec.json.decode(record.data, type=self._row_type) if record else None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise OverlayError(
                f"the key {quote(self._key(id))} holds no {self._kind} that this release can "
                "read; upgrade this node, or delete the key"
            ) from None

    def _successor(self, id: str, old: Row[T] | None, item: T | None, stamp: str) -> Row[T] | None:
        if item is None:
            return None
        kept = old.stamps if old else {}
        digests = map(_digest, self._terms(item))
        row = Row(1, item, {digest: kept.get(digest, stamp) for digest in digests})
        if (size := len(msgspec.json.encode(row))) > VALUE_BYTES_MAX:
            raise InputError(
                f"{self._kind} {quote(id)} would take {size:,} bytes, and the limit is "
                f"{VALUE_BYTES_MAX:,}; keep large values elsewhere"
            )
        return row

    async def _secure(self, stamp: str, ttl_s: float | None, hint: Hint) -> None:
        """Older hints are checked too: they age, and a partition's losing side may drop one."""
        if not hint.sub.startswith(stamp):
            held = None
            with suppress(Unreachable):
                held = await self._backend.record(hint.key, sub=hint.sub)
            if held and (held.ttl_s is None or (ttl_s and held.ttl_s > ttl_s + HINT_MARGIN_MIN_S)):
                return
        await self._backend.put(hint.key, b"", ttl_s and ttl_s + HINT_MARGIN_S, sub=hint.sub)

    async def _commit(
        self, id: str, row: Row[T] | None, ttl_s: float | None, version: Version
    ) -> None:
        if row:
            await self._backend.put(self._key(id), msgspec.json.encode(row), ttl_s, expect=version)
        elif version != ABSENT:
            await self._backend.delete(self._key(id), expect=version)

    async def _drop(self, hints: list[Hint], keep: list[Hint]) -> None:
        with suppress(OverlayError):  # a hint left behind costs a query one read, and no more
            spent = sorted({*hints} - {*keep})
            await for_each(spent, self._delete, CALLS_AT_ONCE)

    async def _delete(self, hint: Hint) -> None:
        await self._backend.delete(hint.key, sub=hint.sub)

    def _hints(self, id: str, row: Row[T] | None) -> list[Hint]:
        shard = crc32(id.encode()) % self._shards
        stamps = row.stamps.items() if row else ()
        return [Hint(self._index_key(digest, shard), f"{stamp}/{id}") for digest, stamp in stamps]

    def _key(self, id: str) -> str:
        return f".{self._kind}/{id}"

    def _index_key(self, digest: str, shard: int) -> str:
        return f".{self._kind}-index/{digest}/{shard}"


def _digest(term: str) -> str:
    return blake2b(term.encode(), digest_size=DIGEST_BYTES).hexdigest()
