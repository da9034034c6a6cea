"""Named endpoints: a host's *offers*, their health checks, and the calls that find them.

An offer is kept on its host's disk. It is listed while its latest check passed, if it has one, and
while the host is up and not drained.
"""

import logging
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Protocol, TypeVar

import msgspec
import trio

from overlay.core.attributes import Value
from overlay.core.errors import InputError, Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wording import quote
from overlay.directory.backend import Listing
from overlay.directory.checks import checked_attributes
from overlay.directory.errors import NoSuchService
from overlay.expr import parse
from overlay.node import Node
from overlay.registry.records import BUILT_IN, Check, Offer, Service
from overlay.registry.service import DRAINED, FoundRows, Query, bucket_of

ANY = "*"
TTL_MIN_S, TTL_MAX_S = 3, 86400
OFFERS_MAX = 256
OFFER_BYTES_MAX = 64 * 1024
CHECK_EVERY_S = 4.5
"""A closed port is to leave DNS within 5 s, and each check costs packets."""
CHECK_TIMEOUT_S = 3
REWATCH_EVERY = 10 * SECOND
"""For an expression that may turn on a host's own attributes, of whose changes nothing tells."""

_NAME = re.compile(r"\w[\w.-]{0,127}")
_ADDRESS = re.compile(r"[\w.-]{1,253}|[0-9a-fA-F.]{0,4}(:[0-9a-fA-F.]{0,15}){2,7}")
_PATH = re.compile(r"/[!-~]{0,1023}")

T = TypeVar("T")
log = logging.getLogger(__name__)


class Health(msgspec.Struct, frozen=True):
    service: Service
    check: Check | None
    failure: str | None
    """Why it is not listed, or None if it is."""


class Home(Protocol):
    """The host that makes the offers."""

    nursery: trio.Nursery

    async def node(self) -> Node: ...

    async def complete(self, start: Callable[[Node], Operation[T]]) -> T: ...

    def save_offers(self, offers: Sequence[Offer]) -> None: ...

    async def probe(self, check: Check, service: Service) -> str | None: ...


class Services:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._offers: dict[str, Offer] = {}
        self._failures: dict[str, str | None] = {}
        self._tending: dict[str, trio.CancelScope] = {}

    async def register(
        self,
        name: str,
        port: int,
        attributes: Mapping[str, Value | None] = {},
        *,
        address: str | None = None,
        ttl: float | None = None,
        check_tcp: bool = False,
        check_http: str | None = None,
        check_command: Sequence[str] | None = None,
    ) -> Service:
        """Offer an endpoint of this host, in place of any other that it has by that name.

        It returns after the first check. `ttl` changes nothing: a service goes with its host.
        """
        if not (ttl is None or (isinstance(ttl, int | float) and TTL_MIN_S <= ttl <= TTL_MAX_S)):
            raise InputError(
                f"a service's lifetime is {TTL_MIN_S} to {TTL_MAX_S} s, not {quote(ttl)}"
            )
        check = _check(check_tcp, check_http, check_command)
        offer = _checked(Offer(name, address, port, checked_attributes(attributes), check))
        failure = await self._probe(offer)
        node = await self._home.node()
        offers = self._offers | {name: offer}
        if len(offers) > OFFERS_MAX:
            raise InputError(f"a host may have {OFFERS_MAX} services; unregister one first")
        self._home.save_offers(list(offers.values()))
        self._keep(offer, wait_s=CHECK_EVERY_S)
        self._note(node, offer, failure)
        return node.registry.describe(offer)

    async def unregister(self, name: str) -> None:
        node = await self._home.node()
        if name not in self._offers:
            raise NoSuchService(
                f"{node.name} has no service {quote(name)}; only its own host can unregister one"
            )
        self._home.save_offers([each for each in self._offers.values() if each.name != name])
        self._drop(name)
        node.registry.hide(name)

    async def own(self) -> list[Health]:
        """This host's services, whether or not they are listed."""
        registry = (await self._home.node()).registry
        drained = "the host is drained" if registry.drained else None
        return [
            Health(
                registry.describe(offer),
                offer.check,
                self._failures.get(name, "it has not been checked yet") or drained,
            )
            for name, offer in sorted(self._offers.items())
        ]

    async def drain(self, on: bool = True) -> None:
        """Take all of this host's services off the lists, or put them back. Restarts keep it."""
        node = await self._home.node()
        node.attributes.assign({DRAINED: 1 if on else None})
        if node.registry.drained != on:  # the settings have the attribute too
            node.attributes.assign({DRAINED: 0})

    async def find(self, name: str = ANY, where: str = "true") -> Listing[Service]:
        """The listed services of one name, or of any, that match an expression."""
        query = _query(name, where)
        return _listing(await self._home.complete(lambda node: node.registry.find(query)))

    def watch(self, name: str = ANY, where: str = "true") -> AsyncIterator[Listing[Service]]:
        """`find` now, and again whenever its answer changes. A slow reader skips some."""
        return _Watch(self._home, _query(name, where))

    def resume(self, offers: Sequence[Offer]) -> None:
        """Take up the offers of the host's last run."""
        for offer in offers:
            self._keep(offer, wait_s=0)

    def stop(self) -> None:
        """The node has stopped."""
        for name in list(self._offers):
            self._drop(name)

    def _drop(self, name: str) -> None:
        if self._offers.pop(name, None):
            self._tending.pop(name).cancel()
            self._failures.pop(name, None)

    def _keep(self, offer: Offer, wait_s: float) -> None:
        self._drop(offer.name)
        self._offers[offer.name] = offer
        self._tending[offer.name] = scope = trio.CancelScope()
        self._home.nursery.start_soon(self._tend, offer, wait_s, scope)

    async def _tend(self, offer: Offer, wait_s: float, scope: trio.CancelScope) -> None:
        due = trio.current_time() + wait_s
        with scope, suppress(Unreachable):  # the node has stopped
            while offer.check or offer.name not in self._failures:
                await trio.sleep_until(due)
                due = trio.current_time() + CHECK_EVERY_S
                try:
                    failure = await self._probe(offer)
                except InputError as error:  # the settings no longer allow its command
                    failure = str(error)
                node = await self._home.node()
                if not scope.cancel_called:
                    self._note(node, offer, failure)

    async def _probe(self, offer: Offer) -> str | None:
        if offer.check is None:
            return None
        service = (await self._home.node()).registry.describe(offer)
        with trio.move_on_after(inf if offer.check.kind == "command" else CHECK_TIMEOUT_S):
            return await self._home.probe(offer.check, service)
        return f"no answer within {CHECK_TIMEOUT_S} s"

    def _note(self, node: Node, offer: Offer, failure: str | None) -> None:
        was_failing = self._failures.get(offer.name) is not None
        if failure is None:
            node.registry.show(offer)
            if was_failing:
                log.info("service %s passes its check again", offer.name)
        elif not was_failing:
            node.registry.hide(offer.name)
            log.warning("service %s fails its check: %s", offer.name, failure)
        self._failures[offer.name] = failure


