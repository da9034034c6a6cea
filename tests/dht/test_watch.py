"""Watching a key, and the register of namespaces, on emulated nodes."""

import pytest
import trio

from overlay.core.runtime import SECOND
from overlay.dht.messages import Changed, Subscribe
from overlay.dht.records import Namespace
from overlay.handle import Conflict, InputError
from tests.handle.test_handle import settled
from tests.support.dht import by_distance, holders, make_fleet, put, value_of


class Follower:
    """Notes each thing that a watch shows, and when."""

    def __init__(self, fleet, host, key, **options):
        self.fleet, self.watch = fleet, host.node.dht.watch(key, **options)
        self.values, self.times_s, self.error = [], [], None
        self._seen = None
        self.watch.wait().when_done(self._on_done)

    def _on_done(self, wait):
        if wait.error:
            self.error = wait.error
            return
        if wait.result():
            self._seen = self.watch.version
            self.values.append(value_of(self.watch.record))
            self.times_s.append(self.fleet.now_s)
        self.watch.wait(self._seen).when_done(self._on_done)


def sent(fleet, kind):
    return sum(host.node.endpoint.sent_by_kind[kind] for host in fleet.live)


def test_a_watch_sees_puts_deletes_and_expiry_promptly_and_rests_cheaply():
    fleet = make_fleet(30, replicas=8)
    *_, writer, watcher = by_distance(fleet, "k")
    follower = Follower(fleet, watcher, "k")
    fleet.run_for(3)
    before = sent(fleet, Subscribe)
    fleet.run_for(100)
    assert sent(fleet, Subscribe) - before == 20
    put(fleet, writer, "k", b"one")
    acknowledged_s = fleet.now_s
    fleet.wait(writer.node.dht.delete("k"))
    fleet.wait(writer.node.dht.delete("k"))
    began_s = fleet.now_s
    put(fleet, writer, "k", b"x" * 60_000, ttl=7 * SECOND)
    fleet.run_for(10)
    assert follower.values == [None, b"one", None, b"x" * 60_000, None]
    assert follower.times_s[1] < acknowledged_s + 0.1
    assert 7 < follower.times_s[4] - began_s < 7.5


@pytest.mark.parametrize("seed", [1, 2])
def test_a_watch_outlives_every_replica_and_never_goes_backwards(seed):
    fleet = make_fleet(30, seed, loss=0.03, replicas=6)
    *others, writer, watcher = by_distance(fleet, "k")
    put(fleet, writer, "k", b"00")
    follower = Follower(fleet, watcher, "k")
    fleet.run_for(2)
    for turn in range(1, 7):
        fleet.kill(*others[2 * turn - 2 : 2 * turn])
        put(fleet, writer, "k", b"%02d" % turn)
        fleet.run_for(12)
        assert follower.values[-1] == b"%02d" % turn
    assert follower.values == [b"%02d" % turn for turn in range(7)]


def test_a_watcher_that_was_cut_off_catches_up():
    fleet = make_fleet(16, replicas=4)
    *_, writer, watcher = by_distance(fleet, "k")
    put(fleet, writer, "k", b"old")
    follower = Follower(fleet, watcher, "k")
    fleet.run_for(2)
    fleet.partition(watcher)
    put(fleet, writer, "k", b"new")
    fleet.run_for(70)
    fleet.heal()
    fleet.run_for(30)
    assert (follower.values, follower.error) == ([b"old", b"new"], None)


def test_a_watch_goes_on_when_the_history_that_it_saw_is_lost():
    fleet, lone = make_fleet(8), Namespace("lone", replicas=1)
    replica, *_, watcher = by_distance(fleet, "k", "lone")
    for value in (b"1", b"2", b"3"):
        put(fleet, watcher, "k", value, namespace=lone)
    follower = Follower(fleet, watcher, "k", namespace=lone)
    fleet.run_for(2)
    fleet.kill(replica)
    fleet.run_for(20)
    put(fleet, watcher, "k", b"afresh", namespace=lone)
    fleet.run_for(60)
    assert follower.values == [b"3", b"afresh"] and follower.error is None


async def test_an_unread_watch_falls_silent_and_wakes_at_the_newest_value(mock_clock):
    async with settled(5) as (fleet, _, nodes):
        changes = nodes[0].namespace("config").watch_key("k")
        assert await anext(changes) is None
        with trio.move_on_after(25):
            pytest.fail(f"nothing changed, yet it gave {await anext(changes)}")
        await trio.sleep(90)
        before = sent(fleet, Subscribe), sent(fleet, Changed)
        for value in "abc":
            await nodes[1].namespace("config").put("k", value)
        await trio.sleep(20)
        assert (sent(fleet, Subscribe), sent(fleet, Changed)) == before
        assert (await anext(changes)).value == "c"


async def test_a_namespace_keeps_its_replication_and_lifetime_for_all_its_users(mock_clock):
    async with settled(8) as (fleet, _, nodes):
        await nodes[0].namespaces.create("brief", replicas=3, ttl=20)
        await (await nodes[1].namespaces.open("brief")).put("k", "v")
        assert len(holders(fleet, "k", "brief")) == 3
        assert await nodes[2].namespace("brief").get("k") == "v"
        assert await nodes[2].get("k") is None
        await trio.sleep(21)
        assert await nodes[2].namespace("brief").get("k") is None
        with pytest.raises(Conflict, match="3 replicas and a lifetime of 20 s"):
            await nodes[3].namespaces.join("brief", replicas=4)
        with pytest.raises(InputError, match="no namespace"):
            await nodes[3].namespaces.open("another")
        await nodes[3].namespaces.join("another")
        listed = [
            (each.name, each.replicas, each.ttl_s) for each in await nodes[4].namespaces.list()
        ]
        assert listed == [("another", 20, None), ("brief", 3, 20)]


async def test_of_racing_creators_one_wins_and_all_joiners_do(mock_clock):
    winners = []

    async def create(node, replicas):
        try:
            await node.namespaces.create("prize", replicas=replicas)
            winners.append(replicas)
        except Conflict as error:
            assert "exists already" in str(error)

    async with settled(8) as (_, _, nodes):
        async with trio.open_nursery() as nursery:
            for replicas, node in enumerate(nodes, 1):
                nursery.start_soon(create, node, replicas)
                nursery.start_soon(node.namespaces.join, "shared")
        prize, shared = await nodes[0].namespaces.list()
        assert winners == [prize.replicas] and shared.name == "shared"


async def test_internal_and_impossible_namespaces_are_refused(mock_clock):
    async with settled(2) as (_, _, (node, _)):
        for name in (".hosts", ".namespaces", "", "a\0b", "x" * 129):
            for reach in (node.namespaces.create, node.namespaces.join, node.namespaces.open):
                with pytest.raises(InputError):
                    await reach(name)
            with pytest.raises(InputError):
                await node.namespace(name).put("k", "v")
        for options in ({"replicas": 0}, {"replicas": 21}, {"replicas": 2.5}, {"ttl": 0}):
            with pytest.raises(InputError):
                await node.namespaces.create("odd", **options)
        assert await node.namespaces.list() == []
