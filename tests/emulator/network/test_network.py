from itertools import combinations
from random import Random

import pytest

from emulator.engine.events import Engine
from emulator.fleet import Fleet
from emulator.network import Network, SiteDelays, UniformDelays
from emulator.network.nat import Nat
from overlay.core.errors import InputError
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import ENVELOPE_BYTES

DELAY = 10 * MILLISECOND


class Wire:
    """Hosts with no nodes, between which single datagrams are sent."""

    def __init__(self, *nats):
        self.fleet = Fleet(1, network=Network(1, UniformDelays(1, DELAY, DELAY)))
        self.hosts = [self.fleet.add(nat=nat) for nat in nats]
        self.heard = []
        for host in self.hosts:
            host.machine.boot()
            host.machine.deliver = lambda _, source: self.heard.append((self.fleet.now_s, source))

    def send(self, sender, address, size=100):
        """The source that the receiver sees, or None if nothing arrives."""
        self.heard.clear()
        sender.machine.send(address, bytes(size - ENVELOPE_BYTES))
        self.fleet.run_for(1)
        return self.heard[0][1] if self.heard else None

    def passes(self, sender, receiver, size=100):
        return self.send(sender, receiver.machine.address, size) is not None


def test_a_broken_link_stops_one_pair_until_each_break_is_mended():
    wire = Wire(None, None, None)
    a, b, c = wire.hosts
    wire.fleet.break_link(a, b)
    wire.fleet.break_link(b, a)
    assert [wire.passes(*pair) for pair in ((a, b), (b, a), (a, c), (c, b))] == [0, 0, 1, 1]
    wire.fleet.mend_links([(a, b)])
    assert not wire.passes(a, b)
    wire.fleet.mend_links([(a, b)])
    assert wire.passes(a, b)


def test_a_degraded_host_suffers_both_ways_and_alone():
    wire = Wire(None, None, None)
    a, b, c = wire.hosts
    wire.fleet.degrade(a, delay_s=0.3, mtu=576)
    assert wire.passes(b, a, 548)
    assert wire.heard[0][0] == pytest.approx(0.31)
    assert [wire.passes(*pair, 549) for pair in ((a, b), (b, a), (b, c))] == [0, 0, 1]
    wire.fleet.degrade(a, b, loss=0.5)
    assert 200 < sum(wire.passes(a, b) for _ in range(1000)) < 300
    wire.fleet.degrade(a, b)
    assert all(wire.passes(a, b, 1200) for _ in range(20))
    with pytest.raises(InputError, match="a loss from 0 to 1"):
        wire.fleet.degrade(a, loss=2)


@pytest.mark.parametrize("kind", ["cone", "symmetric"])
def test_nat_admits_only_those_written_to_and_only_for_a_while(kind):
    wire = Wire(None, None, Nat(kind, 10 * SECOND))
    a, b, hidden = wire.hosts
    mapping = wire.send(hidden, a.machine.address)
    assert mapping not in (None, hidden.machine.address)
    assert not wire.passes(a, hidden)
    assert wire.send(a, mapping) == a.machine.address
    assert wire.send(b, mapping) is None
    assert (wire.send(hidden, b.machine.address) == mapping) == (kind == "cone")
    assert bool(wire.send(b, mapping)) == (kind == "cone")
    wire.fleet.run_for(10)
    assert wire.send(a, mapping) is None
    assert wire.send(hidden, a.machine.address) != mapping


@pytest.mark.parametrize("nat", [None, Nat("cone")])
def test_a_host_that_moves_is_reached_only_at_its_new_address(nat):
    wire = Wire(None, nat)
    a, mover = wire.hosts
    own, old = mover.machine.address, wire.send(mover, a.machine.address)
    wire.fleet.move(mover)
    new = wire.send(mover, a.machine.address)
    assert mover.machine.address != own
    assert wire.send(a, old) is None
    assert wire.send(a, new)


def test_a_paused_host_keeps_what_its_nat_admitted():
    engine, heard = Engine(1), []
    public, hidden = engine.add_machine(), engine.add_machine(Nat("cone", SECOND))
    public.boot()
    hidden.boot()
    public.deliver = lambda datagram, source: public.send(source, datagram)
    hidden.deliver = lambda datagram, _: heard.append(datagram)
    hidden.send(public.address, b"echo")
    hidden.pause()
    engine.run_until(5 * SECOND)
    hidden.resume()
    engine.run_until(6 * SECOND)
    assert heard == [b"echo"]


def test_delays_follow_sites():
    delays = SiteDelays("site", UniformDelays(1, 50, 60), UniformDelays(1, 20_000, 80_000))
    fleet = Fleet(network=Network(1, delays))
    for attributes in ({"site": "a"}, {"site": "a"}, {"site": "b"}, {}, {}):
        fleet.add(attributes=attributes)
    near = [pair for pair in combinations(range(5), 2) if delays.between(*pair) < 20_000]
    assert near == [(0, 1)]
    assert 50 == fleet.engine.network.delay_min <= delays.between(0, 1) <= 60


@pytest.mark.parametrize("seed", range(20))
def test_the_truth_is_a_direct_link_or_one_relay(seed):
    random, fleet = Random(seed), Fleet(seed)
    hosts = fleet.join(3) + fleet.join(5, nat=Nat())
    broken = random.sample(list(combinations(hosts, 2)), 10)
    inside, (silent, dead) = random.sample(hosts, seed % 3), random.sample(hosts, 2)
    fleet.break_links(broken)
    fleet.partition(*inside, one_way=seed % 2)
    fleet.degrade(silent, loss=1)
    fleet.kill(dead)

    def direct(a, b):
        barred = (a, b) in broken or (b, a) in broken or silent in (a, b)
        same_side = (a in inside) == (b in inside)
        return a is b or (same_side and (a.dialable or b.dialable) and not barred)

    for a in fleet.live:
        reached = [b for b in fleet.live if any(direct(a, c) and direct(c, b) for c in fleet.live)]
        assert [b for b in hosts if fleet.reaches(a, b)] == reached
        assert fleet.live_count(a) == len(reached)


def test_fixed_seeds_are_not_replaced_when_they_die():
    fleet = Fleet(seeds=2)
    hosts = fleet.join(4)
    fleet.run_for(10)
    assert hosts[3].node.tree.fleet_size() == 4
    fleet.kill(*hosts[:2])
    (late,) = fleet.join(1)
    fleet.run_for(20)
    assert not late.node.membership.joined