class _Watch(AsyncIterator[Listing[Service]]):
    """A caller may simply stop reading, or cancel a read and lose nothing."""

    def __init__(self, home: Home, query: Query) -> None:
        self._home = home
        self._query = query
        self._lifetime = inf if {*parse(query.where).names} <= {*BUILT_IN} else REWATCH_EVERY
        self._found: FoundRows | None = None

    async def __anext__(self) -> Listing[Service]:
        while True:
            last = self._found
            while last and self._holds(await self._home.node(), last):
                await self._home.complete(lambda node: node.tree.next_totals())
            self._found = found = await self._home.complete(
                lambda node: node.registry.find(self._query)
            )
            if last is None or (found.rows, found.complete) != (last.rows, last.complete):
                return _listing(found)

    def _holds(self, node: Node, found: FoundRows) -> bool:
        age = node.runtime.now - found.found_at
        return age < self._lifetime and node.registry.still_holds(found)


def _listing(found: FoundRows) -> Listing[Service]:
    return Listing((row.service for row in found.rows), found.complete)


def _query(name: str, where: str) -> Query:
    if name == ANY:
        return Query(where=parse(where).text)
    return Query(bucket_of(_checked_name(name)), name, parse(where).text)


def _check(tcp: bool, http: str | None, command: Sequence[str] | None) -> Check | None:
    if bool(tcp) + (http is not None) + (command is not None) > 1:
        raise InputError("a service has one check: TCP, HTTP or a command")
    if http is not None:
        if not (isinstance(http, str) and _PATH.fullmatch(http)):
            raise InputError(
                f"{quote(http)} is not a path; write one such as /healthz, in up to 1,024 "
                "characters, with %20 for a space. The check goes to the service's own port."
            )
        return Check("http", (http,))
    if command is not None:
        words = () if isinstance(command, str) else tuple(command)
        if not words or not all(isinstance(word, str) and word.isprintable() for word in words):
            raise InputError('give a command as a list of printable words, as in ["ping", "db"]')
        return Check("command", words)
    return Check("tcp") if tcp else None


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InputError(
            f"{quote(name)} is not a service's name; use up to 128 letters, digits, `_`, `.` or `-`"
        )
    return name


def _checked(offer: Offer) -> Offer:
    _checked_name(offer.name)
    if type(offer.port) is not int or not 0 < offer.port < 2**16:
        raise InputError(f"a port is a number from 1 to 65535, not {quote(offer.port)}")
    if offer.address is not None and not _ADDRESS.fullmatch(offer.address):
        raise InputError(f"{quote(offer.address)} is not an address; give a bare host name or IP")
    if taken := [name for name in BUILT_IN if name in offer.attributes]:
        raise InputError(f"every service has the attribute `{taken[0]}`; choose another name")
    if any(type(each) is int and abs(each) >= 2**63 for each in offer.attributes.values()):
        raise InputError("an attribute's number is too large; give it as text")
    if (size := len(msgspec.json.encode(offer))) > OFFER_BYTES_MAX:
        raise InputError(
            f"the service {quote(offer.name)} would take {size:,} bytes, and the limit is "
            f"{OFFER_BYTES_MAX:,}; keep large values elsewhere"
        )
    return offer
