"""The async API: one handle for real and emulated nodes alike.

Times are in seconds and values are text. Every call is a checkpoint, and ends by its operation's
deadline at the latest. Cancelling a call cancels its operation; a cancelled write may still take
effect. Failures are the errors of `overlay.core.errors`.
"""

import builtins
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from overlay.consensus.lease import LockHeld, LockLost
from overlay.consensus.quorum import NoQuorum
from overlay.core.attributes import Value
from overlay.core.errors import Conflict, InputError, Unreachable
from overlay.dht import records
from overlay.dht.records import ABSENT, Version
from overlay.directory.services import Services
from overlay.discovery.order import Order, find_best
from overlay.discovery.service import Found
from overlay.execution.outcome import Executed
from overlay.expr import parse
from overlay.handle.driver import Driver
from overlay.handle.events import EventCalls
from overlay.handle.keyspace import KeySpace, Namespace, Record
from overlay.handle.locks import Lease, Locks
from overlay.handle.namespaces import Deferred, Namespaces
from overlay.handle.publishing import Publisher
from overlay.handle.snapshots import Snapshots
from overlay.roster.connectivity import Connectivity, connectivity
from overlay.roster.service import LISTED_MAX, UP, Absences, Absentee
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.selection import Question
from overlay.tree.outline import Outline
from overlay.tree.settings import EchoOrder
from overlay.tree.standing.register import StandingQuery

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from overlay.discovery.jsdl.choice import Chosen

__all__ = [
    "ABSENT",
    "Answer",
    "Chosen",
    "Conflict",
    "Driver",
    "Executed",
    "Found",
    "Handle",
    "InputError",
    "KeySpace",
    "Lease",
    "LockHeld",
    "LockLost",
    "Missing",
    "Namespace",
    "NoQuorum",
    "Outline",
    "Record",
    "Standing",
    "StandingQuery",
    "Status",
    "Unreachable",
    "Version",
]


def __getattr__(name: str) -> type:
    """`Chosen` comes with an XML parser, which few nodes need."""
    if name != "Chosen":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from overlay.discovery.jsdl.choice import Chosen

    return Chosen


@dataclass(frozen=True, slots=True)
class Status:
    name: str
    joined: bool
    fleet_nodes: int | None
    is_root: bool
    contacts: int
    connectivity: Connectivity


@dataclass(frozen=True, slots=True)
class Missing:
    hosts: list[Absentee]
    complete: bool


@dataclass(frozen=True, slots=True)
class Standing:
    query: StandingQuery
    state: Literal["settings", "registered", "waiting"]
    """A query waits while the fleet has more than its limit."""
    answer: Answer | None


class _Watch(AsyncIterator[Answer]):
    """It holds nothing between answers, so a caller may simply stop reading."""

    def __init__(self, driver: Driver, question: Question) -> None:
        self._driver = driver
        self._question = question
        self._begun = False

    async def __anext__(self) -> Answer:
        if self._begun:
            await self._driver.complete(lambda node: node.tree.next_totals())
        self._begun = True
        return await self._driver.complete(lambda node: node.tree.aggregate(self._question))


