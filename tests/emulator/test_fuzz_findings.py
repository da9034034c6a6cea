"""Faults that the fault search brought to light, each reduced to its cause."""

from random import Random

from overlay.core.contact import ID_BITS, hash_id
from overlay.dht.messages import Write
from overlay.dht.records import Entry, Version
from tests.support.dht import by_distance, holders, make_fleet


def knowing(fleet, other):
    return [host for host in fleet.live if hash_id(other.name) in host.node.membership.table.keys]


def nearest(fleet, host):
    own = hash_id(host.name)
    return sorted(fleet.live, key=lambda other: hash_id(other.name) ^ own)[1:21]


def test_a_neighbourhood_that_deaths_have_widened_is_filled():
    fleet = make_fleet(36)
    fleet.kill(*Random(3).sample(fleet.live, 10))
    fleet.run_for(60)
    for host in fleet.live:
        neighbours = {other for other in nearest(fleet, host) if host in nearest(fleet, other)}
        assert neighbours <= set(knowing(fleet, host))


def test_a_lone_death_is_soon_known_to_all_with_no_tree():
    fleet = make_fleet(20)
    dead = fleet.live[7]
    fleet.kill(dead)
    fleet.run_for(40)
    assert knowing(fleet, dead) == []


def test_a_stray_last_copy_survives_the_death_of_the_nearest_replica():
    fleet = make_fleet(10, replicas=3)
    first, *_, stray = by_distance(fleet, "key")
    entry = Entry("", "key", "", Version(1, 1), b"value", None, 3)
    first.node.endpoint.request(stray.node.endpoint.me, Write(entry, b"", True))
    fleet.run_for(1.6)
    fleet.kill(first)
    assert holders(fleet, "key") == by_distance(fleet, "key")[:2]


def test_a_replica_that_has_lost_its_entries_gets_them_back():
    fleet = make_fleet(3, replicas=3)
    nearest, _, farthest = (host.node for host in by_distance(fleet, "key"))
    fleet.wait(nearest.dht.put("key", b"value"))
    fleet.run_for(20)
    farthest.dht.store.drop([held.entry for held in farthest.dht.store])
    fleet.run_for(30)
    assert len(holders(fleet, "key")) == 3


def test_the_farthest_replica_gets_what_only_the_others_hold():
    fleet = make_fleet(12, replicas=7)
    *nearer, last = by_distance(fleet, "key")[:7]
    for host in nearer:
        host.node.dht.store.merge([Entry("", "key", "", Version(1, 1), b"a", None, 7)])
    fleet.run_for(30)
    assert last in holders(fleet, "key")


def test_a_neighbour_that_missed_a_goodbye_is_told():
    fleet = make_fleet(20)
    leaver, deaf = fleet.live[7], fleet.live[3]
    fleet.partition(deaf)
    fleet.wait(fleet.depart(leaver))
    fleet.run_for(0.1)
    fleet.heal()
    assert knowing(fleet, leaver) == [deaf]
    fleet.run_for(9)
    assert knowing(fleet, leaver) == []


def test_a_node_that_knows_nobody_in_half_the_id_space_finds_somebody():
    fleet = make_fleet(64, seed=2)
    tables = [host.node.membership.table for host in fleet.live]
    blind = [table for table in tables if table.radius < ID_BITS][:8]
    for table in blind:
        for key in table.bucket(ID_BITS):
            table.remove(key)
    fleet.run_for(9)
    assert [bool(table.sizes[ID_BITS]) for table in blind] == [True] * 8
