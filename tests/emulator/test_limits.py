import pytest

from emulator.engine.events import Engine
from emulator.hardware.machine import FlawedMachine, Flaws
from emulator.hardware.queues import Queue, Tally
from emulator.network import MatrixDelays, Network, UniformDelays
from emulator.scenario.limits import Rate
from emulator.scenario.tables import Reordering
from overlay.core.errors import InputError
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import ENVELOPE_BYTES

DELAY = 10 * MILLISECOND


def pair(**flaws):
    """Two machines, and the time and number of each datagram that reaches the second."""
    engine = Engine(1, Network(1, UniformDelays(1, DELAY, DELAY)))
    engine.make_machine = lambda engine, index: FlawedMachine(engine, index, Flaws(**flaws))
    sender, receiver, heard = engine.add_machine(), engine.add_machine(), []
    sender.boot()
    receiver.boot()
    receiver.deliver = lambda datagram, _: heard.append((engine.now, int(datagram)))
    return engine, sender, receiver, heard


def send(sender, receiver, count):
    for number in range(count):
        sender.send(receiver.address, str(number).zfill(125 - ENVELOPE_BYTES).encode())


@pytest.mark.parametrize("stage", ["uplink", "downlink", "processor"])
def test_a_queue_spaces_datagrams_out_and_drops_past_its_bound(stage):
    engine, sender, receiver, heard = pair()
    tally = Tally(range(SECOND))
    queue = Queue("a", 3, tally, cost_a_byte=8)
    setattr(sender if stage == "uplink" else receiver, stage, queue)
    send(sender, receiver, 5)
    engine.run_until(SECOND)
    assert heard == [(DELAY + 1000, 0), (DELAY + 2000, 1), (DELAY + 3000, 2)]
    queue.settle(0)
    assert Tally.figures([tally])["served"] == 0, "datagrams that still wait do not count"
    queue.settle(SECOND)
    assert Tally.figures([tally]) == {
        "served": 3,
        "dropped": 2,
        "delay_s": {"p50": 0.001, "p99": 0.002, "max": 0.002},
        "worst_host": "a",
    }


def test_an_unsteady_path_copies_and_shuffles_but_never_hastens():
    reordering = Reordering(share=0.1, by=SECOND)
    engine, sender, receiver, heard = pair(jitter=1000, duplication=0.2, reordering=reordering)
    send(sender, receiver, 2000)
    engine.run_until(5 * SECOND)
    times, numbers = zip(*heard, strict=True)
    assert set(numbers) == set(range(2000))
    assert len(numbers) == pytest.approx(2400, abs=60)
    assert list(numbers) != sorted(numbers)
    assert min(times) >= engine.network.delay_min == DELAY
    assert sum(time > DELAY + 2001 for time in times) == pytest.approx(280, abs=60)


def test_a_matrix_states_its_shortest_delay_and_may_keep_its_order():
    delays = MatrixDelays(1, [[900, 5000, 6000], [7000, 800, 2000], [3000, 4000, 950]], True)
    assert (delays.shortest, delays.between(0, 1), delays.between(4, 0)) == (800, 5000, 7000)


def test_a_drifting_clock_rings_on_its_own_time():
    engine, *machines, _ = pair(drift_ppb=50_000_000)
    rung = []
    for machine in machines:
        due = machine.now + 100 * SECOND
        machine.call_at(due, lambda m=machine, due=due: rung.append((engine.now, m.now - due)))
    engine.run_until(200 * SECOND)
    assert len({when for when, _ in rung} - {100 * SECOND}) == 2
    assert all(95 * SECOND < when < 106 * SECOND and 0 <= late <= 1 for when, late in rung)


def test_rates_are_read_as_users_write_them():
    written = ["10Mbit/s", "1.5 MB/s", "64kbps", "1KiB/s", "300bit/s"]
    assert [Rate.amount(text) for text in written] == [1e7, 12e6, 64e3, 8192, 300]


def test_a_stars_root_saturates_where_zones_does_not(emulate):
    scenario = """
        duration = 36
        measure.from = 30  # joining overloads such slow hosts, whatever the tree
        nodes = {{ count = 40, join_over = 12, processing.datagram = "15ms", queue = 30 }}
        overlay.tree = {{ shape = "{}", period = "400ms" }}
        overlay.roster = false
    """
    star, zones = (emulate(scenario.format(shape))[0]["queues"] for shape in ("star", "zones"))
    assert star["processor"]["dropped"] > 50
    assert star["processor"]["worst_host"] == "node-0"
    assert star["processor"]["delay_s"]["max"] <= 29 * 0.015
    assert zones["processor"]["dropped"] == zones["up"]["served"] == 0


def test_each_host_may_have_its_own_limit(emulate):
    scenario = """
        duration = 12
        measure.from = 5
        nodes.inventory = "hosts.csv"
        nodes.join_over = 1
        nodes.bandwidth.up = { attribute = "Uplink", unit = "kbit/s", default = "1Gbit/s" }
    """
    result, _ = emulate(scenario, hosts="name,uplink\na,\nslow,20\nc,1Gbit/s\nd,\n")
    assert result["queues"]["up"]["worst_host"] == "slow"
    assert result["queues"]["up"]["delay_s"]["max"] > 0.02


def test_the_protocols_stay_right_under_copies_reordering_and_drift(emulate):
    result, _ = emulate("""
        duration = 35
        nodes = { count = 25, join_over = 2, drift = "1%", attributes.cores.choice = [4, 8] }
        network = { jitter = "20ms", duplication = 0.2, reordering.share = 0.2 }
        events = [
          { at = 10, do = "put", bytes = 3000 },
          { at = 14, do = "aggregate", expr = "sum(cores)", count = 5 },
          { at = 15, do = "find", where = "cores > 4", count = 10 },
          { at = 18, do = "kill", count = 5 },
          { at = 30, do = "get", count = 30 },
        ]
    """)
    events = result["events"]
    assert events["get"]["recall"] == events["find"]["recall"] == 1
    assert events["find"]["wrong"] == events["aggregate"]["wrong"] == 0
    assert events["kill"]["heal_s"] < 10


def test_a_late_copy_of_a_fragment_does_not_fetch_its_frame_again(emulate):
    scenario = """
        duration = 12
        nodes = {{ count = 6, join_over = 1 }}
        network = {{ jitter = "30ms", duplication = {} }}
        events = [{{ at = 5, do = "put", bytes = 3000 }}]
    """
    plain, copied = (emulate(scenario.format(share))[0]["bytes"] for share in (0, 0.3))
    assert copied < 1.3 * plain


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bandwidth.up = 10", r"nodes.bandwidth.up: 10 is not a rate"),
        ('bandwidth.down = "0bit/s"', "out of range"),
        ('bandwidth.up.attribute = "uplnk"', r"up.attribute: .* did you mean 'uplink'"),
        ('bandwidth.up.attribute = "uplink"', r"column 'uplink' of the host 'b': 7 has no unit"),
        ('bandwidth.up.atribute = "uplink"', "did you mean 'attribute'"),
        ("processing.datagram = 50", "add a unit"),
        ('drift = "50%"', "nodes.drift: '50%' is not a drift"),
        ("queue = 0", "nodes.queue"),
    ],
)
def test_a_bad_limit_is_explained(emulate, line, message):
    with pytest.raises(InputError, match=message):
        emulate(
            f'duration = 1\n[nodes]\ninventory = "hosts.csv"\n{line}',
            hosts="name,uplink\na,1Mbit/s\nb,7\n",
        )
