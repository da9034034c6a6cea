"""Messages, requests and replies between boots.

Every datagram names the boot that it is meant for. One that names another boot is never acted on,
and is answered with a `Welcome`, from which the sender learns the present boot. Replies go to the
sender's contact, never to where the datagram came from.

A request that goes unanswered twice makes its peer a suspect, and waits for the failure detector.
Requests are retried, so a handler may see one twice and must be idempotent.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, Final

from overlay.core import wire
from overlay.core.bounded import remember
from overlay.core.clock import Clock
from overlay.core.contact import ADDRESS, BOOT, ID, Address, Contact, is_dialable, is_guest
from overlay.core.endpoint.caller import NOBODY, Caller
from overlay.core.endpoint.handlers import Handlers, Reply
from overlay.core.listeners import Listeners
from overlay.core.messages import (
    Fragment,
    Hello,
    MtuProbe,
    Narrow,
    PathTest,
    Relayed,
    Resend,
    Welcome,
)
from overlay.core.paths import Paths
from overlay.core.round_trips import RoundTrips
from overlay.core.runtime import MILLISECOND, SECOND, Runtime
from overlay.core.wire import FRAME_BYTES_MAX, VERSION, Frame, Malformed, Message, encode

__all__ = ["STALL", "TRIES", "Caller", "Endpoint", "Reply"]

TRIES: Final = 8
"""The most that a peer gets while it shows signs of life. The wait doubles after every two."""
GREETINGS = 4
STALL: Final = 250 * MILLISECOND
"""A timer that is this late means that we were not running, so the silence was our own."""
FAILURE_MEMORY: Final = 10 * SECOND
FAILURES_MAX = 256
_STAMP_MASK: Final = 2**32 - 1
_NO_STAMP: Final = _STAMP_MASK + 1
"""Replaces the stamp of a datagram that waited through a stall, and so measures nothing."""
_ANY_BOOT = bytes(ADDRESS.start)
"""Before an address, it makes a contact that no node has."""
_HELLO: Final = Hello()


class _Request:
    """A request in flight."""

    __slots__ = (
        "caller",
        "due",
        "ended",
        "endpoint",
        "exchange",
        "first_stamp",
        "hold",
        "message",
        "peer",
        "sent",
        "stalled",
        "tries",
    )

    def __init__(
        self,
        endpoint: "Endpoint",
        exchange: int,
        peer: Contact,
        message: Message,
        caller: Caller,
        tries: int,
        hold: int,
    ) -> None:
        self.endpoint = endpoint
        self.exchange = exchange
        self.peer = peer
        self.message = message
        self.caller = caller
        self.tries = tries
        self.hold = hold
        self.sent = self.first_stamp = self.due = 0
        self.ended = False
        self.stalled = False
        """Its last try does not count, as we were not running to hear the reply."""

    def on_timer(self) -> None:
        if not self.ended:
            self.endpoint.retry(self)

    def end(self) -> Caller:
        """Give up the caller and the message, which the timer would otherwise keep in memory."""
        caller = self.caller
        del self.endpoint.pending[self.exchange]
        self.ended, self.caller, self.message = True, NOBODY, _HELLO
        return caller


class Endpoint(Handlers):
    __slots__ = (
        "_backlog_until",
        "_boot",
        "_exchanges",
        "_failures",
        "clock",
        "dropped",
        "heard_lately",
        "intercept",
        "me",
        "on_failed",
        "on_heard",
        "on_lookup",
        "on_misdirected",
        "on_other_version",
        "on_retried",
        "on_suspect",
        "paths",
        "pending",
        "received_by_kind",
        "replies",
        "round_trips",
        "runtime",
        "sent_by_kind",
        "suspects",
    )

    def __init__(
        self, runtime: Runtime, me: Contact, round_trips: RoundTrips | None = None
    ) -> None:
        super().__init__()
        self.runtime = runtime
        self.me = me
        self.clock = Clock(runtime)
        self.round_trips = round_trips or RoundTrips()
        self.paths = paths = Paths(runtime, self.round_trips, self.frame, self._receive_inner)
        self.pending: dict[int, _Request] = {}
        self.suspects: dict[bytes, list[_Request]] = {}
        """By boot, the peers under suspicion, and the requests that wait for the verdict."""
        self.dropped: Counter[str] = Counter()
        self.sent_by_kind: defaultdict[type[Message], int] = defaultdict(int)
        self.received_by_kind: defaultdict[type[Message], int] = defaultdict(int)
        self.replies = 0
        self.on_retried: Listeners[[Contact]] = Listeners()
        """One of those replies came only after the request had been sent again."""
        self.on_other_version: Listeners[[Address]] = Listeners()
        self.on_lookup: Listeners[[int]] = Listeners()
        """Told how long each lookup took."""
        self.heard_lately: set[Contact] = set()
        self.on_heard: Callable[[Contact], None] = lambda _: None
        """Told of a sender that is not in `heard_lately`, which the listener empties at times."""
        self.on_misdirected: Callable[[Contact], None] = lambda _: None
        """Told who was sent a `Welcome`. That datagram may be a replay, so it proves nothing."""
        self.on_suspect: Callable[[Contact], None] = self.declare_failed
        """The failure detector, which must see to it that the peer is acquitted or failed."""
        self.on_failed: Listeners[[Contact]] = Listeners()
        self.intercept: Callable[[Frame[Any], bytes, Address], bool] = lambda *_: False
        """Offered each datagram that is not for this boot, and its source. True takes it."""
        self._boot = me[BOOT]
        self._exchanges = 0
        self._backlog_until: int | None = None
        self._failures: dict[Contact, int] = {}
        paths.on_redirected.append(self._send_on)
        self.serve(Hello, lambda _sender, _hello: Welcome(), Welcome)
        self.serve(Fragment, paths.fragments.on_fragment)
        self.serve(Resend, paths.fragments.on_resend)
        self.serve(Relayed, paths.on_relayed)
        self.serve(PathTest, paths.on_test)
        self.serve(MtuProbe, paths.on_mtu_probe)
        self.serve(Narrow, paths.on_narrow)

    # Sending

    def send(self, peer: Contact, message: Message) -> None:
        """Send once, with no reply."""
        self._transmit(peer, 0, 0, message)

    def request(
        self,
        peer: Contact,
        message: Message,
        caller: Caller = NOBODY,
        tries: int = TRIES,
        hold: int = 0,
    ) -> None:
        """Send until answered. The caller never hears back before this returns.

        A single try casts no suspicion. `hold` is how long the peer may keep its reply back.
        """
        self._exchanges = exchange = self._exchanges + 1
        request = _Request(self, exchange, peer, message, caller, tries, hold)
        self.pending[exchange] = request
        self._try(request)

    def greet(self, peer: Contact, caller: Caller = NOBODY, tries: int = GREETINGS) -> None:
        """Find out who answers for a contact, which `on_reply` is told. It casts no suspicion."""
        self.request(peer, Hello(), caller, tries)

    def hello(self, address: Address, caller: Caller = NOBODY, tries: int = GREETINGS) -> None:
        """Greet whoever is at an address."""
        self.greet(_ANY_BOOT + address, caller, tries)

    def frame(self, boot: bytes, message: Message, exchange: int = 0, stamp: int = 0) -> bytes:
        """Encode a message that is about to be sent to that boot."""
        self.sent_by_kind[type(message)] += 1
        return encode((VERSION, self.me, boot, exchange, stamp, self.clock.now, message))

    def round_trip(self, peer: Contact) -> int:
        """How long a reply from the peer should take."""
        return 0 if peer[BOOT] == self._boot else self.round_trips.expected(peer)

    # Verdicts

    def suspect(self, peer: Contact, *waiting: _Request) -> None:
        """Have the failure detector look into a peer, unless it is doing so."""
        if peer[BOOT] in self.suspects:
            self.suspects[peer[BOOT]] += waiting
        else:
            self.suspects[peer[BOOT]] = list(waiting)
            self.on_suspect(peer)

    def acquit(self, peer: Contact) -> None:
        """The peer is alive, so the requests that waited for that news are sent again."""
        for request in self.suspects.pop(peer[BOOT], ()):
            if not request.ended:
                if request.sent > 2:  # it lives and still does not answer, so size may be the cause
                    self.paths.probe_mtu(peer)
                self._try(request)

    def declare_failed(self, peer: Contact) -> None:
        waiting = self.suspects.pop(peer[BOOT], ())
        latest = self.paths.forget(peer)
        for contact in dict.fromkeys((peer, latest, *(request.peer for request in waiting))):
            remember(self._failures, contact, self.runtime.now, FAILURES_MAX)
            self.heard_lately.discard(contact)
            self.on_failed(contact)
        for request in waiting:
            if not request.ended:
                self._give_up(request)

    def has_failed(self, peer: Contact) -> bool:
        """Whether the peer failed lately, and has not been heard since."""
        failures = self._failures
        return peer in failures and self.runtime.now - failures[peer] < FAILURE_MEMORY

    def note_stall(self) -> None:
        """We were not running, so the datagrams that waited for us measure no round trip."""
        self._backlog_until = self.runtime.now + STALL

    # Receiving

    def receive(self, datagram: bytes, source: Address = b"") -> None:
        """Take a datagram. `source` is where it came from, which anybody on the way can forge."""
        try:
            frame = self._decode(datagram)
        except wire.DECODE_ERRORS:
            self._on_undecodable(datagram, source)
            return
        sender, exchange, kind = frame.sender, frame.exchange, type(frame.body)
        self.received_by_kind[kind] += 1
        if self._backlog_until is not None:
            if self.runtime.now < self._backlog_until:
                frame.stamp = _NO_STAMP
            else:
                self._backlog_until = None
        if frame.receiver_boot != self._boot:
            answerable = exchange >= 0 and kind is not Welcome
            if not self.intercept(frame, datagram, source) and answerable:
                self._transmit(sender, -exchange, frame.stamp, Welcome())
                self.on_misdirected(sender)
            return
        self.clock.hear(frame.clock)
        if sender not in self.heard_lately and kind is not Hello:
            self.heard_lately.add(sender)
            if sender in self._failures:
                del self._failures[sender]
            self.on_heard(sender)
        if exchange < 0:
            self._on_reply(frame, source)
        else:
            self._on_request(frame)
        if self.suspects and kind is not Hello:
            self.acquit(sender)

    def _receive_inner(self, frame: bytes, timely: bool) -> None:
        """A frame whose pieces had to be fetched again measures no round trip (Karn's rule)."""
        backlog_until = self._backlog_until
        if not timely:
            self._backlog_until = self.runtime.now + STALL
        self.receive(frame)
        self._backlog_until = backlog_until

    def retry(self, request: _Request) -> None:
        """Act on a request whose timer ran out."""
        if self.runtime.now - request.due > STALL:
            # Read the backlog first: asking again now would keep a starved host's timers late.
            request.stalled, request.due = True, self.runtime.now + self.round_trips.patience
            self.runtime.call_at(request.due, request.on_timer)
        elif request.stalled:  # the backlog is read, and held no reply
            request.stalled = False
            request.sent -= 1
            self._try(request)
        elif request.sent == request.tries:
            self._give_up(request)
        elif request.sent % 2 or type(request.message) is Hello or self._is_own(request.peer):
            self._try(request)
            if request.sent == 2:
                request.caller.on_slow(request.peer)
        else:
            self.suspect(request.peer, request)

    def _send_on(self, peer: Contact) -> None:
        """A peer has moved, so send the requests that it has not answered after it."""
        boot, stamp = peer[BOOT], self.runtime.now & _STAMP_MASK
        for request in self.pending.values():
            if request.peer[BOOT] == boot:
                self._transmit(request.peer, request.exchange, stamp, request.message)

    def _is_own(self, contact: Contact) -> bool:
        return contact[BOOT] == self._boot

    def _give_up(self, request: _Request) -> None:
        request.end().on_timeout(request.peer)

    def _on_undecodable(self, datagram: bytes, source: Address) -> None:
        fault = wire.diagnose(datagram, self.kinds)
        if isinstance(fault, wire.UnknownKind):
            frame = wire.peek(datagram)
            if frame.receiver_boot != self._boot and self.intercept(frame, datagram, source):
                return
            if self._load(fault.tag):
                self.receive(datagram, source)
                return
        elif isinstance(fault, wire.UnknownVersion):
            self.on_other_version(source)
        self.dropped[fault.reason] += 1

    def _try(self, request: _Request) -> None:
        runtime, peer = self.runtime, request.peer
        now, wait = runtime.now, self.round_trips.timeout(peer)
        stamp, sent = now & _STAMP_MASK, request.sent
        if not sent:
            request.first_stamp = stamp
            wait += request.hold
        elif type(request.message) is not Hello:
            wait <<= sent // 2
        request.sent = sent + 1
        if request.sent == request.tries:
            wait = max(wait, self.round_trips.patience - wait * sent)
        request.due = due = now + wait
        runtime.call_at(due, request.on_timer)
        self._transmit(peer, request.exchange, stamp, request.message)

    def _transmit(self, peer: Contact, exchange: int, stamp: int, message: Message) -> None:
        boot = peer[BOOT]
        if boot == self._boot:
            self._loop_back(Frame(VERSION, self.me, b"", exchange, stamp, 0, message))
            return
        datagram = self.frame(boot, message, exchange, stamp)
        if len(datagram) <= FRAME_BYTES_MAX and boot not in self.paths.by_boot:
            self.runtime.send(peer[ADDRESS], datagram)
        else:
            self.paths.carry(peer, datagram)

    def _loop_back(self, frame: Frame[Message]) -> None:
        if frame.exchange < 0:
            frame.stamp = _NO_STAMP
            self._on_reply(frame, b"")  # its request has been through the timer already
        else:
            self.runtime.call_at(self.runtime.now, partial(self._on_request, frame))

    def _on_request(self, frame: Frame[Message]) -> None:
        kind = type(frame.body)
        try:
            if handler := self._handlers.get(kind):
                reply = handler(frame.sender, frame.body)
                if reply is not None and frame.exchange:
                    self._transmit(frame.sender, -frame.exchange, frame.stamp, reply)
            elif deferred := self._deferred.get(kind):
                deferred(frame.sender, frame.body, partial(self._reply, frame, self.runtime.now))
        except Malformed as error:
            self.dropped[error.reason] += 1

    def _reply(self, frame: Frame[Message], arrived_at: int, reply: Message) -> None:
        """The time for which the reply was held is no part of the round trip."""
        if frame.exchange:
            stamp = frame.stamp
            if stamp != _NO_STAMP:
                stamp = stamp + self.runtime.now - arrived_at & _STAMP_MASK
            self._transmit(frame.sender, -frame.exchange, stamp, reply)

    def _on_reply(self, frame: Frame[Message], source: Address) -> None:
        sender, reply = frame.sender, frame.body
        if frame.stamp != _NO_STAMP:
            self.round_trips.record(sender, (self.runtime.now - frame.stamp) & _STAMP_MASK)
        request = self.pending.get(-frame.exchange)
        if request is None:
            return
        peer = request.peer
        if sender != peer:
            if type(request.message) is Hello:
                dialled = peer == _ANY_BOOT + source and is_dialable(sender)
                if dialled and source != sender[ADDRESS]:
                    self.paths.found_at(sender, source)
                peer = sender
            elif sender[BOOT] == peer[BOOT]:
                if not is_guest(peer):
                    self.paths.follow(peer, sender)
            else:
                if sender[ID] == peer[ID]:  # it has restarted; any other node proves nothing
                    self.suspects.setdefault(peer[BOOT], []).append(request)
                    self.declare_failed(peer)
                return
        caller = request.end()
        self.replies += sender is not self.me
        if request.sent > 1 and frame.stamp not in (request.first_stamp, _NO_STAMP):
            self.on_retried(sender)
        try:
            caller.on_reply(peer, reply)
        except Malformed as error:
            self.dropped[error.reason] += 1
            caller.on_timeout(request.peer)
