"""Trio programs on emulated nodes, in virtual time."""

import gc
from functools import partial

import pytest
import trio

from emulator.fleet import Fleet
from emulator.pump import pumping
from overlay.core.contact import hash_id
from overlay.core.operation import Operation
from overlay.dht.records import make_slot
from overlay.handle import ABSENT, Conflict, InputError, Unreachable
from overlay.membership.lookup import Lookup
from tests.support.fleets import with_handles

settled = partial(with_handles, seed=7, over_s=2, wait_s=12, attributes=lambda n: {"cores": n})


async def test_trio_and_the_fleet_keep_one_time(mock_clock):
    async with settled(3) as (fleet, _, nodes):
        assert fleet.now_s == trio.current_time() == 12
        await nodes[0].put("key", "value")
        assert 12 < fleet.now_s < 13
        assert trio.current_time() == pytest.approx(fleet.now_s, abs=1e-6)
        began = fleet.now_s
        with trio.move_on_after(60):
            await trio.sleep_forever()
        assert fleet.now_s == pytest.approx(began + 60, abs=1e-6)
        fleet.run_for(5)
        await trio.sleep(10)
        assert trio.current_time() == pytest.approx(fleet.now_s, abs=1e-6)


async def test_a_call_returns_at_the_moment_when_its_operation_ends(mock_clock):
    async with settled(10) as (fleet, _, nodes):
        await nodes[0].put("key", "value")
    twin = Fleet(seed=7)
    hosts = twin.join(10, over_s=2, attributes=lambda number: {"cores": number})
    twin.run_for(12)
    twin.wait(hosts[0].node.dht.put("key", b"value"))
    assert (fleet.now_s, fleet.engine.digest) == (twin.now_s, twin.engine.digest)


def test_a_real_clock_is_refused():
    async def main():
        async with pumping(Fleet()):
            pass

    with pytest.raises(InputError, match="MockClock"):
        trio.run(main)


async def test_records_are_seen_from_any_node(mock_clock):
    async with settled(30) as (_, _, nodes):
        version = await nodes[0].put("motd", "héllo", ttl=30)
        record = await nodes[1].record("motd")
        assert (record.value, record.version) == ("héllo", version)
        assert 28 < record.ttl_s <= 30
        await nodes[2].put("blob", b"\xff\x00")
        await nodes[2].put("copy", await nodes[3].get("blob"))
        assert (await nodes[4].record("copy")).data == b"\xff\x00"
        await nodes[5].delete("blob")
        await trio.sleep(30)
        assert [await nodes[6].get(key) for key in ("motd", "blob", "never")] == [None] * 3


async def test_sub_keys_come_in_pages_and_namespaces_stay_apart(mock_clock):
    async with settled(6) as (_, _, nodes):
        jobs = nodes[0].namespace("jobs", replicas=3)
        for sub in "cadb":
            await jobs.put("job", sub * 20_000, sub=sub)
        await jobs.delete("job", sub="d")
        listed = nodes[1].namespace("jobs", replicas=3).sub_keys("job")
        assert [(each.sub, each.value) async for each in listed] == [(s, s * 20_000) for s in "abc"]
        assert await nodes[1].get("job", sub="a") is None


async def test_a_conditional_put_needs_the_present_version(mock_clock):
    async with settled(6) as (_, _, nodes):
        first = await nodes[0].put("lock", "a", expect=ABSENT)
        with pytest.raises(Conflict):
            await nodes[1].put("lock", "b", expect=ABSENT)
        await nodes[1].put("lock", "c", expect=first)
        assert await nodes[2].get("lock") == "c"


async def test_attributes_reach_queries_and_totals(mock_clock):
    async with settled(40) as (_, _, nodes):
        assert (await nodes[0].total("sum(cores)")).value == sum(range(40))
        await nodes[3].set_attributes({"Cores": 1003})
        assert await nodes[3].attributes() == {"name": "node-3", "cores": 1003}
        await trio.sleep(5)
        found = await nodes[9].find("cores >= 38")
        assert [host.name for host in found.hosts] == ["node-3", "node-38", "node-39"]
        assert found.complete
        assert len((await nodes[9].find(limit=4)).hosts) == 4
        assert (await nodes[0].total("sum(cores)")).value == sum(range(40)) + 1000
        statuses = [await node.status() for node in nodes]
        assert {(status.joined, status.fleet_nodes) for status in statuses} == {(True, 40)}
        assert sum(status.is_root for status in statuses) == 1


