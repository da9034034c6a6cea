"""Each invariant holds on a plain case, and catches a bug that is planted against it."""

from typing import get_args

import pytest

from emulator.fleet import Fleet
from emulator.fuzz import Invariant, check_case
from emulator.fuzz.case import to_scenario
from emulator.fuzz.draw import POLICY
from emulator.run import run
from tests.support import bugs

CASE = {
    "duration": 48,
    "nodes": {
        "count": 6,
        "join_over": 1,
        "metrics": {"load": {"wave": {"low": 0, "high": 8, "every": 30, "step": 10}}},
    },
    "overlay": {"dht": {"replicas": 3}},
    "events": [
        {"at": 6, "every": 15, "do": "put"},
        {"at": 6, "every": 1, "do": "mix", "count": 2, "keys": 1},
        {"at": 7, "every": 9, "do": "find", "where": "load < 4"},
        {"at": 7, "every": 9, "do": "aggregate", "by": "name"},
        {"at": 8, "do": "cache", "ttl": 20},
        {"at": 8, "do": "publish", "text": POLICY.format(1)},
        {"at": 9, "do": "rotate"},
        {"at": 36, "do": "leave", "where": "name == 'node-5'"},
        {"at": 38, "do": "pause", "where": "name == 'node-3'", "for": 9},
        {"at": 47, "do": "kill", "where": "name == 'node-4'"},
    ],
}
JOBS = {
    "duration": 15,
    "nodes": {"count": 4, "join_over": 1},
    "events": [{"at": 8, "over": 1, "do": "job", "count": 10}],
}
PLANTED = [
    (bugs.leaders_add_their_own_sample, "no-double-count"),
    (bugs.totals_lose_a_host, "no-false-complete"),
    (bugs.a_peer_is_blamed_for_nothing, "no-false-failure"),
    (bugs.hosts_answer_from_their_first_attributes, "no-false-match"),
    (bugs.those_who_left_are_later_called_failed, "left-stays-left"),
    (bugs.replicas_acknowledge_without_storing, "no-lost-record"),
    (bugs.an_overwrite_drops_the_record, "no-lost-record"),
    (bugs.old_values_are_written_back, "no-lost-write"),
    (bugs.gets_are_cached_for_ever, "no-stale-read"),
    (bugs.gets_look_under_another_key, "no-false-absence"),
    (bugs.conditions_are_ignored, "one-winner"),
    (bugs.every_condition_fails, "no-false-conflict"),
    (bugs.copies_never_age, "exact-lifetimes"),
    (bugs.an_empty_store_is_full, "no-false-full"),
    (bugs.every_datagram_is_sent_back_twice, "no-storm"),
    (bugs.a_failure_raises, "no-exception"),
    (bugs.the_failed_are_shunned, "one-overlay"),
    (bugs.silent_slots_stay, "exact-totals"),
    (bugs.witnesses_name_nobody, "exact-search"),
    (bugs.repair_keeps_nothing, "records-repaired"),
    (bugs.every_condition_fails, "writes-resume"),
    (bugs.policies_stay_where_they_were_published, "one-policy"),
    (bugs.one_host_keeps_its_key, "one-key"),
]


def test_with_no_bug_every_invariant_holds():
    assert check_case(CASE).failures == ()


def test_jobs_are_changed_alike_in_every_run():
    results = [run(to_scenario(JOBS)) for _ in range(3)]
    assert len({result["digest"] for result in results}) == 1
    assert results[0]["events"]["job"]["recall"] == 1
    assert check_case(JOBS).failures == ()


def test_jobs_with_no_hints_are_missed(monkeypatch):
    bugs.jobs_are_not_indexed(monkeypatch)
    assert check_case(JOBS).failure.invariant == "exact-jobs"


def test_every_invariant_has_a_planted_bug():
    assert {invariant for _, invariant in PLANTED} | {"exact-jobs"} == set(get_args(Invariant))


@pytest.mark.uncompiled
@pytest.mark.parametrize(("plant", "invariant"), PLANTED)
def test_a_planted_bug_breaks_its_invariant(monkeypatch, plant, invariant):
    monkeypatch.setattr("emulator.fuzz.trial.CONVERGE_WITHIN_S", 50)
    plant(monkeypatch)
    assert check_case(CASE, until=invariant).failure_of(invariant)


def test_groups_with_no_address_of_each_other_are_judged_apart():
    events = [{"at": 5, "do": "move", "fraction": 1.0}]
    outcome = check_case({"duration": 20, "nodes": {"count": 2, "join_over": 1}, "events": events})
    assert (outcome.failures, outcome.apart) == ((), True)


def test_a_leaver_that_no_host_can_find_is_apart_with_its_records():
    events = [
        {"at": 16, "do": "mix", "keys": 1, "count": 1, "shares": {"put": 1}},
        {"at": 18.5, "do": "leave", "where": "name == 'node-1'"},
        {"at": 18.501, "do": "kill", "where": "name == 'node-0'"},
        {"at": 23, "do": "join", "count": 1},
    ]
    outcome = check_case({"duration": 24, "nodes": {"count": 2, "join_over": 0}, "events": events})
    assert (outcome.failures, outcome.apart) == ((), True)


@pytest.mark.parametrize(("killed", "forgets"), [(2, 0), (3, 1)])
def test_the_checker_forgets_only_a_dead_majority(monkeypatch, killed, forgets):
    calls = []
    bugs.wrap(monkeypatch, Fleet, "forget_failed", lambda forget, *a: calls.append(forget(*a)))
    events = [{"at": 20, "do": "kill", "count": killed}]
    outcome = check_case({"duration": 21, "nodes": {"count": 5, "join_over": 1}, "events": events})
    assert (outcome.failures, len(calls)) == ((), forgets)


def test_a_full_store_may_drop_the_tombstone_that_replaced_a_put():
    shares = {"put": 0.5, "delete": 0.5}
    events = [
        {"at": 3, "over": 1, "do": "mix", "keys": 5, "count": 20, "shares": shares},
        {"at": 5, "do": "cache", "count": 2200, "ttl": "0.2s"},
    ]
    case = {"duration": 8, "nodes": {"count": 2, "join_over": 0}, "events": events}
    assert check_case(case | {"overlay": {"dht": {"store_mib": 1}}}).failures == ()
