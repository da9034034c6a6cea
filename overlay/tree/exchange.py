"""What the periodic patterns share on a host: reports go into slots, and totals come back down."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from overlay.core.contact import BOOT, Contact
from overlay.core.endpoint import Endpoint, Reply
from overlay.tree.messages import Ack, Redirect, Report, Retime, Totals
from overlay.tree.reporter import Reporter
from overlay.tree.schedule import GRACE
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import Shape
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Slot, Vertex, Vertices


class Exchange:
    """A pattern subclasses this, and names the kind of reporter that each vertex gets."""

    __slots__ = (
        "automatic",
        "endpoint",
        "reporters",
        "settings",
        "shape",
        "sleep",
        "totals",
        "vertices",
    )

    reporter_type: ClassVar[Callable[..., Reporter]]
    sends_unasked: ClassVar[bool] = True
    """Whether urgent totals, and a tick that has moved, go to the children at once."""

    def __init__(
        self,
        endpoint: Endpoint,
        shape: Shape,
        vertices: Vertices,
        totals: HeldTotals,
        settings: TreeSettings,
    ) -> None:
        self.endpoint = endpoint
        self.shape = shape
        self.vertices = vertices
        self.totals = totals
        self.settings = settings
        self.sleep = settings.sleep
        self.automatic = settings.phasing == "auto"
        self.reporters: dict[Vertex, Reporter] = {}
        vertices.on_opened.append(self._on_opened)
        vertices.on_attached.append(lambda vertex: self.reporters[vertex].on_attached())
        vertices.on_urgent.append(lambda vertex: self.reporters[vertex].on_urgent())
        endpoint.serve_later(Report, self.receive_report, Ack, Redirect)
        endpoint.serve(Redirect, self.on_redirect)
        endpoint.serve(Totals, self.on_totals)
        endpoint.serve(Retime, self._on_retime)
        self.serve_more()

    def serve_more(self) -> None:
        """Override to handle the pattern's own messages."""

    def reporter_to(self, leader: Contact, position: int) -> Reporter | None:
        """That of the vertex at `position`, if this is its leader."""
        vertex = self.vertices.get(position)
        if vertex and vertex.parent and vertex.parent[BOOT] == leader[BOOT]:
            return self.reporters[vertex]
        return None

    def receive_report(self, child: Contact, report: Report, reply: Reply) -> None:
        admitted = self.shape.admit(child, report.position)
        if admitted is None:
            reply(Redirect(report.position, None))
            return
        vertex, slot = admitted
        now, rival = self.endpoint.runtime.now, None
        if slot.child != child:
            if slot.child[BOOT] == child[BOOT]:
                self.vertices.follow(child)
            elif slot.child and slot.heard_at >= now - self.settings.period:
                rival = slot.child
            slot.child = child
        repeated = report.serial <= slot.serial and slot.reporter == child
        urgent = self.vertices.fill(vertex, slot, report, now, self._is_contested(slot))
        if vertex.warming:
            self.shape.filled(vertex)
        elif urgent:
            vertex.urgent |= report.urgent
            self.vertices.recount(vertex)
        reporter = self.reporters[vertex]
        if report.hold and not (repeated or rival):
            reporter.hold(slot, report, reply)
        else:
            reply(self.acknowledge(reporter, slot, report, rival))
        if slot in reporter.awaited and report.serial and not (repeated and report.hold):
            reporter.on_arrival(slot, routine=report.punctual and not urgent)

    def acknowledge(
        self, reporter: Reporter, slot: Slot, report: Report, rival: Contact | None = None
    ) -> Ack:
        return Ack(
            slot.serial if slot.reporter == slot.child else 0,
            reporter.ticker.due_in(self.endpoint.runtime.now),
            self.totals.news_for(report.root, report.totals_serial),
            rival,
            reporter.ticker.patience if self.automatic else 0,
            reporter.hold_wanted(),
        )

    def on_redirect(self, sender: Contact, redirect: Redirect) -> None:
        if reporter := self.reporter_to(sender, redirect.position):
            vertex = reporter.vertex
            if redirect.leader:
                self.shape.redirect(vertex, redirect.leader)
            else:
                vertex.parent = None  # it may still be joining; to look at once would only spin
                runtime = self.endpoint.runtime
                runtime.call_at(runtime.now + GRACE, partial(self._seek_parent, vertex))

    def on_totals(self, _: Contact, totals: Totals) -> None:
        if self.totals.take(totals):
            self.spread_totals()

    def spread_totals(self) -> None:
        if not self.sends_unasked:
            return
        for vertex in self.vertices.values():
            for slot in vertex.slots.values():
                news = slot.last and self.totals.news_for(slot.last.root, slot.last.totals_serial)
                if news and slot.child != self.endpoint.me:
                    self.endpoint.send(slot.child, news)

    def _is_contested(self, slot: Slot) -> bool:
        """Whether the sum in the slot is from another node, which seems to be reporting still."""
        if slot.reporter == slot.child or not slot.serial:
            return False
        is_fresh = self.endpoint.runtime.now - slot.filled_at < self.settings.period + GRACE
        return is_fresh and not self.endpoint.has_failed(slot.reporter)

    def _on_opened(self, vertex: Vertex) -> None:
        self.reporters[vertex] = self.reporter_type(self, vertex)

    def _on_retime(self, leader: Contact, retime: Retime) -> None:
        if reporter := self.reporter_to(leader, retime.position):
            reporter.keep_time(leader, retime.due_in)

    def _seek_parent(self, vertex: Vertex) -> None:
        if not vertex.parent and not vertex.closed:
            self.shape.redirect(vertex, None)
