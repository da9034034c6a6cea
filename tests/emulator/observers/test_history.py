"""The judge of histories: its rules for one key, and planted faults that it must catch."""

import pytest

from emulator.fleet import Fleet
from emulator.observers.history.eras import Eras
from emulator.observers.history.register import MEMORY, PRUNE_EVERY, Register, Write
from emulator.playback.timeline import Timeline
from overlay.core.errors import InputError
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.dht.service import Dht

FAULTS = ("lost_writes", "double_winners", "false_conflicts", "false_absences", "stale_reads")
CALM = """
duration = 25
nodes = { count = 4, join_over = 1 }
events = [{ at = 10, over = 10, do = "mix", count = 80, keys = 2 }]
"""


class Key:
    """A register whose writes take one tick each, on a clock that only they advance."""

    def __init__(self):
        self.found, self.now = [], 0
        self.register = Register(self.found.append)
        self.a, self.b = Fleet().join(2)

    def begin(self, value, era=0, read=...):
        self.now += 1
        conditional = read is not ...
        write = Write("mix", "a", value, self.now, era, frozenset([era]), conditional=conditional)
        self.register.begin(write, read if conditional else None)
        return write

    def end(self, write, on=None):
        self.now += 1
        write.end, version = self.now, ("version", self.now)
        self.register.store(on or self.a, write.value or version)
        self.register.acknowledge(write, version, complete=True)
        return write

    def write(self, value, on=None, **how):
        return self.end(self.begin(value, **how), on)

    def read(self, value):
        self.register.judge_read("mix", self.a, value, lambda _: True)

    def kinds(self):
        return [violation.kind for violation in self.found]


@pytest.fixture
def key():
    return Key()


@pytest.mark.parametrize(
    ("written", "read", "kinds"),
    [
        ([], None, []),
        ([b"1", b"2"], b"2", []),
        ([b"1", b"2"], b"1", ["stale_read"]),
        ([b"1"], None, ["false_absence"]),
        ([b"1", None], None, []),
        ([b"1", None], b"1", ["stale_read"]),
        ([None, b"1"], None, ["false_absence"]),
    ],
)
def test_a_read_shows_the_last_write(key, written, read, kinds):
    for value in written:
        key.write(value)
    key.read(read)
    assert key.kinds() == kinds


def test_overlapping_and_unfinished_writes_may_win_or_lose(key):
    one, other = key.begin(b"1"), key.begin(b"2")
    key.end(one), key.end(other), key.begin(None)
    key.register.store(key.a, b"1")
    for value in (b"1", b"2", None):
        key.read(value)
    assert key.kinds() == []


@pytest.mark.parametrize(("era", "kinds"), [(0, ["lost_write"]), (1, [])])
def test_a_write_must_not_lose_to_an_earlier_one_that_its_side_has_met(key, era, kinds):
    key.write(b"1"), key.write(b"2", on=key.b, era=era)
    key.register.store(key.b, b"1")
    assert key.kinds() == kinds


def test_dropping_the_last_copy_loses_a_write(key):
    key.write(b"1")
    key.register.store(key.b, b"1")
    key.register.store(key.a, None)
    assert key.kinds() == []
    key.register.store(key.b, None)
    assert key.kinds() == ["lost_write"]


@pytest.mark.parametrize(("kept", "kinds"), [(b"1", ["false_absence"]), (None, [])])
def test_a_write_binds_only_while_some_disk_holds_it(key, kept, kinds):
    key.write(b"1")
    key.register.reboot(key.a, kept, down_at=key.now)
    key.read(None)
    assert key.kinds() == kinds


def test_two_winners_are_found_even_if_one_was_never_acknowledged(key):
    key.begin(b"1", read=None), key.write(b"2", read=None)
    assert key.kinds() == []
    key.write(b"3", read=b"1")
    assert key.kinds() == ["double_winner"]


def test_of_two_rivals_only_one_may_meet_a_conflict(key):
    one, other = key.begin(b"1", read=None), key.begin(b"2", read=None)
    key.register.conflict(one)
    assert key.kinds() == []
    key.register.conflict(other)
    assert key.kinds() == ["false_conflict"]


def test_a_long_history_is_pruned_and_still_judged(key):
    for number in range(4 * PRUNE_EVERY):
        key.now += MEMORY // 10
        key.write(b"%d" % number)
    assert len(key.register._writes) <= PRUNE_EVERY
    key.read(b"0")
    assert key.kinds() == ["stale_read"]


