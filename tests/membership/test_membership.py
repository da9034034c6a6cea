"""Joins, lookups and upkeep, under the faults that comparable systems have suffered."""

from random import Random

import pytest

from emulator.fleet import Fleet
from emulator.network import Network
from overlay.core.contact import ADDRESS, BOOT, hash_id, id_of, make_contact
from overlay.core.messages import NameConflict, Ping
from overlay.core.wire import VERSION, encode
from overlay.membership.id_table import SWEEP_DEATHS
from overlay.membership.lookup import Lookup
from overlay.node import Node
from overlay.settings import Settings
from overlay.tree.settings import TreeSettings


def settled(count, seed=1, **options):
    fleet = Fleet(seed, **options)
    fleet.join(count, over_s=3)
    fleet.run_for(15)
    return fleet


def sizes(fleet):
    return {host.node.tree.fleet_size() for host in fleet.live}


def boot(fleet, name, seeds, machine=None):
    """A node with seeds and a name of the test's own choosing."""
    machine = machine or fleet.engine.add_machine()
    machine.boot()
    node = Node(machine, name, machine.address, fleet.settings, {}, seeds)
    machine.deliver = node.receive
    node.start()
    return node


def look_up(fleet, node, target, width):
    found = []
    Lookup(node.endpoint, node.membership.table, target, width, found.extend).start(
        node.endpoint.me
    )
    fleet.run_for(8)
    return [id_of(contact) for contact in found]


@pytest.mark.slow
@pytest.mark.parametrize(("dead", "widths"), [(0, (20, 1, 8)), (130, (8, 1, 4))])
def test_a_lookup_finds_the_nearest_live_nodes(dead, widths):
    fleet, random = settled(200), Random(1)
    fleet.kill(*random.sample(fleet.live, dead))
    live = [hash_id(host.name) for host in fleet.live]
    for width in widths:
        target = random.getrandbits(64)
        found = look_up(fleet, random.choice(fleet.live).node, target, width)
        assert found == sorted(live, key=target.__xor__)[:width]


@pytest.mark.slow
def test_at_five_percent_loss_every_join_succeeds_and_hardly_anybody_is_evicted():
    fleet = settled(100, network=Network(1, loss=0.05))
    assert all(host.node.membership.joined for host in fleet.live)
    evicted = []
    for host in fleet.live:
        host.node.membership.on_removed.append(evicted.append)
    fleet.run_for(30)  # about 500 replies are lost
    assert len(evicted) <= 1


@pytest.mark.parametrize("count", [2, 3])
def test_a_tiny_fleet_outlives_its_founder(count):
    fleet = settled(count)
    fleet.leave(fleet.live[0])
    fleet.run_for(3)
    assert sizes(fleet) == {count - 1}
    fleet.join(1)
    fleet.run_for(3)
    assert sizes(fleet) == {count}


def test_a_seed_that_meets_100_000_passing_peers_stays_small_and_useful():
    fleet, random = settled(10), Random(1)
    seed = fleet.live[0].node
    for _ in range(100):
        for _ in range(1000):
            peer = make_contact(random.getrandbits(64), 1, random.randbytes(8), bytes(18))
            seed.receive(encode((VERSION, peer, seed.endpoint.me[BOOT], 1, 0, 0, Ping())))
        fleet.run_for(0.2)
        assert len(seed.membership.table) < 250
    fleet.join(1)
    fleet.run_for(60)
    assert sizes(fleet) == {11}
    assert set(seed.membership.table.keys) <= {hash_id(name) for name in fleet.hosts}
    assert len(seed.endpoint.pending) < 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_nodes_that_start_at_once_and_before_their_seeds_form_one_overlay(seed):
    fleet, random = Fleet(seed), Random(seed)
    machines = [fleet.engine.add_machine() for _ in range(100)]
    nodes = [
        boot(fleet, f"n{seed}-{index}", [machines[random.randrange(index)].address], machine)
        for index, machine in enumerate(machines)
        if index > 2
    ]
    fleet.run_for(10)
    seeds = [machine.address for machine in machines[:3]]
    nodes += [boot(fleet, f"seed{index}", seeds, machines[index]) for index in range(3)]
    fleet.run_for(40)
    assert {node.tree.fleet_size() for node in nodes} == {100}


@pytest.mark.slow
def test_a_one_hour_partition_ends_in_one_overlay():
    fleet = settled(12, settings=Settings(tree=TreeSettings(shape="none")))
    fleet.partition(*fleet.live[::2])
    fleet.run_for(3600)
    assert {len(host.node.membership.table) for host in fleet.live} == {5}
    fleet.heal()
    fleet.run_for(20)
    assert {len(host.node.membership.table) for host in fleet.live} == {11}


