"""The fleet's clock, as frames carry it."""

from overlay.core.clock import READING_MAX
from overlay.core.runtime import SECOND
from tests.support.dht import make_fleet


def readings(fleet):
    return [host.node.endpoint.clock.now for host in fleet.live]


def test_a_newcomer_adopts_the_fleets_clock_and_does_not_move_it():
    fleet = make_fleet(3)
    before = max(readings(fleet))
    fleet.join(5)
    fleet.run_for(3)
    assert max(readings(fleet)) == before + 3 * SECOND
    assert min(readings(fleet)) > before + 2.7 * SECOND


def test_ticks_rise_past_what_they_follow_even_while_time_stands_still():
    clock = make_fleet(1).live[0].node.endpoint.clock
    ahead = clock.now + SECOND
    ticks = [clock.tick(), clock.tick(), ahead, clock.tick(after=ahead), clock.tick()]
    assert ticks == sorted(set(ticks))


def test_no_peer_can_make_the_clock_overflow():
    clock = make_fleet(1).live[0].node.endpoint.clock
    before = clock.now
    clock.hear(READING_MAX)
    assert clock.now == before
