"""A lock has one holder, whose work stops before another's can begin."""

import pytest
import trio

from overlay.dht.messages import Changed
from overlay.dht.watch import SUBSCRIPTIONS
from overlay.handle import InputError, LockHeld, LockLost, NoQuorum
from tests.support.fleets import with_handles


async def test_rivals_take_turns_under_rising_fences(mock_clock):
    inside, fences = [], []

    async def work(node):
        for _ in range(2):
            async with node.lock("printer") as lease:
                inside.append(node)
                fences.append(lease.fence)
                await trio.sleep(0.3)
                assert inside == [node]
                inside.clear()

    async with with_handles() as (_, _, nodes):
        began = trio.current_time()
        async with trio.open_nursery() as nursery:
            for node in nodes:
                nursery.start_soon(work, node)
        assert trio.current_time() - began < 12 * 2
    assert fences == sorted(set(fences))
    assert len(fences) == 12


async def test_a_release_is_announced_no_more_often_for_earlier_waits(mock_clock):
    async with with_handles(3) as (_, hosts, (holder, rival, _)):
        lease = await holder.locks.acquire("printer")
        for _ in range(10):
            with pytest.raises(LockHeld):
                await rival.locks.acquire("printer", timeout=1)
        await holder.locks.release("printer", lease.token)
        await trio.sleep(1)
        assert 0 < hosts[1].node.endpoint.received_by_kind[Changed] <= SUBSCRIPTIONS


async def test_a_lock_is_renewed_for_as_long_as_it_is_held(mock_clock):
    async with with_handles(3) as (_, _, (holder, rival, _)):
        with pytest.raises(ZeroDivisionError):
            async with holder.lock("printer", ttl=3):
                began = trio.current_time()
                with pytest.raises(LockHeld, match="'printer' is held on node-0"):
                    await rival.locks.acquire("printer", timeout=20)
                assert 20 <= trio.current_time() - began < 21
                raise ZeroDivisionError
        lease = await rival.locks.acquire("printer", timeout=0)
        assert not await holder.locks.release("printer", "not the token")
        assert await rival.locks.release("printer", lease.token)
        with pytest.raises(LockLost):
            await rival.locks.renew("printer", lease.token)
        for wrong in ({"ttl": 1}, {"ttl": "15"}, {"timeout": -1}, {"timeout": float("nan")}):
            with pytest.raises(InputError):
                await rival.locks.acquire("printer", **wrong)


@pytest.mark.parametrize("fault", ["partition", "kill", "pause"])
async def test_a_holder_that_loses_the_fleet_stops_before_the_next_begins(mock_clock, fault):
    story = []

    async def hold(fleet, host, node, task_status):
        with pytest.raises(LockLost):
            async with node.lock("printer") as lease:
                task_status.started(lease)
                getattr(fleet, fault)(host)
                try:
                    await trio.sleep_forever()
                finally:
                    story.append("stopped")

    async with with_handles(3) as (fleet, hosts, nodes), trio.open_nursery() as nursery:
        first = await nursery.start(hold, fleet, hosts[0], nodes[0])
        async with nodes[1].lock("printer", timeout=20) as second:
            story.append("taken")
        assert second.fence > first.fence
        if fault == "partition":
            with pytest.raises(NoQuorum):
                await nodes[0].locks.acquire("printer")
    assert story == ["stopped", "taken"]
