"""How a frame gets to a peer when it cannot simply be sent to the address in its contact.

A path is kept for a peer that has moved, that is reached through a relay, or to which large
datagrams get lost. Peers are known by their boots here, so whoever holds an outdated contact still
reaches the peer. A relay is one hop, and is given up as soon as the direct way works in both
directions. Prior art: Resilient Overlay Networks (Andersen and others, 2001).
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

from mypy_extensions import mypyc_attr

from overlay.core import wire
from overlay.core.contact import ADDRESS, BOOT, Address, Contact
from overlay.core.fragments import Fragments
from overlay.core.listeners import Listeners
from overlay.core.messages import WRAPPER_BYTES, MtuProbe, Narrow, PathTest, Relay, Relayed
from overlay.core.round_trips import RoundTrips
from overlay.core.runtime import SECOND, Runtime
from overlay.core.wire import ENVELOPE_BYTES, FRAME_BYTES_MAX, Message

PATHS_MAX = 4096
TEST_EVERY = 5 * SECOND
"""While a relay is in use, how often the direct way is tried."""
NARROW_DATAGRAM_BYTES = 508
"""What every IPv4 path must carry."""
NARROW_FOR = 600 * SECOND
MTU_PROBES = 3
_PROBE_HEADER_BYTES = 70


@mypyc_attr(acyclic=True)
class Path:
    __slots__ = ("address", "contact", "narrow_until", "relay", "test_at")

    def __init__(self, contact: Contact) -> None:
        self.contact = contact
        """The peer's latest."""
        self.address = contact[ADDRESS]
        self.relay: Contact | None = None
        self.test_at = 0
        self.narrow_until: int | None = None


