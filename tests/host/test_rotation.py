"""Changing the cluster key on real nodes, with their sealing and their key files."""

import base64

import pytest
import trio

from overlay.core.errors import OverlayError
from overlay.core.runtime import MILLISECOND
from overlay.host.keyring import new_key, read_key_file, save_keyring
from overlay.keys import service
from overlay.keys.ring import Keyring, fingerprint
from tests.support.hosts import open_fleet, until


@pytest.fixture(autouse=True)
def short_flights(monkeypatch):
    monkeypatch.setattr(service, "IN_FLIGHT", 200 * MILLISECOND)


def keys_of(agent):
    return agent.keys.holder.ring.keys


async def rotate(agent):
    return await agent.complete(lambda _: agent.keys.rotate(new_key()))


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
            listing = await rotate(fleet.agents[0])
            nursery.cancel_scope.cancel()
        (new,) = keys_of(fleet.agents[0])
        assert new != old and listing.complete
        assert listing.keys == [service.KeyUse(fingerprint(new), 5, 5)]
        assert not any(agent.traffic.dropped for agent in fleet.agents)
        assert base64.b64encode(new).decode() not in caplog.text

        back = await restart(fleet, fleet.agents[3])
        assert read_key_file(fleet.key_file).keys == (old,)
        assert keys_of(back) == (new,)
        assert back.keyring_path.stat().st_mode & 0o777 == 0o600
        await fleet.start("newcomer", key_file=back.keyring_path)


@pytest.mark.parametrize("noticed", [False, True])
async def test_a_host_that_is_down_throughout_catches_up(tmp_path, noticed):
    async with open_fleet(tmp_path, 4) as fleet:
        first = fleet.agents[0]
        await until(lambda: any(held.entry.key == "n3" for held in first.local.dht.store))
        await fleet.crash(fleet.agents[3])
        if noticed:
            await fleet.settled()
        listing = await rotate(first)
        assert not listing.complete and len(keys_of(first)) == 2
        back = await fleet.start("n3")
        assert keys_of(back)[0] == keys_of(first)[0]
        await fleet.settled()
        assert [
            use.accepted_by for use in (await first.complete(lambda _: first.keys.retire())).keys
        ] == [4]


async def test_a_host_that_cannot_store_the_key_stops_the_rotation(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        (old,) = keys_of(fleet.agents[0])
        fleet.agents[1].keyring_path.with_suffix(".draft").mkdir()
        with pytest.raises(OverlayError, match="unchanged, as n1 refused: cannot write"):
            await rotate(fleet.agents[0])
        assert {keys_of(agent)[0] for agent in fleet.agents} == {old}


async def test_a_stolen_host_is_shut_out_as_the_manual_says(tmp_path):
    async with open_fleet(tmp_path, 4) as fleet:
        *honest, stolen = fleet.agents
        await rotate(stolen)
        (old,), new = keys_of(honest[0]), new_key()
        for keys in ((old, new), (new, old), (new,)):
            save_keyring(fleet.key_file, Keyring(keys, "operator"))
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
