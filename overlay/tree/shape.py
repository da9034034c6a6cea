"""What a pattern needs from a shape."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from overlay.core.contact import Contact
from overlay.core.runtime import SECOND
from overlay.tree.vertex import Slot, Vertex

HOLD_PERIODS = 10
HOLD_MIN = 10 * SECOND
"""Healing takes round trips, not periods."""

OnHost = Callable[[Contact | None], object]


def hold_time(period: int) -> int:
    """How long a slot is kept for hosts that live but never report."""
    return max(HOLD_PERIODS * period, HOLD_MIN)


class View(NamedTuple):
    """A vertex as an echo sees it. A neighbour's host is None where it has yet to be found."""

    sampled: bool
    children: dict[int, Contact | None]
    parent: tuple[int, Contact | None] | None
    whole: bool = True
    """False if hosts may lie beyond the vertex that these edges do not lead to."""
    also_in: int | None = None
    """A child's position that holds this host too. An echo that climbs from it has counted it."""


class Shape(Protocol):
    @property
    def home(self) -> int:
        """The position of the vertex that counts this host."""

    def start(self) -> None:
        """Open the vertex that counts this host, and keep the vertices placed from now on."""

    def admit(self, child: Contact, position: int) -> tuple[Vertex, Slot] | None:
        """Where a report from the vertex at `position` belongs, or None if not on this host."""

    def filled(self, vertex: Vertex) -> None:
        """A report reached a vertex that is warming up."""

    def redirect(self, vertex: Vertex, leader: Contact | None) -> None:
        """The vertex has no parent, or its parent has named another."""

    def introduce(self, vertex: Vertex, rival: Contact) -> None:
        """Another host reports for the same position."""

    def inspect(self, vertex: Vertex, silent_since: int) -> None:
        """Deal with the slots that have been silent since that time."""

    def view(self, position: int) -> View | None:
        """None if this host cannot answer for that position."""

    def stand_in(self, position: int, on_found: OnHost, on_unknown: Callable[[], object]) -> None:
        """Find any host that can answer for a position; None means that no live host is there.

        Calls `on_unknown` instead if live hosts may lie beyond the position, out of reach.
        """

    def label(self, vertex: Vertex) -> str:
        """The vertex's position, for people."""
