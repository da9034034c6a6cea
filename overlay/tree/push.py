"""The pattern `push`: each vertex reports once a period, and totals return in acknowledgements.

Under automatic phasing a report arrives just before the leader's tick, so a sample climbs the whole
tree in one wave. A leader that has seen noise or loss waits for stragglers, and only while they
are late: a wider margin would cost as much at every level of every wave.

A change in the count, or an urgent attribute, goes up at once and the totals come down at once.
Each vertex has a token bucket for that; past it, the news waits.
"""

from overlay.core.contact import Contact
from overlay.tree.exchange import Exchange
from overlay.tree.reporter import Reporter
from overlay.tree.schedule import MARGIN, TokenBucket
from overlay.tree.vertex import Vertex


class Pusher(Reporter):
    __slots__ = ("_tokens",)

    def __init__(self, exchange: Exchange, vertex: Vertex) -> None:
        super().__init__(exchange, vertex)
        self._tokens = TokenBucket(self._runtime, exchange.settings.period)

    def open_round(self) -> None:
        slots = self.vertex.slots
        if not slots or not self._exchange.automatic:
            self.report()
            return
        tick, period = self.ticker.ticked_at, self._exchange.settings.period
        since, until = tick - period * 3 // 2, tick - period // 2
        stragglers = {slot for slot in slots.values() if since <= slot.heard_at < until}
        self.wait_for(stragglers, tick, tick + self.ticker.patience)

    def close_round(self) -> None:
        self.report()

    def lead(self, leader: Contact) -> int:
        return self._endpoint.round_trip(leader) + MARGIN

    def on_urgent(self) -> None:
        vertex = self.vertex
        if vertex.warming or vertex.closed or not vertex.urgent:
            return
        if self._tokens.spend(self.on_urgent, needless_from=self.ticker.due):
            self.report()


class Push(Exchange):
    __slots__ = ()

    reporter_type = Pusher
