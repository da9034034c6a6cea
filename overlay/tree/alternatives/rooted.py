"""What the shapes with a designated root share.

Each host holds one vertex, whose position is the host's id. Nobody takes over from the root, so a
host that stops getting totals drops those that it holds.
"""

from abc import abstractmethod

from overlay.core.contact import Contact, id_of
from overlay.core.messages import Ping
from overlay.core.runtime import SECOND, Alarm
from overlay.membership.service import Membership
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import Shape, hold_time
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Slot, Vertex, Vertices

TOTALS_LAST_PERIODS = 3
REPAIR_TIME = 2 * SECOND
"""Totals last this much longer, so that a host has time to replace a dead parent."""


class Rooted(Shape):
    def __init__(
        self, membership: Membership, vertices: Vertices, totals: HeldTotals, settings: TreeSettings
    ) -> None:
        self._membership = membership
        self._endpoint = membership.endpoint
        self._runtime = membership.runtime
        self._vertices = vertices
        self._settings = settings
        self._id = id_of(membership.endpoint.me)
        self._expiry = Alarm(self._runtime, totals.forget)
        totals.on_newer.append(lambda _urgent: self._renew_totals())

    @property
    def home(self) -> int:
        return self._id

    def filled(self, vertex: Vertex) -> None:
        """Nothing to do: in these shapes, no vertex waits for its slots to fill."""

    def introduce(self, vertex: Vertex, rival: Contact) -> None:
        """Nothing to do: only an earlier boot of this host can report for the same vertex."""

    def inspect(self, vertex: Vertex, silent_since: int) -> None:
        for position, slot in list(vertex.slots.items()):
            if slot.heard_at < silent_since - hold_time(self._settings.period):
                self._drop(position)  # it lives, and reports elsewhere
            elif slot.heard_at <= silent_since and slot.child:
                self._endpoint.request(slot.child, Ping())

    def label(self, vertex: Vertex) -> str:
        return f"level {vertex.depth}"

    @property
    def _vertex(self) -> Vertex:
        return self._vertices[self._id]

    def _open(self, depth: int) -> None:
        self._endpoint.on_failed.append(self._on_failed)
        vertex = self._vertices.open(self._id, depth, sampled=True)
        if not depth:
            self._vertices.attach(vertex, None)

    def _renew_totals(self) -> None:
        """After urgent totals, the next may take a period for each level to come down."""
        self._expire_in(TOTALS_LAST_PERIODS + (self._vertex.depth if self._vertices else 0))

    def _expire_in(self, periods: int) -> None:
        self._expiry.set(self._runtime.now + periods * self._settings.period + REPAIR_TIME)

    def _slot_for(self, position: int) -> tuple[Vertex, Slot]:
        vertex = self._vertex
        if position not in vertex.slots:
            vertex.slots[position] = Slot(self._runtime.now)
        return vertex, vertex.slots[position]

    def _drop(self, position: int) -> None:
        if self._vertex.slots.pop(position, None):
            self._vertices.hurry(self._vertex)

    def _on_failed(self, contact: Contact) -> None:
        slot = self._vertex.slots.get(id_of(contact))
        if slot and slot.child == contact:
            self._drop(id_of(contact))
        self._lose(contact)

    @abstractmethod
    def _lose(self, contact: Contact) -> None:
        """A host has failed, and its slot is gone. It may have been our parent."""
