"""Changes the cluster key across a running fleet, without a gap.

Every host first accepts the new key; only then does any seal with it; and the old keys go last.
They stay while a host is missing, because it could not come back without them.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import trio

from overlay.concurrency import for_each
from overlay.core.contact import Contact, hash_id, id_of
from overlay.core.endpoint import Caller
from overlay.core.errors import Conflict, InputError, OverlayError, Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, expect
from overlay.handle import Driver, Handle
from overlay.host.keys.keyholder import (
    InstallKey,
    KeyHolder,
    KeyReport,
    ListKeys,
    RetireKeys,
    UseKey,
)
from overlay.host.keys.keyring import fingerprint, new_key
from overlay.membership.lookup import Lookup
from overlay.node import Node

ORDERS_AT_ONCE = 32
ORDER_TIMEOUT = 10 * SECOND
IN_FLIGHT_S = 1
"""Time for datagrams under the old key to arrive, before it is retired."""


@dataclass(frozen=True, slots=True)
class KeyUse:
    fingerprint: str
    accepted_by: int
    used_by: int


@dataclass(frozen=True, slots=True)
class KeyListing:
    keys: list[KeyUse]
    """The most used first."""
    nodes: int
    """How many hosts answered."""
    failures: dict[str, str]
    """By name, why a host did not do as it was told."""
    complete: bool
    """False if a host may have been left out. After `rotate`, the old keys then still work."""


@dataclass(slots=True)
class _Round:
    reports: dict[str, KeyReport]
    failures: dict[str, str]
    found_all: bool

    def listing(self) -> KeyListing:
        reports = self.reports.values()
        accepted = Counter(key for report in reports for key in report.fingerprints)
        used = Counter(report.fingerprints[0] for report in reports)
        keys = [KeyUse(key, accepted[key], used[key]) for key in accepted]
        keys.sort(key=lambda use: (-use.used_by, use.fingerprint))
        return KeyListing(keys, len(reports), self.failures, self.found_all and not self.failures)


class _Order(Operation[KeyReport], Caller):
    """Finds one host by its name, and gives it an order."""

    def __init__(self, node: Node, name: str, order: Message) -> None:
        super().__init__(node.runtime, ORDER_TIMEOUT)
        self._endpoint = node.endpoint
        self._id = hash_id(name)
        self._order = order
        table = node.membership.table
        known = node.endpoint.me if name == node.name else table.entries.get(self._id)
        if known:
            self._on_found([known])
        else:
            Lookup(node.endpoint, table, self._id, 1, self._on_found).start()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self.finish(expect(reply, KeyReport))

    def on_timeout(self, peer: Contact) -> None:
        self.fail(Unreachable("it did not answer"))

    def _on_found(self, nearest: list[Contact]) -> None:
        if nearest and id_of(nearest[0]) == self._id:
            self._endpoint.request(nearest[0], self._order, self)
        else:
            self.fail(Unreachable("it could not be found"))


class Keys:
    """The fleet's keys. Results name them by fingerprint alone."""

    def __init__(self, driver: Driver, handle: Handle, holder: KeyHolder) -> None:
        self._driver = driver
        self._handle = handle
        self._holder = holder
        self._rotating = trio.Lock()

    async def list(self) -> KeyListing:
        return (await self._tell_all(ListKeys())).listing()

    async def rotate(self) -> KeyListing:
        """Move the fleet to a new key, and retire the others if no host needs them."""
        if self._rotating.locked():
            raise Conflict("this node is rotating the key already; wait for that to end")
        async with self._rotating:
            await self._require_roster()
            return await self._rotate(new_key())

    async def retire(self) -> KeyListing:
        """Drop every key but the one in use. A host that is down will need the new key file."""
        listing = await self.list()
        if sum(use.used_by > 0 for use in listing.keys) > 1:
            raise Conflict("the hosts use different keys; run `overlay keys rotate` first")
        return (await self._tell_all(RetireKeys(fingerprint(self._holder.ring.keys[0])))).listing()

    async def _require_roster(self) -> None:
        """The last step needs it, and by then the key would have changed."""
        try:
            await self._handle.missing()
        except InputError as error:
            raise InputError(
                f"the key is unchanged, as rotating it needs the list of missing hosts: {error}"
            ) from None

    async def _rotate(self, key: bytes) -> KeyListing:
        counted = (await self._driver.node()).tree.fleet_size() or 0
        installed = await self._tell_all(InstallKey(key))
        for name, report in installed.reports.items():
            if report.error:
                raise OverlayError(f"the key is unchanged, as {name} refused: {report.error}")
        # A host that this missed is taught the key as soon as it speaks under the old one.
        generation = 1 + max((each.generation for each in installed.reports.values()), default=0)
        await self._tell_all(UseKey(key, generation))
        await trio.sleep(IN_FLIGHT_S)
        used = await self._tell_all(UseKey(key, generation))
        await self._note_absentees(used, installed, counted)
        if any(report.fingerprints[0] != fingerprint(key) for report in used.reports.values()):
            used.found_all = False  # a rival rotation won, and will do the retiring
        if not used.listing().complete:
            return used.listing()
        return (await self._tell_all(RetireKeys(fingerprint(key)))).listing()

    async def _note_absentees(self, last: _Round, first: _Round, counted: int) -> None:
        missing = await self._handle.missing()
        node = await self._driver.node()
        for name in (*first.reports, *first.failures, *(host.name for host in missing.hosts)):
            if name not in last.reports:
                last.failures.setdefault(name, "it is missing")
        # A host that died a moment ago is not yet missing, but the totals still counted it.
        all_counted = len(last.reports) >= max(counted, node.tree.fleet_size() or 0)
        last.found_all &= missing.complete and all_counted and not node.cut_off

    async def _tell_all(self, order: Message) -> _Round:
        found = await self._handle.find()
        result = _Round({}, {}, found.complete)
        names = [host.name for host in found.hosts]
        await for_each(names, partial(self._tell, order, result), ORDERS_AT_ONCE)
        return result

    async def _tell(self, order: Message, result: _Round, name: str) -> None:
        try:
            report = await self._driver.complete(partial(_Order, name=name, order=order))
        except OverlayError as error:
            result.failures[name] = str(error)
        else:
            result.reports[name] = report
            if report.error:
                result.failures[name] = report.error
