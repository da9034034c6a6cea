"""The routes of `/v1` for keys and their namespaces."""

import re
from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Annotated, overload

from msgspec import Struct

from overlay.core.errors import InputError, NotFound
from overlay.core.runtime import SECOND
from overlay.core.wording import quote
from overlay.dht.records import ABSENT, Version
from overlay.files.duration import parse_duration
from overlay.files.snapshot import Line
from overlay.handle import keyspace
from overlay.handle.namespaces import Definition
from overlay.host.agent import Agent
from overlay.host.http.routing import LongLived, Routes, about

routes = Routes()

PAGE_KEYS, PAGE_KEYS_MAX = 1000, 10_000
SNAPSHOT_BODY_BYTES_MAX = 8 * 1024 * 1024
_VERSION = re.compile(r"([0-9]{1,19})-([0-9]{1,19})")

Key = Annotated[str, about("Any text of 1 to 1,024 characters, percent-encoded.")]
Space = Annotated[str, about("A namespace that exists. Default: the one with no name.")]
Lifetime = Annotated[float | str, about("Seconds, or text such as `5m`.")]
IfVersion = Annotated[str, about("Only if the key still has this `version`.")]
Replicas = Annotated[int, about("Copies of each key: at most, and by default, `dht.replicas`.")]


class Record(Struct):
    key: str
    value: Annotated[str | None, about("Bytes that are not UTF-8 appear as U+FFFD.")]
    base64: Annotated[str | None, about("The exact bytes, if they are not UTF-8.")] = None
    ttl_s: Annotated[float | None, about("The time that it has left.")] = None
    version: Annotated[str | None, about("For `if_version`.")] = None
    complete: Annotated[bool, about("False if less than a majority of replicas answered.")] = True


class Keys(Struct):
    keys: list[str]
    complete: bool
    after: Annotated[str | None, about("Where the next page begins; null after the last.")]


class Restored(Struct):
    keys: int


class Definitions(Struct):
    namespaces: list[Definition]
    complete: bool


@routes.add("GET", "/v1/records")
async def list_records(
    agent: Agent,
    prefix: str = "",
    after: Annotated[str, about("The `after` of the page before.")] = "",
    limit: Annotated[int, about("Keys in this page.", ge=1, le=PAGE_KEYS_MAX)] = PAGE_KEYS,
    namespace: Space | None = None,
) -> Keys:
    """In order, a page of the keys that have a value and begin with `prefix`."""
    keys = await (await open_space(agent, namespace)).list(prefix, after, limit + 1)
    return Keys(keys[:limit], keys.complete, keys[limit - 1] if len(keys) > limit else None)


@routes.add("GET", "/v1/records/{key}")
async def get(agent: Agent, key: Key, namespace: Space | None = None) -> Record:
    """A key's value."""
    record = await (await open_space(agent, namespace)).record(key)
    if record is None:
        raise NotFound(f"the key {quote(key)} has no value")
    return _found(record)


@routes.add("PUT", "/v1/records/{key}")
async def put(
    agent: Agent,
    key: Key,
    value: str | None = None,
    base64: bytes | None = None,
    ttl: Lifetime | None = None,
    namespace: Space | None = None,
    if_version: IfVersion | None = None,
    if_absent: Annotated[bool, about("Only if the key has no value.")] = False,
) -> Record:
    """Store up to 64 KiB, given as either `value` or `base64`."""
    data = base64 if value is None else value.encode()
    if data is None or None not in (value, base64):
        raise InputError("give either `value` or `base64`")
    if if_absent and if_version is not None:
        raise InputError("a put is either if absent or if a version, not both")
    ttl_s, expect = seconds(ttl), ABSENT if if_absent else _parse_version(if_version)
    space = await open_space(agent, namespace)
    written = await space.put(key, data.decode(errors="surrogateescape"), ttl_s, expect=expect)
    return _record(key, data, ttl_s or await space.lifetime_s(), written, written.complete)


@routes.add("DELETE", "/v1/records/{key}")
async def delete(
    agent: Agent, key: Key, namespace: Space | None = None, if_version: IfVersion | None = None
) -> Record:
    """Remove a key's value, if it has one."""
    expect = _parse_version(if_version)
    written = await (await open_space(agent, namespace)).delete(key, expect=expect)
    return _record(key, None, None, written, written.complete)


@routes.add("GET", "/v1/snapshot")
async def save_snapshot(agent: Agent) -> AsyncIterator[Line]:
    """Every key of the fleet. The lines of the answer, as they come, are a snapshot's file."""
    return agent.handle.snapshots.lines()


@routes.add("POST", "/v1/snapshot", body_bytes_max=SNAPSHOT_BODY_BYTES_MAX)
async def restore_snapshot(agent: Agent, base64: bytes) -> Restored:
    """Put the records of a snapshot's file over what is there. A damaged one changes nothing."""
    return Restored(await agent.handle.snapshots.restore(base64))


@routes.add("GET", "/v1/changes/{key}")
async def watch_key(
    agent: Agent, key: Key, namespace: Space | None = None
) -> AsyncIterator[Record]:
    """A key's value now, and again whenever it changes: one JSON document a line."""
    changes = (await open_space(agent, namespace)).watch_key(key)
    return LongLived(changes, lambda record: _found(record) if record else Record(key, None))


@routes.add("GET", "/v1/namespaces")
async def list_namespaces(agent: Agent) -> Definitions:
    """Every namespace but the default one."""
    listing = await agent.handle.namespaces.list()
    return Definitions(list(listing), listing.complete)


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


async def open_space(agent: Agent, namespace: str | None) -> keyspace.KeySpace:
    return agent.handle if namespace is None else await agent.handle.namespaces.open(namespace)


@overload
def seconds(duration: float | str, name: str = "ttl") -> float: ...
@overload
def seconds(duration: None, name: str = "ttl") -> None: ...
def seconds(duration: float | str | None, name: str = "ttl") -> float | None:
    try:
        return None if duration is None else parse_duration(duration) / SECOND
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _parse_version(text: str | None) -> Version | None:
    if text is None:
        return None
    if not (match := _VERSION.fullmatch(text)):
        raise InputError(f"{quote(text)} is not a version; copy one from `overlay get --json`")
    return Version(int(match[1]), int(match[2]))


def _found(record: keyspace.Record) -> Record:
    return _record(record.key, record.data, record.ttl_s, record.version, record.complete)


def _record(
    key: str, data: bytes | None, ttl_s: float | None, version: Version, complete: bool
) -> Record:
    record = Record(key, None, None, ttl_s, None, complete)
    if version.counter:  # values in a `kademlia` network have none
        record.version = f"{version.counter}-{version.writer}"
    if data is not None:
        record.value = data.decode(errors="replace")
        if record.value.encode() != data:
            record.base64 = b64encode(data).decode()
    return record
