"""The verbs of a fleet, and the truth that it keeps."""

import pytest

from emulator.fleet import Fleet
from overlay.core.errors import InputError, Unreachable


@pytest.fixture
def fleet():
    fleet = Fleet(seed=3)
    fleet.join(12, over_s=1)
    fleet.run_for(8)
    return fleet


def sizes(hosts):
    return {host.node.tree.fleet_size() for host in hosts}


def test_joins_work_after_the_first_seeds_have_died(fleet):
    fleet.kill(*fleet.live[:5])
    fleet.join(3)
    fleet.run_for(15)
    assert sizes(fleet.live) == {10}


def test_a_join_survives_the_death_of_its_seeds(fleet):
    fleet.join(1)
    fleet.kill(*fleet.live[:5])
    fleet.run_for(15)
    assert sizes(fleet.live) == {8}


def test_dead_and_paused_hosts_are_silent(fleet):
    dead, paused = fleet.live[:2]
    fleet.kill(dead)
    fleet.pause(paused)
    sent = dead.machine.sent, paused.machine.sent
    fleet.set_attributes(dead, {"cores": 2})
    fleet.set_attributes(paused, {"cores": 3})
    fleet.run_for(10)
    assert (dead.machine.sent, paused.machine.sent) == sent
    assert (dead.dead, paused.dead, sizes(fleet.live)) == (True, False, {10})

    fleet.restart(dead)
    fleet.resume(paused)
    fleet.run_for(15)
    assert sizes(fleet.live) == {12}
    assert fleet.live[0].node.tree.answer("sum(cores)").value == 5


def test_the_live_count_follows_overlapping_cuts(fleet):
    hosts = fleet.live
    fleet.partition(*hosts[:5])
    fleet.partition(*hosts[3:8], one_way=True)
    fleet.kill(hosts[0])
    for host in fleet.live:
        assert fleet.live_count(host) == sum(fleet.reaches(host, other) for other in hosts)
    assert [fleet.live_count(hosts[number]) for number in (1, 3, 5, 8)] == [2, 2, 3, 4]
    fleet.heal()
    assert fleet.live_count(hosts[1]) == 11


def test_waiting_on_a_dead_node_fails(fleet):
    query = fleet.live[0].node.discovery.find()
    fleet.kill(fleet.live[0])
    with pytest.raises(Unreachable):
        fleet.wait(query)


def test_a_name_is_taken_once(fleet):
    with pytest.raises(InputError, match="node-3"):
        fleet.add("node-3")


@pytest.mark.parametrize(
    ("value", "advice"), [(10**400, "too large"), ("\udc80", "Unicode")], ids=["number", "text"]
)
def test_an_attribute_that_cannot_be_sent_is_refused(value, advice):
    with pytest.raises(InputError, match=advice):
        Fleet().add("a", {"x": value})
