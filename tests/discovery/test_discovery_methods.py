"""The methods that read published records, and changes of settings on a running fleet."""

from collections import Counter
from random import Random

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from overlay.baselines import range_index
from overlay.baselines.messages import Fetch, Scan
from overlay.baselines.publisher import LIFETIME_PERIODS
from overlay.baselines.sword import POSTING_TIME, Share
from overlay.baselines.two_phase import Records, static_part
from overlay.core.runtime import SECOND, Duration
from overlay.dht.settings import DhtSettings
from overlay.discovery.settings import DiscoverySettings
from overlay.discovery.witness import DOUBT
from overlay.expr import parse
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings
from tests.support.discovery import QUERIES, SETTLING_S, Lab, expressions, mixed_host
from tests.support.hosts import PATIENCE_S, open_fleet, until
from tests.support.voters import voters

PERIOD_S = 10
STEADY_S = PERIOD_S + POSTING_TIME / SECOND + 1
METHODS = ("two-phase", "sword")


def using(method, index=("cores", "site", "score"), cuts=(20, 40, 60), period_s=PERIOD_S):
    cells = {"score": cuts} if "score" in index else {}
    discovery = DiscoverySettings(index, cells, method, Duration(period_s * SECOND))
    return Settings(TreeSettings(shape="none"), DhtSettings(replicas=4), discovery)


def steady(method, count, **options):
    lab = Lab(count, settings=using(method), **options)
    lab.run_for(STEADY_S - 5)
    return lab


@pytest.fixture(scope="module", params=METHODS)
def lab(request):
    """Shared, so tests must leave it as they found it."""
    return steady(request.param, 40)


@settings(max_examples=40)
@given(text=expressions, limit=st.none() | st.integers(1, 20))
def test_at_rest_each_method_agrees_with_a_plain_filter(lab, text, limit):
    lab.assert_agrees_with_a_filter(text, limit)


def test_every_host_that_a_query_reads_from_is_counted_as_visited(lab):
    def requests():
        received = {host.name: host.node.endpoint.received_by_kind for host in lab.live}
        return Counter({name: kinds[Fetch] + kinds[Scan] for name, kinds in received.items()})

    lab.run_for(2)
    before = requests()
    lab.find("score < 40 and load < 5")
    assert set() < set(requests() - before) <= lab.last_visited


@pytest.mark.parametrize("method", METHODS)
def test_a_changed_value_is_stale_until_it_is_published(method):
    lab = steady(method, 12)
    origin, host = lab.live[1], lab.live[2]
    idle = "score >= 0 and load < 10"
    lab.set_attributes(host, {"load": 99})
    assert host.name in lab.find(idle, origin=origin)[0]
    lab.run_for(PERIOD_S + 1)
    assert lab.find(idle, origin=origin) == (lab.matching(idle), True)


def test_two_phase_says_when_a_candidate_has_no_record(monkeypatch):
    monkeypatch.setattr(Records, "write", lambda *_: None)
    lab = steady("two-phase", 8)
    assert lab.find("score >= 0 and load < 10") == (set(), False)
    assert lab.find("score >= 0") == (lab.matching("score >= 0"), True)


@given(text=expressions, number=st.integers(0, 99))
def test_the_static_part_rules_out_no_match(text, number):
    expression, host = parse(text), {"name": f"node-{number}", **mixed_host(number)}
    part = static_part(expression, {"name", "cores"})
    assert set(part.names) <= {"name", "cores"}
    assert part.matches(host) or not expression.matches(host)


def test_sword_lists_the_dead_until_their_records_lapse_and_admits_what_it_lost():
    lab = steady("sword", 30)
    text, everyone = "score >= 20", lab.matching("score >= 20")
    lab.kill(*[host for host in lab.live if host not in voters(lab)[:7]][:15])
    names, complete = lab.find(text, origin=lab.live[1])
    assert not complete
    assert lab.matching(text) - names and names - lab.matching(text)
    assert names <= everyone
    lab.run_for(LIFETIME_PERIODS * PERIOD_S + STEADY_S)
    assert lab.find(text) == (lab.matching(text), True)


def test_sword_hands_listings_to_a_newcomer_and_reads_them_in_pages(monkeypatch):
    monkeypatch.setattr(range_index, "PAGE_BYTES", 1)
    lab = Lab(30, settings=using("sword", period_s=3600))
    assert lab.find("score >= 0", origin=lab.live[1]) == (lab.matching("score >= 0"), False)


def test_sword_spreads_identical_hosts_over_their_cell():
    share = Share("site", using("sword").discovery)
    [(first, last)] = share.ranges(parse('site == "lyon" and score < 5'))
    keys = [share.key({"name": f"node-{number}", "site": "lyon"}) for number in range(400)]
    quarters = Counter(4 * (key - first) // (last - first + 1) for key in keys)
    assert sorted(quarters) == [0, 1, 2, 3]
    assert min(quarters.values()) > 70


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(using("walk"), using("walk", ("load", "site")), id="index"),
        pytest.param(using("walk"), using("walk", cuts=(10, 70)), id="cells"),
        pytest.param(using("walk"), using("two-phase"), id="walk to two-phase"),
        pytest.param(using("walk"), using("sword"), id="walk to sword"),
        pytest.param(using("sword"), using("two-phase"), id="sword to two-phase"),
        pytest.param(using("sword"), using("sword", ("score", "load"), (50,)), id="sword's index"),
    ],
)
def test_a_rolling_change_gives_no_wrong_answer_that_is_marked_complete(before, after):
    lab, random = Lab(26, settings=before), Random(1)
    lab.reconfigure(after.discovery)
    hosts, completed = list(lab.live), 0
    for turn, host in enumerate(hosts):
        lab.restart(host)
        lab.run_for(random.choice([0, 0.5, 2, SETTLING_S]))
        # Askers of the old settings and of the new, whose queries overlap the restart.
        for origin in (hosts[turn // 2], hosts[(turn + len(hosts)) // 2]):
            text = random.choice(QUERIES[1:])
            due = lab.matching(text, lab.up_by(lab.engine.now - SETTLING_S * SECOND))
            names, complete = lab.find(text, origin=origin)
            assert names <= lab.matching(text)
            assert due <= names or not complete
            completed += complete
    assert completed >= 10
    assert all(host.node.settings.discovery == after.discovery for host in lab.live)
    lab.run_for(30)
    for text in QUERIES:
        names, complete = lab.find(text)
        assert names == lab.matching(text)
        if not complete:  # it was the first to meet an entry of an earlier boot, which is now gone
            lab.run_for(DOUBT / SECOND)
            assert lab.find(text) == (names, True)


@pytest.mark.parametrize("method", METHODS)
async def test_real_nodes_answer_from_what_they_published(tmp_path, method):
    overlay = {"discovery": {"method": method, "period": "1s", "index": ["rack"]}}
    async with open_fleet(tmp_path) as fleet:
        for number in range(3):
            await fleet.start(f"n{number}", overlay=overlay, attributes={"rack": 1, "jobs": number})
        asker = fleet.agents[2]
        await until(lambda: asker.local.discovery.placement.settled)
        with trio.fail_after(PATIENCE_S):
            while not (found := await asker.handle.find("rack == 1 and jobs < 2")).complete:
                await trio.sleep(0.2)
        assert [host.name for host in found.hosts] == ["n0", "n1"]


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"method": "sword", "index": ()}, "name an attribute"), ({"period": 0}, "from 1s to 1h")],
)
def test_settings_that_cannot_work_are_refused(options, advice):
    with pytest.raises(ValueError, match=advice):
        DiscoverySettings(**options)
