"""The fault search passes on the product, and catches and shrinks bugs that these tests plant."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from emulator.fuzz import check_case, draw, shrink, to_toml
from emulator.fuzz.case import to_scenario
from emulator.run import run
from overlay.cli import main
from overlay.dht.exchange import Exchange
from overlay.dht.replica import Replica, Verdict
from overlay.dht.store import Store
from overlay.discovery.service import Discovery
from overlay.discovery.witness import Witness
from overlay.membership.service import Membership
from overlay.tree.vertex import Vertices
from overlay.tree.zones import Zones

QUICK_SEEDS = range(1, 7)


def overlay(*args):
    return CliRunner().invoke(main, ["fuzz", *map(str, args)])


def wrap(monkeypatch, owner, name, wrapper):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: wrapper(original, *args))


def leaders_add_their_own_sample(monkeypatch):
    def merge(original, self, vertex, aggregate):
        total = original(self, vertex, aggregate)
        own = aggregate.sample(self._attributes.values)
        return aggregate.merge([total, own]) if vertex.slots else total

    wrap(monkeypatch, Vertices, "_merge", merge)


def replicas_acknowledge_without_storing(monkeypatch):
    monkeypatch.setattr(Replica, "_on_write", lambda *_: Verdict(True))


def an_overwrite_drops_the_record(monkeypatch):
    def place(original, self, slot, entry):
        known = self.get(slot)
        original(self, slot, entry)
        if known:
            self.drop([entry])

    wrap(monkeypatch, Store, "_place", place)


def hosts_answer_from_their_first_attributes(monkeypatch):
    def answer(original, self, ask, expression):
        first = vars(self).setdefault("first", self._attributes.values)
        match = first if expression.matches(first) else None
        return replace(original(self, ask, expression), attributes=match)

    wrap(monkeypatch, Discovery, "_answer", answer)


def a_failure_raises(monkeypatch):
    monkeypatch.setattr(Membership, "_on_failed", lambda *_: {}["contact"])


def the_failed_are_shunned(monkeypatch):
    def add(original, self, contact):
        if contact not in vars(self).setdefault("seen", set()):
            self.seen.add(contact)
            original(self, contact)

    wrap(monkeypatch, Membership, "_add", add)


def silent_slots_stay(monkeypatch):
    monkeypatch.setattr(Zones, "_check_slot", lambda *_: None)


def repair_keeps_nothing(monkeypatch):
    monkeypatch.setattr(Exchange, "_keep", lambda *_: None)


def witnesses_name_nobody(monkeypatch):
    wrap(monkeypatch, Witness, "entries", lambda entries, self, region, _: entries(self, region, 0))


PLANTED = [
    (leaders_add_their_own_sample, "no-double-count", 15),
    (replicas_acknowledge_without_storing, "no-lost-record", 15),
    (an_overwrite_drops_the_record, "no-lost-record", 15),
    (hosts_answer_from_their_first_attributes, "no-false-match", 15),
    (a_failure_raises, "no-exception", 15),
    (the_failed_are_shunned, "one-overlay", 15),
    (silent_slots_stay, "exact-totals", 26),
    (repair_keeps_nothing, "records-repaired", 26),
    (witnesses_name_nobody, "exact-search", 15),
]


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_every_invariant_holds(seed):
    assert check_case(draw(seed)).failure is None


@pytest.mark.parametrize(("plant", "invariant", "seed"), PLANTED)
def test_a_planted_bug_breaks_its_invariant(monkeypatch, plant, invariant, seed):
    plant(monkeypatch)
    assert check_case(draw(seed)).failure.invariant == invariant


def test_a_case_shrinks_to_a_few_events_and_hosts(monkeypatch):
    a_failure_raises(monkeypatch)
    drawn = draw(26) | {"network": {}}  # with no loss, the bug needs a fault
    case, failure = shrink(drawn, check_case(drawn).failure, trials_max=40)
    assert len(case["events"]) <= 2 < len(drawn["events"])
    assert case["nodes"]["count"] < drawn["nodes"]["count"]
    assert "KeyError('contact')" in failure.detail
    assert check_case(case).failure.at_s == failure.at_s


def test_the_printed_scenario_replays_the_failure(monkeypatch, tmp_path):
    file = tmp_path / "fuzz-15.toml"
    with monkeypatch.context() as planted, ThreadPoolExecutor(1) as this_process:
        leaders_add_their_own_sample(planted)
        planted.setattr("overlay.cli.emulation.fuzz.all_cores", lambda _: nullcontext(this_process))
        found = overlay("--seed", 15, "--out", tmp_path)
        replayed = overlay("--replay", file)
    assert (found.exit_code, replayed.exit_code) == (1, 1)
    assert found.stdout == file.read_text()
    assert found.stdout.splitlines()[0].removeprefix("# ") in replayed.stderr
    assert tomllib.loads(found.stdout)["nodes"]["count"] == 2
    assert overlay("--replay", file).exit_code == 0


def test_workers_give_the_outcome_of_this_process():
    result = overlay("--seed", 15, "--json")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["seeds"], document["failures"]) == (0, 1, [])
    assert document["converged_s_max"] == check_case(draw(15)).converged_s


def test_the_checkers_change_no_datagram(monkeypatch):
    results = []
    monkeypatch.setattr("emulator.fuzz.trial.run", lambda *a, **k: results.append(run(*a, **k)))
    check_case(draw(15))
    assert results[0]["digest"] == run(to_scenario(draw(15)))["digest"]


def test_seeds_draw_every_kind_of_event_and_flaw():
    cases = [draw(seed) for seed in range(40)]
    assert all(tomllib.loads(to_toml(case))["events"] == case["events"] for case in cases[:5])
    verbs = {event["do"] for case in cases for event in case["events"]}
    assert verbs >= {"kill", "leave", "restart", "join", "pause", "partition", "put", "get", "find"}
    flaws = {key for case in cases for key in (*case["network"], *case["nodes"])}
    assert flaws >= {"loss", "duplication", "reordering", "jitter", "drift"}


def test_groups_with_no_address_of_each_other_are_reseeded():
    events = [
        {"at": 3, "do": "partition", "where": "name in ('node-0', 'node-1')"},
        {"at": 4, "do": "kill", "where": "name in ('node-0', 'node-2')"},
        {"at": 5, "do": "restart", "count": 2, "wipe": True},
        {"at": 15, "do": "kill", "where": "name in ('node-1', 'node-3')"},
        {"at": 16, "do": "restart", "count": 2, "wipe": True},
    ]
    outcome = check_case({"duration": 20, "nodes": {"count": 4, "join_over": 1}, "events": events})
    assert (outcome.failure, outcome.reseeded) == (None, 2)


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["--replay", "churn"], "lower nodes.count"),
        (["--replay", "churn", "--seeds", 3], "add only --json"),
        (["--out", f"{__file__}/cases"], "choose another folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(args, advice):
    result = overlay(*args)
    assert result.exit_code == 2
    assert advice in result.stderr