def test_hosts_that_booted_apart_meet_only_after_the_partition():
    fleet = Fleet()
    timeline = Timeline(fleet.engine)
    eras = Eras(fleet, timeline).of
    a, b = fleet.join(2)
    fleet.partition(b)
    assert eras[a] is eras[b]
    fleet.restart(b)
    timeline.run_until(20 * SECOND)
    assert eras[a].number not in eras[b].met
    fleet.heal()
    timeline.run_until(32 * SECOND)
    assert eras[a] is eras[b]
    before = eras[a].number
    fleet.restart(a, b)
    timeline.run_until(44 * SECOND)
    assert before in eras[b].met - {eras[b].number}


def test_a_calm_history_is_clean(emulate):
    result, _ = emulate(CALM)
    mix = result["events"]["mix"]
    assert (mix["count"], mix["refused"], mix["complete"]) == (80, 0, 1)
    assert [mix[fault] for fault in FAULTS if fault != "false_conflicts"] == [0] * 4


def answer_at_once(node_dht, result):
    operation = Operation(node_dht.store._runtime, SECOND)
    operation.complete = True
    operation.finish(result)
    return operation


@pytest.fixture
def denying(monkeypatch):
    def deny(dht, key, get=Dht.get, **how):
        return answer_at_once(dht, None) if key.startswith("mix/") else get(dht, key, **how)

    monkeypatch.setattr(Dht, "get", deny)


def test_reads_that_deny_everything_are_caught(emulate, denying):
    result, _ = emulate(CALM)
    assert result["events"]["mix"]["false_absences"] > 10
    assert "a complete get on node-" in result["violations"][-1]["detail"]


def test_a_write_without_a_majority_binds_only_after_10_s(emulate, denying, monkeypatch):
    def only_reads(operation):
        return operation.result() is None

    monkeypatch.setattr("emulator.observers.history.recorder.is_complete", only_reads)
    result, _ = emulate("""
        duration = 35
        nodes = { count = 3, join_over = 1 }
        events = [
          { at = 15, do = "mix", keys = 1, shares.put = 1 },
          { at = 17, over = 15, do = "mix", count = 3, keys = 1, shares.get = 1 },
        ]
    """)
    assert [(each["kind"], each["at_s"]) for each in result["violations"]] == [
        ("false_absence", 27)
    ]


@pytest.mark.parametrize(("wipe", "denials"), [("false", 1), ("true", 0)])
def test_a_write_outlives_a_restart_but_not_a_wipe(emulate, denying, wipe, denials):
    result, _ = emulate(f"""
        duration = 30
        nodes = {{ count = 3, join_over = 1 }}
        events = [
          {{ at = 10, do = "mix", keys = 1, shares.put = 1 }},
          {{ at = 15, do = "kill", fraction = 1.0 }},
          {{ at = 16, do = "restart", fraction = 1.0, wipe = {wipe} }},
          {{ name = "read", at = 28, do = "mix", keys = 1, shares.get = 1 }},
        ]
    """)
    assert result["events"]["read"]["false_absences"] == denials


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("shares.get = 0", "events.mix.shares: all are zero"),
        ("shares.incrment = 1", "did you mean 'increment'"),
        ("keys = 0", "events.mix.keys: expected"),
        ("zipf = -1", "events.mix.zipf: expected"),
    ],
)
def test_bad_values_are_refused(emulate, keys, message):
    with pytest.raises(InputError, match=message):
        emulate(f'duration = 5\nnodes.count = 1\nevents = [{{ at = 1, do = "mix", {keys} }}]')


def test_conditions_that_are_ignored_are_caught(emulate, monkeypatch):
    def put(dht, *arguments, put=Dht.put, expect=None, **how):
        return put(dht, *arguments, **how)

    monkeypatch.setattr(Dht, "put", put)
    rivals = CALM.replace("over = 10,", "shares.increment = 1,").replace("80", "6")
    assert emulate(rivals)[0]["events"]["mix"]["double_winners"] > 0


def test_lookups_find_the_nearest_live_node(emulate):
    result, _ = emulate("""
        duration = 15
        nodes = { count = 60, join_over = 2 }
        events = [{ at = 10, over = 2, do = "lookup", count = 50 }]
    """)
    lookups = result["events"]["lookup"]
    assert lookups["consistent"] == 1
    assert 1 < lookups["hops"]["mean"] < lookups["hops"]["max"] <= 3
