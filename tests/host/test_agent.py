"""Real nodes on loopback: addresses, names, strangers, replays and bursts."""

import socket
from pathlib import Path

import pytest
import trio

from overlay import __version__
from overlay.core.contact import ADDRESS, BOOT, pack_address
from overlay.core.errors import Conflict, InputError, Unreachable
from overlay.core.messages import Ping
from overlay.core.wire import encode
from overlay.dht.records import TOMBSTONE_LIFETIME, Entry, Version
from overlay.host import open_node
from overlay.host.lifecycle import open_agent
from overlay.host.network import pump, seeds, udp
from overlay.host.network.addresses import parse_host_port
from tests.support.hosts import key_in, open_fleet, until


@pytest.fixture
def bystander():
    """A socket that belongs to no node."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as bystander:
        bystander.bind(("127.0.0.1", 0))
        bystander.setblocking(False)
        yield bystander


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(seeds, "COMPLAIN_AFTER_S", 0.5)
    monkeypatch.setattr(seeds, "RESOLVE_ALONE_S", 0.1)


def record_sent(agent):
    recorded, seal = [], agent.runtime.sealer.seal

    def recording(address, frame):
        recorded.append(seal(address, frame))
        return recorded[-1]

    agent.runtime.sealer.seal = recording
    return recorded


async def play(bystander, datagrams, agent):
    expected = agent.traffic.received + len(datagrams)
    for datagram in datagrams:
        bystander.sendto(datagram, parse_host_port(agent.address))
    await until(lambda: agent.traffic.received >= expected)


def heard_nothing(bystander):
    with pytest.raises(BlockingIOError):
        bystander.recv(1)
    return True


@pytest.mark.parametrize("bind", ["127.0.0.1:0", "[::1]:0"])
async def test_a_program_joins_and_large_things_arrive_whole(tmp_path, bind):
    value, note = "v" * 65536, "n" * 5000
    async with open_fleet(tmp_path, 2, bind=bind) as fleet:
        first = fleet.agents[0]
        async with open_node(
            "mine", join=[first.address], key_file=fleet.key_file, bind=bind, attributes={"a": note}
        ) as node:
            await node.put("key", value)
            (host,) = (await first.handle.find('name == "mine"')).hosts
            assert (host.attributes["a"], host.attributes["version"]) == (note, __version__)
        assert await first.handle.get("key") == value
        with pytest.raises(Unreachable):
            await node.get("key")


async def test_a_programs_own_error_comes_out_as_itself():
    with pytest.raises(KeyError):
        async with open_node("mine", bind="127.0.0.1:0"):
            raise KeyError
    with pytest.raises(InputError, match="takes its key"):
        async with open_node("mine", bind="127.0.0.1:0", join=["127.0.0.1:1"]):
            pass


async def test_the_advertised_address_may_differ_from_the_bound_one(tmp_path, bystander):
    async def forward():
        while True:
            await trio.lowlevel.wait_readable(bystander)
            bystander.sendto(bystander.recv(2048), hidden.runtime._socket.getsockname())

    async with open_fleet(tmp_path, 1) as fleet, trio.open_nursery() as nursery:
        public = f"127.0.0.1:{bystander.getsockname()[1]}"
        hidden = await fleet.start("hidden", wait=False, advertise=public)
        nursery.start_soon(forward)
        await fleet.settled()
        assert hidden.address == public
        nursery.cancel_scope.cancel()


async def test_a_node_that_advertises_a_wrong_address_joins_and_says_so(
    tmp_path, bystander, caplog
):
    caplog.set_level("INFO")
    async with open_fleet(tmp_path, 1) as fleet:
        wrong = f"127.0.0.1:{bystander.getsockname()[1]}"
        lost = await fleet.start("lost", wait=False, advertise=wrong)
        await fleet.settled()
        await until(lambda: f"peers cannot dial this node at {wrong}" in caplog.text)
        assert (await lost.handle.status()).connectivity.home


async def test_an_address_that_is_not_up_yet_is_no_mistake_of_the_users():
    with pytest.raises(Unreachable, match="cannot listen on UDP"):
        async with open_node("mine", bind="192.0.2.1:0"):
            pass


async def test_a_short_lived_program_leaves_no_trace(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        first = fleet.agents[0]
        join = {"join": [first.address], "key_file": fleet.key_file, "bind": "127.0.0.1:0"}
        async with open_node("brief", **join):
            await until(lambda: first.local.tree.fleet_size() == 3)
            await trio.sleep(0.3)
        await fleet.settled()
        await trio.sleep(0.3)
        assert (await first.handle.missing()).hosts == []


async def test_a_peer_of_another_release_is_ignored_with_the_reason(tmp_path, caplog):
    async with open_fleet(tmp_path, 2) as fleet:
        old, new = fleet.agents
        frame = encode((1, old.local.endpoint.me, new.local.endpoint.me[BOOT], 1, 0, Ping()))
        old.runtime.send(new.runtime.address, frame)
        await until(lambda: f"ignoring {old.address}, which does not speak" in caplog.text)


async def test_a_restart_on_a_new_address_is_counted_once(tmp_path):
    async with open_fleet(tmp_path, 3) as fleet:
        await fleet.crash(fleet.agents[2])
        moved = await fleet.start("n2", join=[], bind="127.0.0.2:0")
        table = fleet.agents[0].local.membership.table
        await until(lambda: moved.local.endpoint.me in table.entries.values())
        await fleet.settled()
        assert [host.name for host in (await moved.handle.find()).hosts] == ["n0", "n1", "n2"]


async def test_a_lone_survivor_comes_up_with_its_records(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        await fleet.agents[0].handle.put("key", "value")
        for agent in list(fleet.agents):
            await fleet.crash(agent)
        survivor = await fleet.start("n1", join=[])
        assert survivor.local.persistence.contacts.addresses
        assert await survivor.handle.get("key") == "value"


async def test_the_second_host_with_a_name_stops(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        first = fleet.agents[1]
        with pytest.raises(Conflict, match=f"{first.address} already has this name"):
            async with open_agent(fleet.settings("n1", state_dir=tmp_path / "twin")):
                await until(lambda: False)
        found = await fleet.agents[0].handle.find()
        assert [host.name for host in found.hosts] == ["n0", "n1"]
        assert not first.stopped.is_set()


async def test_a_name_is_resolved_again_until_it_leads_somewhere(
    tmp_path, bystander, monkeypatch, caplog
):
    answers = []

    async def resolve(place, family):
        if not answers:
            raise socket.gaierror(socket.EAI_NONAME, "not known")
        return answers[-1:]

    monkeypatch.setattr(seeds, "resolve", resolve)
    async with open_fleet(tmp_path, 1) as fleet:
        late = await fleet.start("late", wait=False, join=["seed.invalid"])
        await until(lambda: "cannot resolve seed.invalid" in caplog.text)
        answers.append(pack_address(*bystander.getsockname()))
        await until(lambda: "no answer from seed.invalid:7400" in caplog.text)
        assert not late.joined.is_set()
        answers.append(fleet.agents[0].local.endpoint.me[ADDRESS])
        await fleet.settled()


async def test_an_address_reused_by_another_cluster_never_merges(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        gone, ours = fleet.agents
        await fleet.crash(gone)
        theirs = await fleet.start(
            "theirs", bind=gone.address, join=[], key_file=key_in(tmp_path / "other")
        )
        sent = theirs.traffic.sent + 1  # its probe of its own address may be under way
        await until(lambda: theirs.traffic.dropped["unsealed"] >= 4)
        await fleet.agents[0].handle.find()
        assert theirs.traffic.sent <= sent
        assert not theirs.local.membership.table
        assert "unsealed" not in ours.traffic.dropped


async def test_a_replay_changes_nothing_even_after_a_restart(tmp_path, bystander):
    async with open_fleet(tmp_path, 2) as fleet:
        writer, target = fleet.agents
        recorded = record_sent(writer)
        await writer.handle.put("key", "value")
        await fleet.crash(writer)
        await play(bystander, recorded, target)
        await until(lambda: target.traffic.dropped["replayed"] == len(recorded))
        await fleet.crash(target)
        reborn = await fleet.start("n1", bind=target.address, state_dir=tmp_path / "empty")
        await play(bystander, recorded, reborn)
        assert await reborn.handle.get("key") is None
        assert not reborn.local.membership.table
        assert heard_nothing(bystander)


async def test_a_request_played_to_another_node_accuses_nobody(tmp_path, bystander):
    async with open_fleet(tmp_path, 3) as fleet:
        asker, asked, third = fleet.agents
        failed, recorded = [], record_sent(asker)
        asker.local.endpoint.on_failed.append(failed.append)
        receive, asked.runtime.receive = asked.runtime.receive, lambda *_: None
        asker.local.endpoint.request(asked.local.endpoint.me, Ping())
        await play(bystander, recorded[-1:], third)
        asked.runtime.receive = receive
        await until(lambda: not asker.local.endpoint.pending)
        assert not failed


async def test_a_fleet_works_while_replay_windows_are_evicted(tmp_path):
    async with open_fleet(tmp_path, 2) as fleet:
        first = fleet.agents[0]
        first.runtime.sealer._windows_max = len(first.runtime.sealer._windows)
        await fleet.start("n2")
        await first.handle.put("key", "value")
        await fleet.crash(fleet.agents[2])
        await fleet.start("n3")
        assert await fleet.agents[1].handle.get("key") == "value"
        await until(lambda: first.traffic.dropped["wrong_epoch"])
        assert len((await first.handle.find()).hosts) == 3


async def test_a_burst_is_survived_and_a_stranger_gets_no_reply(tmp_path, bystander):
    async with open_fleet(tmp_path, 2) as fleet:
        agent = fleet.agents[0]
        granted = agent.runtime._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        allowed = int(Path("/proc/sys/net/core/rmem_max").read_text())
        assert granted >= min(allowed, udp.SOCKET_BUFFER_BYTES)
        burst = min(1000, granted // 2500)  # the kernel charges about this for each
        await play(bystander, [bytes(1200)] * burst, agent)
        await until(lambda: agent.traffic.dropped["unsealed"] == burst)
        await agent.handle.put("key", "value")
        assert heard_nothing(bystander)


async def test_a_fault_in_one_datagram_is_logged_and_survived(tmp_path, caplog):
    async with open_fleet(tmp_path, 2) as fleet:
        first, second = fleet.agents
        second.runtime.receive = lambda *_: 1 / 0
        await until(lambda: second.traffic.dropped["internal_error"])
        second.runtime.receive = second.local.receive
        assert "ZeroDivisionError" in caplog.text
        await first.handle.put("key", "value")
        assert await second.handle.get("key") == "value"


async def test_after_a_suspend_timers_run_before_waiting_datagrams(tmp_path, monkeypatch):
    async with open_fleet(tmp_path, 2) as fleet:
        first, second = fleet.agents
        order, clock = [], pump.clock
        second.runtime.receive = lambda *_: order.append("datagram")
        second.runtime.call_at(clock() + 60_000_000, lambda: order.append("timer"))
        first.local.endpoint.send(second.local.endpoint.me, Ping())
        for module in (pump, udp):
            monkeypatch.setattr(module, "clock", lambda: clock() + 61_000_000)
        await until(lambda: "datagram" in order)
        assert order[0] == "timer"


async def test_a_node_that_nobody_hears_stops_with_its_records_and_says_so(tmp_path, caplog):
    async with open_fleet(tmp_path, 2) as fleet:
        first, second = fleet.agents
        await first.handle.put("key", "value")
        await until(lambda: first.local.dht.fellow_replicas())
        second.stop()
        await first.shut_down()
    assert "records were not handed over, and remain in the state directory" in caplog.text


async def test_lost_races_and_dropped_tombstones_are_logged(tmp_path, caplog):
    async with open_fleet(tmp_path, 1) as fleet:
        store = fleet.agents[0].local.dht.store
        for counter in (1, 2):
            store.merge([Entry("", "raced", "", Version(counter, 0), b"", None, 20, follows=0)])
        store.merge([Entry("", "d" * 1000, "", Version(1, 0), None, TOMBSTONE_LIFETIME // 2, 20)])
        store.capacity_bytes = store.used_bytes
        await fleet.agents[0].handle.put("key", "value")
        assert "a deletion is now remembered for 12.0 h instead of 24 h" in caplog.text
        await until(lambda: "had not seen them" in caplog.text and "raced" in caplog.text)
