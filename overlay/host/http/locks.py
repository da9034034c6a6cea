"""The routes of `/v1` for locks. The caller renews its own lease, so the lock ends with it."""

from typing import Annotated

from msgspec import Struct

from overlay.consensus.lease import TTL_S
from overlay.handle import Lease
from overlay.host.agent import Agent
from overlay.host.http.records import seconds
from overlay.host.http.routing import Routes, about

routes = Routes()

Ttl = Annotated[float | str, about("How long the lease lasts: seconds, or text such as `1m`.")]
Token = Annotated[str, about("The `token` that came with the lease.")]


class Held(Struct):
    name: str
    held: Annotated[bool, about("Whether the lease still ran when this was asked.")]


@routes.add("POST", "/v1/locks/{name}")
async def acquire(
    agent: Agent,
    name: str,
    timeout: Annotated[float | str, about("How long to wait if it is held.")] = 0,
    ttl: Ttl = TTL_S,
) -> Lease:
    """Take a lock. It is a conflict if it is still held after `timeout`."""
    return await agent.handle.locks.acquire(name, seconds(timeout, "timeout"), seconds(ttl))


@routes.add("PUT", "/v1/locks/{name}")
async def renew(agent: Agent, name: str, token: Token, ttl: Ttl = TTL_S) -> Held:
    """Make a lease last `ttl` from when this was sent. It fails with `lock-lost` if it ended."""
    await agent.handle.locks.renew(name, token, seconds(ttl))
    return Held(name, True)


@routes.add("DELETE", "/v1/locks/{name}")
async def release(agent: Agent, name: str, token: Token) -> Held:
    """End a lease."""
    return Held(name, await agent.handle.locks.release(name, token))