class Handle(Namespace):
    """One node. Its own `put`, `get` and so on use the default namespace."""

    def __init__(self, driver: Driver, foreign: Mapping[str, KeySpace] = {}) -> None:
        super().__init__(driver, records.Namespace())
        self.services = Services(driver)
        driver.on_abort.append(self.services.stop)
        self.drain = self.services.drain
        self.namespaces = Namespaces(driver, foreign)
        self.events = EventCalls(driver)
        self.policies = Publisher(driver)
        self.locks = Locks(driver)
        self.lock = self.locks.hold
        self.snapshots = Snapshots(driver, self, self.namespaces)

    def namespace(
        self, name: str, *, replicas: int | None = None, ttl: float | None = None
    ) -> KeySpace:
        """A namespace that is joined, as by `namespaces.join`, when it is first used."""
        return Deferred(partial(self.namespaces.join, name, replicas=replicas, ttl=ttl))

    async def find(
        self, where: str = "true", limit: int | None = None, order_by: str | None = None
    ) -> Found:
        """The hosts that match an expression; or `limit` of them, the best if there is an order."""
        expression, order = parse(where), None if order_by is None else Order.parse(order_by)
        return await self._driver.complete(
            lambda node: find_best(node.discovery, expression, limit, order)
        )

    async def find_jsdl(
        self,
        document: str | bytes,
        limit: int | None = None,
        order_by: str | None = None,
        source: str = "JSDL",
    ) -> "Chosen":
        """The hosts that a JSDL document asks for. Messages call the document `source`."""
        from overlay.discovery.jsdl.choice import choose, matches_needed
        from overlay.discovery.jsdl.resources import read_job

        job = read_job(document, source)
        needed = matches_needed(job, limit)
        return choose(job, await self.find(job.where, needed, order_by), limit)

    async def total(self, aggregate: str = "count()") -> Answer | None:
        """A standing total as this node holds it, or None if none has reached it."""
        return (await self._driver.node()).tree.answer(aggregate)

    async def aggregate(
        self,
        expr: str,
        where: str | None = None,
        by: str | None = None,
        echo: EchoOrder | None = None,
    ) -> Answer:
        """An aggregate, or a standing query by name: from the totals, or else by an echo.

        With `echo`, it always asks the hosts, "parallel" or "serial".
        """
        question = Question(expr, where, by)
        return await self._driver.complete(lambda node: node.tree.aggregate(question, order=echo))

    def watch(
        self, expr: str, where: str | None = None, by: str | None = None
    ) -> AsyncIterator[Answer]:
        """`aggregate` now, and again whenever new totals arrive. A slow reader skips some."""
        return _Watch(self._driver, Question(expr, where, by))

    async def register(
        self, name: str, expr: str, where: str | None = None, by: str | None = None, **more: Any
    ) -> StandingQuery:
        """Have the whole fleet keep a query standing, in place of any other of that name."""
        query = StandingQuery(name, expr, where, by, **more)
        if by is not None:
            await self.aggregate(expr, where, by)  # too many groups are refused here, not later
        await self._driver.complete(lambda node: node.tree.register(query))
        return query

    async def unregister(self, name: str) -> bool:
        """Remove a standing query from the whole fleet. False if there is none of that name."""
        return await self._driver.complete(lambda node: node.tree.unregister(name))

    async def standing(self) -> builtins.list[Standing]:
        """The standing queries in order of name, with the answers that this node holds."""
        tree = (await self._driver.node()).tree
        register = tree.standing
        found = [Standing(query, "waiting", None) for query in register.waiting.values()]
        found += [
            Standing(
                query, "settings" if name in register.listed else "registered", tree.answer(name)
            )
            for name, query in register.running.items()
        ]
        return sorted(found, key=lambda each: each.query.name)

    async def tree(self) -> Outline:
        """The aggregation tree as it stands."""
        answer = await self._driver.complete(
            lambda node: node.tree.echo(node.tree.outline_question)
        )
        return Outline(answer.value, answer.complete)

    async def missing(self) -> Missing:
        """The hosts that have left or failed, and have been neither seen since nor forgotten."""
        (await self._driver.node()).membership.require_routing("recording missing hosts")
        answer = await self._driver.complete(lambda node: node.tree.echo(node.roster.question))
        found: Absences = answer.value
        all_listed = len(found.listed) < LISTED_MAX
        return Missing(found.listed, answer.complete and all_listed)

    async def forget(self, name: str) -> bool:
        """Strike a missing host off the list. False if it is up, or unknown."""
        hosts = Namespace(self._driver, records.HOSTS)
        record = await hosts.record(name)
        if record is None or record.data == UP:
            return False
        await hosts.delete(name)
        return True

    async def forget_failed(self) -> builtins.list[str]:
        """Declare the failed hosts dead, restore the quorum if it went with them, and name them."""
        return await self._driver.complete(lambda node: node.forget_failed())

    async def exec(
        self,
        words: Sequence[str],
        key: "Ed25519PrivateKey",
        where: str = "true",
        timeout: float = 30,
    ) -> Executed:
        """Run a command on the hosts that match, if their settings allow this key to."""
        from overlay.execution.order import sign

        stamp = (await self._driver.node()).endpoint.clock.tick()
        return await self.submit(sign(key, stamp, words, where, timeout))

    async def submit(self, signed: bytes) -> Executed:
        """As `exec`, for an order that was signed elsewhere."""
        return await self._driver.complete(lambda node: node.execution.submit(signed))

    async def attributes(self) -> dict[str, Value]:
        return dict((await self._driver.node()).attributes.own)

    async def set_attributes(self, changes: Mapping[str, Value | None]) -> None:
        """Set attributes, or remove those given as None. The totals follow at once."""
        for name, value in changes.items():
            if not isinstance(value, int | float | str | None):
                raise InputError(f"{name} must be a number or text, not {type(value).__name__}")
        (await self._driver.node()).attributes.assign(changes)

    async def status(self) -> Status:
        node = await self._driver.node()
        membership, tree = node.membership, node.tree
        contacts = len(membership.table)
        links = connectivity(membership, node.roster)
        return Status(
            node.name, membership.joined, tree.fleet_size(), tree.is_root, contacts, links
        )

    async def leave(self) -> None:
        """Hand records over, say goodbye and stop."""
        await self._driver.complete(self._driver.leave)
