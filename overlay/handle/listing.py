"""Lists keys by asking every host, and keeping the newest that any of them says of each."""

from contextlib import suppress

from msgspec import structs

from overlay.concurrency import for_each
from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.errors import Unreachable
from overlay.dht.records import Version
from overlay.dht.scan import FullName, Scan, Scanning
from overlay.handle.driver import Driver
from overlay.membership.nearest import Nearest

LOOKUP_WIDTH = 20
CALLS_AT_ONCE = 16


async def list_names(
    driver: Driver, scan: Scan, limit: int | None = None
) -> tuple[list[FullName], bool]:
    """The first names that have values, in order; and whether none can be missing among them."""
    (await driver.node()).membership.require_routing("the key-value store")
    hosts = await _find_hosts(driver)
    newest: dict[FullName, tuple[Version, bool]] = {}
    reached = dict.fromkeys(hosts, scan.after)
    """For each host that has more to tell, the last name that it has told."""
    doubts: list[Contact] = []

    async def ask(host: Contact) -> None:
        question = structs.replace(scan, after=reached.pop(host))
        with suppress(Unreachable):
            page = await driver.complete(lambda node: Scanning(node.endpoint, host, question))
            for name, version, deleted in page.listed:
                newest[name] = max(newest.get(name, (version, deleted)), (version, deleted))
            if page.more and page.listed:
                reached[host] = page.listed[-1].name
            if page.sure:
                return
        doubts.append(host)

    while True:
        await for_each(list(reached), ask, CALLS_AT_ONCE)
        if reached and limit is None:
            continue
        horizon = min(reached.values(), default=None)  # beyond it, a newer version may be untold
        live = (name for name, (_, deleted) in newest.items() if not deleted)
        names = sorted(name for name in live if horizon is None or name <= horizon)
        if not reached or (limit is not None and len(names) >= limit):
            return names[:limit], not (doubts or (await driver.node()).cut_off)


async def _find_hosts(driver: Driver) -> list[Contact]:
    """Covers the id space with lookups. Each finds all the hosts of some zone around its target."""
    hosts: list[Contact] = []
    zones = [(0, ID_BITS)]
    """Each is the ids that differ from its first in only so many last bits."""

    async def cover(zone: tuple[int, int]) -> None:
        first, bits = zone
        nearest = await driver.complete(
            lambda node: Nearest(node.membership, first, LOOKUP_WIDTH, patient=True)
        )
        covered = bits
        if len(nearest) == LOOKUP_WIDTH:
            covered = min(bits, (id_of(nearest[-1]) ^ first).bit_length() - 1)
        hosts.extend(host for host in nearest if not (id_of(host) ^ first) >> covered)
        zones.extend((first | 1 << bit, bit) for bit in range(covered, bits))

    while zones:
        wave, zones = zones, []
        await for_each(wave, cover, CALLS_AT_ONCE)
    return hosts
