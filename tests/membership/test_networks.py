"""Broken links, NAT, moves, narrow paths and sick hosts: nobody healthy is ever failed."""

from itertools import combinations, product
from random import Random
from unittest.mock import Mock

import pytest

from emulator.fleet import Fleet
from emulator.fuzz.case import to_scenario
from emulator.network import Network
from emulator.network.nat import Nat
from emulator.run import run
from overlay.core.contact import ADDRESS, BOOT, id_of, is_dialable, make_contact
from overlay.core.messages import Hello, Ping, Relay, Welcome
from overlay.core.runtime import SECOND
from overlay.expr import parse
from overlay.membership import relay
from overlay.membership.messages import Knock, Probe, Unreached
from overlay.roster.connectivity import connectivity
from overlay.tree.functions.selection import Question


def fleet_of(count, seed=1, behind_nat=0, nat=Nat()):  # noqa: B008
    fleet = Fleet(seed, seeds=1)
    fleet.join(count, 1, lambda number: {"cores": 8 << number % 3})
    fleet.join(behind_nat, 1, lambda _: {"cores": 32}, nat=nat)
    fleet.run_for(12)
    return fleet


def watch_verdicts(fleet):
    """The names of the hosts that any node fails from now on."""
    accused, names = set(), {host.node.endpoint.me[BOOT]: host.name for host in fleet.live}
    for host in fleet.live:
        host.node.endpoint.on_failed.append(lambda peer: accused.add(names[peer[BOOT]]))
    return accused


def counts_over(fleet, seconds):
    counts = set()
    for _ in range(4 * seconds):
        fleet.run_for(0.25)
        counts |= {host.node.tree.fleet_size() for host in fleet.live}
    return counts


def assert_one_fleet(fleet, *askers):
    names = sorted(host.name for host in fleet.live)
    for node in (host.node for host in askers):
        found = fleet.wait(node.discovery.find())
        assert ([host.name for host in found.hosts], found.complete) == (names, True)
        large = fleet.wait(node.discovery.find(parse("cores >= 32")))
        assert len(large.hosts) == sum(host.attributes["cores"] >= 32 for host in fleet.live)
        count = fleet.wait(node.tree.echo(Question("count()")))
        assert (count.value, count.complete) == (len(names), True)
        fleet.wait(node.dht.put(node.name, bytes(20_000)))
        assert fleet.wait(fleet.live[-1].node.dht.get(node.name)).value == bytes(20_000)


def links_of(host):
    return connectivity(host.node.membership, host.node.roster)


@pytest.mark.parametrize(("count", "pair"), [(3, (0, 1)), (3, (1, 2)), (5, (0, 3)), (5, (2, 4))])
def test_a_broken_link_is_relayed_round_until_it_is_mended(count, pair):
    fleet = fleet_of(count)
    accused, (one, other) = watch_verdicts(fleet), (fleet.live[index] for index in pair)
    fleet.break_link(one, other)
    assert counts_over(fleet, 20) == {count}
    assert_one_fleet(fleet, one, other)
    assert links_of(one).relayed_peers == [other.name]
    fleet.heal()
    fleet.run_for(6)
    assert_one_fleet(fleet, one)
    assert links_of(one).relayed_peers == links_of(other).relayed_peers == []
    assert not accused


def test_a_fleet_with_a_fifth_of_its_links_broken_is_whole():
    fleet, random = fleet_of(30), Random(1)
    accused = watch_verdicts(fleet)
    for pair in random.sample(list(combinations(fleet.live, 2)), 87):
        fleet.break_link(*pair)
    assert counts_over(fleet, 20) == {30}
    assert_one_fleet(fleet, fleet.live[7])
    assert not accused


