"""The key protocol, on emulated fleets."""

import pytest
from msgspec import convert

from emulator.fleet import Fleet
from emulator.keys import Keyrings
from emulator.network import Network
from emulator.network.nat import Nat
from overlay.core.errors import Conflict, InputError
from overlay.core.messages import Ping
from overlay.core.procedure import Ask
from overlay.keys.messages import InstallKey, UseKey
from overlay.keys.ring import fingerprint
from overlay.keys.service import ORDERS_AT_ONCE, KeyUse
from overlay.settings import Settings


def keyed(count, seed=1, loss=0.0, **tree):
    settings = convert({"tree": tree}, Settings)
    fleet = Fleet(seed, settings, Network(seed, loss=loss))
    rings = Keyrings(fleet)
    hosts = fleet.join(count, 2)
    fleet.run_for(10)
    return fleet, rings, hosts


def in_use(rings):
    return {ring.keys[0] for ring in rings.stored.values()}


def is_whole(fleet):
    return {host.node.tree.fleet_size() for host in fleet.live} == {len(fleet.hosts)}


@pytest.mark.parametrize("loss", [0, 0.02])
def test_a_rotation_costs_no_datagram(loss):
    count = ORDERS_AT_ONCE + 8
    fleet, rings, hosts = keyed(count, loss=loss)
    (old,) = in_use(rings)
    listing = fleet.wait(rings.rotate(hosts[7]))
    (new,) = in_use(rings)
    assert new != old and listing.complete
    assert listing.keys == [KeyUse(fingerprint(new), count, count)]
    fleet.join(1)
    fleet.run_for(5)
    assert not rings.dropped and is_whole(fleet)


def test_a_restart_between_the_steps_loses_nothing():
    fleet, rings, hosts = keyed(3)
    endpoint, key = hosts[0].node.endpoint, rings.new_key()
    fleet.wait(rings.service(hosts[0]).tell_all(InstallKey(key)))
    fleet.restart(hosts[2])
    endpoint.send(endpoint.me, UseKey(key, 1))
    fleet.run_for(10)
    assert in_use(rings) == {key} and not rings.dropped


@pytest.mark.parametrize("noticed_s", [0, 10])
@pytest.mark.parametrize(
    ("fault", "recover"),
    [
        (Fleet.kill, Fleet.start),
        (Fleet.pause, Fleet.resume),
        (Fleet.partition, lambda fleet, *_: fleet.heal()),
    ],
)
def test_the_old_key_stays_for_hosts_that_are_away(fault, recover, noticed_s):
    fleet, rings, hosts = keyed(8)
    fault(fleet, *hosts[6:])
    fleet.run_for(noticed_s)
    assert not fleet.wait(rings.rotate(hosts[0])).complete
    assert len(in_use(rings)) == 2
    recover(fleet, *hosts[6:])
    fleet.run_for(60)
    assert len(in_use(rings)) == 1 and is_whole(fleet)
    assert [use.accepted_by for use in fleet.wait(rings.service(hosts[1]).retire()).keys] == [8]


@pytest.mark.parametrize("kind", ["cone", "symmetric"])
def test_a_host_behind_nat_that_missed_a_rotation_is_sent_the_key(kind):
    fleet, rings, hosts = keyed(5)
    (hidden,) = fleet.join(1, nat=Nat(kind))
    fleet.run_for(10)
    fleet.kill(hidden)
    fleet.run_for(15)
    assert not fleet.wait(rings.rotate(hosts[0])).complete
    fleet.start(hidden)
    fleet.run_for(20)
    assert len(in_use(rings)) == 1 and is_whole(fleet)


def test_two_sides_of_a_partition_that_both_rotate_end_on_one_key():
    fleet, rings, hosts = keyed(6)
    fleet.partition(*hosts[3:])
    fleet.run_for(30)
    for host in hosts[0], hosts[3]:
        assert not fleet.wait(rings.rotate(host)).complete
    fleet.heal()
    fleet.run_for(30)
    assert len(in_use(rings)) == 1 and is_whole(fleet)


def test_a_host_that_is_away_when_its_key_is_retired_cannot_return():
    fleet, rings, hosts = keyed(4)
    fleet.kill(hosts[3])
    fleet.wait(rings.rotate(hosts[0]))
    fleet.wait(rings.service(hosts[0]).retire())
    fleet.start(hosts[3])
    fleet.run_for(10)
    assert rings.dropped and hosts[0].node.tree.fleet_size() == 3


def test_two_hosts_that_use_one_key_do_not_keep_sending_it_to_each_other():
    fleet, rings, (first, second) = keyed(2)
    (old,), key, keys = in_use(rings), rings.new_key(), rings.service(first)
    for order in (InstallKey(key), UseKey(key, 1)):
        fleet.wait(keys.tell_all(order))
    endpoint = first.node.endpoint
    endpoint.runtime.key = old
    endpoint.send(second.node.endpoint.me, Ping())
    endpoint.runtime.key = key
    fleet.run_for(5)
    assert 0 < second.node.endpoint.sent_by_kind[UseKey] < 10


@pytest.mark.parametrize("apart_s", [0, 0.1, 0.5, 1.2])
def test_rival_rotations_end_on_one_key(apart_s):
    fleet, rings, hosts = keyed(6)
    first = rings.rotate(hosts[0])
    with pytest.raises(Conflict, match="rotating the key already"):
        rings.rotate(hosts[0])
    fleet.run_for(apart_s)
    fleet.wait(rings.rotate(hosts[1]))
    fleet.wait(first)
    assert fleet.wait(rings.service(hosts[2]).list()).keys[0].used_by == 6


@pytest.mark.parametrize("after_s", [0.2, 0.4, 0.6, 1, 2])
@pytest.mark.parametrize("how", ["killed", "cancelled"])
def test_a_rotation_that_stops_halfway_leaves_the_fleet_whole(how, after_s):
    fleet, rings, hosts = keyed(6)
    rotation = rings.rotate(hosts[5])
    fleet.run_for(after_s)
    if how == "killed":
        fleet.restart(hosts[5])
    else:
        rotation.cancel()
    fleet.run_for(15)
    assert len(in_use(rings)) == 1 and is_whole(fleet)
    assert fleet.wait(rings.rotate(hosts[5])).complete


@pytest.mark.parametrize("tree", [{"pattern": "gossip"}, {"shape": "none"}])
def test_a_fleet_that_cannot_list_its_missing_hosts_keeps_its_key(tree):
    fleet, rings, (host,) = keyed(1, **tree)
    before = dict(rings.stored)
    with pytest.raises(InputError, match="the key is unchanged"):
        fleet.wait(rings.rotate(host))
    assert rings.stored == before


def test_a_host_that_learns_a_key_first_blames_no_peer_that_lacks_it():
    fleet, rings, (_, first, second) = keyed(3, shape="none")
    endpoint, accused, key = first.node.endpoint, [], rings.new_key()
    endpoint.on_failed.append(accused.append)
    endpoint.send(endpoint.me, UseKey(key, 1))
    fleet.run_for(0.001)
    asking = Ask(endpoint, second.node.endpoint.me, Ping())
    fleet.run_for(1)
    assert asking.done and asking.result() and not accused
