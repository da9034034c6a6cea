"""One member of a `kademlia` network. All of it runs on one asyncio loop.

This is the only module that imports the package. It adds what the package leaves to its callers:
silence is an error and not a missing key, lost contacts are sought again, and the store is bounded.
"""

import asyncio
import logging
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias, cast

from kademlia.network import Server, check_dht_value_type
from kademlia.storage import ForgetfulStorage
from kademlia.utils import digest

from overlay.core.errors import OverlayError, Unreachable
from overlay.host.network.addresses import HostPort

Plain: TypeAlias = str | bytes | int | float | bool

STORED_MAX = 8192
STORED_LENGTH_MAX = 8192

for _name in ("kademlia", "rpcudp"):  # they log every value, and every lost datagram as an error
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class BoundedStorage(ForgetfulStorage):  # type: ignore[misc]
    """Anybody may store here. When it is full, the oldest value goes."""

    def __setitem__(self, key: object, value: object) -> None:
        too_long = isinstance(value, str | bytes) and len(value) > STORED_LENGTH_MAX
        if check_dht_value_type(value) and not too_long:
            super().__setitem__(key, value)
            if len(self.data) > STORED_MAX:
                self.data.popitem(last=False)


class Peer:
    def __init__(self, bind: HostPort, seeds: Sequence[HostPort]) -> None:
        self._bind = bind
        self._seeds = seeds
        self._server = Server(storage=BoundedStorage())

    async def listen(self) -> None:
        await self._server.listen(self._bind.port, self._bind.host or "0.0.0.0")

    def stop(self) -> None:
        self._server.stop()

    async def join(self) -> None:
        """Ask the seeds, unless we have contacts."""
        if self._server.bootstrappable_neighbors():
            return
        loop, addresses = asyncio.get_running_loop(), []
        family = self._server.transport.get_extra_info("socket").family
        for seed in self._seeds:
            with suppress(OSError):
                found = await loop.getaddrinfo(*seed, family=family, type=socket.SOCK_DGRAM)
                addresses += [each[4][:2] for each in found]
        await self._server.bootstrap(addresses)
        if not self._server.bootstrappable_neighbors():
            raise self._silence()

    async def get(self, key: str) -> Plain | None:
        await self.join()
        value = await self._server.get(key)
        if value is None and not self._server.bootstrappable_neighbors():
            raise self._silence()
        if value is not None and not check_dht_value_type(value):
            raise OverlayError("the kademlia network holds something other than a value there")
        return cast(Plain | None, value)

    async def set(self, key: str, value: Plain) -> None:
        await self.join()
        try:
            stored = await self._server.set(key, value)
        except ValueError:  # the package's way of saying that its lookup reached nobody
            stored = False
        if not stored:
            raise self._silence()
        if self._server.storage.get(digest(key)) is not None:
            self._server.storage[digest(key)] = value  # a get would prefer our older copy

    def _silence(self) -> Unreachable:
        seeds = ", ".join(map(str, self._seeds))
        return Unreachable(f"the kademlia network at {seeds} does not answer; check its servers")
