"""The pattern `push`: each vertex reports once a period, and totals return in acknowledgements.

Under automatic phasing a report arrives just before the leader's tick, so a sample climbs the whole
tree in one wave. A leader that has seen noise or loss waits for stragglers, and only while they
are late: a wider margin would cost as much at every level of every wave.

The totals descend in one wave too, with no more datagrams: a leader keeps the acknowledgements of
routine reports back until its own has come. A child cannot then tell that its report was lost, so
the leader prompts those that are overdue.

A marked change in the count, or an urgent attribute, goes up at once and comes down at once.
Each vertex has a token bucket for that; past it, the news waits.
"""

from typing import ClassVar

from overlay.core.contact import Contact
from overlay.core.endpoint import Reply
from overlay.core.round_trips import SLACK
from overlay.core.runtime import SECOND, Alarm
from overlay.tree.exchange import Exchange
from overlay.tree.functions.base import COUNT
from overlay.tree.messages import Ack, Prompt, Report
from overlay.tree.reporter import Reporter
from overlay.tree.schedule import MARGIN, TokenBucket, faded
from overlay.tree.vertex import Slot, Vertex

NEWSWORTHY = 1 / 200
"""The share of the fleet that must come or go to be worth a broadcast."""
REPHASING_PERIODS = 8
"""For so long under a new root, there is no wave yet, and totals descend a level a period."""
HOLD_MARGIN = 3 * MARGIN
"""What each level adds to the hold, beside its round trip."""


class Pusher(Reporter):
    __slots__ = (
        "_attached_at",
        "_closed_at",
        "_hold",
        "_holding",
        "_lateness_unprompted",
        "_release_alarm",
        "_reported_at",
        "_tokens",
    )

    def __init__(self, exchange: Exchange, vertex: Vertex) -> None:
        super().__init__(exchange, vertex)
        self._tokens = TokenBucket(self._runtime, exchange.settings.period, self.on_urgent)
        self._hold = 0
        """For how long our leader wants to keep its acknowledgement back."""
        self._lateness_unprompted = 0
        """How late reports come without having been lost. Prompting sooner would double them."""
        self._holding: list[tuple[Slot, Report, Reply]] = []
        self._release_alarm = Alarm(self._runtime, self._release)
        self._attached_at = self._runtime.now
        self._closed_at = self._reported_at = self._runtime.now - exchange.settings.period
        """When the latest round closed, and when its report was last sent."""

    def open_round(self) -> None:
        slots = self.vertex.slots
        if not slots or not self._exchange.automatic:
            self.close_round()
            return
        tick, period = self.ticker.ticked_at, self._exchange.settings.period
        since, until = tick - period * 3 // 2, max(tick - period // 2, self._closed_at)
        stragglers = {slot for slot in slots.values() if since <= slot.filled_at <= until}
        self.wait_for(stragglers, tick, tick + self.ticker.patience)
        self._lateness_unprompted = faded(self._lateness_unprompted)
        if stragglers:
            self._runtime.call_at(tick + self._lateness_unprompted, self._prompt)

    def close_round(self) -> None:
        self._closed_at = self._reported_at = self._runtime.now
        self.report(self._hold)
        if self.vertex.is_root:
            self._release()

    def lead(self, leader: Contact) -> int:
        return self._endpoint.round_trip(leader) + MARGIN

    def on_attached(self) -> None:
        self._hold, self._attached_at = 0, self._runtime.now
        super().on_attached()

    def on_urgent(self) -> None:
        vertex = self.vertex
        if vertex.warming or vertex.closed:
            return
        vertex.urgent = vertex.urgent or self._count_is_news()
        if vertex.urgent and self._tokens.spend(needless_from=self.ticker.due):
            self.report()

    def on_arrival(self, slot: Slot, routine: bool) -> None:
        lateness = self._runtime.now - self.ticker.ticked_at
        too_soon_for_a_repeat = self._lateness_unprompted + self._endpoint.round_trip(slot.child)
        if routine and lateness < too_soon_for_a_repeat - MARGIN:
            longest = self._exchange.settings.period // 4
            self._lateness_unprompted = min(
                max(self._lateness_unprompted, lateness + MARGIN), longest
            )
        super().on_arrival(slot, routine)

    def on_prompt(self) -> None:
        parent, now = self.vertex.parent, self._runtime.now
        if parent and now - self._closed_at < self._exchange.settings.period // 2:
            crossed = now - self._reported_at < self._endpoint.round_trip(parent) // 2
            if not crossed and not self.waiting:
                self._reported_at = now
                self.report(self._hold)

    def on_ack(self, leader: Contact, ack: Ack) -> None:
        if leader == self.vertex.parent:
            self._hold = int(min(ack.hold, self._exchange.settings.period))
        super().on_ack(leader, ack)
        if ack.ends_wave:
            self._release()

    def hold_wanted(self) -> int:
        parent = self.vertex.parent
        if not self._exchange.automatic or self.vertex.warming:
            return 0
        if self.vertex.is_root:
            return self.ticker.patience + HOLD_MARGIN
        if not (parent and self._hold):
            return 0
        return self._hold + self._endpoint.round_trip(parent) + HOLD_MARGIN

    def hold(self, slot: Slot, report: Report, reply: Reply) -> None:
        self._holding.append((slot, report, reply))
        longest = min(report.hold, self._exchange.settings.period)
        self._release_alarm.set_by(self._runtime.now + longest)

    def _prompt(self) -> None:
        """A child with a short hold tries again soon enough by itself."""
        pause = 0
        for slot in self.vertex.slots.values():
            if slot in self.awaited and slot.last and slot.last.hold > SLACK:
                self._endpoint.send(slot.child, Prompt(slot.last.position))
                pause = max(pause, self._endpoint.round_trip(slot.child) + 2 * MARGIN, SLACK)
        if pause and self.waiting:
            self._runtime.call_at(self._runtime.now + pause, self._prompt_again)

    def _prompt_again(self) -> None:
        if self.waiting:
            self._prompt()

    def _count_is_news(self) -> bool:
        """A small change in a large fleet waits for a wave that is about to come."""
        change = abs(self.vertex.count_hosts() - self.vertex.counted)
        fleet, now = self._exchange.totals.summary(COUNT), self._runtime.now
        rephasing = REPHASING_PERIODS * self._exchange.settings.period
        is_new_root = self.vertex.is_root and now - self._attached_at < rephasing
        if fleet and self.ticker.due - now <= SECOND and not is_new_root:
            return change >= NEWSWORTHY * fleet.covered
        return change > 0

    def _release(self) -> None:
        if self._holding:
            self._release_alarm.clear()
            holding, self._holding = self._holding, []
            for slot, report, reply in holding:
                ack = self._exchange.acknowledge(self, slot, report)
                ack.ends_wave = True
                reply(ack)


class Push(Exchange):
    __slots__ = ()

    reporter_type: ClassVar[type[Reporter]] = Pusher

    def serve_more(self) -> None:
        self.endpoint.serve(Prompt, self._on_prompt)

    def _on_prompt(self, leader: Contact, prompt: Prompt) -> None:
        reporter = self.reporter_to(leader, prompt.position)
        if isinstance(reporter, Pusher):
            reporter.on_prompt()
