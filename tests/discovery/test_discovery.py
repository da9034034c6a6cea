"""Queries on emulated fleets, checked against a plain filter over the hosts that are up."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from overlay.core.errors import InputError, Unreachable
from overlay.core.messages import Pong
from overlay.core.runtime import SECOND
from overlay.discovery.messages import Ask
from overlay.discovery.placement import MOVES_MAX, MOVES_WINDOW
from overlay.discovery.space import UNPLACED
from tests.support.discovery import (
    QUERIES,
    SETTLING_S,
    Lab,
    expressions,
    mixed_host,
)


@pytest.fixture(scope="module")
def lab():
    """Shared, so tests must leave it as they found it."""
    return Lab(120)


@settings(max_examples=60)
@given(text=expressions, limit=st.none() | st.integers(1, 40))
def test_the_walk_agrees_with_a_plain_filter(lab, text, limit):
    lab.assert_agrees_with_a_filter(text, limit)


def test_text_is_found_however_its_accents_were_saved():
    forms = "Orl\xe9ans", "Orle\u0301ans"
    lab = Lab(24, lambda number: {"site": (*forms, "lyon", "nancy")[number % 4]}, over_s=1)
    lab.start(lab.add(forms[1]))
    lab.run_for(5)
    for form in forms:
        assert lab.find(f'site == "{form}"')[0] == {f"node-{n}" for n in range(24) if n % 4 < 2}
        assert lab.find(f'name == "{form}"') == ({forms[1]}, True)


def test_listing_every_host_gives_its_attributes(lab):
    found = lab.wait(lab.live[3].node.discovery.find())
    assert found.complete
    assert [(host.name, host.attributes) for host in found.hosts] == sorted(
        (host.name, host.attributes) for host in lab.live
    )


@pytest.mark.parametrize(
    ("text", "limit", "wasted_max"),
    [
        ('cores == 64 and site == "lyon" and 20 <= score < 40', None, 12),
        ('name in ("node-7", "node-90", "nobody")', None, 12),
        ("score >= 33", 20, 3),
    ],
)
def test_a_query_visits_few_hosts_in_vain(lab, text, limit, wasted_max):
    names, _ = lab.find(text, limit, origin=lab.live[1])
    assert names - {lab.live[1].name} <= lab.last_visited
    assert len(lab.last_visited - names) <= wasted_max


def test_identical_hosts_share_the_load():
    lab = Lab(100, lambda number: {"cores": 32 if number < 4 else 48 if number < 70 else 8})
    lab.run_for(45)
    load = Counter()
    for _ in range(140):
        lab.find("cores >= 32", 5)
        load.update(lab.last_visited)
    assert max(load.values()) <= 30  # the mean is 10, and a uniform choice peaks near 18


def test_upkeep_is_light_and_a_bare_fleet_pays_nothing():
    def traffic(lab):
        machines = [host.machine for host in lab.live]
        return sum(each.sent for each in machines), sum(each.sent_bytes for each in machines)

    def rates(lab):
        lab.run_for(60)
        before = traffic(lab)
        lab.run_for(100)
        return [(new - old) / 100 / 60 for old, new in zip(before, traffic(lab), strict=True)]

    bare = Lab(60, lambda _: {})
    core_datagrams, core_bytes = rates(bare)
    datagrams, sent_bytes = rates(Lab(60))
    assert all(host.node.discovery.placement.table is None for host in bare.live)
    assert datagrams - core_datagrams <= 0.5
    assert sent_bytes - core_bytes <= 130


def test_a_few_described_hosts_find_each_other_among_bare_ones():
    lab = Lab(60, lambda number: {"cores": 32} if number % 20 == 19 else {})
    lab.assert_exact()
    for origin in lab.live[19::20]:
        assert lab.find("cores >= 32", origin=origin) == (lab.matching("cores >= 32"), True)


@pytest.mark.parametrize(
    ("count", "over_s", "loss"), [(1, 0, 0), (2, 0, 0), (80, 0, 0), (60, 5, 0.05)]
)
def test_every_host_is_found_however_the_fleet_started(count, over_s, loss):
    Lab(count, over_s=over_s, loss=loss).assert_exact()


def test_answers_follow_changing_attributes():
    lab = Lab(60)
    host = lab.live[11]
    lab.set_attributes(host, {"load": 99})
    assert lab.find("load == 99") == ({host.name}, True)
    lab.set_attributes(host, {"cores": 512})
    lab.run_for(2)
    assert lab.find("cores > 500") == ({host.name}, True)
    lab.assert_exact()


def test_a_moving_host_is_found_through_its_former_place():
    lab = Lab(40)
    for host in [host for host in lab.live[2:22] if "cores" in host.attributes]:
        lab.set_attributes(host, {"site": host.name})
        lab.run_for(0.2)
        names, complete = lab.find(f"cores == {host.attributes['cores']}", origin=lab.live[1])
        assert host.name in names or not complete
        lab.run_for(3)


def test_when_most_hosts_move_at_once_the_id_space_answers():
    lab = Lab(60)
    for number, host in enumerate(lab.live[10:]):
        lab.set_attributes(host, mixed_host(1000 + number))
    lab.run_for(1)
    for text in QUERIES:
        assert lab.find(text, origin=lab.live[1]) == (lab.matching(text), True)


def test_a_restless_host_waits_where_every_query_looks():
    lab = Lab(60)
    host = lab.live[11]
    placement = host.node.discovery.placement
    for move in range(MOVES_MAX + 1):
        lab.set_attributes(host, {"cores": 128 << move})
        lab.run_for(2)
    assert placement.table.point == UNPLACED
    lab.set_attributes(host, {"cores": 3})
    assert lab.find("cores == 3") == ({host.name}, True)
    lab.run_for(MOVES_WINDOW / SECOND + SETTLING_S)
    assert placement.table.point != UNPLACED
    assert lab.find("cores == 3") == ({host.name}, True)


@pytest.mark.parametrize("text", ["true", "cores >= 32"])
def test_an_answer_waits_until_a_silent_host_is_declared_failed(text):
    lab = Lab(60)
    victim = next(host for host in lab.live[5:] if host.attributes.get("cores") == 64)
    lab.pause(victim)
    asker = lab.live[0]
    assert lab.find(text, origin=asker) == (lab.matching(text), True)
    assert asker.node.endpoint.has_failed(victim.node.endpoint.me)
    lab.run_for(10)
    assert lab.find(text) == (lab.matching(text), True)
    lab.resume(victim)
    lab.run_for(SETTLING_S)
    assert lab.find(text) == (lab.matching(text), True)


def test_a_newcomer_that_knows_only_its_own_half_does_not_take_the_other_for_empty():
    lab = Lab(60)
    node = lab.live[5].node
    ids = node.membership.table
    nearest = ids.nearest(ids.own_key, ids.neighbours - 1)
    for key in [key for key, entry in ids.entries.items() if entry not in nearest]:
        ids.remove(key)  # as if one reply to its join had been lost
    node.membership.on_joined()
    names, complete = lab.find("true", origin=lab.live[5])
    assert names == lab.matching("true") or not complete


def test_a_host_that_leaves_spoils_no_answer():
    lab = Lab(60)
    lab.leave(*lab.live[10:13])
    lab.run_for(SETTLING_S)
    lab.assert_exact()


def test_a_host_that_cannot_judge_makes_the_answer_incomplete():
    lab = Lab(5)
    lab.live[2].node.endpoint.serve(Ask, lambda _sender, _ask: Pong())
    names, complete = lab.find("true", origin=lab.live[0])
    assert (len(names), complete) == (4, False)


@pytest.mark.slow
def test_recall_ten_seconds_after_a_third_die():
    lab = Lab(150)
    lab.kill(*lab.random.sample(lab.live, 50))
    lab.run_for(10)
    for text in QUERIES:
        assert lab.find(text)[0] == lab.matching(text)


@pytest.mark.slow
def test_the_sides_of_a_partition_answer_alone_and_then_together():
    lab = Lab(60)
    lab.partition(*lab.live[::2])
    assert not all(lab.find("cores >= 8", origin=host)[1] for host in lab.live[:2])
    lab.run_for(90)
    assert lab.find("cores >= 8", origin=lab.live[0])[0] == lab.matching(
        "cores >= 8", lab.live[::2]
    )
    lab.heal()
    lab.run_for(25)
    lab.assert_exact()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_complete_is_never_claimed_wrongly(seed):
    lab = Lab(60, seed=seed, loss=0.02)
    random = lab.random
    for _ in range(6):
        some = random.sample(lab.live, int(len(lab.live) * random.choice([0.05, 0.3, 0.6])))
        moved = []
        match random.choice(["kill", "pause", "restart", "move"]):
            case "move":
                moved = some
                for host in moved:
                    lab.set_attributes(host, mixed_host(random.randrange(1000)))
            case verb:
                getattr(lab, verb)(*some)
        for text in QUERIES:
            lab.run_for(random.choice([0, 1, 4]))
            settled = lab.up_by(lab.engine.now - SETTLING_S * SECOND)
            names, complete = lab.find(text)
            assert names <= lab.matching(text)
            if complete:
                assert lab.matching(text, [host for host in settled if host not in moved]) <= names
        lab.resume(*some)
        lab.start(*some)
        lab.run_for(SETTLING_S)


def test_a_query_waits_for_the_join_but_not_past_its_deadline():
    lab = Lab(5)
    (newcomer,) = lab.join(1)
    assert lab.find("true", origin=newcomer) == (lab.matching("true"), True)
    stranded = lab.add()
    lab.partition(stranded)
    lab.start(stranded)
    with pytest.raises(Unreachable):
        lab.wait(stranded.node.discovery.find(timeout=3 * SECOND))


def test_a_deadline_gives_what_was_found_and_a_cancelled_query_stops(lab):
    discovery = lab.live[0].node.discovery
    found = lab.wait(discovery.find(timeout=SECOND // 4))
    assert 0 < len(found.hosts) < len(lab.live)
    assert not found.complete
    query = discovery.find()
    query.cancel()
    lab.run_for(2)
    assert len(lab.visited[query.query_id]) < 12


def test_a_limit_must_be_positive(lab):
    with pytest.raises(InputError, match="at least 1"):
        lab.find("true", 0)
