"""Emulated fleets that have had time to settle."""

from contextlib import asynccontextmanager

import trio

from emulator.fleet import Fleet
from emulator.network import Network
from emulator.pump import pumping
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings


def settled(count, seed=1, attributes=lambda _: {}, *, loss=0.0, over_s=3, **tree):
    fleet = Fleet(seed, Settings(TreeSettings(**tree)), Network(seed, loss=loss))
    fleet.join(count, over_s, attributes)
    fleet.run_for(15)
    return fleet


@asynccontextmanager
async def with_handles(
    count=6, seed=3, *, over_s=1, wait_s=10, attributes=lambda _: {}, **settings
):
    """A fleet that runs on trio's clock, its hosts, and a handle on each."""
    fleet = Fleet(seed, Settings(**settings))
    hosts = fleet.join(count, over_s, attributes)
    async with pumping(fleet) as pump:
        await trio.sleep(wait_s)
        yield fleet, hosts, [pump.handle(host) for host in hosts]


def in_racks(number):
    return {"x": number, "rack": "abc"[number % 3]}