@pytest.mark.slow
def test_overlays_that_never_met_merge_through_a_seed():
    fleet = Fleet()
    first = fleet.join(40)[0]
    fleet.run_for(10)
    founder = boot(fleet, "founder", [])
    seeds = [founder.runtime.address, first.machine.address]
    fleet.partition(*fleet.live)
    others = [boot(fleet, f"other{index}", seeds) for index in range(40)]
    fleet.run_for(30)
    assert founder.tree.fleet_size() == 41
    fleet.heal()
    fleet.run_for(60)
    assert {node.tree.fleet_size() for node in others} == sizes(fleet) == {81}


@pytest.mark.slow
@pytest.mark.parametrize("one_way", [False, True])
def test_each_side_of_a_partition_counts_itself(one_way):
    fleet = settled(60)
    fleet.partition(*fleet.live[:20], one_way=one_way)
    fleet.run_for(25)
    assert all(host.node.tree.fleet_size() == fleet.live_count(host) for host in fleet.live)
    fleet.heal()
    fleet.run_for(15)
    assert sizes(fleet) == {60}


def test_clocks_that_differ_by_a_day_have_no_effect():
    fleet = settled(30)
    clocks = [host.machine.now for host in fleet.live]
    assert max(clocks) - min(clocks) > 86_400 * 10**6
    assert sizes(fleet) == {30}
    assert all(0 < host.node.tree.answer("count()").age_s < 5 for host in fleet.live)


@pytest.mark.slow
@pytest.mark.parametrize(("pause_s", "run_s", "times"), [(60, 0, 1), (2, 0.02, 30)])
def test_a_paused_or_starved_host_accuses_nobody_and_comes_back(pause_s, run_s, times):
    fleet = settled(40)
    victim = next(host for host in fleet.live if host.node.tree.is_root)
    accused = []
    victim.node.endpoint.on_failed.append(accused.append)
    for _ in range(times):
        fleet.pause(victim)
        fleet.run_for(pause_s)
        fleet.resume(victim)
        fleet.run_for(run_s)
    fleet.run_for(10)
    assert not accused
    assert sizes(fleet) == {40}


def test_replies_from_hosts_that_were_paused_do_not_lengthen_timeouts():
    fleet = settled(30)
    paused = fleet.live[:10]
    fleet.pause(*paused)
    fleet.run_for(8)
    fleet.resume(*paused)
    fleet.run_for(5)
    assert max(host.node.endpoint.round_trips.timeout(b"stranger") for host in fleet.live) < 10**6


def test_a_restart_on_a_new_address_is_counted_once():
    fleet = settled(30)
    old = fleet.live[7]
    fleet.kill(old)
    node = boot(fleet, old.name, [fleet.live[0].machine.address])
    fleet.run_for(6)
    assert node.tree.fleet_size() == 30
    assert sizes(fleet) == {30}


def test_a_member_that_raises_its_incarnation_tells_its_neighbours_at_once():
    fleet = settled(16)
    node, witness, *others = (host.node for host in fleet.live)
    before = node.endpoint.me
    earlier_boot = make_contact(id_of(before), 7, bytes(8), before[ADDRESS])
    witness.endpoint.send(before, NameConflict(earlier_boot))
    fleet.run_for(1)
    assert node.endpoint.me > earlier_boot
    assert {each.membership.table.entries[id_of(before)] for each in others} == {node.endpoint.me}


def test_a_newcomer_with_a_taken_name_stops_and_harms_nobody():
    fleet = settled(30)
    first = fleet.live[7].node
    contact = first.endpoint.me
    newcomer = boot(fleet, first.name, [fleet.live[0].machine.address])
    fleet.run_for(10)
    assert "already has this name" in str(newcomer.membership.joining.name.lost)
    assert not newcomer.membership.joined
    assert first.endpoint.me == contact
    assert all(
        host.node.membership.table.entries.get(id_of(contact), contact) == contact
        for host in fleet.live
    )


def test_after_a_merge_exactly_one_namesake_stays():
    fleet = settled(20)
    first = fleet.live[15].node
    fleet.partition(*fleet.live[10:])
    fleet.run_for(20)
    second = boot(fleet, first.name, [fleet.live[0].machine.address])
    fleet.run_for(20)
    assert second.membership.joined
    fleet.heal()
    fleet.run_for(30)
    assert [bool(node.membership.joining.name.lost) for node in (first, second)].count(True) == 1


def test_a_silent_far_contact_is_replaced_without_a_hearing():
    fleet = settled(70, settings=Settings(tree=TreeSettings(shape="none"), roster=False))
    membership, accused = fleet.live[0].node.membership, []
    table = membership.table
    far = table.entries[table.bucket(64)[0]]
    assert table.radius < 64
    membership.endpoint.on_failed.append(accused.append)
    fleet.kill(next(host for host in fleet.live if host.node.endpoint.me == far))
    membership.endpoint.heard_lately.clear()
    for _ in range(SWEEP_DEATHS):
        membership.ids.check_around(far)
    fleet.run_for(3)
    assert far not in table.entries.values()
    assert not accused
