"""The DHT under crashes, churn, pauses, partitions and loss."""

import gc
from random import Random

import pytest

from overlay.core.errors import Unreachable
from overlay.core.runtime import SECOND
from overlay.dht import absence
from overlay.dht.inheritance import WRITE_OFF
from overlay.dht.messages import Compare, Pull
from overlay.dht.records import ABSENT
from overlay.dht.survey import TIMEOUT, Search, Survey
from tests.support.dht import (
    by_distance,
    datagrams_per_node_s,
    fill,
    get,
    holders,
    make_fleet,
    missing,
    put,
    read_everywhere,
    value_of,
)

WEEK = 7 * 24 * 3600 * SECOND
OUTAGES = {
    "pause": ("pause", lambda fleet, hosts: fleet.resume(*hosts)),
    "restart": ("kill", lambda fleet, hosts: fleet.start(*hosts)),
    "partition": ("partition", lambda fleet, hosts: fleet.heal()),
}
CHANGES = {
    "overwrite": (lambda dht: dht.put("key", b"b"), b"b"),
    "delete": (lambda dht: dht.delete("key"), None),
    "expire": (lambda dht: dht.put("key", b"b", ttl=SECOND), None),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("outage", OUTAGES)
def test_replicas_that_missed_a_write_never_bring_the_old_value_back(outage, change):
    fleet = make_fleet(16, replicas=8)
    (begin, end), (write, expected) = OUTAGES[outage], CHANGES[change]
    *_, writer = ranked = by_distance(fleet, "key")
    put(fleet, writer, "key", b"a")
    getattr(fleet, begin)(*ranked[:3])
    fleet.wait(write(writer.node.dht))
    fleet.run_for(1)
    end(fleet, ranked[:3])
    if outage == "partition":
        fleet.run_for(1)  # nothing tells a host that it was cut off until a datagram gets through
    for _ in range(4):
        assert read_everywhere(fleet, "key") == {expected}
        fleet.run_for(2)
    fleet.kill(*ranked[3:8])
    fleet.run_for(WRITE_OFF / SECOND)
    assert get(fleet, writer, "key") == expected


def test_repair_never_extends_a_lifetime():
    fleet = make_fleet(12, replicas=4)
    began = fleet.now_s
    put(fleet, fleet.live[0], "key", b"brief", ttl=10 * SECOND)
    acknowledged = fleet.now_s
    for depart in (fleet.kill, fleet.leave, fleet.kill, fleet.leave):
        depart(holders(fleet, "key")[0])
        fleet.join(3)
        fleet.run_for(1.5)
    fleet.run_for(began + 8 - fleet.now_s)
    assert get(fleet, fleet.live[0], "key") == b"brief"
    fleet.run_for(acknowledged + 10 - fleet.now_s)
    assert all(held.entry.value is None for host in fleet.live for held in host.node.dht.store)
    assert read_everywhere(fleet, "key") == {None}


@pytest.mark.parametrize(("count", "replicas"), [(2, 20), (3, 20), (3, 1), (12, 1)])
def test_the_first_node_leaves_and_the_rest_keep_all_records(count, replicas):
    fleet = make_fleet(count, replicas=replicas)
    keys = fill(fleet, 30)
    fleet.wait(fleet.depart(fleet.live[0]))
    assert missing(fleet, keys) == []
    put(fleet, fleet.live[0], "later", b"works")
    assert read_everywhere(fleet, "later") == {b"works"}


def test_records_outlive_all_their_original_replicas():
    fleet = make_fleet(16, replicas=5)
    keys = fill(fleet, 20)
    for original in fleet.live:
        fleet.kill(original)
        fleet.join(1)
        fleet.run_for(8)
    assert missing(fleet, keys) == []


@pytest.mark.slow
def test_copies_follow_the_fleet_as_it_grows_and_shrinks():
    fleet = make_fleet(5)
    keys = fill(fleet, 40)
    fleet.join(95, over_s=5)
    for _ in range(5):
        fleet.run_for(1)
        assert missing(fleet, keys) == []
    fleet.run_for(100)
    assert all(holders(fleet, key)[:20] == by_distance(fleet, key)[:20] for key in keys)
    assert sum(len(host.node.dht.store) for host in fleet.live) < 21 * len(keys)
    fleet.kill(*Random(1).sample(fleet.live, 50))
    assert missing(fleet, keys) == []
    fleet.run_for(45)
    assert all(holders(fleet, key)[:20] == by_distance(fleet, key)[:20] for key in keys)


def test_traffic_falls_back_to_idle_after_everyone_stores_at_once():
    fleet = make_fleet(100)
    fleet.run_for(20)
    idle = datagrams_per_node_s(fleet, 30)
    fill(fleet, 100)
    assert datagrams_per_node_s(fleet, 60) < idle + 0.25  # the first rounds of repair
    assert datagrams_per_node_s(fleet, 45) < idle + 0.1


def test_puts_and_gets_succeed_at_five_percent_loss():
    fleet = make_fleet(60, loss=0.05)
    assert all(host.node.membership.joined for host in fleet.live)
    assert missing(fleet, fill(fleet, 100)) == []


@pytest.mark.parametrize("count", [1, 2])
def test_a_node_with_no_peer_or_a_silent_one_answers(count):
    fleet = make_fleet(count)
    fleet.kill(*fleet.live[1:])
    (host,) = fleet.live
    assert get(fleet, host, "key") is None
    put(fleet, host, "key", b"alone")
    assert get(fleet, host, "key") == b"alone"


def test_a_node_that_cannot_join_fails_by_its_deadline():
    fleet = make_fleet(1)
    fleet.engine.network.loss = 1.0
    dht = fleet.join(1)[0].node.dht
    operations = [dht.get("key"), dht.put("key", b""), dht.delete("key"), dht.page("key")]
    fleet.run_for(TIMEOUT / SECOND)
    assert all(isinstance(operation.error, Unreachable) for operation in operations)


def test_a_node_that_is_cut_off_does_not_take_itself_for_the_fleet():
    fleet = make_fleet(30)
    put(fleet, fleet.live[0], "key", b"a")
    loner = by_distance(fleet, "key")[-1]
    fleet.partition(loner)
    dht = loner.node.dht
    operations = [dht.get("key"), dht.put("key", b"c", expect=ABSENT)]
    fleet.run_for(TIMEOUT / SECOND)
    assert all(isinstance(operation.error, Unreachable) for operation in operations)
    assert not put(fleet, loner, "key", b"b").complete
    record = fleet.wait(dht.get("key"))
    assert (record.value, record.complete) == (b"b", False)


def test_a_cancelled_operation_leaves_nothing_behind():
    fleet = make_fleet(30)
    dht = fleet.live[0].node.dht
    for delay_s in (0, 0.1, 0.3, 0.45, 0.6):
        operations = [dht.get("key"), dht.put(f"key {delay_s}", b"", expect=ABSENT)]
        fleet.run_for(delay_s)
        for operation in operations:
            operation.cancel()
    del operations, operation
    fleet.run_for(TIMEOUT / SECOND)
    gc.collect()
    kinds = (Search, Survey)
    alive = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    assert not [each for each in alive if each.endpoint is fleet.live[0].node.endpoint]


def test_both_sides_of_a_partition_keep_their_writes():
    fleet = make_fleet(40, replicas=8)
    left, right = fleet.live[:15], fleet.live[15:]
    fleet.partition(*left)
    fleet.run_for(60)
    keys = [f"key-{number}" for number in range(20)]
    for key, host in zip(keys, (*left[:10], *right[:10]), strict=True):
        put(fleet, host, key, key.encode())
    versions = [put(fleet, side[0], "both", side[0].name.encode()) for side in (left, right)]
    fleet.heal()
    fleet.run_for(30)
    assert missing(fleet, keys) == []
    winner = (left, right)[versions.index(max(versions))][0]
    assert read_everywhere(fleet, "both") == {winner.name.encode()}


def test_a_fleet_that_was_off_for_a_week_keeps_its_data_but_not_what_expired():
    fleet = make_fleet(12, replicas=4)
    hosts = fleet.live
    keys = fill(fleet, 20)
    put(fleet, hosts[0], "brief", b"", ttl=WEEK // 2)
    fleet.kill(*hosts)
    for host in hosts:
        host.disk.clock_skew = WEEK
        fleet.start(host)
        fleet.run_for(4)
    assert missing(fleet, keys) == []
    assert read_everywhere(fleet, "brief") == {None}


@pytest.mark.parametrize("outage", ["pause", "restart"])
def test_a_host_away_for_longer_than_a_tombstone_revives_nothing(outage, monkeypatch):
    monkeypatch.setattr("overlay.dht.service.TOMBSTONE_LIFETIME", 60 * SECOND)
    monkeypatch.setattr(absence, "LONG", 55 * SECOND)
    fleet = make_fleet(5)
    begin, end = OUTAGES[outage]
    gone, *kept = fill(fleet, 5)
    *others, sleeper = fleet.live
    getattr(fleet, begin)(sleeper)
    fleet.wait(others[0].node.dht.delete(gone))
    fleet.run_for(70)
    assert holders(fleet, gone) == []
    end(fleet, [sleeper])
    fleet.run_for(40)
    assert holders(fleet, gone) == []
    assert len(sleeper.disk.load("entries")) == len(kept)
    assert missing(fleet, kept) == []


def disturb(fleet, random):
    """One random fault or recovery, which leaves most of the fleet up."""
    down = [host for host in fleet.hosts.values() if not host.up]
    if len(down) > 6:
        fleet.resume(*down)
        fleet.start(*down)
    elif random.random() < 0.2:
        fleet.join(2)
    else:
        verb = random.choice([fleet.kill, fleet.leave, fleet.pause, fleet.restart])
        verb(*random.sample(fleet.live, 2))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_get_returns_the_last_acknowledged_put_or_a_later_one(seed):
    fleet, random = make_fleet(24, seed, loss=0.03, replicas=10), Random(seed)
    acknowledged = dict.fromkeys("abcd", ABSENT)
    puts, gets = {}, []
    for step in range(200):
        if step % 5 == 0:
            disturb(fleet, random)
        for key in acknowledged:
            if key in puts and puts[key].done and not puts[key].error:
                acknowledged[key] = max(acknowledged[key], puts.pop(key).result())
            dht = random.choice(fleet.live).node.dht
            gets.append((dht.get(key), acknowledged[key]))
        if step % 3 == 0:
            key = random.choice("abcd")
            puts[key] = random.choice(fleet.live).node.dht.put(key, b"%d" % step)
        fleet.run_for(0.2)
    fleet.run_for(10)
    read = [(each.result(), floor) for each, floor in gets if each.done and not each.error]
    assert len(read) > 0.9 * len(gets)
    assert ABSENT not in acknowledged.values()
    assert [got for got, floor in read if (got.version if got else ABSENT) < floor] == []


class Counter:
    """Adds one to a key again and again, by conditional puts from random hosts."""

    def __init__(self, fleet, random):
        self.fleet, self.random = fleet, random
        self.written = []
        self.operation = None

    def step(self):
        if self.operation is None or self.operation.done or self.fleet.now_s > self.give_up_s:
            self.give_up_s = self.fleet.now_s + 4
            self.dht = self.random.choice(self.fleet.live).node.dht
            self.operation = self.dht.get("counter")
            self.operation.when_done(self.add_one)

    def add_one(self, read):
        if not read.error:
            record = read.result()
            count = int(value_of(record) or 0) + 1
            expect = record.version if record else ABSENT
            self.operation = self.dht.put("counter", b"%d" % count, expect=expect)
            self.operation.when_done(lambda done: done.error or self.written.append(count))


@pytest.mark.parametrize("seed", range(2))
def test_no_two_conditional_puts_follow_one_version(seed):
    fleet, random = make_fleet(30, seed, loss=0.03), Random(seed)
    counters = [Counter(fleet, random) for _ in range(3)]
    for step in range(200):
        if step % 15 == 0:
            disturb(fleet, random)
        for counter in counters:
            counter.step()
        fleet.run_for(0.2)
    written = [count for counter in counters for count in counter.written]
    assert len(written) == len(set(written)) > 3


def test_hosts_that_keep_stalling_catch_up_seldom_and_still_serve_the_newest():
    fleet = make_fleet(12, replicas=4)
    fill(fleet, 20)

    def stall(*hosts, meanwhile=lambda: fleet.run_for(1.3)):
        fleet.pause(*hosts)
        meanwhile()
        fleet.resume(*hosts)

    def comparisons(stalls):
        before = sum(host.node.endpoint.sent_by_kind[Compare] for host in fleet.live)
        for _ in range(stalls):
            stall(*fleet.live)
            fleet.run_for(0.9)
        return sum(host.node.endpoint.sent_by_kind[Compare] for host in fleet.live) - before

    assert comparisons(15) < 4 * len(fleet.live)  # no more than routine makes
    assert get(fleet, fleet.live[0], "never") is None
    *stale, _, _ = by_distance(fleet, "key-0")[:4]
    writer = by_distance(fleet, "key-0")[-1]
    stall(*stale, meanwhile=lambda: put(fleet, writer, "key-0", b"new"))
    assert read_everywhere(fleet, "key-0") == {b"new"}


def test_a_replica_that_missed_a_death_hears_of_it_from_the_next_that_asks():
    fleet = make_fleet(30)
    unaware, dead = fleet.live[:2]
    neighbours = unaware.node.dht.neighbours
    ghost = neighbours.find(dead.node.endpoint.me)
    fleet.kill(dead)
    fleet.run_for(40)
    assert ghost.id not in neighbours.by_id
    ghost.silent_since, ghost.tried_at = None, unaware.machine.now
    neighbours.by_id[ghost.id] = ghost
    fleet.run_for(30)
    assert ghost.silent_since is not None


def test_a_pause_in_the_middle_of_a_fetch_shortens_no_lifetime():
    fleet = make_fleet(3)
    put(fleet, fleet.live[0], "key", b"value", ttl=100 * SECOND)
    (newcomer,) = fleet.join(1)
    fleet.run_for(0.001)
    while not newcomer.node.endpoint.sent_by_kind[Pull]:
        fleet.run_for(0.001)
    fleet.partition(newcomer)
    fleet.pause(newcomer)
    fleet.run_for(60)
    fleet.heal()
    fleet.resume(newcomer)
    fleet.run_for(20)
    assert read_everywhere(fleet, "key") == {b"value"}
