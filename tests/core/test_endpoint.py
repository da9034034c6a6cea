"""The wire, requests and fragments, between two bare endpoints."""

import importlib
import pkgutil
import tracemalloc
from random import Random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import overlay
from emulator.engine.events import Engine
from emulator.fleet import Fleet
from emulator.network import Network, UniformDelays
from overlay.core.contact import BOOT, format_address, make_contact, pack_address
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.fragments import MESSAGE_BYTES_MAX
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import DATAGRAM_BYTES_MAX, ENVELOPE_BYTES, VERSION, Message, encode
from overlay.membership.detector import FailureDetector
from overlay.membership.table import RoutingTable


class Echo(Message, tag=200):
    data: bytes


class Log(Caller):
    def __init__(self):
        self.events = []

    def on_reply(self, peer, reply):
        self.events.append(reply)

    def on_slow(self, peer):
        self.events.append("slow")

    def on_timeout(self, peer):
        self.events.append("timeout")


class Pair:
    def __init__(self, seed=1, loss=0.0, delay=10 * MILLISECOND):
        self.engine = Engine(seed, Network(seed, UniformDelays(seed, delay, delay), loss))
        self.served = []
        self.asker = self.boot(self.engine.add_machine())
        self.server = self.boot(self.engine.add_machine())

    def boot(self, machine):
        machine.boot()
        me = make_contact(machine.index, 1, machine.random.randbytes(8), machine.address)
        endpoint = Endpoint(machine, me)
        FailureDetector(endpoint, RoutingTable(machine.index))
        endpoint.serve(Echo, lambda _, echo: self.served.append(echo) or echo)

        def deliver(datagram, source):
            assert len(datagram) + ENVELOPE_BYTES <= DATAGRAM_BYTES_MAX
            endpoint.receive(datagram, source)

        machine.deliver = deliver
        return endpoint

    def ask(self, data=b"x", peer=None, seconds=20):
        log = Log()
        self.asker.request(peer or self.server.me, Echo(data), log)
        self.engine.run_until(self.engine.now + seconds * SECOND)
        return log.events

    def frame(self, body, *extra, version=VERSION):
        return encode((version, self.asker.me, self.server.me[BOOT], 0, 0, 0, body, *extra))


@given(st.integers(0, 3000) | st.sampled_from([64 * 1024, MESSAGE_BYTES_MAX]))
def test_a_message_of_any_size_arrives_whole(size):
    data = Random(size).randbytes(size)
    assert Pair().ask(data) == [Echo(data)]


@pytest.mark.parametrize("seed", range(20))
def test_a_large_message_survives_loss(seed):
    data = Random(seed).randbytes(64 * 1024)
    assert Pair(seed, loss=0.05).ask(data)[-1] == Echo(data)


def test_a_silent_peer_is_slow_and_then_failed():
    pair = Pair()
    pair.server.runtime.kill()
    events = pair.ask(seconds=2)
    assert events == ["slow"]  # a pair has no witness, so direct tries go on for longer
    pair.engine.run_until(3 * SECOND)
    assert events == ["slow", "timeout"]
    assert pair.asker.has_failed(pair.server.me)
    assert not pair.asker.pending


def test_with_no_witness_a_slow_and_lossy_link_gets_enough_tries():
    pair = Pair(loss=0.1, delay=250 * MILLISECOND)
    assert not any("timeout" in pair.ask() for _ in range(3000))


def test_a_late_reply_teaches_patience():
    pair = Pair(delay=1500 * MILLISECOND)
    assert pair.ask() == ["slow", "timeout"]
    assert pair.ask() == [Echo(b"x")]


def test_a_paused_asker_accuses_nobody():
    pair = Pair()
    log = Log()
    pair.asker.request(pair.server.me, Echo(b"x"), log)
    pair.asker.runtime.pause()
    pair.engine.run_until(60 * SECOND)
    pair.asker.runtime.resume()
    pair.engine.run_until(70 * SECOND)
    assert log.events == [Echo(b"x")]