@pytest.mark.parametrize("side", [5, 15])
def test_two_sites_that_share_one_host_are_one_fleet(side):
    fleet = fleet_of(2 * side + 1)
    for pair in product(fleet.live[:side], fleet.live[side + 1 :]):
        fleet.break_link(*pair)
    fleet.run_for(30)
    assert counts_over(fleet, 5) == {2 * side + 1}
    assert_one_fleet(fleet, fleet.live[0], fleet.live[-2])
    assert fleet.live[0].node.roster.missing_count() == {"left": 0, "failed": 0}


def test_a_dead_relay_is_replaced():
    fleet = fleet_of(6)
    one, other = fleet.live[1:3]
    fleet.break_link(one, other)
    assert_one_fleet(fleet, one)
    used = one.node.endpoint.paths.relay_of(other.node.endpoint.me)
    (dead,) = (host for host in fleet.live if host.node.endpoint.me == used)
    accused = watch_verdicts(fleet)
    fleet.kill(dead)
    fleet.run_for(8)
    assert_one_fleet(fleet, one, other)
    assert accused == {dead.name}


def test_a_relay_passes_on_only_to_those_it_has_heard_and_only_so_fast(monkeypatch):
    monkeypatch.setattr(relay, "RELAYED_PER_S_MAX", 50)
    fleet = fleet_of(3)
    one, middle, other = (host.node.endpoint for host in fleet.live)
    fleet.break_link(fleet.live[0], fleet.live[2])
    fleet.wait(fleet.live[0].node.discovery.find())
    one.send(middle.me, Relay(bytes(8), b"frame"))
    for _ in range(200):
        one.send(middle.me, Relay(other.me[BOOT], b"frame"))
    fleet.run_for(0.2)
    assert middle.dropped["not_relayed"] == 1
    assert middle.dropped["relay_rate"] >= 150


def test_a_knock_from_a_forged_source_draws_one_datagram_and_opens_nothing():
    fleet = fleet_of(2)
    home, member = (host.node.endpoint for host in fleet.live)
    victim, heard = fleet.engine.add_machine(), []
    victim.boot()
    victim.deliver = lambda datagram, _: heard.append(datagram)
    proof = member.me[ADDRESS] + home.me[BOOT]
    home.receive(member.frame(b"", Knock(home.me[ADDRESS], None, proof)), victim.address)
    lodger = make_contact(1, 1, member.me[BOOT], home.me[ADDRESS])
    home.receive(home.frame(lodger[BOOT], Relay(b"", b"")), home.me[ADDRESS])
    fleet.run_for(1)
    assert len(heard) == 1


@pytest.mark.parametrize("kind", ["cone", "symmetric"])
def test_hosts_behind_nat_are_full_members_and_outlive_their_homes(kind):
    fleet = fleet_of(7, behind_nat=6, nat=Nat(kind, 5 * SECOND))
    hidden, accused = [host for host in fleet.live if not host.dialable], watch_verdicts(fleet)
    assert counts_over(fleet, 10) == {13}
    assert_one_fleet(fleet, hidden[0], fleet.live[1])
    assert not any(is_dialable(host.node.endpoint.me) for host in hidden)
    assert not any(host.node.tree.is_root for host in hidden)
    homes = {links_of(host).home for host in hidden[:2]}
    fleet.kill(*(fleet.hosts[name] for name in homes))
    fleet.run_for(12)
    assert counts_over(fleet, 3) == {13 - len(homes)}
    assert_one_fleet(fleet, hidden[0])
    assert accused == homes


def test_a_host_behind_nat_is_missed_when_it_dies_and_counted_once_when_it_restarts():
    fleet = fleet_of(4, behind_nat=2)
    dying, restarting = (host for host in fleet.live if not host.dialable)
    fleet.kill(dying)
    fleet.restart(restarting)
    fleet.run_for(15)
    assert counts_over(fleet, 2) == {5}
    assert fleet.live[0].node.roster.failed_names() == [dying.name]


