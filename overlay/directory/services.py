"""Named endpoints, each listed for as long as its host keeps renewing it.

A host's *offers* are its own to keep; the directory holds only listings with short lifetimes. So
nobody has to notice a death, and a listing that was lost comes back at the next renewal.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Protocol

import trio
from msgspec import Struct

from overlay.core.attributes import Value
from overlay.core.errors import InputError, OverlayError
from overlay.core.wording import quote
from overlay.directory.backend import Backend, Listing
from overlay.directory.catalogue import Catalogue, Row
from overlay.directory.checks import checked_attributes
from overlay.directory.errors import NoSuchService
from overlay.expr import parse
from overlay.node import Node

ANY = "*"
TTL_S, TTL_MIN_S, TTL_MAX_S = 30, 3, 86400
RENEWALS_PER_TTL = 3
OFFERS_MAX = 256
INDEX_SHARDS = 8
BUILT_IN = ("service", "host", "address", "port")

_NAME = re.compile(r"\w[\w.-]{0,127}")
_ADDRESS = re.compile(r"[\w.-]{1,253}|[0-9a-fA-F.]{0,4}(:[0-9a-fA-F.]{0,15}){2,7}")

log = logging.getLogger(__name__)


class Offer(Struct, frozen=True):
    name: str
    address: str | None
    """None follows the host's own."""
    port: int
    attributes: dict[str, Value]
    ttl_s: float


class Service(Struct, frozen=True):
    name: str
    host: str
    address: str
    port: int
    attributes: dict[str, Value]

    def facts(self) -> dict[str, Value]:
        """What an expression sees."""
        built_in: tuple[Value, ...] = self.name, self.host, self.address, self.port
        return self.attributes | dict(zip(BUILT_IN, built_in, strict=True))


class Home(Protocol):
    """The host that makes the offers."""

    nursery: trio.Nursery

    async def node(self) -> Node: ...

    def save_offers(self, offers: Sequence[Offer]) -> None: ...


class Services:
    def __init__(self, backend: Backend, home: Home) -> None:
        self._catalogue = Catalogue(
            backend, "service", Row[Service], _terms, INDEX_SHARDS, single_writer=True
        )
        self._home = home
        self._offers: dict[str, Offer] = {}
        self._renewals: dict[str, trio.CancelScope] = {}
        self._changing = trio.Lock()

    async def register(
        self,
        name: str,
        port: int,
        attributes: Mapping[str, Value | None] = {},
        *,
        address: str | None = None,
        ttl: float = TTL_S,
    ) -> Service:
        """List an endpoint of this host, in place of any other that it has by that name.

        It lapses within `ttl` seconds of the host's death.
        """
        offer = _checked(Offer(name, address, port, checked_attributes(attributes), ttl))
        async with self._changing:
            offers = self._offers | {name: offer}
            if len(offers) > OFFERS_MAX:
                raise InputError(f"a host may have {OFFERS_MAX} services; unregister one first")
            self._stop_renewing(name)  # or the earlier offer's renewal could overwrite this one
            try:
                service = await self._publish(offer)
                self._home.save_offers(list(offers.values()))
            except BaseException:
                if earlier := self._offers.get(name):  # this one may have been listed even so
                    self._keep(earlier, wait_s=0)
                raise
            self._keep(offer, wait_s=ttl / RENEWALS_PER_TTL)
        return service

    async def unregister(self, name: str) -> None:
        async with self._changing:
            host = (await self._home.node()).name
            if name not in self._offers:
                raise NoSuchService(
                    f"{host} has no service {quote(name)}; only its own host can unregister one"
                )
            self._home.save_offers([each for each in self._offers.values() if each.name != name])
            del self._offers[name]
            self._stop_renewing(name)
            await self._catalogue.change(_id(name, host), lambda _: None)

    async def find(self, name: str = ANY, where: str = "true") -> Listing[Service]:
        """The live services of one name, or of any, that match an expression."""
        expression = parse(where)
        listed = await self._catalogue.find(name if name == ANY else _checked_name(name))
        matching = (service for service in listed if expression.matches(service.facts()))
        return Listing(matching, listed.complete)

    def resume(self, offers: Sequence[Offer]) -> None:
        """Take up the offers of the host's last run."""
        for offer in offers:
            self._keep(offer, wait_s=0)

    def stop(self) -> None:
        """The node has stopped. Its listings are left to lapse."""
        self._offers.clear()
        while self._renewals:
            self._renewals.popitem()[1].cancel()

    def _stop_renewing(self, name: str) -> None:
        if renewal := self._renewals.pop(name, None):
            renewal.cancel()

    def _keep(self, offer: Offer, wait_s: float) -> None:
        self._offers[offer.name] = offer
        self._renewals[offer.name] = scope = trio.CancelScope()
        self._home.nursery.start_soon(self._renew, offer, wait_s, scope)

    async def _renew(self, offer: Offer, wait_s: float, scope: trio.CancelScope) -> None:
        due = trio.current_time() + wait_s
        with scope:
            while True:
                await trio.sleep_until(due)
                due = trio.current_time() + offer.ttl_s / RENEWALS_PER_TTL
                try:
                    await self._publish(offer)
                except OverlayError as error:
                    log.warning("service %s was not renewed: %s", offer.name, error)

    async def _publish(self, offer: Offer) -> Service:
        node = await self._home.node()
        address = offer.address or str(node.attributes.values.get("address", node.name))
        service = Service(offer.name, node.name, address, offer.port, offer.attributes)
        await self._catalogue.change(_id(offer.name, node.name), lambda _: service, offer.ttl_s)
        return service


def _id(name: str, host: str) -> str:
    return f"{name} {host}"


def _terms(service: Service) -> tuple[str, str]:
    return service.name, ANY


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
    if not (isinstance(offer.ttl_s, int | float) and TTL_MIN_S <= offer.ttl_s <= TTL_MAX_S):
        raise InputError(
            f"a service's lifetime is {TTL_MIN_S} to {TTL_MAX_S} s, not {quote(offer.ttl_s)}"
        )
    if taken := [name for name in BUILT_IN if name in offer.attributes]:
        raise InputError(f"every service has the attribute `{taken[0]}`; choose another name")
    return offer
