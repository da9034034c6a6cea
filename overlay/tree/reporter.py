"""What the periodic patterns share at a vertex: its rounds, its reports and its phase.

A round opens at the tick and closes with a sum. In between, it may wait for the children whose word
it expects, so that one late child delays the wave a little and does not miss it by a whole period.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar, Protocol

from overlay.core.contact import BOOT, Contact
from overlay.core.endpoint import Caller, Endpoint, Reply
from overlay.core.runtime import SECOND, Alarm
from overlay.core.wire import Malformed, Message
from overlay.tree.messages import Ack, Redirect, Report, Retime, Totals
from overlay.tree.schedule import Ticker, TokenBucket
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import Shape
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Slot, Vertex, Vertices

RETIME_PERIOD_MIN = 2 * SECOND
"""With a shorter period, a moved tick descends soon enough in the acknowledgements alone."""
_NO_SLOTS: set[Slot] = set()
"""Shared by the leaves, which most vertices are. Nothing is ever added to it."""


class ExchangeView(Protocol):
    """What a reporter uses of the `Exchange` that owns it."""

    endpoint: Endpoint
    settings: TreeSettings
    shape: Shape
    vertices: Vertices
    totals: HeldTotals
    reporters: "dict[Vertex, Reporter]"
    automatic: bool
    sleep: int | None
    sends_unasked: ClassVar[bool]

    def receive_report(self, child: Contact, report: Report, reply: Reply) -> None: ...

    def acknowledge(self, reporter: "Reporter", slot: Slot, report: Report) -> Ack: ...

    def on_redirect(self, sender: Contact, redirect: Redirect) -> None: ...

    def on_totals(self, _: Contact, totals: Totals) -> None: ...

    def spread_totals(self) -> None: ...


class Reporter(Caller, ABC):
    __slots__ = (
        "_endpoint",
        "_exchange",
        "_expected_at",
        "_held",
        "_retimes",
        "_runtime",
        "_urgent",
        "_wait",
        "awaited",
        "ticker",
        "vertex",
    )

    def __init__(self, exchange: ExchangeView, vertex: Vertex) -> None:
        self._exchange = exchange
        self._endpoint = exchange.endpoint
        self.vertex = vertex
        self._runtime = runtime = exchange.endpoint.runtime
        self._held = 0
        self._urgent = False
        self.awaited = _NO_SLOTS
        self._expected_at = 0
        self._wait = Alarm(runtime, self._stop_waiting)
        period = exchange.settings.period
        retimes = exchange.sends_unasked and period >= RETIME_PERIOD_MIN
        self._retimes = TokenBucket(runtime, period, self._retime_children) if retimes else None
        self.ticker = Ticker(runtime, period, self._on_tick)
        if vertex.warming:
            self._inspect_later(runtime.now)

    # What a pattern decides

    @abstractmethod
    def open_round(self) -> None:
        """Gather what is due from the children, by way of `wait_for`."""

    @abstractmethod
    def close_round(self) -> None:
        """Sum, and pass the sum on or keep it ready."""

    @abstractmethod
    def lead(self, leader: Contact) -> int:
        """Under automatic phasing, how long before the `due_in` that the leader sent to tick."""

    def on_attached(self) -> None:
        self._held = 0
        self.ticker.note_leaders_patience(0)
        self.introduce()

    def introduce(self) -> None:
        """Make the vertex known to its new leader."""
        self.report()

    def on_urgent(self) -> None:
        """Override to pass urgent news on before the next round."""

    def hold_wanted(self) -> int:
        """Override, with `hold`, to keep the acknowledgements of routine reports back."""
        return 0

    def hold(self, slot: Slot, report: Report, reply: Reply) -> None:
        reply(self._exchange.acknowledge(self, slot, report))

    # Rounds

    def wait_for(self, slots: set[Slot], expected_at: int, until: int) -> None:
        """Close the round when these have reported, or at `until`. Late ones are still timed."""
        self.awaited, self._expected_at = slots, expected_at
        if slots and until > self._runtime.now:
            self._wait.set(until)
        else:
            self._wait.clear()
            self.close_round()

    def on_arrival(self, slot: Slot, routine: bool) -> None:
        """News, and a first report, come at any time: only a routine one measures noise."""
        if routine:
            self.ticker.note_lateness(self._runtime.now - self._expected_at)
        self.give_up_on(slot)

    def give_up_on(self, slot: Slot) -> None:
        self.awaited.discard(slot)
        if not self.awaited and self.waiting:
            self._stop_waiting()

    @property
    def waiting(self) -> bool:
        return self._wait.when is not None

    def _stop_waiting(self) -> None:
        self._wait.clear()
        if not self.vertex.closed:
            self.close_round()

    def _on_tick(self) -> None:
        exchange, vertex = self._exchange, self.vertex
        if vertex.closed:
            self.ticker.stop()
            del exchange.reporters[vertex]
            return
        if vertex.parent or vertex.is_root:
            self.open_round()
        else:
            exchange.shape.redirect(vertex, None)
        if vertex.slots:
            self._check_slots()

    def _check_slots(self) -> None:
        silent_since = self._runtime.now - self._exchange.settings.period
        for slot in self.vertex.slots.values():
            if slot.heard_at <= silent_since:
                self._inspect_later(silent_since)
                break

    def _inspect_later(self, silent_since: int) -> None:
        inspect = partial(self._inspect, silent_since)
        self._runtime.call_at(self._runtime.now + self.ticker.grace, inspect)

    def _inspect(self, silent_since: int) -> None:
        if not self.vertex.closed:
            self._exchange.shape.inspect(self.vertex, silent_since)
            if self.vertex.warming and self._exchange.settings.period > SECOND:
                again = partial(self._inspect, silent_since)
                self._runtime.call_at(self._runtime.now + SECOND, again)

    # Reports

    def sum(self) -> None:
        """Bring the vertex up to date. The root's sums are the totals."""
        exchange, vertex = self._exchange, self.vertex
        if vertex.warming:
            return
        exchange.vertices.sum(vertex)
        if not vertex.is_root:
            self._urgent |= vertex.urgent
        else:
            boot = exchange.endpoint.me[BOOT]
            if exchange.totals.publish(boot, vertex, exchange.vertices.last_report_at(boot)):
                exchange.spread_totals()
        vertex.urgent = False

    def report(self, hold: int = 0) -> None:
        """Sum, and send the sum to the leader."""
        parent = self.vertex.parent
        if parent or self.vertex.is_root:
            self.sum()
        if parent:
            self.send(parent, self.compose(parent, hold))

    def compose(self, leader: Contact, hold: int = 0) -> Report:
        """The latest sum, less what the leader holds."""
        vertex, totals = self.vertex, self._exchange.totals
        if vertex.warming or not vertex.serial:
            return self.greeting()
        base, summaries = vertex.ledger.since(self._held)
        transit = self._endpoint.round_trip(leader) // 2
        lag = self._runtime.now - vertex.sampled_at + transit
        urgent, self._urgent = self._urgent, False
        # Time spent in waiting for a dead child is not noise, and must not make others wait.
        punctual = bool(base) and self.ticker.settled and not (urgent or self.awaited)
        return Report(
            vertex.position,
            vertex.serial,
            base,
            summaries,
            lag,
            urgent,
            totals.root,
            totals.serial,
            hold,
            vertex.whole,
            punctual,
        )

    def greeting(self) -> Report:
        """A report with no sum: it claims a slot, and draws an acknowledgement."""
        totals = self._exchange.totals
        return Report(self.vertex.position, 0, 0, {}, 0, False, totals.root, totals.serial)

    def send(self, leader: Contact, report: Report) -> None:
        endpoint = self._endpoint
        if leader == endpoint.me:
            self._exchange.receive_report(leader, report, partial(self.on_reply, leader))
        else:
            endpoint.request(leader, report, self, hold=report.hold)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if isinstance(reply, Ack):
            self.on_ack(peer, reply)
        elif isinstance(reply, Redirect):
            self._exchange.on_redirect(peer, reply)
        else:
            raise Malformed("a report expects an acknowledgement")

    def on_ack(self, leader: Contact, ack: Ack) -> None:
        exchange, vertex = self._exchange, self.vertex
        if ack.totals is not None:
            exchange.on_totals(leader, ack.totals)
        if leader != vertex.parent or vertex.closed:
            return
        self._held = ack.held
        self.ticker.note_leaders_patience(ack.patience)
        self.keep_time(leader, ack.due_in)
        if ack.rival:
            exchange.shape.introduce(vertex, ack.rival)

    # Phasing

    def keep_time(self, leader: Contact, due_in: int) -> None:
        """Take our phase from the leader's, whose next tick was `due_in` away when it spoke."""
        exchange, ticker = self._exchange, self.ticker
        if exchange.automatic:
            lead = self.lead(leader)
        elif exchange.sleep is not None:
            lead = exchange.sleep + self._endpoint.round_trip(leader) // 2
        else:
            return
        leapt_at = ticker.leapt_at
        if ticker.align(due_in - lead):
            self.catch_up()
        if ticker.leapt_at != leapt_at:
            self._retime_children()

    def catch_up(self) -> None:
        """The tick has moved into the past: fill the gap until the next one."""
        self.close_round()

    def _retime_children(self) -> None:
        if not self._retimes or not self.vertex.slots:
            return
        now = self._runtime.now
        if self._retimes.spend(now + self._exchange.settings.period):
            for slot in self.vertex.slots.values():
                if slot.last:
                    retime = Retime(slot.last.position, self.ticker.due_in(now))
                    self._endpoint.send(slot.child, retime)
