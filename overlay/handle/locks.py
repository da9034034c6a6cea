"""Locks with leases. Each is a record with a lifetime, taken and renewed by conditional puts.

A holder counts its lease from before the put began, and the replicas from after, so the holder's
ends first. The version of the put that took the lock is its fencing number.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from math import inf
from secrets import token_hex

import msgspec
import trio

from overlay.consensus.lease import (
    RENEW_AT,
    STOP_AT,
    TTL_MAX_S,
    TTL_MIN_S,
    TTL_S,
    LockHeld,
    LockLost,
)
from overlay.consensus.quorum import NoQuorum
from overlay.core.errors import Conflict, InputError, OverlayError, Unreachable
from overlay.core.wording import quote
from overlay.dht import records
from overlay.dht.records import ABSENT, Version
from overlay.dht.service import Dht
from overlay.dht.watch import Watch
from overlay.handle.driver import Driver
from overlay.handle.keyspace import Changes, Namespace, Record

RECHECK_S = 3
"""A waiter tries again this often unbidden, and so learns if the quorum is gone."""
RETRY_S = 0.2
RELEASE_S = 5
TOKEN_BYTES = 12
WATCHES_KEPT = 256
_LOCKS = records.Namespace(".locks")


@dataclass(frozen=True, slots=True)
class Lease:
    name: str
    fence: int
    """Greater than that of every earlier holder."""
    token: str
    """Names this holding, to renew or release it."""
    ttl_s: float
    waited_s: float
    """The lease runs from this long after it was asked for."""


class _Holder(msgspec.Struct):
    host: str
    token: str


class Locks:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._records = Namespace(driver, _LOCKS)
        self._watch = lru_cache(WATCHES_KEPT)(_watch)
        """Waiters share one a lock, or each change would be sent to all that waited of late."""

    @asynccontextmanager
    async def hold(
        self, name: str, timeout: float | None = None, ttl: float = TTL_S
    ) -> AsyncIterator[Lease]:
        """Hold a lock for a block. If it cannot be renewed, cancel the block and raise LockLost."""
        asked_at = trio.current_time()
        lease = await self.acquire(name, timeout, ttl)
        block = trio.CancelScope(deadline=asked_at + lease.waited_s + STOP_AT * ttl)
        renewals = trio.CancelScope()
        self._driver.nursery.start_soon(self._keep, lease, block, renewals)
        try:
            with block:
                yield lease
        finally:
            renewals.cancel()
            with trio.move_on_after(RELEASE_S, shield=True), suppress(OverlayError):
                await self.release(name, lease.token)  # failing that, the lease runs out
        if block.cancel_called:
            raise LockLost(f"the lock {quote(name)} could not be renewed, so its work was stopped")

    async def acquire(self, name: str, timeout: float | None = None, ttl: float = TTL_S) -> Lease:
        """Wait for a lock, or raise LockHeld after `timeout`. The caller must renew it."""
        _check_ttl(ttl)
        if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
            raise InputError(f"a timeout is zero or more seconds, not {quote(timeout)}")
        asked_at, token = trio.current_time(), token_hex(TOKEN_BYTES)
        give_up_at = asked_at + (inf if timeout is None else timeout)
        changes = Changes(self._driver, partial(self._watch, name))
        expected = ABSENT
        while True:
            waited_s = trio.current_time() - asked_at
            try:
                with suppress(Conflict):
                    version = await self._write(name, token, ttl, expected)
                    return Lease(name, version.counter, token, ttl, waited_s)
                record = await self._records.record(name)
                if record and _holder(record).token == token:  # a put that seemed to fail
                    expected = record.version
                    continue
                expected = ABSENT
                if record and trio.current_time() >= give_up_at:
                    raise LockHeld(f"the lock {quote(name)} is held on {_holder(record).host}")
                with trio.move_on_at(min(give_up_at, trio.current_time() + RECHECK_S)):
                    while record:
                        record = await anext(changes)
            except Unreachable as error:
                if isinstance(error, NoQuorum) or trio.current_time() >= give_up_at:
                    raise
                await self._driver.node()  # raises if the node has stopped
                changes = Changes(self._driver, partial(self._watch, name))
                await trio.sleep(RETRY_S)

    async def renew(self, name: str, token: str, ttl: float = TTL_S) -> None:
        """Make the lease last `ttl` from now, or raise LockLost if it has ended."""
        _check_ttl(ttl)
        while version := await self._version_held(name, token):
            with suppress(Conflict):
                await self._write(name, token, ttl, version)
                return
        raise LockLost(f"the lease on the lock {quote(name)} has ended")

    async def release(self, name: str, token: str) -> bool:
        """False if the lease had ended already."""
        while version := await self._version_held(name, token):
            with suppress(Conflict):
                await self._records.delete(name, expect=version)
                return True
        return False

    async def _keep(self, lease: Lease, block: trio.CancelScope, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                await trio.sleep_until(block.deadline - (STOP_AT - RENEW_AT) * lease.ttl_s)
                began = trio.current_time()
                try:
                    await self.renew(lease.name, lease.token, lease.ttl_s)
                    block.deadline = began + STOP_AT * lease.ttl_s
                except LockLost:
                    block.cancel()
                    return
                except OverlayError:
                    await trio.sleep(RETRY_S)

    async def _write(self, name: str, token: str, ttl: float, expected: Version) -> Version:
        holder = _Holder((await self._driver.node()).name, token)
        return await self._records.put(name, msgspec.json.encode(holder), ttl, expect=expected)

    async def _version_held(self, name: str, token: str) -> Version | None:
        record = await self._records.record(name)
        if record and _holder(record).token == token:
            return record.version
        if record and not record.complete:
            raise Unreachable(f"too few hosts answered to be sure who holds {quote(name)}")
        return None


def _watch(name: str, dht: Dht) -> Watch:
    return dht.watch(name, namespace=_LOCKS)


def _holder(record: Record) -> _Holder:
    return msgspec.json.decode(record.data, type=_Holder)


def _check_ttl(ttl: float) -> None:
    if not (isinstance(ttl, int | float) and TTL_MIN_S <= ttl <= TTL_MAX_S):
        raise InputError(f"a lease lasts {TTL_MIN_S} to {TTL_MAX_S:,} s, not {quote(ttl)}")
