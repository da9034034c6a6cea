"""The routes that find hosts, by an expression or by a JSDL document."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.discovery.order import Order
from overlay.expr import parse
from overlay.handle import Found
from overlay.host.agent import Agent
from overlay.host.http.routing import Routes, about

if TYPE_CHECKING:
    from overlay.handle import Chosen

routes = Routes()

Where = Annotated[str, about('An expression that selects hosts, such as `site == "nancy"`.')]
Whole = Annotated[int, about("A whole number.", ge=-(2**63), le=2**63 - 1)]
OrderBy = Annotated[str, about("Attributes, best first, such as `gpus desc, cpu_pct`.")]
Format = Annotated[Literal["json", "glue"], about("`glue` adds the field of that name.")]


class Host(Struct):
    name: str
    attributes: dict[str, Value | None]


class Hosts(Struct, kw_only=True):
    hosts: list[Host]
    complete: bool
    asked: Annotated[list[str], about("The attributes that the order and the expression name.")]
    glue: Annotated[str, about("The hosts as a GLUE 1.2 document.")] | UnsetType = UNSET


class ChosenHosts(Hosts, kw_only=True):
    where: Annotated[str, about("The expression that the document became.")]
    checks: Annotated[list[str], about("What was required besides the expression.")]
    ignored: Annotated[list[str], about("The constraints that could not be honoured in full.")]
    unmet: Annotated[str | None, about("Why no choice of hosts gives the count and totals.")]


@routes.add("GET", "/v1/hosts")
async def find(
    agent: Agent,
    where: Where = "true",
    limit: Whole | None = None,
    order_by: OrderBy | None = None,
    format: Format = "json",
) -> Hosts:
    """The hosts that match, by name or by `order_by`; or `limit` of them, any or the best."""
    return _list(await agent.handle.find(where, limit, order_by), where, order_by, format)


@routes.add("POST", "/v1/hosts/jsdl")
async def find_jsdl(
    agent: Agent,
    document: str | None = None,
    base64: bytes | None = None,
    source: Annotated[str, about("What messages call the document.", max_length=4096)] = "JSDL",
    limit: Whole | None = None,
    order_by: OrderBy | None = None,
    format: Format = "json",
) -> ChosenHosts:
    """The hosts that a JSDL 1.0 job asks for, given as either `document` or `base64`."""
    given = base64 if document is None else document
    if given is None or None not in (document, base64):
        raise InputError("give either `document` or `base64`")
    chosen = await agent.handle.find_jsdl(given, limit, order_by, source)
    listed = _list(chosen, chosen.where, order_by, format)
    return ChosenHosts(
        **asdict(listed),
        where=chosen.where,
        checks=chosen.checks,
        ignored=chosen.ignored,
        unmet=chosen.unmet,
    )


def _list(found: "Found | Chosen", where: str, order_by: str | None, format: Format) -> Hosts:
    hosts = [Host(host.name, {**host.attributes}) for host in found.hosts]
    ordered_by = Order.parse(order_by).descending if order_by else {}
    asked = list(dict.fromkeys([*ordered_by, *parse(where).names]))
    listed = Hosts(hosts=hosts, complete=found.complete, asked=asked)
    if format == "glue":
        from overlay.discovery.glue import to_glue  # only this format needs an XML writer

        listed.glue = to_glue((host.attributes for host in hosts), found.complete)
    return listed
