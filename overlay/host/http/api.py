"""The routes of `/v1`. Docstrings and annotations become the OpenAPI description."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Struct

from overlay import __version__
from overlay.core.attributes import Value
from overlay.core.errors import NotFound
from overlay.core.wording import quote
from overlay.handle import Answer, Missing, Outline, Standing, StandingQuery
from overlay.host.agent import Agent
from overlay.host.http import directory, hosts, locks, operations, policies, recording, records
from overlay.host.http.hosts import Where, Whole
from overlay.host.http.routing import Routes, about
from overlay.host.keyring import new_key
from overlay.keys.service import KeyListing
from overlay.roster.connectivity import connectivity
from overlay.tree.settings import EchoOrder

routes = Routes()
routes += records.routes
routes += locks.routes
routes += directory.routes
routes += recording.routes
routes += policies.routes
routes += operations.routes

Call = Annotated[str, about("An aggregate, such as `avg(cpu_pct)`.")]
Asked = Annotated[str, about("An aggregate, such as `avg(cpu_pct)`, or a standing query's name.")]
By = Annotated[str, about("An attribute: `value` then maps its values to figures.")]


class HandOver(Struct):
    records: int
    remaining: int
    stuck: Annotated[bool, about("Whether no host within reach will take the rest.")]


class Status(Struct):
    name: str
    address: str
    version: str
    joined: bool
    cut_off: Annotated[bool, about("Whether a majority of the voters is out of its reach.")]
    voters: Annotated[int, about("Hosts that decide conditional writes.")]
    voters_present: int | None
    is_voter: bool
    fleet_nodes: int | None
    failed_nodes: int | None
    left_nodes: int | None
    tree_role: str
    contacts: int
    hand_over: Annotated[HandOver | None, about("Its progress, while the node is leaving.")]
    reached: Annotated[str, about("`directly`, or `through` the peer that is its home behind NAT.")]
    relayed_peers: Annotated[list[str], about("Those that it reaches only through a relay.")]
    narrow_peers: Annotated[list[str], about("Those to which large datagrams get lost.")]
    ailment: Annotated[str | None, about("Why it has given up leading, if it has.")]


class Named(Struct):
    name: str


class Names(Struct):
    names: list[str]


class Attributes(Struct):
    attributes: Annotated[dict[str, Value | None], about("NaN and infinity appear as null.")]


class Totals(Struct):
    totals: dict[str, Answer]


class StandingQueries(Struct):
    queries: list[Standing]


@routes.add("GET", "/v1/status", while_joining="wait, then answer anyway")
async def status(agent: Agent) -> Status:
    """This node, and the size of its fleet."""
    node = agent.local
    missing, group = node.roster.missing_count(), node.consensus.group
    leaving = node.dht.handing_over
    links = connectivity(node.membership, node.roster)
    return Status(
        name=node.name,
        address=agent.address,
        version=__version__,
        joined=node.membership.joined,
        cut_off=node.cut_off,
        voters=len(group.view.voters) if group.view else 0,
        voters_present=node.quorum.present,
        is_voter=group.index is not None,
        fleet_nodes=node.tree.fleet_size(),
        failed_nodes=missing["failed"] if missing else None,
        left_nodes=missing["left"] if missing else None,
        tree_role=node.tree.role,
        contacts=len(node.membership.table),
        hand_over=HandOver(leaving.total, leaving.remaining, leaving.is_stuck) if leaving else None,
        reached=links.reached,
        relayed_peers=links.relayed_peers,
        narrow_peers=links.narrow_peers,
        ailment=links.ailment,
    )


def _depart(agent: Agent) -> None:
    agent.leave(agent.local)


@routes.add("POST", "/v1/leave", while_joining="answer", afterwards=_depart)
async def leave(agent: Agent) -> Named:
    """After answering, hand records over, say goodbye and stop."""
    return Named(agent.local.name)


routes += hosts.routes


@routes.add("GET", "/v1/missing")
async def missing(agent: Agent) -> Missing:
    """The hosts that have left or failed."""
    return await agent.handle.missing()


@routes.add("DELETE", "/v1/missing/{name}")
async def forget(agent: Agent, name: str) -> Named:
    """Stop listing a host as missing."""
    if not await agent.handle.forget(name):
        raise NotFound(f"no host called {quote(name)} is missing; see `overlay members --missing`")
    return Named(name)


@routes.add("POST", "/v1/forget-failed", while_joining="answer")
async def forget_failed(agent: Agent) -> Names:
    """Declare every failed host dead, and restore the quorum if it went with them."""
    return Names(await agent.handle.forget_failed())


@routes.add("GET", "/v1/aggregate")
async def aggregate(
    agent: Agent,
    expr: Asked,
    where: Where | None = None,
    by: By | None = None,
    echo: Annotated[EchoOrder, about("Ask the hosts by this kind of echo, whatever is standing.")]
    | None = None,
) -> Answer:
    """An aggregate over the fleet, from the standing totals or else by an echo."""
    return await agent.handle.aggregate(expr, where, by, echo)


@routes.add("GET", "/v1/watch")
async def watch(
    agent: Agent, expr: Asked, where: Where | None = None, by: By | None = None
) -> AsyncIterator[Answer]:
    """An aggregate now, and again whenever new totals arrive: one JSON document a line."""
    return agent.handle.watch(expr, where, by)


@routes.add("GET", "/v1/standing")
async def standing(agent: Agent) -> StandingQueries:
    """The standing queries, with the answers that this node holds."""
    return StandingQueries(await agent.handle.standing())


@routes.add("PUT", "/v1/standing/{name}")
async def register(
    agent: Agent,
    name: str,
    expr: Call,
    where: Where | None = None,
    by: By | None = None,
    tolerance: Annotated[float, about("The error to tolerate in the answer.")] | None = None,
    bound: Annotated[Literal["hard", "statistical"], about("How sure the tolerance is.")] = "hard",
    above: Annotated[float, about("Raise an alert above this value.")] | None = None,
    below: Annotated[float, about("Raise an alert below this value.")] | None = None,
    clear: Annotated[float, about("End a raised alert at this value.")] | None = None,
) -> StandingQuery:
    """Have the whole fleet keep a query standing, in place of any other of that name."""
    alert = {"above": above, "below": below, "clear": clear}
    return await agent.handle.register(
        name, expr, where, by, tolerance=tolerance, bound=bound, **alert
    )


@routes.add("DELETE", "/v1/standing/{name}")
async def unregister(agent: Agent, name: str) -> Named:
    """Remove a standing query from the whole fleet."""
    if not await agent.handle.unregister(name):
        raise NotFound(f"no standing query is called {quote(name)}; see `overlay standing list`")
    return Named(name)


@routes.add("GET", "/v1/totals")
async def totals(agent: Agent) -> Totals:
    """Every standing total, as this node holds it."""
    return Totals(agent.local.tree.answers())


@routes.add("GET", "/v1/tree")
async def tree(agent: Agent) -> Outline:
    """The aggregation tree."""
    return await agent.handle.tree()


@routes.add("GET", "/v1/attributes", while_joining="answer")
async def attributes(agent: Agent) -> Attributes:
    """This host's attributes."""
    return Attributes({**await agent.handle.attributes()})


@routes.add("PATCH", "/v1/attributes", while_joining="answer")
async def set_attributes(
    agent: Agent, attributes: dict[str, Whole | float | str | None]
) -> Attributes:
    """Set attributes of this host, also across restarts. Null takes back one that was set."""
    await agent.handle.set_attributes(attributes)
    return Attributes({**await agent.handle.attributes()})


@routes.add("GET", "/v1/keys")
async def list_keys(agent: Agent) -> KeyListing:
    """The fingerprints of the fleet's keys, and how many hosts hold each."""
    return await agent.complete(lambda _: agent.keys.list())


@routes.add("POST", "/v1/keys/rotate")
async def rotate_keys(agent: Agent) -> KeyListing:
    """Move the fleet to a new key, and retire the others unless a host is missing."""
    return await agent.complete(lambda _: agent.keys.rotate(new_key()))


@routes.add("POST", "/v1/keys/retire")
async def retire_keys(agent: Agent) -> KeyListing:
    """Drop every key but the one in use."""
    return await agent.complete(lambda _: agent.keys.retire())
