from functools import partial
from random import Random

import pytest

from emulator.observers.cost import Cost, Tracer
from overlay.core.errors import InputError
from overlay.tree.functions import selection
from overlay.tree.functions.selection import Question
from tests.support import fleets

settled = partial(fleets.settled, attributes=fleets.in_racks)


def ask(fleet, *question, origin=-1):
    return fleet.wait(fleet.live[origin].node.tree.echo(Question(*question)))


@pytest.mark.parametrize("count", [1, 2, 70])
def test_an_echo_from_anywhere_covers_every_host_once(count):
    fleet = settled(count)
    for origin in range(0, count, 9):
        answer = ask(fleet, "sum(x)", origin=origin)
        assert (answer.value, answer.nodes, answer.complete) == (sum(range(count)), count, True)


def test_an_echo_costs_under_three_datagrams_a_host():
    fleet = settled(64)
    origin, cost = fleet.live[5], Cost()
    tracer = Tracer(fleet)
    tracer.costs[0] = cost
    echo = tracer.begin(0, origin.machine, lambda: origin.node.tree.echo(Question("max(x)")))
    assert fleet.wait(echo).value == 63
    assert 2 * 63 <= cost.datagrams < 3 * 64


def test_where_and_by():
    fleet = settled(12)
    assert ask(fleet, "count()", "x >= 9").value == 3
    assert ask(fleet, "count()", "x > 99").value == 0
    assert ask(fleet, "avg(x)", "x > 99").value is None
    assert ask(fleet, "sum(x)", "x < 6", "RACK").value == {"a": 3, "b": 5, "c": 7}
    answer = ask(fleet, "sum(x)", None, "absent")
    assert (answer.value, answer.nodes, answer.excluded) == ({}, 0, 12)


def test_too_many_groups_are_refused(monkeypatch):
    monkeypatch.setattr(selection, "GROUPS_MAX", 5)
    with pytest.raises(InputError, match="more than 5 groups"):
        ask(settled(12), "count()", None, "x")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_an_echo_goes_round_dead_leaders(seed):
    fleet = settled(80, seed, loss=0.02)
    leaders = [h for h in fleet.live if any(v.depth < 2 for v in h.node.tree.vertices.values())]
    fleet.kill(*{*leaders, *Random(seed).sample(fleet.live, 15)})
    answer = ask(fleet, "sum(x)")
    assert answer.complete
    assert answer.value == sum(host.attributes["x"] for host in fleet.live)


def test_an_echo_that_runs_out_of_time_says_so():
    fleet = settled(30)
    fleet.kill(*fleet.live[:5])
    answer = fleet.wait(fleet.live[0].node.tree.echo(Question("count()"), timeout=900_000))
    assert not answer.complete
    assert 1 <= answer.value <= 25
    fleet.run_for(10)
    assert not any(host.node.tree.echoes.legs for host in fleet.live)


def test_the_outline_has_one_root_and_a_leaf_for_each_host():
    fleet = settled(40)
    tree = fleet.live[3].node.tree
    (root,) = fleet.wait(tree.echo(tree.outline_question)).value

    def leaves(branch):
        assert branch.hosts == sum(child.hosts for child in branch.children) or not branch.children
        return [name for child in branch.children for name in leaves(child)] or [branch.name]

    assert (root.zone, root.hosts) == ("/", 40)
    assert sorted(leaves(root)) == sorted(fleet.hosts)
