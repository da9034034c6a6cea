from collections import Counter
from functools import partial
from random import Random

import pytest
import trio
from msgspec.structs import replace

from emulator.fleet import Fleet
from overlay.dht.messages import Pull, Write
from overlay.dht.records import HOSTS, make_slot
from overlay.events import history
from tests.support.fleets import with_handles

settled = partial(with_handles, seed=1, over_s=2, wait_s=15)


async def states(node):
    missing = await node.missing()
    assert missing.complete
    return {host.name: host.state for host in missing.hosts}


async def test_hosts_are_missing_until_they_return_or_are_forgotten(mock_clock):
    async with settled(40) as (fleet, hosts, (node, *_)):
        assert await states(node) == {}
        fleet.kill(hosts[1], hosts[2])
        fleet.leave(hosts[3])
        await trio.sleep(7)
        assert await states(node) == {"node-1": "failed", "node-2": "failed", "node-3": "left"}
        await trio.sleep(53)
        assert all(55 < host.last_seen_s < 62 for host in (await node.missing()).hosts)
        assert hosts[9].node.roster.missing_count() == {"left": 1, "failed": 2}

        fleet.start(hosts[1])
        assert await node.forget("node-2")
        assert not await node.forget("node-5")
        assert not await node.forget("stranger")
        await trio.sleep(7)
        assert await states(node) == {"node-3": "left"}
        fleet.kill(hosts[5])
        await trio.sleep(7)
        assert await states(node) == {"node-3": "left", "node-5": "failed"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
async def test_a_mass_failure_is_listed_in_full(mock_clock, seed):
    async with settled(60, seed=seed) as (fleet, hosts, (node, *_)):
        victims = Random(seed).sample(hosts[1:], 20)
        fleet.kill(*victims)
        await trio.sleep(15)
        assert await states(node) == {host.name: "failed" for host in victims}
        assert not hosts[0].node.cut_off


async def test_the_smaller_side_of_a_partition_knows_that_it_is_cut_off(mock_clock):
    async with settled(20) as (fleet, hosts, (node, *_)):
        fleet.partition(*hosts[-4:])
        await trio.sleep(120)
        assert [host.node.cut_off for host in hosts] == [False] * 16 + [True] * 4
        fleet.heal()
        await trio.sleep(20)
        assert await states(node) == {}
        assert not any(host.node.cut_off for host in hosts)


def test_a_record_with_no_name_is_no_host():
    fleet = Fleet(1)
    (host,) = fleet.join(1)
    fleet.run_for(2)
    store = host.node.dht.store
    own = store.get(make_slot(HOSTS.name, host.name, ""))
    store.merge([replace(own, key="")])
    fleet.run_for(2)
    assert host.node.roster.wards() == []


@pytest.mark.parametrize("leaver", [2, 5, 8])
async def test_a_host_that_leaves_during_a_partition_has_left(mock_clock, leaver):
    async with settled(10) as (fleet, hosts, (node, *_)):
        fleet.partition(hosts[leaver], *hosts[6:8], hosts[9])
        fleet.leave(hosts[leaver])
        await trio.sleep(40)
        fleet.heal()
        await trio.sleep(30)
        assert await states(node) == {hosts[leaver].name: "left"}


async def test_a_lone_host_says_that_its_answers_are_incomplete(mock_clock):
    async with settled(5) as (fleet, hosts, (*_, lone)):
        fleet.partition(hosts[-1])
        for _ in range(4):
            assert not (await lone.find()).complete
            assert not (await lone.missing()).complete
            await trio.sleep(5)
        assert not (await lone.aggregate("count()")).complete


async def test_a_founder_that_never_had_peers_is_complete(mock_clock):
    async with settled(1) as (_, _, (node,)):
        assert (await node.find()).complete
        assert (await node.aggregate("count()")).complete


def test_a_burst_of_joins_writes_each_record_about_once():
    fleet = Fleet(1)
    hosts = fleet.join(40, over_s=1)
    fleet.run_for(10)
    assert all(host.node.roster.holds(host.name) for host in hosts)
    sent = sum((Counter(host.node.endpoint.sent_by_kind) for host in hosts), Counter())
    writes_max = 25 + history.REPLICAS  # a host also records that it has joined
    assert sent[Write] < writes_max * len(hosts) and sent[Pull] < 5 * len(hosts)
