"""Standing queries in emulated fleets: how they spread, merge and stay within a message."""

from functools import partial
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulator.engine.events import Engine
from emulator.fleet import Fleet
from emulator.network import Network, grid
from overlay.core import wire
from overlay.core.clock import Clock
from overlay.core.errors import InputError, OverlayError
from overlay.settings import Settings
from overlay.tree.functions.selection import Question
from overlay.tree.settings import TreeSettings
from overlay.tree.standing import register as standing
from overlay.tree.standing.register import Offer, QueryEntry, Register, StandingQuery
from tests.support import fleets

RACKS = StandingQuery("racks", "count()", by="rack")
SUM = StandingQuery("sum", "sum(x)")


settled = partial(fleets.settled, attributes=fleets.in_racks, over_s=2)


def still_clock():
    return Clock(Engine(1).add_machine())


def register(fleet, host, query):
    fleet.wait(host.node.tree.register(query))


def all_run(fleet, *queries):
    wanted = {query.name: query for query in queries}
    return all(host.node.tree.standing.running == wanted for host in fleet.live)


def offers(fleet):
    return sum(host.node.endpoint.sent_by_kind[Offer] for host in fleet.live)


def assert_all_know_the_sum(fleet):
    truth = sum(host.attributes["x"] for host in fleet.live)
    answers = [host.node.tree.answer("sum") for host in fleet.live]
    assert {(answer.value, answer.complete) for answer in answers} == {(truth, True)}


def test_a_query_spreads_in_a_second_answers_on_the_spot_and_then_costs_nothing():
    fleet = settled(60)
    assert offers(fleet) == 0
    register(fleet, fleet.live[7], RACKS)
    fleet.run_for(1)
    assert all_run(fleet, RACKS)
    fleet.run_for(3)
    sent = offers(fleet)
    for host in fleet.live:
        for question in (Question("racks"), Question("COUNT( )", by="Rack")):
            answer = host.node.tree.aggregate(question).result()
            assert (answer.value, answer.standing) == ({"a": 20, "b": 20, "c": 20}, True)
    fleet.run_for(10)
    assert offers(fleet) == sent

    assert fleet.wait(fleet.live[30].node.tree.unregister("racks"))
    fleet.run_for(1)
    assert all_run(fleet)
    assert not fleet.wait(fleet.live[9].node.tree.unregister("racks"))
    fleet.run_for(5)
    assert not any(host.node.tree.answer(RACKS.compile()) for host in fleet.live)


@pytest.mark.parametrize(
    "tree",
    [{}, {"shape": "gap"}, {"shape": "chain"}, {"shape": "star"}, {"pattern": "pull"}],
    ids=str,
)
def test_a_query_reaches_late_joiners_and_outlives_its_author(tree):
    fleet = settled(12, **tree)
    register(fleet, author := fleet.live[-1], SUM)
    fleet.run_for(2)
    fleet.restart(author, next(host for host in fleet.live if host.node.tree.is_root))
    if "shape" not in tree:
        fleet.join(3, attributes=lambda n: {"x": n})
    fleet.run_for(30)
    assert all_run(fleet, SUM)
    assert_all_know_the_sum(fleet)


def test_a_query_spreads_where_only_neighbours_can_talk():
    fleet = Fleet(1, Settings(TreeSettings(shape="gap")), Network(1, links=grid(4)))
    hosts = fleet.join(16, over_s=2, attributes=lambda n: {"x": n})
    fleet.run_for(15)
    register(fleet, hosts[-1], SUM)
    fleet.run_for(1)
    assert all_run(fleet, SUM)
    fleet.run_for(5)
    assert_all_know_the_sum(fleet)


def test_a_newcomer_may_take_a_name_that_was_removed_before_it_came():
    fleet = settled(8)
    for _ in range(3):
        register(fleet, fleet.live[0], SUM)
        fleet.wait(fleet.live[0].node.tree.unregister("sum"))
    register(fleet, fleet.join(1)[0], SUM)
    fleet.run_for(3)
    assert all_run(fleet, SUM)


