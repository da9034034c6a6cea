"""The routes that `overlay scenario record` needs, besides those that list hosts."""

from typing import Annotated, Any

from msgspec import Struct, structs

from overlay.core.contact import hash_id
from overlay.core.runtime import MILLISECOND, Duration
from overlay.files.config import format_duration
from overlay.host.agent import Agent
from overlay.host.http.routing import Routes, about
from overlay.host.network.delays import HOSTS_MAX, Locate, Survey
from overlay.settings import Settings
from overlay.tree.plan import Plan

routes = Routes()

Names = Annotated[list[str], about("Names of hosts.", max_length=HOSTS_MAX)]


class RoundTrips(Struct):
    round_trips_ms: Annotated[
        dict[str, dict[str, float]],
        about("By source, then target. A pair that could not be measured is left out."),
    ]


class FleetSettings(Struct):
    overlay: Annotated[dict[str, Any], about("The keys that differ from their defaults.")]
    parents: Annotated[dict[str, str | None], about("The tree of the shape `file`, by host.")]
    services: Annotated[list[str], about("The names of the user's own services.")]


@routes.add("POST", "/v1/round-trips")
async def round_trips(agent: Agent, sources: Names, targets: Names) -> RoundTrips:
    """Have each source ping each target three times, and give the quickest round trips."""
    found = await agent.complete(lambda node: Locate(node, [*sources, *targets]))
    senders, receivers = ({n: found[n] for n in each if n in found} for each in (sources, targets))
    trips = await agent.complete(
        lambda node: Survey(node.endpoint, [*senders.values()], [*receivers.values()])
    )
    return RoundTrips(
        {
            source: {
                target: trip / MILLISECOND
                for target, trip in zip(receivers, trips[contact], strict=True)
                if trip is not None
            }
            for source, contact in senders.items()
            if contact in trips
        }
    )


@routes.add("GET", "/v1/settings", while_joining="answer")
async def settings(agent: Agent) -> FleetSettings:
    """The protocol settings that a fleet's hosts have in common. They hold no key or path."""
    own = agent.local.settings
    common = Settings(tree=own.tree, dht=own.dht, discovery=own.discovery, roster=own.roster)
    table = _as_written(common)
    for key in ("file", "neighbours", "lead"):
        table.get("tree", {}).pop(key, None)
    return FleetSettings(table, _parents(own.tree.file) if own.tree.file else {}, [*own.services])


def _as_written(value: object) -> Any:
    """Settings as they would stand in a file."""
    if isinstance(value, Struct):
        return {
            field.encode_name: _as_written(item)
            for field in structs.fields(value)
            if (item := getattr(value, field.name)) != field.default and item != {}
        }
    if isinstance(value, tuple):
        return list(map(_as_written, value))
    return format_duration(value) if isinstance(value, Duration) else value


def _parents(plan: Plan) -> dict[str, str | None]:
    names: dict[int | None, str] = {hash_id(name): name for name in plan.names}
    return {name: names.get(plan.parent(hash_id(name))) for name in plan.names}
