"""The scenario keys and events that shape a fleet's world, judged by the fleet's own truth."""

import pytest

from emulator.playback.faults import Faults
from emulator.playback.population import Population
from emulator.playback.timeline import Timeline
from emulator.playback.wiring import fleet_for
from emulator.run import run
from emulator.scenario import load
from emulator.trace import Trace
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND


@pytest.fixture
def stage(tmp_path):
    def stage(*events, more=""):
        """A fleet, and a function that plays it up to a time."""
        listed = ", ".join(f"{{ {event} }}" for event in events)
        (tmp_path / "s.toml").write_text(
            f"duration = 20\nevents = [{listed}]\nnodes.count = 6\nnodes.join_over = 0\n"
            f"nodes.attributes.site.choice = ['a', 'b']\n{more}"
        )
        scenario = load(tmp_path / "s.toml")
        fleet = fleet_for(scenario)
        timeline = Timeline(fleet.engine)
        population = Population(scenario, fleet, timeline)
        population.schedule()
        for priority, event in enumerate(scenario.events):
            timeline.at(
                event.at, priority, Faults(event, priority, fleet, timeline, population).begin
            )
        return fleet, lambda time_s: timeline.run_until(round(time_s * SECOND))

    return stage


def broken_pairs(fleet):
    return sum(not fleet.linked(one, other) for one in fleet.live for other in fleet.live) // 2


def test_links_mend_when_their_own_time_is_up_or_at_a_heal(stage):
    fleet, play_to = stage(
        'at = 1, do = "break_links", count = 4, for = 1',
        'at = 3, do = "break_links", fraction = 1.0, for = 3',
        'at = 4, do = "heal"',
        'at = 5, do = "break_links", fraction = 0.4',
    )
    for time_s, pairs in ((1, 4), (2, 0), (3, 15), (4, 0), (7, 6)):
        play_to(time_s)
        assert broken_pairs(fleet) == pairs


def test_the_latest_degradation_decides_when_a_host_recovers(stage):
    fleet, play_to = stage(
        'at = 1, do = "degrade", fraction = 1.0, loss = 0.1, for = 2',
        'at = 2, do = "degrade", count = 2, loss = 0.1, for = 2',
    )
    for time_s, hosts in ((1, 6), (3, 2), (4, 0)):
        play_to(time_s)
        assert sum(host.degraded for host in fleet.live) == hosts


def test_hosts_that_join_during_a_partition_land_on_their_own_side(stage):
    fleet, play_to = stage(
        "at = 1, do = 'partition', where = 'site == \"a\"'", 'at = 2, do = "join", count = 6'
    )
    play_to(2)
    for one in fleet.live:
        for other in fleet.live:
            same_site = one.attributes["site"] == other.attributes["site"]
            assert fleet.reaches(one, other) == same_site


def test_seeds_are_never_behind_nat(stage):
    fleet, _ = stage(more="nodes.seeds = 2\nnodes.nat.fraction = 1.0")
    assert [host.dialable for host in fleet.numbered] == [True] * 2 + [False] * 4


def test_churn_may_replace_the_dead_with_new_names(stage):
    fleet, play_to = stage(more="churn = { uptime.exponential = 4, replace = true }")
    play_to(5)
    assert len(fleet.live) == 6 < len(fleet.hosts)
    assert {host.boots for host in fleet.numbered} == {1}


def test_forget_gives_a_survivor_its_quorum_back(stage):
    fleet, play_to = stage('at = 12, do = "kill", count = 5', 'at = 20, do = "forget"')
    play_to(19.9)
    assert fleet.live[0].node.cut_off
    play_to(40)
    assert not fleet.live[0].node.cut_off


def test_a_key_is_rotated_on_flawed_machines_too_but_not_under_a_trace(emulate, tmp_path):
    result, out = emulate("""
        duration = 20
        nodes = { count = 4, join_over = 1, drift = "50ppm" }
        events = [{ at = 10, do = "rotate" }, { at = 15, do = "cache", count = 3, ttl = 1 }]
    """)
    assert [event["recall"] for event in result["events"].values()] == [1, 1]
    with pytest.raises(InputError, match="with no trace"):
        run(load(out / "scenario.toml"), trace=Trace(tmp_path / "trace.jsonl"))
