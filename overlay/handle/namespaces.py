"""The fleet's register of namespaces: one sub-key each, written once by a conditional put.

The register says which DHT holds a namespace, and never where that is. A foreign namespace is in
reach only where the register and the host's own settings agree on it. So no member can turn a
host's traffic to another network, and no host can take a native namespace's data there.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Literal

import msgspec
import trio

from overlay.core.errors import Conflict, InputError, OverlayError, Unreachable
from overlay.core.runtime import SECOND
from overlay.core.wording import quote
from overlay.dht import records
from overlay.dht.records import ABSENT, Version, Written
from overlay.directory.backend import Listing
from overlay.handle.driver import Driver
from overlay.handle.keyspace import KeySpace, Namespace, Record, to_microseconds

NAME_CHARACTERS_MAX = 128
DEFINE_TRIES = 5
"""A rival's definition can make ours fail a moment before a get shows it."""
REMEMBERED_MAX = 4096
REMEMBER_S = 60
"""A definition changes only if two fleets that were founded apart each made one."""
_REGISTER = records.Namespace(".namespaces")
_KEY = "v1"
"""It names the format of the definitions under it."""


class Definition(msgspec.Struct, frozen=True):
    name: str
    backend: Literal["native", "kademlia"]
    replicas: int | None = None
    ttl_s: float | None = None
    """The lifetime of a value that is put without one."""


class Namespaces:
    """`foreign` holds the namespaces that this host's settings place in `kademlia` networks."""

    def __init__(self, driver: Driver, foreign: Mapping[str, KeySpace]) -> None:
        self._driver = driver
        self._foreign = foreign
        self._register = Namespace(driver, _REGISTER)
        self._remembered: dict[str, tuple[Definition, float]] = {}

    async def create(
        self, name: str, *, replicas: int | None = None, ttl: float | None = None
    ) -> KeySpace:
        """Make a namespace, or raise Conflict if it exists."""
        return self._reach(await self.define(name, replicas, ttl, exist_ok=False))

    async def join(
        self, name: str, *, replicas: int | None = None, ttl: float | None = None
    ) -> KeySpace:
        """A namespace, made if need be. Conflict if it has another `replicas` or `ttl`."""
        return self._reach(await self.define(name, replicas, ttl, exist_ok=True))

    async def open(self, name: str) -> KeySpace:
        """A namespace that exists."""
        if name in self._foreign:
            return await self.join(name)
        check_name(name)
        if (definition := await self._look_up(name)) is None:
            raise InputError(
                f"no namespace is called {quote(name)}; see `overlay namespace list`, "
                "or make it with `overlay namespace create`"
            )
        return self._reach(definition)

    async def list(self) -> Listing[Definition]:
        """Every namespace but the default one, in order of name."""
        stored = self._register.sub_keys(_KEY)
        return Listing([_decode(record) async for record in stored], stored.complete)

    async def define(
        self, name: str, replicas: int | None, ttl: float | None, *, exist_ok: bool
    ) -> Definition:
        """Create or join, and give the definition that holds."""
        wanted = await self._draft(name, replicas, ttl)
        for _ in range(DEFINE_TRIES):
            if found := await self._look_up(name):
                break
            with suppress(Conflict):
                await self._register.put(_KEY, msgspec.json.encode(wanted), sub=name, expect=ABSENT)
                return wanted
        if found is None or not exist_ok:
            raise Conflict(f"the namespace {quote(name)} exists already; join it instead")
        self._check_backend(found)
        if (replicas and found.replicas != replicas) or (ttl and found.ttl_s != wanted.ttl_s):
            lifetime = f"a lifetime of {found.ttl_s:g} s" if found.ttl_s else "no lifetime"
            raise Conflict(
                f"the namespace {quote(name)} has {found.replicas} replicas and {lifetime}; "
                "join it without giving others"
            )
        return found

    async def _draft(self, name: str, replicas: int | None, ttl: float | None) -> Definition:
        check_name(name)
        if name in self._foreign:
            if replicas is not None or ttl is not None:
                raise InputError(
                    f"{quote(name)} lives in a kademlia network, which has its own replication "
                    "and no lifetimes; leave both out"
                )
            return Definition(name, "kademlia")
        if replicas is not None and type(replicas) is not int:
            raise InputError(f"replicas is a whole number, not {quote(replicas)}")
        dht = (await self._driver.node()).dht
        native = dht.resolve(records.Namespace(name, replicas, to_microseconds(ttl)))
        return Definition(name, "native", native.replicas, native.ttl and native.ttl / SECOND)

    async def _look_up(self, name: str) -> Definition | None:
        remembered = self._remembered
        if name in remembered and trio.current_time() < remembered[name][1]:
            return remembered[name][0]
        try:
            record = await self._register.record(_KEY, sub=name)
        except Unreachable:
            if name not in remembered:
                raise
            return remembered[name][0]  # so that plain calls work on every side of a partition
        if record is None:
            return None
        if len(remembered) >= REMEMBERED_MAX:
            remembered.clear()
        remembered[name] = _decode(record), trio.current_time() + REMEMBER_S
        return remembered[name][0]

    def _reach(self, definition: Definition) -> KeySpace:
        self._check_backend(definition)
        name = definition.name
        if name in self._foreign:
            return self._foreign[name]
        ttl = to_microseconds(definition.ttl_s)
        return Namespace(self._driver, records.Namespace(name, definition.replicas, ttl))

    def _check_backend(self, definition: Definition) -> None:
        name = definition.name
        if definition.backend == "native" and name in self._foreign:
            raise Conflict(
                f"the fleet keeps the namespace {quote(name)} in its own DHT, so this host will "
                "not send it unsealed; give the `kademlia` table in its settings another name"
            )
        if definition.backend == "kademlia" and name not in self._foreign:
            raise InputError(
                f"the namespace {quote(name)} lives in a kademlia network, which is unsealed; to "
                "use it from this host, add a `kademlia` table of that name to its settings"
            )


