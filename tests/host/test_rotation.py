"""Changing the cluster key on a running fleet."""

import base64

import pytest
import trio

from overlay.core.errors import InputError, OverlayError
from overlay.core.messages import Ping
from overlay.host.keys import rotation
from overlay.host.keys.keyholder import InstallKey, UseKey
from overlay.host.keys.keyring import Keyring, fingerprint, new_key, read_key_file
from tests.support.hosts import open_fleet, until


@pytest.fixture(autouse=True)
def short_flights(monkeypatch):
    monkeypatch.setattr(rotation, "IN_FLIGHT_S", 0.2)


def keys_of(agent):
    return agent.key_holder.ring.keys


async def restart(fleet, agent):
    await fleet.crash(agent)
    return await fleet.start(agent.local.name, bind=agent.address)


async def test_rotation_leaves_no_gap_and_outlasts_a_restart(tmp_path, caplog):
    async def keep_writing():
        while True:
            await fleet.agents[1].handle.put("key", "value")
            await trio.sleep(0.002)

    caplog.set_level("DEBUG")
    async with open_fleet(tmp_path, 5) as fleet:
        (old,) = keys_of(fleet.agents[0])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_writing)
            listing = await fleet.agents[0].keys.rotate()
            nursery.cancel_scope.cancel()
        (new,) = keys_of(fleet.agents[0])
        assert new != old and listing.complete
        assert listing.keys == [rotation.KeyUse(fingerprint(new), 5, 5)]
        assert not any(agent.traffic.dropped for agent in fleet.agents)
        assert base64.b64encode(new).decode() not in caplog.text

        back = await restart(fleet, fleet.agents[3])
        assert read_key_file(fleet.key_file).keys == (old,)
        assert keys_of(back) == (new,)
        assert back.keyring_path.stat().st_mode & 0o777 == 0o600
        await fleet.start("newcomer", key_file=back.keyring_path)


async def test_a_restart_between_the_steps_loses_nothing(tmp_path):
    async with open_fleet(tmp_path, 3) as fleet:
        first, key = fleet.agents[0], new_key()
        await first.keys._tell_all(InstallKey(key))
        await restart(fleet, fleet.agents[2])
        first.local.endpoint.send(first.local.endpoint.me, UseKey(key, 1))
        await until(lambda: all(keys_of(agent)[0] == key for agent in fleet.agents))
        assert not any(agent.traffic.dropped for agent in fleet.agents)


@pytest.mark.parametrize("noticed", [False, True])
async def test_a_host_that_is_down_throughout_catches_up(tmp_path, noticed):
    async with open_fleet(tmp_path, 4) as fleet:
        first = fleet.agents[0]
        await until(lambda: any(held.entry.key == "n3" for held in first.local.dht.store))
        await fleet.crash(fleet.agents[3])
        if noticed:
            await fleet.settled()
        listing = await first.keys.rotate()
        assert not listing.complete and len(keys_of(first)) == 2
        back = await fleet.start("n3")
        assert keys_of(back)[0] == keys_of(first)[0]
        await fleet.settled()
        assert [use.accepted_by for use in (await first.keys.retire()).keys] == [4]


async def test_two_hosts_that_know_the_key_do_not_keep_teaching_each_other(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        first, second = fleet.agents
        (old,), key = keys_of(first), new_key()
        await first.keys._tell_all(InstallKey(key))
        await first.keys._tell_all(UseKey(key, 1))
        first.runtime.sealer.key = old
        first.local.endpoint.send(second.local.endpoint.me, Ping())
        first.runtime.sealer.key = key
        await trio.sleep(0.2)
        assert 0 < second.local.endpoint.sent_by_kind[UseKey] < 10


async def test_rival_rotations_end_on_one_key(tmp_path):
    async with open_fleet(tmp_path, 4) as fleet:
        async with trio.open_nursery() as nursery:
            for agent in fleet.agents[:2]:
                nursery.start_soon(agent.keys.rotate)
        assert (await fleet.agents[2].keys.list()).keys[0].used_by == 4


async def test_a_host_that_cannot_store_the_key_stops_the_rotation(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        (old,) = keys_of(fleet.agents[0])
        fleet.agents[1].keyring_path.with_suffix(".draft").mkdir()
        with pytest.raises(OverlayError, match="unchanged, as n1 refused: cannot write"):
            await fleet.agents[0].keys.rotate()
        assert {keys_of(agent)[0] for agent in fleet.agents} == {old}


async def test_a_stolen_host_is_shut_out_as_the_manual_says(tmp_path):
    async with open_fleet(tmp_path, 4) as fleet:
        *honest, stolen = fleet.agents
        await stolen.keys.rotate()
        (old,), new = keys_of(honest[0]), new_key()
        for keys in ((old, new), (new, old), (new,)):
            Keyring(keys, "operator").save(fleet.key_file)
            for agent in honest:
                agent.reload(agent.settings)
                await trio.sleep(0.05)
            if keys == (old, new):
                assert not any(agent.traffic.dropped for agent in honest)
        await stolen.handle.set_attributes({"cores": 1000})
        await until(lambda: all(agent.local.tree.fleet_size() == 3 for agent in honest))
        await honest[0].handle.put("secret", "value")
        assert await honest[1].handle.get("secret") == "value"
        assert new not in keys_of(stolen)
        assert all(held.entry.key != "secret" for held in stolen.local.dht.store)
        assert keys_of(await restart(fleet, honest[2])) == (new,)


@pytest.mark.parametrize("tree", [{"pattern": "gossip"}, {"shape": "none"}])
async def test_a_fleet_that_cannot_list_its_missing_hosts_keeps_its_key(tmp_path, tree):
    async with open_fleet(tmp_path) as fleet:
        agent = await fleet.start("n0", overlay={"tree": tree})
        before = list(keys_of(agent))
        with pytest.raises(InputError, match="the key is unchanged"):
            await agent.keys.rotate()
        assert list(keys_of(agent)) == before