class Paths:
    __slots__ = (
        "_deliver",
        "_frame",
        "_probing",
        "_round_trips",
        "by_boot",
        "fragments",
        "on_doubted",
        "on_moved",
        "on_narrowed",
        "on_redirected",
        "runtime",
    )

    def __init__(
        self,
        runtime: Runtime,
        round_trips: RoundTrips,
        frame: Callable[[bytes, Message], bytes],
        deliver: Callable[[bytes, bool], None],
    ) -> None:
        self.by_boot: dict[bytes, Path] = {}
        """Oldest first. Every datagram reads it, so it is no cache class."""
        self.on_moved: Listeners[[Contact, Contact]] = Listeners()
        """A boot's contact, and the one that has replaced it. It may be told more than once."""
        self.on_redirected: Listeners[[Contact]] = Listeners()
        """What is sent to this contact's boot now goes to another address."""
        self.on_doubted: Listeners[[Contact]] = Listeners()
        """A peer has tested its direct way to us."""
        self.on_narrowed: Listeners[[Contact]] = Listeners()
        self.fragments = Fragments(runtime, round_trips, self._send, deliver)
        self.runtime = runtime
        self._round_trips = round_trips
        self._probing: set[bytes] = set()
        """The boots that have yet to answer a large datagram."""
        self._frame = frame
        self._deliver = deliver

    def carry(self, peer: Contact, frame: bytes) -> None:
        """Send a frame of any size, by whatever path the peer needs."""
        path, now = self._current(peer), self.runtime.now
        room = self._room(path)
        if len(frame) > room:
            self.fragments.split(peer, frame, room - WRAPPER_BYTES)
        elif path.relay:
            self.send_direct(path.relay, Relay(peer[BOOT], frame))
            if now >= path.test_at:
                path.test_at = now + TEST_EVERY
                self.test(peer)
        else:
            self.runtime.send(path.address, frame)

    def send_direct(self, peer: Contact, message: Message) -> None:
        """Send a message that fits in a datagram, through no relay of ours."""
        self.runtime.send(self._current(peer).address, self._frame(peer[BOOT], message))

    def test(self, peer: Contact) -> None:
        """Try the direct way. If it works, the peer is heard, and both ends drop their relays."""
        self.send_direct(peer, PathTest(0))

    def latest(self, peer: Contact) -> Contact:
        return self._current(peer).contact if peer[BOOT] in self.by_boot else peer

    def relay_of(self, peer: Contact) -> Contact | None:
        path = self.by_boot.get(peer[BOOT])
        return path.relay if path else None

    def relays(self) -> list[Contact]:
        """Those in use, the most used first."""
        uses = Counter(path.relay for path in self.by_boot.values() if path.relay)
        return [relay for relay, _ in uses.most_common()]

    def narrowed(self) -> list[Contact]:
        """The peers that are sent small datagrams only."""
        return [path.contact for path in self.by_boot.values() if self._is_narrow(path)]

    # What is learned

    def follow(self, old: Contact, new: Contact) -> None:
        """A boot has another contact now."""
        if new > old:
            was_at = self.latest(old)[ADDRESS]
            if self._keep(new).contact[ADDRESS] != was_at:
                self.on_redirected(old)
            self.on_moved(old, new)

    def found_at(self, peer: Contact, address: Address) -> None:
        """The peer has proved to be at an address that is not the one in its contact."""
        self._keep(peer).address = address

    def use_relay(self, peer: Contact, relay: Contact) -> None:
        path = self._keep(peer)
        if path.relay is None:
            path.test_at = self.runtime.now
        path.relay = relay

    def drop_relay(self, peer: Contact) -> None:
        if path := self.by_boot.get(peer[BOOT]):
            path.relay = None

    def probe_mtu(self, peer: Contact) -> None:
        """Small datagrams reach the peer. If large ones do not, do without them for a while."""
        if peer[BOOT] not in self._probing and not self._is_narrow(self._current(peer)):
            self._probing.add(peer[BOOT])
            for _ in range(MTU_PROBES):
                self._send_mtu_probe(peer, is_answer=False)
            when = self.runtime.now + 2 * self._round_trips.timeout(peer)
            self.runtime.call_at(when, partial(self._end_mtu_probe, peer))

    def forget(self, peer: Contact) -> Contact:
        """Drop the paths to and through a peer that has failed. Returns its latest contact."""
        latest = self.latest(peer)
        self.by_boot.pop(peer[BOOT], None)
        for path in self.by_boot.values():
            if path.relay and path.relay[BOOT] == peer[BOOT]:
                path.relay = None
        return latest

    # Messages

    def on_relayed(self, relay: Contact, relayed: Relayed) -> None:
        frame = wire.peek(relayed.frame)
        if frame.exchange >= 0:  # a reply may have set out before the direct way was found
            self.use_relay(frame.sender, relay)
        self._deliver(relayed.frame, True)

    def on_test(self, sender: Contact, test: PathTest) -> None:
        if test.step:
            self.drop_relay(sender)
        else:
            self.on_doubted(sender)
        if test.step < 2:
            self.send_direct(sender, PathTest(test.step + 1))

    def on_mtu_probe(self, sender: Contact, probe: MtuProbe) -> None:
        if probe.is_answer:
            self._probing.discard(sender[BOOT])
        else:
            self._send_mtu_probe(sender, is_answer=True)

    def on_narrow(self, sender: Contact, _: Narrow) -> None:
        self._keep(sender).narrow_until = self.runtime.now + NARROW_FOR
        self.on_narrowed(sender)

    def _send_mtu_probe(self, peer: Contact, is_answer: bool) -> None:
        padding = bytes(self._room(self._current(peer)) - _PROBE_HEADER_BYTES)
        self._send(peer, MtuProbe(is_answer, padding))

    def _end_mtu_probe(self, peer: Contact) -> None:
        if peer[BOOT] in self._probing:
            self._probing.remove(peer[BOOT])
            self.on_narrow(peer, Narrow())
            self._send(peer, Narrow())

    def _is_narrow(self, path: Path) -> bool:
        return path.narrow_until is not None and self.runtime.now < path.narrow_until

    def _room(self, path: Path) -> int:
        """The largest frame that the path takes whole."""
        room = NARROW_DATAGRAM_BYTES - ENVELOPE_BYTES if self._is_narrow(path) else FRAME_BYTES_MAX
        return room - WRAPPER_BYTES if path.relay else room

    def _send(self, peer: Contact, message: Message) -> None:
        self.carry(peer, self._frame(peer[BOOT], message))

    def _current(self, peer: Contact) -> Path:
        path = self.by_boot.get(peer[BOOT])
        if path is None:
            return Path(peer)
        if peer > path.contact:
            if peer[ADDRESS] != path.contact[ADDRESS]:
                path.address = peer[ADDRESS]
            path.contact = peer
        return path

    def _keep(self, peer: Contact) -> Path:
        path = self.by_boot[peer[BOOT]] = self._current(peer)
        if len(self.by_boot) > PATHS_MAX:
            del self.by_boot[next(iter(self.by_boot))]
        return path
