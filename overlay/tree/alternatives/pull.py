"""The patterns `pull` and `voluntary`: at its tick, a vertex polls its children and then sums.

A child answers with the sum from its own last tick, as a host in Disney's thesis copies the file
that its child last wrote. So data is as fresh as the phasing makes it, and no news is urgent.

In `pull`, the totals ride on the polls. A child speaks first only to make itself known, or when
the polls have stopped. Under automatic phasing, one that is polled before its sum is ready says so,
and sends it when it is.

In `voluntary` (section 2.6), nobody is sent data that they did not ask for: the child fetches the
totals at its own tick, and keeps ahead of the poll by a margin as wide as the noise that it sees.
"""

from typing import ClassVar

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller
from overlay.core.messages import Pong
from overlay.core.wire import Malformed, Message
from overlay.tree.exchange import Exchange
from overlay.tree.messages import Poll, Redirect, Report
from overlay.tree.reporter import ExchangeView, Reporter
from overlay.tree.schedule import MARGIN
from overlay.tree.vertex import Slot, Vertex

TRIES_AWAITED = 2
"""A round waits for a lost poll to be sent again, once."""


class Gatherer(Reporter):
    """The leader's side, which both patterns share."""

    __slots__ = ()

    def open_round(self) -> None:
        exchange, endpoint = self._exchange, self._exchange.endpoint
        polled, timeout = set(), 0
        for slot in self.vertex.slots.values():
            if slot.last:
                poll = self.poll_for(slot, slot.last)
                endpoint.request(slot.child, poll, _Polling(exchange, self, slot))
                if not endpoint.has_failed(slot.child):
                    polled.add(slot)
                    timeout = max(timeout, endpoint.round_trips.timeout(slot.child))
        wait = min(TRIES_AWAITED * timeout + self.ticker.patience, exchange.settings.period // 2)
        self.wait_for(polled, self.ticker.ticked_at + self._gathering(), self._runtime.now + wait)

    def poll_for(self, slot: Slot, last: Report) -> Poll:
        return Poll(last.position, self._exchange.acknowledge(self, slot, last))

    def lead(self, leader: Contact) -> int:
        return self._gathering() + MARGIN

    def catch_up(self) -> None:
        if not self.waiting:
            self.open_round()

    def on_poll(self, leader: Contact, poll: Poll) -> Report | Pong:
        self.on_ack(leader, poll.ack)
        return self.compose(leader)

    def _gathering(self) -> int:
        """How long a round takes if nothing is lost."""
        children = (slot.child for slot in self.vertex.slots.values() if slot.last)
        return max(map(self._exchange.endpoint.round_trip, children), default=0)


class _Polling(Caller):
    __slots__ = ("_exchange", "_gatherer", "_slot")

    def __init__(self, exchange: ExchangeView, gatherer: Gatherer, slot: Slot) -> None:
        self._exchange = exchange
        self._gatherer = gatherer
        self._slot = slot

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if isinstance(reply, Pong):
            return  # the report will follow
        if not isinstance(reply, Report | Redirect):
            raise Malformed("a poll expects a report")
        if isinstance(reply, Report) and not self._gatherer.vertex.closed:
            self._exchange.receive_report(peer, reply, lambda _: None)
        self._stop_waiting()

    def on_timeout(self, peer: Contact) -> None:
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        if self._slot in self._gatherer.awaited:
            self._gatherer.give_up_on(self._slot)


class Puller(Gatherer):
    __slots__ = ("_owes_report", "_polled_at")

    def __init__(self, exchange: Exchange, vertex: Vertex) -> None:
        super().__init__(exchange, vertex)
        self._owes_report = False
        self._polled_at = self._runtime.now

    def close_round(self) -> None:
        forgotten = self._runtime.now - self._polled_at > self._exchange.settings.period * 3 // 2
        if self._owes_report or forgotten:
            self._owes_report = False
            self.report()
        else:
            self.sum()

    def on_poll(self, leader: Contact, poll: Poll) -> Report | Pong:
        self._polled_at = now = self._runtime.now
        self.on_ack(leader, poll.ack)
        unready = self.waiting or self.ticker.due <= now
        if unready and self._exchange.automatic:
            self._owes_report = True
            return Pong()
        return self.compose(leader)


class Volunteer(Gatherer):
    __slots__ = ()

    def introduce(self) -> None:
        self.sum()
        self._fetch_totals()

    def open_round(self) -> None:
        self._fetch_totals()
        super().open_round()

    def close_round(self) -> None:
        self.sum()

    def poll_for(self, slot: Slot, last: Report) -> Poll:
        poll = super().poll_for(slot, last)
        poll.ack.totals = None
        return poll

    def lead(self, leader: Contact) -> int:
        return super().lead(leader) + self.ticker.patience

    def _fetch_totals(self) -> None:
        if self.vertex.parent:
            self.send(self.vertex.parent, self.greeting())


class Pull(Exchange):
    reporter_type: ClassVar[type[Gatherer]] = Puller

    def serve_more(self) -> None:
        self.endpoint.serve(Poll, self._on_poll, Report, Pong, Redirect)

    def _on_poll(self, leader: Contact, poll: Poll) -> Report | Pong | Redirect:
        reporter = self.reporter_to(leader, poll.position)
        if isinstance(reporter, Gatherer):
            return reporter.on_poll(leader, poll)
        return Redirect(poll.position, None)


class Voluntary(Pull):
    reporter_type: ClassVar[type[Gatherer]] = Volunteer
    sends_unasked: ClassVar[bool] = False