class Deferred(KeySpace):
    """A namespace that is found anew for each call."""

    def __init__(self, find: Callable[[], Awaitable[KeySpace]]) -> None:
        self._find = find

    async def put(
        self,
        key: str,
        value: str | bytes,
        ttl: float | None = None,
        *,
        sub: str = "",
        expect: Version | None = None,
    ) -> Written:
        return await (await self._find()).put(key, value, ttl, sub=sub, expect=expect)

    async def record(self, key: str, *, sub: str = "") -> Record | None:
        return await (await self._find()).record(key, sub=sub)

    async def delete(self, key: str, *, sub: str = "", expect: Version | None = None) -> Written:
        return await (await self._find()).delete(key, sub=sub, expect=expect)

    async def page(self, key: str, after: str) -> records.Page:
        return await (await self._find()).page(key, after)

    async def list(
        self, prefix: str = "", after: str = "", limit: int | None = None
    ) -> Listing[str]:
        return await (await self._find()).list(prefix, after, limit)

    def watch_key(self, key: str, *, sub: str = "") -> AsyncIterator[Record | None]:
        return _DeferredChanges(self._find, key, sub)

    async def lifetime_s(self) -> float | None:
        return await (await self._find()).lifetime_s()

    async def require_versions(self) -> None:
        await (await self._find()).require_versions()


class _DeferredChanges(AsyncIterator[Record | None]):
    """Not a generator, which a cancelled read would end."""

    def __init__(self, find: Callable[[], Awaitable[KeySpace]], key: str, sub: str) -> None:
        self._find, self._key, self._sub = find, key, sub
        self._changes: AsyncIterator[Record | None] | None = None

    async def __anext__(self) -> Record | None:
        if self._changes is None:
            self._changes = (await self._find()).watch_key(self._key, sub=self._sub)
        return await anext(self._changes)


def check_name(name: str) -> None:
    if name.startswith("."):
        raise InputError(
            f"{quote(name)}: names that begin with a dot are the node's own; choose another"
        )
    if not (name.isprintable() and 0 < len(name) <= NAME_CHARACTERS_MAX):
        raise InputError(
            f"{quote(name)} cannot name a namespace; "
            f"write 1 to {NAME_CHARACTERS_MAX} printable characters"
        )


def _decode(record: Record) -> Definition:
    try:
        definition = msgspec.json.decode(record.data, type=Definition)
    except msgspec.DecodeError as error:
        raise OverlayError(
            f"cannot read the definition of {quote(record.sub)}: {error}; upgrade this node"
        ) from None
    return msgspec.structs.replace(definition, name=record.sub)
