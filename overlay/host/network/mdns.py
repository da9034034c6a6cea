"""Finds seeds on the local network, and offers this node as one. Needs the `mdns` extra.

An announcement is only a hint. It holds an address and nothing of the key, and a node of another
fleet is as silent when it is greeted as any stranger.
"""

from collections.abc import Callable
from functools import partial

import trio
from cachetools import FIFOCache
from zeroconf import (
    BadTypeInNameException,
    InterfaceChoice,
    IPVersion,
    ServiceBrowser,
    ServiceInfo,
    ServiceListener,
    Zeroconf,
)

from overlay.core.contact import ADDRESS, BOOT, Address, Contact, pack_address, unpack_address
from overlay.core.errors import InputError
from overlay.host.network.addresses import is_wildcard, literal_ip, parse_host_port
from overlay.host.network.seeds import Seeds
from overlay.membership.joining import SEEDS_PER_SOURCE_MAX

SERVICE = "_overlay._udp.local."
ANSWER_TIMEOUT_MS = 1000


class _Sightings(ServiceListener):
    """The nodes seen most lately. Only zeroconf's browser thread calls it."""

    def __init__(self, own_name: str, publish: Callable[[list[Address]], object]) -> None:
        self._own_name = own_name
        self._publish = publish
        self._seen: FIFOCache[str, Address] = FIFOCache(SEEDS_PER_SOURCE_MAX)

    def add_service(self, zc: Zeroconf, type_: str, name: str) -> None:
        try:
            info = zc.get_service_info(type_, name, ANSWER_TIMEOUT_MS)
        except BadTypeInNameException:
            return
        if name != self._own_name and info and info.port and (hosts := info.parsed_addresses()):
            self._seen[name] = pack_address(hosts[0], info.port)
            self._publish(list(self._seen.values()))

    def update_service(self, zc: Zeroconf, type_: str, name: str) -> None:
        self.add_service(zc, type_, name)

    def remove_service(self, zc: Zeroconf, type_: str, name: str) -> None:
        if self._seen.pop(name, None):
            self._publish(list(self._seen.values()))


async def run_mdns(
    me: Contact, bind: str, seeds: Seeds, task_status: trio.TaskStatus[None]
) -> None:
    host, port = unpack_address(me[ADDRESS])
    label = f"overlay-{me[BOOT].hex()}"
    info = ServiceInfo(
        SERVICE, f"{label}.{SERVICE}", port, server=f"{label}.local.", parsed_addresses=[host]
    )
    token = trio.lowlevel.current_trio_token()

    def offer(addresses: list[Address]) -> None:
        token.run_sync_soon(seeds.offer, "mdns", addresses)

    zeroconf = await trio.to_thread.run_sync(_open, parse_host_port(bind).host, ":" in host)
    try:
        task_status.started()
        ServiceBrowser(zeroconf, SERVICE, _Sightings(info.name, offer))
        # The name is random, so there is no need to probe for a rival first.
        await trio.to_thread.run_sync(
            partial(zeroconf.register_service, info, cooperating_responders=True)
        )
        await trio.sleep_forever()
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(zeroconf.close)


def _open(bound_host: str, ipv6: bool) -> Zeroconf:
    """On the interface that the node is bound to, or on all."""
    one_interface = literal_ip(bound_host) and not is_wildcard(bound_host)
    try:
        return Zeroconf(
            interfaces=[bound_host] if one_interface else InterfaceChoice.All,
            ip_version=IPVersion.V6Only if ipv6 else IPVersion.V4Only,
        )
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot start mDNS: {error}; use --join instead") from None
