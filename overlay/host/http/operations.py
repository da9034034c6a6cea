"""The routes of an operator's day: commands, events and draining."""

from typing import Annotated

from msgspec import Struct

from overlay.execution.outcome import Executed
from overlay.host.agent import Agent
from overlay.host.http.routing import Routes, about

routes = Routes()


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
