"""A namespace in a `kademlia` network: plain puts and gets, and a refusal of everything else.

Keys and values go as they are, with no prefix or envelope, so the network's other users share them.
"""

import json
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, NoReturn, TypeVar

import trio

from overlay.core.errors import InputError, OverlayError, Unreachable
from overlay.core.wording import quote
from overlay.dht.records import Page, Version, Written, check_key
from overlay.directory.backend import Listing, Unsupported
from overlay.handle.keyspace import KeySpace, Record, to_bytes
from overlay.handle.namespaces import Namespaces
from overlay.host.kademlia.loop import LoopThread
from overlay.host.kademlia.peer import Peer
from overlay.host.kademlia.settings import KademliaSettings

VALUE_BYTES_MAX = 8137
"""What is left of the package's 8 KiB for a request."""
TIMEOUT_S = 30
"""The package waits 5 s for each round of dead contacts."""
UNVERSIONED = Version(0, 1)

T = TypeVar("T")

log = logging.getLogger(__name__)


class KademliaSpace(KeySpace):
    def __init__(self, name: str, settings: KademliaSettings, loop: LoopThread) -> None:
        self._name = name
        self._host_port = settings.host_port
        self._loop = loop
        self._peer = Peer(settings.host_port, settings.seeds)

    async def listen(self) -> None:
        try:
            await self._loop.call(self._peer.listen)
        except OSError as error:
            raise InputError(
                f"kademlia.{self._name}.bind: cannot listen on UDP {self._host_port}: "
                f"{error.strerror}; choose another address"
            ) from None
        log.info("the namespace %s is unsealed, on UDP %s", quote(self._name), self._host_port)

    def stop(self) -> None:
        self._loop.call_soon(self._peer.stop)

    async def join(self, namespaces: Namespaces) -> None:
        """Enter the fleet's register, then the network. If that fails, each call tries again."""
        try:
            await namespaces.join(self._name)
            await self._call(self._peer.join)
        except OverlayError as error:
            log.warning("kademlia.%s: %s", self._name, error)

    async def put(
        self,
        key: str,
        value: str | bytes,
        ttl: float | None = None,
        *,
        sub: str = "",
        expect: Version | None = None,
    ) -> Written:
        if expect is not None:
            self._refuse("conditional puts")
        if ttl is not None:
            self._refuse("lifetimes")
        self._check_key(key, sub)
        plain: str | bytes = to_bytes(value)
        if not isinstance(plain, bytes):
            raise InputError(f"a value must be text or bytes, not {type(value).__name__}")
        if len(plain) > VALUE_BYTES_MAX:
            self._refuse(f"values of over {VALUE_BYTES_MAX:,} bytes, and this has {len(plain):,}")
        if isinstance(value, str):
            with suppress(UnicodeDecodeError):
                plain = plain.decode()
        await self._call(self._peer.set, key, plain)
        return Written(UNVERSIONED, complete=True)

    async def record(self, key: str, *, sub: str = "") -> Record | None:
        self._check_key(key, sub)
        value = await self._call(self._peer.get, key)
        if value is None:
            return None
        data = to_bytes(value if isinstance(value, str | bytes) else json.dumps(value))
        return Record(key, "", data, UNVERSIONED, None)

    async def delete(self, key: str, *, sub: str = "", expect: Version | None = None) -> Written:
        self._refuse("deletes")

    async def page(self, key: str, after: str) -> Page:
        self._refuse("sub-keys")

    async def list(
        self, prefix: str = "", after: str = "", limit: int | None = None
    ) -> Listing[str]:
        self._refuse("list of its keys")

    def watch_key(self, key: str, *, sub: str = "") -> AsyncIterator[Record | None]:
        self._refuse("versions for a watch to follow")

    async def require_versions(self) -> None:
        self._refuse("conditional puts, and so no job directory")

    def _check_key(self, key: str, sub: str) -> None:
        if sub:
            self._refuse("sub-keys")
        check_key(key)

    def _refuse(self, what: str) -> NoReturn:
        raise Unsupported(
            f"the namespace {quote(self._name)} lives in a kademlia network, which has no {what}; "
            "use a native namespace for this"
        )

    async def _call(self, function: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
        with trio.move_on_after(TIMEOUT_S):
            return await self._loop.call(function, *arguments)
        raise Unreachable(f"the kademlia network gave no answer within {TIMEOUT_S} s")


async def run_spaces(
    networks: Mapping[str, KademliaSettings],
    spaces: dict[str, KeySpace],
    namespaces: Namespaces,
    fleet_joined: trio.Event,
    task_status: trio.TaskStatus[None],
) -> None:
    """Fill `spaces`, and serve them until cancelled."""
    async with LoopThread.running() as loop, AsyncExitStack() as peers:
        ours = {name: KademliaSpace(name, network, loop) for name, network in networks.items()}
        for space in ours.values():
            await space.listen()
            peers.callback(space.stop)
        spaces |= ours
        task_status.started()
        await fleet_joined.wait()
        async with trio.open_nursery() as nursery:
            for space in ours.values():
                nursery.start_soon(space.join, namespaces)
        await trio.sleep_forever()
