"""The routes of an operator's day: commands and events."""

from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Struct

from overlay.events.event import Event, Events
from overlay.execution.outcome import Executed
from overlay.host.agent import Agent
from overlay.host.http.records import seconds
from overlay.host.http.routing import LongLived, Routes, about

routes = Routes()


Since = Annotated[str, about("How long ago, in seconds or as in `12h`.")]


class Stamp(Struct):
    clock: int


@routes.add("GET", "/v1/clock")
async def clock(agent: Agent) -> Stamp:
    """A fresh reading of the fleet's clock, with which to sign an order."""
    return Stamp(agent.local.endpoint.clock.tick())


@routes.add("POST", "/v1/exec")
async def execute(
    agent: Agent, signed: Annotated[bytes, about("From `overlay.execution.order.sign`.")]
) -> Executed:
    """Run a signed command on the hosts that match, and gather what each says."""
    return await agent.handle.submit(signed)


@routes.add("GET", "/v1/events")
async def list_events(agent: Agent, since: Since | None = None) -> Events:
    """What has happened in the fleet, the oldest first."""
    return await agent.handle.events.list(seconds(since, "since"))


@routes.add("GET", "/v1/event-changes")
async def follow_events(agent: Agent, since: Since = "0") -> AsyncIterator[Events]:
    """That list, and then each batch of new events: one JSON document a line."""
    return LongLived(agent.handle.events.follow(seconds(since, "since")), lambda batch: batch)


@routes.add("POST", "/v1/events")
async def send_event(agent: Agent, name: str, payload: str = "") -> Event:
    """Add an event of the kind `user`."""
    return await agent.handle.events.send(name, payload)
