"""What an emulated host keeps through a kill, a power cut and a wipe."""

import pytest
import trio

from emulator.fleet import Fleet
from emulator.hosts.disk import SYNC_TAKES
from overlay.core.runtime import SECOND
from tests.support.fleets import settled, with_handles

SYNC_S = SYNC_TAKES / SECOND


def test_a_power_cut_undoes_only_writes_that_are_recent_and_unsynced():
    fleet = Fleet()
    (host,) = fleet.join(1)
    disk, synced = host.disk, []
    disk.write("t", {b"old": b"1"})
    fleet.run_for(31)
    disk.write("t", {b"old": None})
    disk.cut_power()
    assert disk.load("t") == {b"old": b"1"}
    disk.write("t", {b"safe": b"2"})
    disk.sync(synced.append)
    disk.write("t", {b"safe": b"3", b"late": b"4"})
    disk.sync(synced.append)
    fleet.run_for(1.5 * SYNC_S)
    fleet.kill(host, power=True)
    fleet.restart(host)
    fleet.run_for(1)
    assert synced == [None]
    assert disk.load("t") == {b"old": b"1", b"safe": b"2"}


def test_syncs_that_wait_together_end_together():
    fleet, ends = Fleet(), []
    (host,) = fleet.join(1)
    fleet.run_for(0.5)
    for _ in range(4):
        host.disk.sync(lambda _: ends.append(fleet.engine.now - SECOND // 2))
    fleet.run_for(1)
    assert ends == [SYNC_TAKES] + [2 * SYNC_TAKES] * 3


@pytest.mark.parametrize("wipe", [False, True])
def test_a_whole_fleet_restarts_with_its_records_unless_wiped(wipe):
    fleet = settled(4)
    hosts = fleet.live
    fleet.wait(hosts[0].node.dht.put("key", b"value"))
    fleet.restart(*hosts, wipe=wipe)
    fleet.run_for(20)
    record = fleet.wait(hosts[3].node.dht.get("key"))
    assert (record and record.value) == (None if wipe else b"value")


def test_a_host_whose_seed_is_dead_returns_through_the_peers_it_remembers():
    fleet = Fleet(seeds=1)
    seed, *others = fleet.join(4, over_s=2)
    fleet.run_for(15)
    fleet.kill(seed)
    fleet.restart(others[0])
    fleet.run_for(20)
    assert others[0].node.tree.fleet_size() == 3


async def test_a_restarted_host_renews_its_services(mock_clock):
    async with with_handles(3) as (fleet, hosts, handles):
        await handles[0].services.register("web", 80, ttl=10)
        fleet.restart(hosts[0])
        await trio.sleep(30)
        assert [service.port for service in await handles[1].services.find("web")] == [80]


@pytest.mark.parametrize(("wipe", "recall"), [("false", 1), ("true", 0)])
def test_a_scenario_restarts_the_hosts_that_it_names(emulate, wipe, recall):
    result, _ = emulate(f"""
        duration = 60
        nodes = {{ count = 3, join_over = 1 }}
        events = [
          {{ at = 5, do = "put" }},
          {{ at = 40, do = "kill", fraction = 1.0, power = true }},
          {{ at = 41, do = "restart", where = "name != 'node-2'", wipe = {wipe} }},
          {{ at = 55, do = "get", count = 5 }},
        ]
    """)
    assert result["events"]["get"]["recall"] == recall