@pytest.mark.parametrize(("count", "behind_nat"), [(2, 0), (40, 0), (4, 2)])
def test_hosts_follow_their_own_addresses(count, behind_nat):
    fleet = fleet_of(count, behind_nat=behind_nat)
    accused, root = watch_verdicts(fleet), next(h for h in fleet.live if h.node.tree.is_root)
    for mover in (root, fleet.live[-1]):
        fleet.move(mover)
        assert counts_over(fleet, 8) == {count + behind_nat}
    assert_one_fleet(fleet, fleet.live[0])
    assert not accused


def test_a_path_that_drops_large_datagrams_is_worked_round_and_reported():
    fleet = fleet_of(4)
    accused, narrow = watch_verdicts(fleet), fleet.live[-1]
    fleet.degrade(narrow, mtu=576)
    assert_one_fleet(fleet, fleet.live[0], narrow)
    assert links_of(fleet.live[0]).narrow_peers == [narrow.name]
    assert not accused


@pytest.mark.parametrize("seed", range(2))
def test_a_sick_root_blames_nobody_and_gives_up_leading_until_it_is_well(seed):
    fleet = fleet_of(30, seed)
    accused, root = watch_verdicts(fleet), next(h for h in fleet.live if h.node.tree.is_root)
    fleet.degrade(root, loss=0.5)
    assert counts_over(fleet, 30) <= {29, 30}
    assert (root.node.tree.role, links_of(root).ailment) == ("leaf", "it loses many datagrams")
    assert accused <= {root.name}
    fleet.degrade(root)
    fleet.run_for(70)
    assert root.node.tree.is_root


def test_a_starved_root_gives_up_leading():
    fleet = fleet_of(12)
    accused, root = watch_verdicts(fleet), next(h for h in fleet.live if h.node.tree.is_root)
    for _ in range(15):
        fleet.pause(root)
        fleet.run_for(0.8)
        fleet.resume(root)
        fleet.run_for(0.1)
    assert (root.node.tree.role, links_of(root).ailment) == ("leaf", "it is short of CPU")
    assert not accused


def test_the_fleet_converges_with_no_hints(monkeypatch):
    monkeypatch.setattr("overlay.node.Hints", lambda _: None)
    fleet = fleet_of(26, behind_nat=4)
    fleet.kill(*fleet.live[3:8])
    fleet.partition(*fleet.live[1:20:2])
    fleet.run_for(30)
    fleet.heal()
    fleet.move(fleet.live[2])
    fleet.run_for(120)
    assert counts_over(fleet, 2) == {25}
    assert_one_fleet(fleet, fleet.live[1])


def test_a_denial_that_comes_just_as_a_turn_is_due_leaves_the_case_running():
    fleet = fleet_of(6)
    asker, dead, *witnesses = (host.node for host in fleet.live)
    fleet.kill(fleet.live[1])
    asker.endpoint.suspect(dead.endpoint.me)
    case = asker.membership.detector._cases[dead.endpoint.me[BOOT]]
    case._unasked.clear()
    case._answers_due, case._silent_since = asker.runtime.now, asker.runtime.now - 2 * SECOND
    case.on_denial(witnesses[0].endpoint.me, Unreached(dead.endpoint.me, False, []))
    fleet.run_for(2)
    assert asker.endpoint.has_failed(dead.endpoint.me)


def test_a_witness_that_suspects_a_host_itself_denies_without_greeting_it():
    fleet = fleet_of(4)
    prober, witness, dead = (host.node.endpoint for host in fleet.live[:3])
    fleet.kill(fleet.live[2])
    witness.suspects[dead.me[BOOT]] = []
    prober.send(witness.me, Probe(dead.me))
    greetings = witness.sent_by_kind[Hello]
    fleet.run_for(0.09)
    assert (witness.sent_by_kind[Unreached], witness.sent_by_kind[Hello]) == (1, greetings)


def test_a_wiped_host_whose_seeds_are_gone_joins_through_a_member_that_seeks_it():
    fleet = fleet_of(7)
    seed, wiped = fleet.live[0], fleet.live[4]
    fleet.leave(seed)
    fleet.kill(wiped)
    fleet.run_for(15)
    fleet.restart(wiped, wipe=True)
    fleet.run_for(30)
    assert counts_over(fleet, 2) == {6}


