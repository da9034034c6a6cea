"""The group of voters looks after itself, and every node knows whether it is with the majority."""

import socket
from math import comb

import pytest

from emulator.fleet import Fleet
from emulator.hosts.disk import Disk
from emulator.network.nat import Nat
from overlay.consensus.acceptor import TABLE
from overlay.consensus.messages import Hail, Vote
from overlay.consensus.quorum import NoQuorum
from overlay.consensus.view import VOTERS_MAX, Fitness, Stamp, View, Voter, choose_voters
from overlay.dht.records import ABSENT
from overlay.dht.store import StoreFull
from overlay.host import open_node
from tests.support.fleets import settled
from tests.support.hosts import open_fleet, until
from tests.support.voters import outcomes, run_until, take, view_of, voters


def cut_off(fleet):
    return [host for host in fleet.live if host.node.cut_off]


def messages(fleet):
    counts = (host.node.endpoint.sent_by_kind for host in fleet.live)
    return sum(sent[kind] for sent in counts for kind in sent if ".consensus." in kind.__module__)


def test_the_group_is_the_smallest_that_bears_a_third_dying_nine_times_in_ten():
    def risk(size):
        ways = sum(
            comb(size, dead) * 2 ** (size - dead) for dead in range((size + 1) // 2, size + 1)
        )
        return ways / 3**size

    assert min(size for size in range(1, 30) if risk(size) <= 0.1) == VOTERS_MAX


@pytest.mark.parametrize(
    ("dialable", "behind_nat", "transient", "chosen"),
    [
        (40, 5, 5, (15, 0, 0)),
        (6, 5, 5, (5, 0, 0)),
        (2, 9, 5, (2, 3, 0)),
        (1, 0, 9, (1, 0, 0)),
        (0, 0, 4, (0, 0, 3)),
        (2, 0, 0, (2, 0, 0)),
        (0, 0, 0, (0, 0, 0)),
    ],
)
def test_the_fittest_hosts_vote(dialable, behind_nat, transient, chosen):
    counts = dialable, behind_nat, transient, 3
    kinds = [fitness for fitness, count in zip(Fitness, counts, strict=True) for _ in range(count)]
    live = {Voter(number, 0): fitness for number, fitness in enumerate(reversed(kinds))}
    view = View(Stamp(0, 1, 0, 0), (), (Voter(0, 0),), ())
    found = [live[voter] for voter in choose_voters(view, live)]
    assert tuple(map(found.count, Fitness)) == (*chosen, 0)


@pytest.mark.parametrize(("hosts", "size"), [(1, 1), (2, 2), (3, 3), (4, 3), (9, 9), (24, 15)])
def test_a_fleet_chooses_its_voters_and_keeps_them_cheaply(hosts, size):
    fleet = settled(hosts)
    fleet.run_for(10)
    view, before = view_of(fleet.live[0]), messages(fleet)
    fleet.run_for(70)
    assert len(voters(fleet)) == size
    assert view_of(fleet.live[0]) == view
    assert not cut_off(fleet)
    assert (messages(fleet) - before) / 70 / hosts < 0.1


def test_a_fleet_that_fails_gradually_keeps_its_quorum_down_to_two_of_three():
    fleet = settled(9)
    while len(fleet.live) > 2:
        fleet.kill(voters(fleet)[0])
        fleet.run_for(12)
        assert outcomes(fleet, [take(fleet.live[-1], f"key{len(fleet.live)}")]) == ["won"]
    assert len(view_of(fleet.live[0]).voters) == 3
    assert not cut_off(fleet)


@pytest.mark.parametrize("shape", ["zones", "none"])
@pytest.mark.parametrize(("hosts", "staying"), [(3, 1), (24, 1), (18, 3)])
def test_a_fleet_that_shrinks_politely_keeps_its_quorum(hosts, staying, shape):
    fleet = settled(hosts, shape=shape)
    fleet.leave(
        *sorted(fleet.live, key=lambda host: not host.node.consensus.group.in_sync)[:-staying]
    )
    fleet.run_for(15)
    assert outcomes(fleet, [take(fleet.live[0])]) == ["won"]
    assert len(view_of(fleet.live[0]).voters) == staying


@pytest.mark.parametrize("hosts", [2, 3, 7])
def test_voters_that_leave_hand_over_to_a_host_that_was_paused_at_first(hosts):
    fleet = settled(hosts)
    staying, *leaving = fleet.live
    fleet.pause(staying)
    fleet.leave(*leaving)
    fleet.run_for(8)
    fleet.resume(staying)
    run_until(fleet, lambda: not any(host.machine.running for host in leaving))
    assert outcomes(fleet, [take(staying)]) == ["won"]


def test_the_last_hosts_may_stop_and_they_resume_as_one_group():
    fleet = settled(5)
    hosts, view = fleet.live, view_of(fleet.live[0])
    fleet.leave(*hosts)
    run_until(fleet, lambda: not any(host.machine.running for host in hosts), within_s=10)
    fleet.start(*hosts[::-1])
    fleet.run_for(15)
    assert voters(fleet)
    assert view_of(hosts[0]) == view


def test_the_side_without_the_majority_is_cut_off_and_refuses_at_once():
    fleet = settled(7)
    minority = list(fleet.live[:3])
    fleet.partition(*minority)
    began = fleet.now_s
    with pytest.raises(NoQuorum, match="needs 4 of the 7 voters, and has 3 within reach"):
        fleet.wait(take(minority[0]))
    assert fleet.now_s - began < 8
    fleet.run_for(15)
    assert cut_off(fleet) == minority
    began = fleet.now_s
    assert outcomes(fleet, [take(minority[1])]) == ["NoQuorum"]
    assert fleet.now_s - began <= 1
    fleet.heal()
    fleet.run_for(20)
    assert not cut_off(fleet)
    assert len(voters(fleet)) == 7


def test_a_host_that_lost_its_disk_is_a_new_voter():
    fleet = settled(3)
    first, second, third = fleet.live
    former = third.node.consensus.group.me
    fleet.restart(third, wipe=True)
    fleet.run_for(10)
    assert len(voters(fleet)) == 3
    assert former not in view_of(first).voters
    fleet.restart(second, third, wipe=True)
    fleet.run_for(15)
    with pytest.raises(NoQuorum, match="needs 2 of the 3 voters, and has 1"):
        fleet.wait(take(second))


def test_only_the_first_seed_founds_and_only_if_it_finds_no_group():
    fleet = Fleet(seeds=3)
    first, *others = [fleet.add() for _ in range(5)]
    fleet.start(*others)
    fleet.run_for(15)
    assert [view_of(host) for host in others] == [None] * 4
    with pytest.raises(NoQuorum, match="start the first host"):
        fleet.wait(take(others[0]))
    fleet.start(first)
    fleet.run_for(15)
    assert len(voters(fleet)) == 5
    groups = []
    fleet.restart(first, wipe=True)
    first.node.quorum.on_change.append(lambda: groups.append(first.node.quorum.group))
    fleet.run_for(15)
    assert set(groups) == {others[0].node.quorum.group}


def test_forgetting_restores_the_quorum_and_returning_voters_yield():
    fleet = settled(9)
    gone, left = fleet.live[:6], fleet.live[6:]
    assert fleet.wait(left[0].node.consensus.restore_quorum()) is False
    before = fleet.wait(take(left[0], "before"))
    fleet.kill(*gone)
    fleet.run_for(20)
    assert cut_off(fleet) == list(left)
    groups = set()
    for host in left:  # as when an operator runs it on every host
        host.node.quorum.on_change.append(lambda host=host: groups.add(host.node.quorum.group))
    assert outcomes(fleet, [host.node.forget_failed() for host in left]) == ["won"] * 3
    assert fleet.wait(take(left[1], "before", expect=before)).counter > before.counter
    fleet.start(*gone)
    fleet.run_for(30)
    assert len(voters(fleet)) == 9
    assert {host.node.quorum.group for host in fleet.live} == groups
    assert len(groups) == 1


def test_a_survivor_whose_seeds_are_dead_can_be_told_to_carry_on():
    fleet = Fleet(seeds=1)
    *dead, survivor = fleet.join(3)
    fleet.run_for(10)
    fleet.kill(*dead)
    fleet.restart(survivor)
    assert fleet.wait(survivor.node.forget_failed()) == [host.name for host in dead]
    assert outcomes(fleet, [take(survivor)]) == ["won"]
    (stranger,) = fleet.join(1)
    assert outcomes(fleet, [stranger.node.forget_failed()]) == ["Unreachable"]


@pytest.mark.parametrize("shape", ["zones", "none"])
def test_of_two_groups_that_meet_the_larger_survives(shape):
    fleet = settled(5, shape=shape)
    large = view_of(fleet.live[0]).stamp.group
    apart = [fleet.add() for _ in range(3)]
    fleet.partition(*apart)
    fleet.start(apart[0])
    fleet.run_for(12)
    fleet.start(*apart[1:])
    fleet.run_for(5)
    assert view_of(apart[2]).stamp.group != large
    assert len(view_of(apart[2]).voters) == 3
    fleet.heal()
    apart[0].node.membership.joining.enter(fleet.live[0].node.endpoint.me)
    fleet.run_for(40)
    assert len(voters(fleet)) == 7
    assert view_of(apart[0]).stamp.group == large
    assert not cut_off(fleet)


def test_a_copy_of_a_voters_disk_is_not_that_voter():
    fleet = settled(3)
    original, clone = fleet.live[0], fleet.add()
    clone.disk.write(TABLE, original.disk.load(TABLE))
    fleet.start(clone)
    group = clone.node.consensus.group
    assert group.view == view_of(original)
    assert group.me.disk != original.node.consensus.group.me.disk
    assert not group.in_sync


def test_a_voter_whose_disk_fails_casts_no_vote_and_is_replaced(monkeypatch):
    fleet = settled(4)
    failing, *others = voters(fleet)
    write, votes = Disk.write, failing.node.endpoint.sent_by_kind[Vote]

    def write_unless_failing(disk, table, changes):
        if disk is failing.disk and table == TABLE:
            raise StoreFull("no room")
        write(disk, table, changes)

    monkeypatch.setattr(Disk, "write", write_unless_failing)
    assert outcomes(fleet, [take(others[0])]) == ["won"]
    assert failing.node.endpoint.sent_by_kind[Vote] == votes
    fleet.run_for(15)
    assert failing not in voters(fleet)
    assert len(voters(fleet)) == 3


async def test_a_program_with_no_state_directory_votes_only_while_nobody_else_can(tmp_path):
    async with open_fleet(tmp_path) as fleet:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        async with open_node("brief", bind=f"127.0.0.1:{port}", key_file=fleet.key_file) as brief:
            version = await brief.put("key", "first", expect=ABSENT)
            agent = await fleet.start("lasting", join=[f"127.0.0.1:{port}"])
            group = agent.local.consensus.group
            await until(lambda: group.in_sync)
            assert group.view.voters == (group.me,)
            await brief.put("key", "second", expect=version)


def test_hosts_behind_nat_vote_only_to_make_up_five():
    fleet = Fleet()
    dialable = fleet.join(2)
    hidden = fleet.join(5, nat=Nat("symmetric"))
    fleet.run_for(20)
    assert len(voters(fleet)) == 5
    assert set(dialable) < set(voters(fleet))
    assert outcomes(fleet, [take(hidden[0])]) == ["won"]
    dialable += fleet.join(3)
    fleet.run_for(15)
    assert voters(fleet) == dialable


def test_a_large_fleet_confirms_its_majority_through_go_betweens(monkeypatch):
    monkeypatch.setattr("overlay.consensus.quorum.DIRECT_FLEET_MAX", 0)
    fleet = settled(30)
    others = [host for host in fleet.live if host not in voters(fleet)]
    began = [host.node.runtime.now for host in others]
    hails = sum(host.node.endpoint.sent_by_kind[Hail] for host in others)
    assert set(outcomes(fleet, [host.node.quorum.confirm() for host in others])) == {"won"}
    assert all(host.node.quorum.seen_at >= at for host, at in zip(others, began, strict=True))
    hails = sum(host.node.endpoint.sent_by_kind[Hail] for host in others) - hails
    assert hails < len(others) * VOTERS_MAX / 3
    fleet.partition(*others[:8])
    assert outcomes(fleet, [others[0].node.quorum.confirm()]) == ["NoQuorum"]