async def test_bad_arguments_are_input_errors(mock_clock):
    async with settled(1) as (_, _, [node]):
        for ttl in (0, -1, float("nan"), float("inf"), "5m"):
            with pytest.raises(InputError, match="lifetime"):
                await node.put("key", "value", ttl)
        with pytest.raises(InputError, match="Unicode"):
            await node.put("key", "\ud800")
        with pytest.raises(InputError, match="a value is text or bytes, not int"):
            await node.put("key", 5)
        for key in (0, b"key"):
            with pytest.raises(InputError, match="the key must be text"):
                await node.get(key)
        with pytest.raises(InputError, match="column"):
            await node.find("cores >")
        with pytest.raises(InputError, match="number or text"):
            await node.set_attributes({"disks": [1, 2]})


async def test_a_node_that_leaves_hands_its_records_over(mock_clock):
    async with settled(3) as (fleet, hosts, nodes):
        for number in range(12):
            await nodes[0].namespace("lone", replicas=1).put(f"key-{number}", "kept")
        await nodes[0].leave()
        assert fleet.live == tuple(hosts[1:])
        with pytest.raises(Unreachable, match="node-0 is down"):
            await nodes[0].status()
        lone = nodes[1].namespace("lone", replicas=1)
        assert {await lone.get(f"key-{number}") for number in range(12)} == {"kept"}


async def test_a_call_fails_when_its_node_dies_and_the_handle_follows_a_restart(mock_clock):
    async with settled(5) as (fleet, hosts, nodes):
        fleet.engine.call_at(fleet.engine.now + 1000, lambda: fleet.kill(hosts[0]))
        with pytest.raises(Unreachable, match="stopped"):
            await nodes[0].put("key", "value")
        assert fleet.now_s == 12.001
        fleet.start(hosts[0])
        await nodes[0].put("key", "again")
        assert await nodes[1].get("key") == "again"


async def test_a_call_to_a_paused_node_waits_for_it(mock_clock):
    async with settled(5) as (fleet, hosts, nodes):
        fleet.pause(hosts[0])
        fleet.engine.call_at(15_000_000, lambda: fleet.resume(hosts[0]))
        await nodes[0].status()
        assert fleet.now_s == 15


async def test_a_caller_cancels_in_mid_lookup_and_nothing_leaks(mock_clock):
    def alive(kind):
        gc.collect()
        return [each for each in gc.get_objects() if isinstance(each, kind)]

    async with settled(60) as (_, hosts, nodes):
        await trio.sleep(70)  # until the records of those that joined have settled
        earlier = alive(Operation)
        # Far from this node, as a replica needs no lookup and writes at once.
        own, texts = hash_id(hosts[0].name), (f"cores > {n}" for n in range(50))
        text = max(texts, key=lambda each: make_slot("", each, "")[0] ^ own)
        for call in (nodes[0].find, nodes[0].get, lambda key: nodes[0].put(key, "value")):
            with trio.move_on_after(0.03) as scope:  # shorter than any round trip
                await call(text)
            assert scope.cancelled_caught
        cancelled = [each for each in alive(Operation) if each not in earlier]
        assert len(cancelled) >= 3  # with the reads that the get and the put began
        assert all(operation.done for operation in cancelled)

        sent = hosts[0].machine.sent
        await trio.sleep(1)
        assert hosts[0].machine.sent - sent < 15, "no more than upkeep"
        assert await nodes[1].get(text) is None
        del cancelled
        await trio.sleep(40)  # past every deadline's timer
        assert [each for each in alive(Operation) if each not in earlier] == []
        ours = [each for each in alive(Lookup) if each.endpoint is hosts[0].node.endpoint]
        assert not [each for each in ours if type(each).__module__.startswith("overlay.dht")]
        assert len(hosts[0].node.endpoint.pending) < 3