@pytest.mark.parametrize("seed", range(4))
def test_a_host_behind_nat_joins_promptly_through_its_only_live_seed(seed):
    fleet = Fleet(seed, seeds=3)
    hosts = fleet.join(7, 1)
    fleet.run_for(10)
    fleet.kill(*hosts[:2])
    (hidden,) = fleet.join(1, nat=Nat())
    fleet.run_for(3)
    assert hidden.node.membership.table


@pytest.mark.parametrize("seed", range(3))
def test_a_host_behind_nat_finds_a_home_though_all_its_nearest_hosts_die(seed):
    fleet = fleet_of(24, seed, behind_nat=1)
    hidden, *others = sorted(fleet.live, key=lambda host: host.dialable)
    own = id_of(hidden.node.endpoint.me)
    others.sort(key=lambda host: id_of(host.node.endpoint.me) ^ own)
    fleet.kill(*others[:20])
    fleet.run_for(6)
    home = hidden.node.membership.reachability.home
    assert home[BOOT] in [host.node.endpoint.me[BOOT] for host in others[20:]]


def test_a_joiner_behind_nat_knocks_again_before_it_blames_its_only_contact():
    fleet = Fleet(1, network=Network(1, loss=0.1), seeds=1)
    (seed,) = fleet.join(1)
    fleet.run_for(3)
    accused = Mock()
    fleet.on_boot.append(lambda host: host.node.endpoint.on_failed.append(accused))
    fleet.join(30, 3, nat=Nat())
    fleet.run_for(9)
    assert seed.node.endpoint.me not in [call.args[0] for call in accused.call_args_list]


def test_an_unanswered_request_follows_a_peer_that_has_moved():
    fleet = fleet_of(5)
    asker, mover = fleet.live[1:3]
    fleet.move(mover)
    caller = Mock()
    asker.node.endpoint.greet(mover.node.endpoint.me, caller, tries=1)
    fleet.run_for(1)
    caller.on_reply.assert_called_once_with(mover.node.endpoint.me, Welcome())


def test_each_of_many_unanswered_requests_follows_a_moved_peer_once():
    fleet = fleet_of(5)
    asker, mover = fleet.live[1:3]
    former, sent = mover.node.endpoint.me, asker.node.endpoint.sent_by_kind
    fleet.move(mover)
    before = sent[Ping]
    for _ in range(100):
        asker.node.endpoint.request(former, Ping())
    fleet.run_for(2)
    assert sent[Ping] - before < 500


def test_a_witness_that_misses_a_suspect_still_tells_where_it_has_moved():
    fleet = fleet_of(12)
    prober, mover = fleet.live[1:3]
    former = mover.node.endpoint.me
    fleet.partition(prober)
    fleet.move(mover)
    fleet.run_for(0.7)
    fleet.heal()
    fleet.pause(mover)
    prober.node.endpoint.suspect(former)
    fleet.run_for(0.5)
    assert prober.node.endpoint.paths.latest(former) == mover.node.endpoint.me != former


def test_a_host_with_no_witness_does_not_blame_its_peer_for_a_sudden_delay():
    fleet = fleet_of(2)
    accused = watch_verdicts(fleet)
    fleet.degrade(fleet.live[0], delay_s=1)
    fleet.run_for(15)
    assert not accused


def test_copies_of_denials_do_not_multiply_the_questions_about_a_host_behind_nat():
    def probes(duplication):
        nodes = {"count": 12, "join_over": 1, "nat": {"fraction": 0.4}}
        case = {"duration": 22, "nodes": nodes, "network": {"duplication": duplication}}
        case |= {"measure": {"from": 15}, "events": [{"at": 15, "do": "kill", "fraction": 0.3}]}
        return run(to_scenario(case))["load"]["by_kind"]["membership.Probe"]["datagrams"]

    assert probes(duplication=0.5) < 1.5 * probes(duplication=0)
