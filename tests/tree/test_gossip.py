"""Gossip aggregation."""

import pytest

from overlay.core.errors import InputError
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.settings import TreeSettings
from overlay.tree.standing.register import StandingQuery
from tests.tree.test_filters import answers, fleet_with, shift

SUM = StandingQuery("sum", "sum(x)")


def assert_exact(fleet, each=10):
    size = len(fleet.live)
    assert {host.node.tree.fleet_size() for host in fleet.live} == {size}
    for answer in answers(fleet, "sum"):
        assert answer.value == pytest.approx(each * size, rel=1e-3)
        assert (answer.nodes, answer.complete) == (size, True)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_every_node_follows_a_changing_total_under_loss(count):
    fleet = fleet_with(SUM, count=count, loss=0.1, pattern="gossip")
    shift(fleet, 25, 30)
    assert_exact(fleet, 25)


def test_no_mass_is_lost_to_crashes_pauses_or_partitions():
    fleet = fleet_with(SUM, pattern="gossip")
    hosts = fleet.live
    for fault, victims in [
        (fleet.kill, hosts[:8]),
        (fleet.start, hosts[:4]),
        (fleet.pause, hosts[10:13]),
        (fleet.resume, hosts[10:13]),
    ]:
        fault(*victims)
        fleet.run_for(45)
        assert_exact(fleet)
    fleet.partition(*hosts[16:])
    fleet.run_for(45)
    assert [each.node.tree.fleet_size() for each in (hosts[0], hosts[16])] == [12, 8]
    fleet.heal()
    fleet.run_for(60)
    assert_exact(fleet)


def test_a_query_can_be_registered_and_what_cannot_be_computed_is_refused():
    fleet = fleet_with(count=10, pattern="gossip")
    tree = fleet.live[0].node.tree
    fleet.wait(tree.register(StandingQuery("odd", "avg(x)", "rack == 1")))
    fleet.wait(tree.register(StandingQuery("none", "sum(y)")))
    fleet.run_for(25)
    assert {(round(each.value, 6), each.nodes) for each in answers(fleet, "odd")} == {(10, 5)}
    assert fleet.wait(tree.aggregate(Question("none"))).value is None
    for question in (Question("max(x)"), Question("sum(x)", by="rack")):
        with pytest.raises(InputError, match="cannot compute"):
            tree.aggregate(question)
    with pytest.raises(InputError, match="only standing"):
        tree.aggregate(Question("sum(rack)"))
    with pytest.raises(InputError, match="cannot compute"):
        tree.register(StandingQuery("hot", "avg(x)", above=1))
    with pytest.raises(ValueError, match="cannot compute"):
        Settings(tree=TreeSettings(pattern="gossip", totals=("min(x)",)))
