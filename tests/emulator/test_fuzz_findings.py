"""Faults that the fault search brought to light, each reduced to its cause."""

from random import Random

from overlay.core.contact import ID_BITS, hash_id
from overlay.dht.handoff import HandOff
from overlay.dht.ranges import Census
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
    store = stray.node.dht.store
    store.merge([Entry("", "key", "", Version(1, 1), b"value", None, 3)])
    HandOff(stray.node.membership, store, list(store))
    fleet.run_for(0.5)
    fleet.kill(first)
    assert holders(fleet, "key") == by_distance(fleet, "key")[:2]


def test_an_empty_replica_unlearns_a_count_that_departures_have_outdated():
    fleet = make_fleet(3, replicas=3)
    nearest, _, farthest = (host.node for host in by_distance(fleet, "key"))
    fleet.wait(nearest.dht.put("key", b"value"))
    fleet.run_for(20)
    farthest.dht.store.drop([held.entry for held in farthest.dht.store])
    bucket = farthest.membership.table.bucket_of(hash_id(nearest.name))
    farthest.dht._repair._census.report(bucket, 3)
    fleet.run_for(120)
    assert len(holders(fleet, "key")) == 3


def test_a_node_that_stores_nothing_outgrows_a_stale_count_of_its_neighbours():
    fleet = make_fleet(12, replicas=7)
    *nearer, last = by_distance(fleet, "key")[:7]
    last.node.dht._repair._census.report(ID_BITS, 12)  # as if the dead still counted
    for host in nearer:
        host.node.dht.store.merge([Entry("", "key", "", Version(1, 1), b"a", None, 7)])
    fleet.run_for(100)
    assert last in holders(fleet, "key")


def test_a_restart_takes_a_node_off_a_count_that_was_hearsay():
    table = make_fleet(8).live[0].node.membership.table
    census, seen = Census(table, replicas=20), table.sizes[ID_BITS]
    census.report(ID_BITS, seen + 1)
    assert census.to_hold().count(ID_BITS) == seen + 1
    census.note_departure(ID_BITS)  # and it is back before anybody looks
    assert census.to_hold().count(ID_BITS) == seen


def test_a_neighbour_that_missed_a_goodbye_is_told():
    fleet = make_fleet(20)
    leaver, deaf = fleet.live[7], fleet.live[3]
    fleet.partition(deaf)
    fleet.leave(leaver)
    fleet.run_for(0.3)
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
