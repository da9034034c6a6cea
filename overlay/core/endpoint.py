"""Messages, requests and replies between boots.

Every datagram names the boot that it is meant for. One that names another boot is never acted on,
and is answered with a `Welcome`, from which the sender learns the present boot. Replies go to the
address that the sender advertises, never to where the datagram came from.

Requests are retried, so a handler may see one twice and must be idempotent.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from cachetools import FIFOCache
from msgspec import Struct

from overlay.core import wire
from overlay.core.clock import Clock
from overlay.core.contact import ADDRESS, BOOT, Address, Contact
from overlay.core.fragments import Fragments
from overlay.core.listeners import Listeners
from overlay.core.messages import Fragment, Hello, Resend, Welcome
from overlay.core.round_trips import RoundTrips
from overlay.core.runtime import MILLISECOND, SECOND, Runtime
from overlay.core.wire import FRAME_BYTES_MAX, VERSION, Frame, Malformed, Message, encode

TRIES = 4
TRIES_MAX = 8
"""For a peer that keeps showing signs of life, such as the fragments of a long reply."""
PATIENCE = 1200 * MILLISECOND
"""No peer is declared failed after a shorter silence, however fast the network."""
STALL = 250 * MILLISECOND
"""A timer that is this late means that we were not running, so the silence was our own."""
FAILURE_MEMORY = 10 * SECOND
DOUBTED_MAX = 256
_STAMP_MASK = 2**32 - 1
_NO_STAMP = _STAMP_MASK + 1
"""Replaces the stamp of a datagram that waited through a stall, and so measures nothing."""
_ANY_BOOT = bytes(ADDRESS.start)
"""Before an address, it makes a contact that no node has, so whoever is there sends a welcome."""

M = TypeVar("M", bound=Message)
Reply = Callable[[Message], None]


class Caller:
    """Hears what became of a request: maybe `on_slow`, then `on_reply` or `on_timeout`."""

    __slots__ = ()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        """The reply may be of any kind. Raise `Malformed` to have it treated as a timeout."""

    def on_slow(self, peer: Contact) -> None:
        """The first try got no reply in time."""

    def on_timeout(self, peer: Contact) -> None:
        """Every try failed, or that boot is gone."""


NOBODY = Caller()


class _Request(Struct, eq=False):
    """A request in flight."""

    endpoint: "Endpoint"
    exchange: int
    peer: Contact
    message: Message
    caller: Caller
    tries: int
    sent: int = 0
    due: int = 0
    answered: bool = False
    stalled: bool = False
    """Its last try does not count, as we were not running to hear the reply."""

    def on_timer(self) -> None:
        if not self.answered:
            self.endpoint.retry(self)


class Endpoint:
    __slots__ = (
        "_backlog_until",
        "_boot",
        "_decoder",
        "_deferred",
        "_doubted",
        "_exchanges",
        "_fragments",
        "_handlers",
        "_on_demand",
        "clock",
        "dropped",
        "heard_lately",
        "kinds",
        "me",
        "on_failed",
        "on_heard",
        "on_lookup",
        "pending",
        "received_by_kind",
        "round_trips",
        "runtime",
        "sent_by_kind",
    )

    def __init__(self, runtime: Runtime, me: Contact) -> None:
        self.runtime = runtime
        self.me = me
        self.clock = Clock(runtime)
        self.round_trips = RoundTrips()
        self.pending: dict[int, _Request] = {}
        self.dropped: Counter[str] = Counter()
        self.sent_by_kind: defaultdict[type[Message], int] = defaultdict(int)
        self.received_by_kind: defaultdict[type[Message], int] = defaultdict(int)
        self.on_lookup: Listeners[[int]] = Listeners()
        """Told how long each lookup took."""
        self.heard_lately: set[Contact] = set()
        self.on_heard: Callable[[Contact], None] = lambda _: None
        """Told of a sender that is not in `heard_lately`, which the listener empties at times."""
        self.on_failed: Listeners[[Contact]] = Listeners()
        self._boot = me[BOOT]
        self._exchanges = 0
        self._backlog_until: int | None = None
        self._doubted: FIFOCache[Contact, int | None] = FIFOCache(DOUBTED_MAX)
        """Peers not heard since they missed a reply, and when they failed, if they did."""
        self._handlers: dict[type[Message], Callable[[Contact, Any], Message | None]] = {}
        self._deferred: dict[type[Message], Callable[[Contact, Any, Reply], object]] = {}
        self._on_demand: dict[range, Callable[[], object]] = {}
        self.kinds: tuple[type[Message], ...] = (Hello, Welcome)
        """The messages that it decodes."""
        self._fragments = Fragments(runtime, self.round_trips, self.send, self.receive)
        self.serve(Fragment, self._fragments.on_fragment)
        self.serve(Resend, self._fragments.on_resend)

    def serve(
        self,
        kind: type[M],
        handler: Callable[[Contact, M], Message | None],
        *replies: type[Message],
    ) -> None:
        """Handle one kind of message. `replies` are the kinds that the handler may return."""
        self._decode_too(kind, *replies)
        self._handlers[kind] = handler

    def serve_later(
        self, kind: type[M], handler: Callable[[Contact, M, Reply], object], *replies: type[Message]
    ) -> None:
        """As `serve`, for a handler that calls its last argument when it has the reply."""
        self._decode_too(kind, *replies)
        self._deferred[kind] = handler

    def serve_on_demand(self, tags: range, load: Callable[[], object]) -> None:
        """Call `load`, which must `serve` these kinds, when the first of them arrives."""
        self._on_demand[tags] = load

    def send(self, peer: Contact, message: Message) -> None:
        """Send once, with no reply."""
        self._transmit(peer, 0, 0, message)

    def request(
        self, peer: Contact, message: Message, caller: Caller = NOBODY, tries: int = TRIES
    ) -> None:
        """Send until answered. The caller never hears back before this returns.

        A single try accuses nobody when it fails.
        """
        self._exchanges = exchange = self._exchanges + 1
        self.pending[exchange] = request = _Request(self, exchange, peer, message, caller, tries)
        self._try(request)

    def hello(self, address: Address, caller: Caller = NOBODY, tries: int = TRIES) -> None:
        """Find out who is at an address. `on_reply` gets that node's contact."""
        self.request(_ANY_BOOT + address, Hello(), caller, tries)

    def round_trip(self, peer: Contact) -> int:
        """How long a reply from the peer should take."""
        return 0 if peer == self.me else self.round_trips.expected(peer)

    def has_failed(self, peer: Contact) -> bool:
        """Whether the peer failed lately, and has not been heard since."""
        failed_at = self._doubted.get(peer)
        return failed_at is not None and self.runtime.now - failed_at < FAILURE_MEMORY

    def declare_failed(self, peer: Contact) -> None:
        self._doubted[peer] = self.runtime.now
        self.on_failed(peer)

    def note_stall(self) -> None:
        """We were not running, so the datagrams that waited for us measure no round trip."""
        self._backlog_until = self.runtime.now + STALL

    def receive(self, datagram: bytes, source: Address = b"") -> None:
        """`source` is where the socket saw it come from: behind NAT, the sender's mapping."""
        try:
            frame = self._decoder.decode(datagram)
        except wire.DECODE_ERRORS:
            self._on_undecodable(datagram, source)
            return
        self.received_by_kind[type(frame.body)] += 1
        sender = frame.sender
        if self._backlog_until is not None:
            if self.runtime.now < self._backlog_until:
                frame.stamp = _NO_STAMP
            else:
                self._backlog_until = None
        if frame.receiver_boot != self._boot:
            if frame.exchange >= 0 and type(frame.body) is not Welcome:
                self._transmit(sender, -frame.exchange, frame.stamp, Welcome())
            return
        self.clock.hear(frame.clock)
        if sender in self._doubted:
            del self._doubted[sender]
        if sender not in self.heard_lately:
            self.heard_lately.add(sender)
            self.on_heard(sender)
        if frame.exchange < 0:
            self._on_reply(frame)
        else:
            self._on_request(frame)

    def retry(self, request: _Request) -> None:
        """Act on a request whose timer ran out."""
        if self.runtime.now - request.due > STALL:
            # Read the backlog first: asking again now would keep a starved host's timers late.
            request.stalled, request.due = True, self.runtime.now + PATIENCE
            self.runtime.call_at(request.due, request.on_timer)
        elif request.stalled:  # the backlog is read, and held no reply
            request.stalled = False
            request.sent -= 1
            self._try(request)
        elif request.sent < request.tries:
            self._try(request)
            if request.sent == 2:
                self._doubted[request.peer] = self._doubted.get(request.peer)
                request.caller.on_slow(request.peer)
        elif 1 < request.tries < TRIES_MAX and request.peer not in self._doubted:
            request.tries += 1  # it was heard since the last try, so it lives
            self._doubted[request.peer] = None
            self._try(request)
        else:
            del self.pending[request.exchange]
            accused = request.tries > 1 and type(request.message) is not Hello
            if accused and request.peer in self._doubted:
                self.declare_failed(request.peer)
            request.caller.on_timeout(request.peer)

    def _decode_too(self, *more: type[Message]) -> None:
        kinds = tuple(dict.fromkeys((*self.kinds, *more)))
        self._decoder, self.kinds = wire.frame_decoder(kinds), kinds

    def _on_undecodable(self, datagram: bytes, source: Address) -> None:
        fault = wire.diagnose(datagram, self.kinds)
        for tags in self._on_demand:
            if isinstance(fault, wire.UnknownKind) and fault.tag in tags:
                self._on_demand.pop(tags)()
                self.receive(datagram, source)
                return
        self.dropped[fault.reason] += 1

    def _try(self, request: _Request) -> None:
        runtime, peer = self.runtime, request.peer
        now, wait = runtime.now, self.round_trips.timeout(peer)
        request.sent = sent = request.sent + 1
        if sent == request.tries:
            wait = max(wait, PATIENCE - wait * (sent - 1))
        request.due = due = now + wait
        runtime.call_at(due, request.on_timer)
        self._transmit(peer, request.exchange, now & _STAMP_MASK, request.message)

    def _transmit(self, peer: Contact, exchange: int, stamp: int, message: Message) -> None:
        if peer == self.me:
            self._loop_back(Frame(VERSION, peer, b"", exchange, stamp, 0, message))
            return
        self.sent_by_kind[type(message)] += 1
        datagram = encode((VERSION, self.me, peer[BOOT], exchange, stamp, self.clock.now, message))
        if len(datagram) <= FRAME_BYTES_MAX:
            self.runtime.send(peer[ADDRESS], datagram)
        else:
            self._fragments.split(peer, datagram)

    def _loop_back(self, frame: Frame[Message]) -> None:
        if frame.exchange < 0:
            self._on_reply(frame)  # its request has been through the timer already
        else:
            self.runtime.call_at(self.runtime.now, partial(self._on_request, frame))

    def _on_request(self, frame: Frame[Message]) -> None:
        kind, reply = type(frame.body), None
        try:
            if handler := self._handlers.get(kind):
                reply = handler(frame.sender, frame.body)
            elif deferred := self._deferred.get(kind):
                deferred(frame.sender, frame.body, partial(self._reply, frame))
        except Malformed as error:
            self.dropped[error.reason] += 1
        if reply is not None:
            self._reply(frame, reply)

    def _reply(self, frame: Frame[Message], reply: Message) -> None:
        if frame.exchange:
            self._transmit(frame.sender, -frame.exchange, frame.stamp, reply)

    def _on_reply(self, frame: Frame[Message]) -> None:
        sender, reply = frame.sender, frame.body
        if frame.stamp != _NO_STAMP and sender != self.me:
            self.round_trips.record(sender, (self.runtime.now - frame.stamp) & _STAMP_MASK)
        request = self.pending.get(-frame.exchange)
        if request is None:
            return
        peer, greeting = request.peer, type(request.message) is Hello
        if sender != peer and not greeting and sender[ADDRESS] != peer[ADDRESS]:
            return  # a copy of the request was played to another node, which welcomed it
        del self.pending[request.exchange]
        request.answered = True
        if type(reply) is Welcome and not greeting:
            self.declare_failed(peer)
            request.caller.on_timeout(peer)
            return
        try:
            request.caller.on_reply(sender if greeting else peer, reply)
        except Malformed as error:
            self.dropped[error.reason] += 1
            request.caller.on_timeout(peer)
