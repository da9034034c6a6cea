"""Lists, rotates and retires the fleet's keys, by giving every host one order at a time.

The old keys stay while a host is missing, because it could not come back without them.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from overlay.core.contact import Contact, hash_id, id_of
from overlay.core.endpoint import Caller
from overlay.core.errors import Conflict, InputError, OverlayError, Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, expect
from overlay.discovery.query import Found
from overlay.keys.holder import KeyHolder
from overlay.keys.messages import InstallKey, KeyReport, ListKeys, RetireKeys, UseKey
from overlay.keys.ring import fingerprint
from overlay.membership.lookup import Lookup
from overlay.node import Node
from overlay.tree.functions.answer import Answer

ORDERS_AT_ONCE = 32
ORDER_TIMEOUT = 10 * SECOND
TIMEOUT = 600 * SECOND
"""For a whole listing, rotation or retirement."""
IN_FLIGHT = SECOND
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
class _Reports:
    """What became of one order, by host."""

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


class KeyOrder(Operation[KeyReport], Caller):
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


class _Round(Operation[_Reports]):
    """Gives one order to each of these hosts, a few at a time."""

    def __init__(self, node: Node, found: Found, order: Message) -> None:
        super().__init__(node.runtime, TIMEOUT)
        self._node = node
        self._order = order
        self._reports = _Reports({}, {}, found.complete)
        self._untold = [host.name for host in reversed(found.hosts)]
        self._in_flight = 0
        self._advance()

    def _advance(self) -> None:
        while self._untold and self._in_flight < ORDERS_AT_ONCE and not self.done:
            name = self._untold.pop()
            self._in_flight += 1
            KeyOrder(self._node, name, self._order).when_done(partial(self._on_done, name))
        if not self._in_flight:
            self.finish(self._reports)

    def _on_done(self, name: str, order: KeyOrder) -> None:
        self._in_flight -= 1
        if order.error:
            self._reports.failures[name] = str(order.error)
        else:
            self._reports.reports[name] = report = order.result()
            if report.error:
                self._reports.failures[name] = report.error
        self._advance()


class Keys:
    """The fleet's keys. Results name them by fingerprint alone."""

    def __init__(self, node: Node, holder: KeyHolder) -> None:
        self.holder = holder
        self._node = node
        self._rotation: Operation[KeyListing] | None = None
        node.membership.detector.on_testing.append(holder.on_silent)

    def list(self) -> Operation[KeyListing]:
        return self.tell_all(ListKeys())

    def rotate(self, key: bytes) -> Operation[KeyListing]:
        """Move the fleet to a new key, and retire the others if no host needs them.

        The caller makes the key, as a node's own random generator is not fit for secrets.
        """
        if self._rotation and not self._rotation.done:
            raise Conflict("this node is rotating the key already; wait for that to end")
        self._rotation = self._run(self._rotate(key))
        return self._rotation

    def retire(self) -> Operation[KeyListing]:
        """Drop every key but the one in use. A host that is down will need the new key file."""
        return self._run(self._retire())

    def tell_all(self, order: Message) -> Operation[KeyListing]:
        """One step of a rotation, alone."""
        return self._run(self._listing_after(order))

    def _run(self, steps: Steps[KeyListing]) -> Operation[KeyListing]:
        return Procedure(self._node.runtime, TIMEOUT, steps)

    def _rotate(self, key: bytes) -> Steps[KeyListing]:
        try:
            yield from self._missing()  # the last step needs this, so fail before any change
        except InputError as error:
            raise InputError(
                f"the key is unchanged, as rotating it needs the list of missing hosts: {error}"
            ) from None
        counted = self._node.tree.fleet_size() or 0
        installed = yield from self._round(InstallKey(key))
        for name, report in installed.reports.items():
            if report.error:
                raise OverlayError(f"the key is unchanged, as {name} refused: {report.error}")
        # A host that these rounds miss is sent the key as soon as it speaks under the old one.
        generation = 1 + max((each.generation for each in installed.reports.values()), default=0)
        yield from self._round(UseKey(key, generation))
        yield Sleep(self._node.runtime, IN_FLIGHT)
        used = yield from self._round(UseKey(key, generation))
        yield from self._note_absentees(used, installed, counted)
        if any(report.fingerprints[0] != fingerprint(key) for report in used.reports.values()):
            used.found_all = False  # a rival rotation won, and will do the retiring
        if not used.listing().complete:
            return used.listing()
        return (yield from self._listing_after(RetireKeys(fingerprint(key))))

    def _retire(self) -> Steps[KeyListing]:
        listing = yield from self._listing_after(ListKeys())
        if sum(use.used_by > 0 for use in listing.keys) > 1:
            raise Conflict("the hosts use different keys; run `overlay keys rotate` first")
        return (yield from self._listing_after(RetireKeys(fingerprint(self.holder.ring.keys[0]))))

    def _note_absentees(self, last: _Reports, first: _Reports, counted: int) -> Steps[None]:
        node = self._node
        missing = yield from self._missing()
        for name in (*first.reports, *first.failures, *(h.name for h in missing.value.listed)):
            if name not in last.reports:
                last.failures.setdefault(name, "it is missing")
        # A host that died a moment ago is not yet missing, but the totals still counted it.
        all_counted = len(last.reports) >= max(counted, node.tree.fleet_size() or 0)
        last.found_all &= missing.complete and all_counted and not node.cut_off

    def _missing(self) -> Steps[Answer]:
        self._node.membership.require_routing("recording missing hosts")
        return result_of(self._node.tree.echo(self._node.roster.question))

    def _listing_after(self, order: Message) -> Steps[KeyListing]:
        return (yield from self._round(order)).listing()

    def _round(self, order: Message) -> Steps[_Reports]:
        found = yield from result_of(self._node.discovery.find())
        return (yield from result_of(_Round(self._node, found, order)))
