"""At most one conditional write follows any version, whatever befalls the voters."""

from functools import partial
from random import Random

import pytest

from overlay.consensus.acceptor import RETENTION
from overlay.consensus.messages import Change, Open, instance_after
from overlay.core.errors import Conflict, Unreachable
from overlay.core.runtime import SECOND
from overlay.dht.records import ABSENT, make_slot
from tests.support.fleets import settled
from tests.support.voters import outcomes, run_until, take, view_of, voters

SLOT = make_slot("", "lock", "")
FIRST_LOCK = instance_after(SLOT, ABSENT)


def acceptors(fleet):
    return [host.node.consensus.group.acceptor for host in fleet.live]


def have_accepted(fleet):
    registers = (acceptor.get(FIRST_LOCK) for acceptor in acceptors(fleet))
    return sum(isinstance(each, Open) and isinstance(each.value, Change) for each in registers)


def value(fleet, host):
    record = fleet.wait(host.node.dht.get("lock"))
    return record and record.value.decode()


@pytest.mark.parametrize("loss", [0, 0.05])
def test_of_a_crowd_one_wins_and_the_others_know_that_they_lost(loss):
    fleet = settled(24, loss=loss)
    found = outcomes(fleet, [take(host) for host in fleet.live])
    assert sorted(found) == ["Conflict"] * 23 + ["won"]
    assert value(fleet, fleet.live[0]) == fleet.live[found.index("won")].name


@pytest.mark.parametrize("seed", range(3))
def test_a_short_cut_gives_no_second_winner(seed):
    fleet = settled(3, seed)
    fleet.partition(fleet.live[seed])
    attempts = [take(host) for host in fleet.live]
    fleet.run_for(2)
    fleet.heal()
    assert outcomes(fleet, attempts).count("won") == 1


def test_voters_finish_the_write_of_a_dead_writer_and_then_forget_it():
    fleet = settled(6)
    (writer,) = set(fleet.live) - set(voters(fleet))
    take(writer)
    run_until(fleet, lambda: have_accepted(fleet) >= 3, step_s=0.001)
    fleet.kill(writer)
    assert not any(host.node.dht.store.get(SLOT) for host in fleet.live)
    fleet.run_for(10)
    assert value(fleet, fleet.live[0]) == writer.name
    fleet.run_for(RETENTION / SECOND)
    assert not any(map(len, acceptors(fleet)))


@pytest.mark.parametrize("upheaval", ["power cut", "new voters"])
def test_a_chosen_write_that_no_replica_holds_still_bars_all_others(upheaval, monkeypatch):
    monkeypatch.setattr("overlay.consensus.writes.RESCUES_MAX", 0)
    fleet = settled(4)
    old = voters(fleet)
    (writer,) = set(fleet.live) - set(old)
    take(writer)
    run_until(fleet, lambda: have_accepted(fleet) == 3, step_s=0.001)
    fleet.kill(writer)
    fleet.run_for(0.1)
    assert not any(host.node.dht.store.get(SLOT) for host in old)
    if upheaval == "power cut":
        fleet.kill(*old, power=True)
        fleet.start(*old)
    else:
        fleet.join(3)
        fleet.run_for(5)
        fleet.leave(*old)
    fleet.run_for(40)
    with pytest.raises(Conflict):
        fleet.wait(take(fleet.live[0]))
    assert value(fleet, fleet.live[0]) == writer.name


def test_a_writer_that_may_have_won_never_reports_a_conflict():
    fleet = settled(4)
    (writer,) = set(fleet.live) - set(voters(fleet))
    attempt = take(writer)
    run_until(fleet, lambda: have_accepted(fleet) >= 2, step_s=0.001)
    fleet.partition(writer)
    with pytest.raises(Unreachable, match="may yet take effect"):
        fleet.wait(attempt)
    fleet.run_for(10)
    assert value(fleet, next(host for host in fleet.live if host is not writer)) == writer.name


def test_a_large_state_reaches_new_voters_in_pages(monkeypatch):
    monkeypatch.setattr("overlay.consensus.acceptor.PAGE_REGISTERS_MAX", 7)
    fleet = settled(3)
    assert set(outcomes(fleet, [take(fleet.live[0], f"key{at}") for at in range(40)])) == {"won"}
    fleet.join(2)
    fleet.run_for(8)
    assert len(view_of(fleet.live[0]).voters) == 5
    assert list(map(len, acceptors(fleet))) == [40] * 5


def counters_through_faults(seed, hosts=9, steps=20):
    """Every host increments a counter without pause. Gives the counts that were acknowledged."""
    random, fleet, won = Random(seed), settled(hosts, seed, loss=0.02), []

    def read(node):
        node.dht.get("counter").when_done(partial(write, node))

    def write(node, got):
        record = None if got.error else got.result()
        count, version = (int(record.value) + 1, record.version) if record else (1, ABSENT)
        put = node.dht.put("counter", b"%d" % count, expect=version)
        put.when_done(lambda _: put.error or won.append(count))
        put.when_done(lambda _: later(node))

    def later(node):
        node.runtime.call_at(node.runtime.now + random.randrange(2 * SECOND), partial(read, node))

    fleet.on_boot.append(lambda host: later(host.node))
    for host in fleet.live:
        later(host.node)
    for _ in range(steps):
        live = fleet.live
        some = random.sample(live, random.randint(0, len(live) // 2))
        match random.randrange(8):
            case 0:
                fleet.heal()
                fleet.partition(*some, one_way=random.random() < 0.3)
            case 1:
                fleet.kill(*some, power=True)
            case 2:
                fleet.pause(*some)
            case 3:
                fleet.leave(*some)
            case 4:
                fleet.join(2)
            case _:
                fleet.heal()
                fleet.resume(*fleet.hosts.values())
                fleet.start(*fleet.hosts.values())
        fleet.run_for(random.uniform(0.1, 6))
    return fleet, won


@pytest.mark.parametrize("hosts", [3, 5])
def test_no_count_is_won_twice_through_random_faults(hosts):
    _, won = counters_through_faults(0, hosts)
    assert len(won) == len(set(won)) > 10
