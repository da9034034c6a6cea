import math
from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulator.fleet import Fleet
from emulator.network import Network
from overlay.core.errors import InputError
from overlay.tree.functions.base import COUNT, Aggregate, Summary
from overlay.tree.functions.calls import parse_call
from overlay.tree.ledger import Ledger
from tests.support.fleets import settled


class Names(Summary, frozen=True):
    names: tuple[str, ...] = ()


class RollCall(Aggregate):
    """Carries the hosts' names, so that a double count cannot hide behind a lingering host."""

    summary_type = Names

    def sample(self, attributes):
        return Names(1, 0, (attributes["name"],))

    def merge(self, summaries):
        names = tuple(name for summary in summaries for name in summary.names)
        repeated = [name for name, times in Counter(names).items() if times > 1]
        assert not repeated
        return Names(len(names), 0, names)

    def value(self, summary):
        return sorted(summary.names)


def sizes(fleet):
    return [host.node.tree.fleet_size() or 0 for host in fleet.live]


def root(fleet):
    (host,) = (host for host in fleet.live if host.node.tree.is_root)
    return host


def heal(fleet, limit_s):
    """Run until every node has the right count. Returns the lowest count meanwhile."""
    lowest = math.inf
    for _ in range(limit_s * 10):
        fleet.run_for(0.1)
        lowest = min(lowest, *sizes(fleet))
        if set(sizes(fleet)) == {len(fleet.live)}:
            return lowest
    pytest.fail(f"{len(fleet.live)} live, but the counts are {set(sizes(fleet))}")


def test_every_node_holds_every_total():
    totals = ("sum(x)", "AVG( X )", "min(x)", "max(x)")
    fleet = settled(50, attributes=lambda number: {"x": number}, totals=totals)
    for host in fleet.live:
        answers = [host.node.tree.answer(text) for text in ("count()", *totals)]
        assert [answer.value for answer in answers] == [50, 1225, 24.5, 0, 49]
        assert all(answer.complete and answer.nodes == 50 for answer in answers)
        assert host.node.tree.answer("sum(y)") is None


def test_odd_values_are_excluded_and_spoil_nothing():
    values = [1, 2.5, math.nan, math.inf, "many"]
    fleet = settled(5, attributes=lambda n: {"x": values[n]}, totals=("sum(x)", "sum(absent)"))
    answer = fleet.live[0].node.tree.answer("sum(x)")
    assert (answer.value, answer.nodes, answer.excluded) == (3.5, 2, 3)
    assert fleet.live[0].node.tree.answer("sum(absent)").value is None


def test_an_urgent_change_is_everywhere_within_a_fraction_of_the_period():
    fleet = settled(60, period=20_000_000, totals=("sum(x)",))
    fleet.run_for(200)
    fleet.live[9].node.attributes.update({"x": 7}, urgent=True)
    fleet.run_for(1)
    assert {host.node.tree.answer("sum(x)").value for host in fleet.live} == {7}


def test_a_long_period_does_not_delay_the_first_count():
    assert set(sizes(settled(60, period=60_000_000))) == {60}


@pytest.mark.slow
def test_phasing_brings_every_sample_to_the_root_in_one_wave():
    def youngest_total(phasing):
        fleet = settled(150, phasing=phasing)
        ages = []
        for _ in range(20):
            fleet.run_for(0.05)
            ages.append(root(fleet).node.tree.answer("count()").age_s)
        return min(ages)

    assert youngest_total("auto") < 0.5 < 1.2 < youngest_total("off")


@pytest.mark.parametrize("fan_out", [2, 8, 64])
def test_the_count_does_not_dip_when_the_root_dies(fan_out):
    fleet = settled(80, fan_out=fan_out)
    fleet.kill(root(fleet))
    assert heal(fleet, 6) == 79


def test_a_new_root_broadcasts_even_a_small_change(monkeypatch):
    monkeypatch.setattr("overlay.tree.push.NEWSWORTHY", 1)  # as one host is in a large fleet
    fleet = settled(40, fan_out=2)
    fleet.kill(root(fleet))
    deadline_s = fleet.now_s + 10
    while 39 not in sizes(fleet) and fleet.now_s < deadline_s:
        fleet.run_for(0.1)
    fleet.run_for(1)
    assert set(sizes(fleet)) == {39}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_count_does_not_dip_when_every_high_leader_dies(seed):
    fleet = settled(150, seed)
    leaders = [h for h in fleet.live if any(v.depth < 2 for v in h.node.tree.vertices.values())]
    fleet.kill(*{*leaders, *Random(seed).sample(fleet.live, 50)})
    assert heal(fleet, 12) == len(fleet.live)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_polite_departure_is_known_sooner_than_a_timeout(seed):
    fleet = settled(60, seed)
    fleet.leave(root(fleet))
    assert heal(fleet, 2) == 59


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_under_random_faults_nobody_counts_twice_and_the_end_is_exact(seed):
    random = Random(seed)
    fleet = Fleet(seed, network=Network(seed, loss=random.choice([0, 0.02, 0.1])))
    roll_call = RollCall("names")
    fleet.on_boot.append(lambda host: host.node.tree.vertices.keep(roll_call))
    hosts = fleet.join(random.randint(5, 50), over_s=2)
    verbs = [fleet.kill, fleet.leave, fleet.pause, fleet.resume, fleet.restart, fleet.partition]
    for _ in range(12):
        fleet.run_for(random.uniform(0, 4))
        random.choice(verbs)(*random.sample(hosts, random.randint(1, len(hosts) // 3)))
        if random.random() < 0.3:
            fleet.heal()
    fleet.heal()
    fleet.resume(*hosts)
    fleet.engine.network.loss = 0
    fleet.run_for(45)
    names = sorted(host.name for host in fleet.live)
    assert all(host.node.tree.answer(roll_call).value == names for host in fleet.live)
    assert root(fleet)


@given(st.lists(st.dictionaries(st.integers(0, 2), st.sampled_from([b"a", b"b"])), min_size=1))
def test_a_ledger_brings_any_earlier_copy_up_to_date(history):
    ledger = Ledger()
    for serial, summaries in enumerate(history, 1):
        ledger.record(serial, summaries)
    for serial, copy in enumerate([{}, *history]):
        base, changes = ledger.since(serial)
        assert (copy | changes if base else changes) == history[-1]


@pytest.mark.parametrize(
    ("text", "hint"),
    [("sum", "like count"), ("summ(x)", "try sum"), ("avg()", "needs an"), ("count(x)", "no attr")],
)
def test_a_bad_aggregate_is_explained(text, hint):
    with pytest.raises(InputError, match=hint):
        parse_call(text)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "away"), [(1, 5), (4, 5), (8, 8), (14, 8)])
def test_leaders_that_return_from_a_partition_do_not_lower_the_count(seed, away):
    fleet = settled(40, seed)
    returning = Random(seed).sample(fleet.live, away)
    fleet.partition(*returning)
    fleet.run_for(20)
    fleet.heal()
    stayed = [host.node.tree for host in fleet.live if host not in returning]
    for _ in range(200):
        fleet.run_for(0.05)
        assert min(tree.fleet_size() for tree in stayed) >= len(stayed)


@pytest.mark.parametrize(("role", "seconds"), [("leaf", 7), ("root", 10)])
def test_a_host_that_nobody_hears_soon_stops_calling_its_totals_complete(role, seconds):
    fleet = settled(20)
    unheard = next(host for host in fleet.live if host.node.tree.role == role)
    fleet.partition(unheard, one_way=True)
    fleet.run_for(seconds)
    assert not unheard.node.tree.answer(COUNT).complete
