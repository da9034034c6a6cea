"""Records follow the fleet as hosts come and go, and a leave ends only when they are safe."""

import pytest

from overlay.dht.messages import Announce, Behind, Silent, Verdict
from overlay.dht.records import VALUE_BYTES_MAX, Entry, Version
from tests.support.dht import by_distance, fill, get, holders, make_fleet, missing, put, wait_all


def test_a_crowd_of_newcomers_denies_nothing_and_loses_no_put():
    fleet = make_fleet(3, replicas=4)
    keys = fill(fleet, 12)
    crowd = fleet.join(24)
    gets = [host.node.dht.get(key) for host, key in zip(crowd[:12], keys, strict=True)]
    puts = [host.node.dht.put(key, b"new") for host, key in zip(crowd[12:], keys, strict=True)]
    assert None not in wait_all(fleet, gets)
    wait_all(fleet, puts)
    records = wait_all(fleet, (fleet.live[0].node.dht.get(key) for key in keys))
    assert {record.value for record in records} == {b"new"}


@pytest.mark.parametrize("replicas", [1, 4])
def test_most_of_a_fleet_leaves_at_once(replicas):
    fleet = make_fleet(24, replicas=replicas)
    keys = fill(fleet, 30)
    wait_all(fleet, map(fleet.depart, fleet.live[2:]))
    assert all(holders(fleet, key) for key in keys)
    assert missing(fleet, keys) == []


def test_the_last_hosts_may_stop_and_keep_their_records():
    fleet = make_fleet(3)
    hosts, keys = fleet.live, fill(fleet, 5)
    stores = [host.node.dht for host in hosts]
    fleet.leave(*hosts)
    fleet.run_for(20)
    assert all(host.dead for host in hosts)
    assert [dht.handing_over.remaining for dht in stores] == [5] * 3
    fleet.start(*hosts)
    began = fleet.now_s
    assert missing(fleet, keys) == []
    assert get(fleet, hosts[1], "never") is None
    assert fleet.now_s - began < 10


def test_a_host_that_is_cut_off_leaves_only_once_it_has_been_heard():
    fleet = make_fleet(4)
    leaver = fleet.live[-1]
    dht = leaver.node.dht
    fleet.partition(leaver)
    put(fleet, leaver, "key", b"key")
    leaving = fleet.depart(leaver)
    fleet.run_for(120)
    assert not leaving.done
    assert (dht.handing_over.remaining, dht.handing_over.is_stuck) == (1, True)
    fleet.heal()
    fleet.run_for(20)
    assert leaving.done
    assert missing(fleet, ["key"]) == []


def test_a_window_moves_4_mib_in_a_few_round_trips():
    fleet = make_fleet(1)
    (old,) = fleet.live
    value = bytes(VALUE_BYTES_MAX)
    old.node.dht.store.merge(
        Entry("", str(number), "", Version(1, 1), value, None, 20) for number in range(64)
    )
    (new,) = fleet.join(1)
    fleet.run_for(2.5)  # one at a time, the round trips alone would take 6 s
    assert len(new.node.dht.store) == 64


def test_anti_entropy_converges_with_no_hints():
    fleet = make_fleet(10, replicas=3)
    keys = fill(fleet, 20)

    def deafen(host):
        membership = host.node.membership
        for name in ("on_added", "on_removed", "on_returned", "on_left"):
            getattr(membership, name).clear()
        for kind in (Announce, Behind, Silent):
            host.node.endpoint.serve(kind, lambda *_: Verdict(True))

    fleet.on_boot.append(deafen)
    for host in fleet.live:
        deafen(host)
    fleet.kill(fleet.live[3])
    fleet.leave(fleet.live[5])
    fleet.join(3)
    fleet.run_for(180)
    assert all(holders(fleet, key) == by_distance(fleet, key)[:3] for key in keys)
    assert missing(fleet, keys) == []
