"""Signed commands on emulated hosts."""

from contextlib import asynccontextmanager

import pytest
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from emulator.hosts.commands import EmulatedRunner
from overlay.core.errors import InputError
from overlay.execution import replays, service
from overlay.execution.order import sign
from overlay.execution.outcome import Outcome
from tests.support.fleets import in_racks, with_handles

KEY, STRANGER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))


@asynccontextmanager
async def obedient(count, duration_s=0):
    """Every host but the last lets KEY run `echo`. `runs` lists the hosts that have."""
    runs = []

    def echo(host, arguments):
        runs.append(host.name)
        return Outcome("exited", 0, " ".join(arguments).replace("@", host.name))

    def equip(host):
        signer = KEY.public_key().public_bytes_raw()
        host.node.runner = EmulatedRunner(host, signer, {"echo": echo}, duration_s)

    async with with_handles(count, attributes=in_racks) as (fleet, hosts, nodes):
        for host in hosts[:-1]:
            equip(host)
        fleet.on_boot.append(equip)
        yield fleet, hosts, nodes, runs


def states(executed):
    return {host.name: host.state for host in executed.hosts}


def order_from(host):
    return sign(KEY, host.node.endpoint.clock.tick(), ["echo"], "x == 1", 5)


async def test_the_hosts_that_match_run_it_once_even_amid_loss(mock_clock):
    async with obedient(25) as (fleet, hosts, nodes, runs):
        fleet.degrade(*hosts, loss=0.03)
        done = await nodes[5].exec(["echo", "I am", "@"], KEY, 'rack == "a"')
        *allowing, unwilling = (host.name for host in hosts[::3])
        assert done.complete and sorted(runs) == sorted(allowing)
        assert states(done) == dict.fromkeys(allowing, "exited") | {unwilling: "refused"}
        assert all(each.stdout == f"I am {each.name}" for each in done.hosts if each.status == 0)


async def test_only_a_trusted_key_runs_only_an_allowed_command(mock_clock):
    async with obedient(3) as (_, hosts, nodes, runs):
        for words, key in (["echo"], STRANGER), (["rm"], KEY):
            assert {*states(await nodes[0].exec(words, key)).values()} == {"refused"}
        with pytest.raises(InputError, match="signature"):
            await nodes[0].submit(order_from(hosts[0]).replace(b"x == 1", b"x != 1"))
        for words in "echo", [], ["a\0"], ["\ud800"], ["echo", "x" * 8192]:
            with pytest.raises(InputError):
                await nodes[0].exec(words, KEY)
        assert runs == []


@pytest.mark.parametrize("between", ["nothing", "power cut", "wipe", "other orders"])
async def test_a_replay_is_refused(mock_clock, monkeypatch, between):
    monkeypatch.setattr(replays, "REMEMBERED_MAX", 3)
    async with obedient(4) as (fleet, hosts, nodes, runs):
        signed = order_from(hosts[0])
        assert states(await nodes[0].submit(signed)) == {"node-1": "exited"}
        if between == "other orders":
            for _ in range(4):
                assert (await nodes[0].exec(["echo"], KEY, "x == 1")).hosts[0].status == 0
        elif between != "nothing":
            fleet.kill(hosts[1], power=True)
            fleet.restart(hosts[1], wipe=between == "wipe")
            await trio.sleep(10)
        runs.clear()
        assert states(await nodes[2].submit(signed)) == {"node-1": "refused"}
        assert runs == []
        assert states(await nodes[2].submit(order_from(hosts[2]))) == {"node-1": "exited"}


async def test_an_order_that_was_held_back_is_refused(mock_clock):
    async with obedient(3) as (_, hosts, nodes, runs):
        signed = order_from(hosts[0])
        await trio.sleep(61)
        assert "stale" in (await nodes[0].submit(signed)).hosts[0].reason and runs == []


async def test_hosts_that_die_before_or_during_it_are_named(mock_clock):
    async with obedient(9, duration_s=2) as (fleet, hosts, nodes, _):
        fleet.leave(hosts[8])
        await trio.sleep(5)
        fleet.kill(hosts[3])
        done = await nodes[0].exec(["echo"], KEY)
        assert not done.complete
        assert states(done) == {f"node-{n}": "exited" for n in range(8)} | {"node-3": "no answer"}
        assert (await nodes[0].exec(["echo"], KEY, 'name != "node-3"')).complete
        assert await nodes[0].forget("node-3")
        await trio.sleep(5)
        fleet.engine.call_at(fleet.engine.now + 1_000_000, lambda: fleet.kill(hosts[4]))
        done = await nodes[0].exec(["echo"], KEY, "x in (4, 5)", timeout=3)
        assert states(done) == {"node-4": "no answer", "node-5": "exited"} and not done.complete


async def test_the_asker_gathers_past_the_bounds_on_names_and_output(mock_clock, monkeypatch):
    monkeypatch.setattr(service, "ROLL_BYTES_MAX", 20)
    monkeypatch.setattr(service, "GATHERED_CHARACTERS_MAX", 12)
    async with obedient(6) as (_, _, nodes, _):
        done = await nodes[0].exec(["echo", "@"], KEY, "x < 5")
        assert done.complete and [each.status for each in done.hosts] == [0] * 5
        assert sum(each.truncated for each in done.hosts) == 3
