"""The later write wins, and an answer says whether it is sure."""

import pytest

from emulator.fleet import Fleet
from overlay.core.errors import Unreachable
from overlay.core.runtime import SECOND
from overlay.dht.inheritance import WRITE_OFF
from overlay.dht.records import make_slot
from overlay.tree.standing.register import StandingQuery
from tests.support.dht import by_distance, get, make_fleet, put, read_everywhere


def small_fleet(count, **options):
    fleet = Fleet(**options)
    hosts = fleet.join(count, over_s=1)
    fleet.run_for(8)
    return fleet, hosts


@pytest.mark.parametrize("minority_last", [True, False])
def test_the_later_write_wins_across_a_partition_however_many_the_other_side_made(minority_last):
    fleet, (one, _, lone) = small_fleet(3)
    put(fleet, one, "key", b"before")
    fleet.partition(lone)
    earlier, later = (one, lone) if minority_last else (lone, one)
    for number in range(3):
        put(fleet, earlier, "key", b"%d" % number)
        earlier.node.tree.standing.add(StandingQuery("q", f"top({number + 1}, x)"))
    assert put(fleet, later, "key", b"last").complete is not minority_last
    later.node.tree.standing.add(StandingQuery("q", "max(x)"))
    fleet.heal()
    fleet.run_for(15)
    assert read_everywhere(fleet, "key") == {b"last"}
    assert {host.node.tree.standing.running["q"].expr for host in fleet.live} == {"max(x)"}
    assert earlier.node.dht.store.overridden == 1


def test_a_replica_that_merely_missed_writes_counts_none_as_overridden():
    fleet, (one, _, away) = small_fleet(3)
    put(fleet, one, "key", b"before")
    fleet.partition(away)
    for value in (b"a", b"b"):
        put(fleet, one, "key", value)
    fleet.heal()
    fleet.run_for(10)
    assert away.node.dht.store.get(make_slot("", "key", "")).value == b"b"
    assert [host.node.dht.store.overridden for host in fleet.live] == [0, 0, 0]


def test_what_a_first_host_writes_after_losing_its_disk_takes_its_place_by_age():
    fleet, (first, second, _) = small_fleet(3, seeds=1)
    fleet.run_for(60)
    put(fleet, second, "earlier", b"fleet")
    second.node.tree.standing.add(StandingQuery("earlier", "max(x)"))
    fleet.partition(first)
    fleet.restart(first, wipe=True)
    fleet.run_for(5)
    for key in ("earlier", "later"):
        put(fleet, first, key, b"first")
    first.node.tree.standing.add(StandingQuery("earlier", "min(x)"))
    fleet.run_for(1)
    put(fleet, second, "later", b"fleet")
    fleet.heal()
    fleet.run_for(30)
    assert second.node.tree.standing.running["earlier"].expr == "min(x)"
    assert read_everywhere(fleet, "earlier") == {b"first"}
    assert read_everywhere(fleet, "later") == {b"fleet"}


def test_a_put_wins_even_if_its_writers_clock_has_fallen_behind():
    fleet, (writer, *others) = small_fleet(3)
    fleet.partition(writer)
    others[0].node.dht.clock.tick(after=writer.node.dht.clock.now + 60 * SECOND)
    put(fleet, others[0], "key", b"earlier")
    fleet.heal()
    put(fleet, writer, "key", b"later")
    assert read_everywhere(fleet, "key") == {b"later"}


def test_an_acknowledged_write_survives_a_power_cut_and_later_ones_still_win():
    fleet, hosts = small_fleet(3, seeds=1)
    fleet.run_for(40)
    put(fleet, hosts[0], "key", b"synced")
    fleet.kill(*hosts, power=True)
    fleet.start(*hosts)
    assert read_everywhere(fleet, "key") == {b"synced"}
    assert read_everywhere(fleet, "never") == {None}
    assert put(fleet, hosts[2], "key", b"later").complete
    assert read_everywhere(fleet, "key") == {b"later"}


def test_one_lost_host_of_three_leaves_every_answer_complete():
    fleet, (dead, one, other) = small_fleet(3)
    fleet.kill(dead)
    for turn in range(8):
        assert put(fleet, one, "key", b"%d" % turn).complete
        record = fleet.wait(other.node.dht.get("key"))
        assert (record.value, record.complete) == (b"%d" % turn, True)
        assert get(fleet, other, "never") is None
        fleet.run_for(2.5)


def test_a_side_without_the_quorum_is_never_sure_however_long_it_waits():
    fleet, (lone, *_) = small_fleet(5)
    put(fleet, lone, "key", b"value")
    fleet.partition(lone)
    fleet.run_for(10 * WRITE_OFF / SECOND)
    assert not fleet.wait(lone.node.dht.get("key")).complete
    with pytest.raises(Unreachable, match="cannot tell whether 'never' has a value"):
        get(fleet, lone, "never")
    with pytest.raises(Unreachable):
        fleet.wait(lone.node.dht.page("never"))


def test_a_keys_replicas_that_are_cut_off_and_those_that_replace_them_are_never_both_sure():
    fleet = make_fleet(12, replicas=3)
    cut, *_, outside = ranked = by_distance(fleet, "key")
    put(fleet, outside, "key", b"before")
    fleet.partition(*ranked[:2])
    assert not put(fleet, cut, "key", b"minority").complete
    assert not fleet.wait(outside.node.dht.get("key")).complete
    fleet.run_for(30)
    assert put(fleet, outside, "key", b"majority").complete
    assert not fleet.wait(cut.node.dht.get("key")).complete
    fleet.heal()
    for _ in range(20):
        record = fleet.wait(cut.node.dht.get("key"))
        assert record.value == b"majority" or not record.complete
        fleet.run_for(0.5)
    assert record.complete


def test_newcomers_cannot_outvote_replicas_that_they_have_not_heard():
    fleet, old = small_fleet(3)
    fleet.partition(*old[1:])
    put(fleet, old[1], "key", b"value")
    newcomers = fleet.join(5)
    fleet.run_for(25)
    assert all(fleet.reaches(host, old[0]) for host in newcomers)
    with pytest.raises(Unreachable):
        get(fleet, newcomers[0], "key")


@pytest.mark.parametrize("down_s", [1, 8, 15])
def test_a_first_host_that_left_and_starts_empty_is_soon_found(down_s):
    fleet, (first, second, _) = small_fleet(3, seeds=1)
    fleet.wait(fleet.depart(first))
    fleet.run_for(down_s)
    fleet.restart(first, wipe=True)
    put(fleet, first, "key", b"value")
    fleet.run_for(9)
    assert get(fleet, second, "key") == b"value"