def test_a_starved_asker_does_not_add_to_its_own_load():
    pair = Pair()
    log = Log()
    pair.server.runtime.pause()
    pair.asker.request(pair.server.me, Echo(b"x"), log)
    for _ in range(20):
        pair.asker.runtime.pause()
        pair.engine.run_until(pair.engine.now + 2 * SECOND)
        pair.asker.runtime.resume()
        pair.engine.run_until(pair.engine.now + MILLISECOND)
    assert pair.asker.sent_by_kind[Echo] == 1
    assert not log.events
    pair.engine.run_until(pair.engine.now + 5 * SECOND)
    assert log.events == ["slow", "timeout"]


def test_a_request_for_an_earlier_boot_fails_at_once_and_is_not_served():
    pair = Pair()
    earlier = pair.server.me
    pair.boot(pair.server.runtime)
    assert pair.ask(peer=earlier) == ["timeout"]
    assert not pair.served


def test_fields_from_a_later_release_are_ignored():
    pair = Pair()
    pair.server.receive(pair.frame([200, b"x", {"new": [1, 2]}], "new in the frame"))
    assert pair.served == [Echo(b"x")]


def test_drops_are_counted_by_cause():
    pair = Pair()
    pair.server.receive(pair.frame([201, 1]))
    pair.server.receive(pair.frame([200, b"x"], version=VERSION + 1))
    pair.server.receive(pair.frame([200, "not bytes"]))
    pair.server.receive(b"")
    assert pair.server.dropped == {"unknown_kind": 1, "unknown_version": 1, "malformed": 2}
    assert not pair.served


@pytest.mark.parametrize("header", [b"\x91", b"\xdd\x7f\xff\xff\xff", b"\xdf\x7f\xff\xff\xff"])
def test_nested_or_huge_headers_allocate_nothing(header):
    pair = Pair()
    datagram = pair.frame([9, 1, msgspec.Raw(header * (1000 // len(header)))])
    tracemalloc.start()
    pair.server.receive(datagram)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert pair.server.dropped == {"malformed": 1}
    assert peak < 500_000


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.integers(0, 9)
    | st.floats()
    | st.binary(max_size=8)
    | st.binary(min_size=39, max_size=39)
    | st.text(max_size=4)
)
values = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.integers(0, 3), scalars)


@given(st.lists(st.tuples(st.integers(0, 63), st.lists(values, max_size=8)), max_size=30))
def test_no_message_from_a_member_raises(bodies):
    fleet = Fleet()
    one, other = (host.node for host in fleet.join(2))
    fleet.run_for(2)
    for exchange, (kind, fields) in enumerate(bodies):
        frame = (VERSION, other.endpoint.me, one.endpoint.me[BOOT], exchange, 0, 0, [kind, *fields])
        one.receive(encode(frame))
    fleet.run_for(30)
    assert one.tree.fleet_size() == 2


@pytest.mark.parametrize(("host", "text"), [("10.0.0.1", "10.0.0.1:7000"), ("::1", "[::1]:7000")])
def test_addresses_keep_their_form(host, text):
    assert format_address(pack_address(host, 7000)) == text


def test_no_two_kinds_of_message_share_a_tag():
    for module in pkgutil.walk_packages(overlay.__path__, "overlay."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    kinds = [kind for base in Message.__subclasses__() for kind in base.__subclasses__() or [base]]
    ours = [kind for kind in kinds if kind.__module__.startswith("overlay.")]
    tags = [kind.__struct_config__.tag for kind in ours]
    assert len(set(tags)) == len(tags) > 40
    assert max(tags) < 128


def test_a_handler_may_reply_later():
    class Slow(Message, tag=201):
        pass

    pair, log, waiting = Pair(), Log(), []
    pair.server.serve_later(Slow, lambda _sender, _slow, reply: waiting.append(reply), Echo)
    pair.asker.request(pair.server.me, Slow(), log)
    pair.engine.run_until(50 * MILLISECOND)
    assert log.events == []
    waiting[0](Echo(b"done"))
    pair.engine.run_until(SECOND)
    assert log.events == [Echo(b"done")]