@pytest.mark.parametrize("seed", range(3))
def test_both_sides_of_a_partition_agree_when_it_heals(seed):
    fleet = settled(24, seed, loss=0.05)
    left, right = fleet.live[0], fleet.live[-1]
    register(fleet, left, StandingQuery("old", "min(x)"))
    fleet.run_for(3)
    fleet.partition(*fleet.live[:10])
    register(fleet, left, SUM)
    register(fleet, left, StandingQuery("racks", "max(x)"))
    register(fleet, right, RACKS)
    assert fleet.wait(right.node.tree.unregister("old"))
    fleet.run_for(10)
    fleet.heal()
    fleet.run_for(20)
    fleet.engine.network.loss = 0
    fleet.run_for(15)
    assert all_run(fleet, SUM, left.node.tree.standing.running["racks"])
    assert_all_know_the_sum(fleet)


def test_a_leader_that_hears_of_a_query_last_has_kept_its_childrens_reports():
    fleet = settled(20)
    for host in sorted(fleet.live, key=lambda host: host.node.tree.is_root):
        if host.node.tree.is_root:
            fleet.run_for(5)
        host.node.tree.vertices.keep(SUM.compile())
    fleet.run_for(3)
    assert fleet.live[0].node.tree.answer(SUM.compile()).value == sum(range(20))


def test_oversized_queries_spoil_neither_the_others_nor_the_count():
    fleet = settled(6)
    for host in fleet.live:
        labels = {name: host.name + name * size for name, size in (("a", 28_000), ("b", 20_000))}
        fleet.set_attributes(host, labels | {"c": host.name + "c" * 60_000})
    origin = fleet.live[0]
    for query in (SUM, *(StandingQuery(name, "count()", by=name) for name in "abc")):
        register(fleet, origin, query)
    fleet.run_for(6)
    assert_all_know_the_sum(fleet)
    tree = origin.node.tree
    assert tree.fleet_size() == len(tree.answer("b").value) == 6
    for name in "ac":
        answer = tree.answer(name)
        assert (answer.value, answer.complete) == (None, False) and "224 KiB" in answer.note
    assert len(fleet.wait(tree.aggregate(Question("a"))).value) == 6
    with pytest.raises(InputError, match="192 KiB"):
        fleet.wait(tree.aggregate(Question("c")))


def test_the_most_queries_and_removals_still_travel():
    fleet = settled(4, totals=tuple(f"max(a{n})" for n in range(64)))
    copy = fleet.live[0].node.tree.standing
    where = f'name != "{"n" * 1900}"'
    queries = [StandingQuery(f"q{n:063}", f"top({n + 1}, x)", where) for n in range(100)]
    entries = [QueryEntry(n + 1, query.name, wire.encode(query)) for n, query in enumerate(queries)]
    copy.merge([*entries, *(QueryEntry(2**61 + n, f"r{n:063}", b"") for n in range(600))])
    fleet.run_for(5)
    assert all_run(fleet, *queries[:64])
    assert fleet.live[-1].node.tree.answer(queries[63].name).complete
    with pytest.raises(InputError, match="limit of 64"):
        copy.add(SUM)
    assert queries[64].name in copy.waiting
    copy.remove(queries[0].name)
    assert queries[64].name in copy.running


@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from("abc"), st.binary(max_size=1))))
def test_copies_agree_whatever_the_order_of_merging(fields):
    entries, digests = [QueryEntry(*each) for each in fields], set()
    for seed in range(4):
        copy = Register((), still_clock())
        for entry in Random(seed).sample(entries * 2, 2 * len(entries)):
            copy.merge([entry])
        digests.add(copy.digest)
    assert len(digests) == 1


def test_a_query_from_a_later_release_is_passed_on_and_not_run():
    copy = Register((), still_clock())
    copy.merge([QueryEntry(1, "new", wire.encode({"name": "new", "expr": "mode(x)"}))])
    assert (list(copy.held), copy.running) == (["new"], {})


def test_refusals_change_nothing():
    def full_disk(_):
        raise OverlayError("the disk is full")

    copy = Register([SUM], still_clock())
    with pytest.raises(InputError, match="in the settings"):
        copy.remove("sum")
    with pytest.raises(InputError, match="2,048 bytes"):
        copy.add(StandingQuery("long", "count()", f'a == "{"a" * standing.QUERY_BYTES_MAX}"'))
    with pytest.raises(InputError, match="cannot name"):
        StandingQuery("two words", "count()")
    copy.save = full_disk
    with pytest.raises(OverlayError, match="disk is full"):
        copy.add(RACKS)
    assert (copy.running, copy.held) == ({"sum": SUM}, {})
