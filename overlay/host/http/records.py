"""The routes of `/v1` for keys and their namespaces."""

from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from msgspec import Struct

from overlay.core.errors import InputError, NotFound
from overlay.core.runtime import SECOND
from overlay.core.wording import quote
from overlay.files.duration import parse_duration
from overlay.handle import keyspace
from overlay.handle.namespaces import Definition
from overlay.host.agent import Agent
from overlay.host.http.routing import LongLived, Routes, about

routes = Routes()

Key = Annotated[str, about("Any text of 1 to 1,024 characters, percent-encoded.")]
Space = Annotated[str, about("A namespace that exists. Default: the one with no name.")]
Lifetime = Annotated[float | str, about("Seconds, or text such as `5m`.")]
Replicas = Annotated[int, about("Copies of each key: at most, and by default, `dht.replicas`.")]


class Record(Struct):
    key: str
    value: Annotated[str | None, about("Bytes that are not UTF-8 appear as U+FFFD.")]
    base64: Annotated[str | None, about("The exact bytes, if they are not UTF-8.")] = None
    ttl_s: Annotated[float | None, about("The time that it has left.")] = None


class Definitions(Struct):
    namespaces: list[Definition]


@routes.add("GET", "/v1/records/{key}")
async def get(agent: Agent, key: Key, namespace: Space | None = None) -> Record:
    """A key's value."""
    record = await (await open_space(agent, namespace)).record(key)
    if record is None:
        raise NotFound(f"the key {quote(key)} has no value")
    return _record(key, record.data, record.ttl_s)


@routes.add("PUT", "/v1/records/{key}")
async def put(
    agent: Agent,
    key: Key,
    value: str | None = None,
    base64: bytes | None = None,
    ttl: Lifetime | None = None,
    namespace: Space | None = None,
) -> Record:
    """Store up to 64 KiB, given as either `value` or `base64`."""
    data = base64 if value is None else value.encode()
    if data is None or None not in (value, base64):
        raise InputError("give either `value` or `base64`")
    ttl_s = seconds(ttl)
    space = await open_space(agent, namespace)
    await space.put(key, data.decode(errors="surrogateescape"), ttl_s)
    return _record(key, data, ttl_s or await space.lifetime_s())


@routes.add("DELETE", "/v1/records/{key}")
async def delete(agent: Agent, key: Key, namespace: Space | None = None) -> Record:
    """Remove a key's value, if it has one."""
    await (await open_space(agent, namespace)).delete(key)
    return Record(key, None)


@routes.add("GET", "/v1/changes/{key}")
async def watch_key(
    agent: Agent, key: Key, namespace: Space | None = None
) -> AsyncIterator[Record]:
    """A key's value now, and again whenever it changes: one JSON document a line."""
    return _Changes(key, (await open_space(agent, namespace)).watch_key(key))


@routes.add("GET", "/v1/namespaces")
async def list_namespaces(agent: Agent) -> Definitions:
    """Every namespace but the default one."""
    return Definitions(await agent.handle.namespaces.list())


@routes.add("POST", "/v1/namespaces/{name}")
async def create_namespace(
    agent: Agent, name: str, replicas: Replicas | None = None, ttl: Lifetime | None = None
) -> Definition:
    """Make a namespace. It is a conflict if it exists."""
    return await agent.handle.namespaces.define(name, replicas, seconds(ttl), exist_ok=False)


@routes.add("PUT", "/v1/namespaces/{name}")
async def join_namespace(
    agent: Agent, name: str, replicas: Replicas | None = None, ttl: Lifetime | None = None
) -> Definition:
    """Make a namespace unless it exists. It is a conflict if it has another `replicas` or `ttl`."""
    return await agent.handle.namespaces.define(name, replicas, seconds(ttl), exist_ok=True)


class _Changes(LongLived[Record]):
    def __init__(self, key: str, changes: AsyncIterator[keyspace.Record | None]) -> None:
        self._key = key
        self._changes = changes

    async def __anext__(self) -> Record:
        record = await anext(self._changes)
        return _record(self._key, record.data, record.ttl_s) if record else Record(self._key, None)


async def open_space(agent: Agent, namespace: str | None) -> keyspace.KeySpace:
    return agent.handle if namespace is None else await agent.handle.namespaces.open(namespace)


def seconds(ttl: float | str | None) -> float | None:
    try:
        return None if ttl is None else parse_duration(ttl) / SECOND
    except ValueError as error:
        raise InputError(f"ttl: {error}") from None


def _record(key: str, data: bytes, ttl_s: float | None) -> Record:
    with suppress(UnicodeDecodeError):
        return Record(key, data.decode(), None, ttl_s)
    return Record(key, data.decode(errors="replace"), b64encode(data).decode(), ttl_s)
