"""Chord and SWIM do what their papers say."""

from functools import partial
from math import log2
from random import Random
from statistics import fmean

import pytest

from emulator.fleet import Fleet
from emulator.protocols.chord import Chord
from emulator.protocols.swim import Swim
from emulator.run import run
from emulator.scenario import load
from overlay.core.contact import hash_id, id_of
from overlay.core.errors import InputError
from overlay.settings import Settings


def bare(service, count, wait_s, seeds=None, **settings):
    fleet = Fleet(2, Settings(builtin=False), seeds=seeds)
    fleet.services["it"] = partial(service, **settings)
    fleet.join(count, over_s=5)
    fleet.run_for(wait_s)
    return fleet


def of(host):
    return host.node.services["it"]


def look_up_everywhere(fleet):
    """The mean hops, once each lookup has been seen to find the target's successor."""
    ids, random, hops = sorted(hash_id(host.name) for host in fleet.live), Random(1), []
    for host in fleet.live:
        target = random.getrandbits(64)
        found = fleet.wait(of(host).lookup(target))
        assert id_of(found.owner) == next((each for each in ids if each >= target), ids[0])
        hops.append(found.hops)
    return fmean(hops)


def sizes(fleet):
    return {of(host).fleet_size() for host in fleet.live}


@pytest.mark.parametrize("style", ["iterative", "recursive"])
def test_chord_takes_half_the_logarithm_in_hops_and_one_to_the_owner(style):
    fleet = bare(Chord, 64, 200, base=2, successors=2, candidates=1, nudge=False, style=style)
    assert look_up_everywhere(fleet) == pytest.approx(log2(64) / 2 + 1, abs=0.6)


@pytest.mark.parametrize(("count", "seeds"), [(1, None), (2, None), (3, 3), (30, None), (30, 3)])
def test_chord_mends_its_ring_after_deaths_and_restarts(count, seeds):
    fleet = bare(Chord, count, 60, seeds)
    look_up_everywhere(fleet)
    victims = fleet.live[::3] if count > 1 else ()
    fleet.kill(*victims)
    fleet.run_for(30)
    look_up_everywhere(fleet)
    fleet.restart(*victims[1:])
    fleet.run_for(60)
    look_up_everywhere(fleet)


def test_chords_records_outlive_their_owners(emulate):
    result, _ = emulate("""
        duration = 80
        nodes = { count = 20, join_over = 5 }
        events = [
          { at = 50, do = "put", keys = 30 },
          { at = 55, do = "kill", count = 4 },
          { at = 56, over = 10, do = "get", count = 60 },
        ]
        [overlay]
        builtin = false
        services.ring = { module = "emulator.protocols.chord", class = "Chord" }
        services.store = { module = "emulator.protocols.chord_store", class = "ChordStore" }
    """)
    assert (result["events"]["get"]["count"], result["events"]["get"]["recall"]) == (60, 1)


def test_swim_sends_two_datagrams_a_period_and_waits_out_its_suspicion():
    result = run(load("swim", overrides=["nodes.count=16"]))
    assert result["load"]["sent_per_s"]["mean"] == pytest.approx(2, abs=0.15)
    assert 1 + 4 * 1.2 <= result["events"]["one"]["heal_s"] <= 10
    assert result["membership"]["detect_s"]["p50"] > 1 + 4
    assert all(verdict["met"] for verdict in result["expect"].values())


@pytest.mark.parametrize("lifeguard", [True, False])
def test_swim_bears_a_broken_link_and_a_short_pause(lifeguard):
    fleet = bare(Swim, 10, 15, lifeguard=lifeguard)
    failures = []
    for host in fleet.live:
        of(host).on_failed.append(failures.append)
    one, other, sleeper = fleet.live[:3]
    fleet.break_link(one, other)
    fleet.pause(sleeper)
    fleet.run_for(3)
    fleet.resume(sleeper)
    fleet.run_for(40)
    assert (failures, sizes(fleet)) == ([], {10})


def test_swim_merges_after_a_partition_and_takes_back_a_restarted_host():
    fleet = bare(Swim, 10, 15)
    fleet.partition(*fleet.live[:4])
    fleet.run_for(60)
    assert sizes(fleet) == {4, 6}
    fleet.heal()
    fleet.restart(fleet.live[5])
    fleet.run_for(90)
    assert sizes(fleet) == {10}


@pytest.mark.parametrize(("setting", "complaint"), [("period=0", "short"), ("timeout=2", "period")])
def test_a_period_that_cannot_work_is_refused(setting, complaint):
    with pytest.raises(InputError, match=complaint):
        run(load("swim", overrides=[f"overlay.services.swim.settings.{setting}"]))


def test_overlays_routing_runs_alone_on_bare_nodes():
    result = run(load("lookups", overrides=["nodes.count=8", "events.lookup.count=50"]))
    assert result["events"]["lookup"]["consistent"] == 1
    assert {kind.partition(".")[0] for kind in result["load"]["by_kind"]} == {"core", "membership"}
