"""The shape `gap`: a breadth-first tree from a designated root (Dam and Stadler, 2005).

Each host takes as its parent a neighbour of the lowest level. To keep levels from counting to
infinity once the root is gone, the root gives its beacons sequence numbers, as in DSDV routing. A
host moves further from the root only to a neighbour with a later number than its own, which
therefore is not its descendant.
"""

from collections.abc import Callable

from overlay.core.contact import BOOT, Contact, hash_id, id_of, leads_willingly
from overlay.core.runtime import SECOND
from overlay.membership.service import Membership
from overlay.tree.alternatives.neighbourhood import Beacon, Neighbourhood, Row
from overlay.tree.alternatives.rooted import Rooted
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import OnHost, View
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Slot, Vertex, Vertices

MOVE_TIME = 2 * SECOND
"""An echo that passes within this time of a host's move may miss that host, or meet it twice."""


class Gap(Rooted):
    def __init__(
        self, membership: Membership, vertices: Vertices, totals: HeldTotals, settings: TreeSettings
    ) -> None:
        super().__init__(membership, vertices, totals, settings)
        assert settings.root_name
        self._is_root = hash_id(settings.root_name) == self._id
        self._table = Neighbourhood(membership, settings, self._on_row)
        self._parent: Contact | None = None
        self._last_level = 0
        """Kept when the way to the root is lost."""
        self._highest_sequence = 0
        self._unsettled_until = self._runtime.now

    def start(self) -> None:
        self._open(depth=0 if self._is_root else 1)
        if self._is_root:
            self._send_next_beacon()
        self._table.start()

    def admit(self, child: Contact, position: int) -> tuple[Vertex, Slot] | None:
        row = self._table.rows.get(position)
        if row and row.contact[BOOT] == child[BOOT] and self._is_child(row):
            return self._slot_for(position)
        return None

    def redirect(self, vertex: Vertex, leader: Contact | None) -> None:
        """A parent that refuses a report has missed the beacon that named it, so send it again."""
        if self._parent:
            self._endpoint.send(self._parent, self._table.beacon)
            self._vertices.attach(vertex, self._parent)

    def view(self, position: int) -> View | None:
        if position != self._id or not self._vertices:
            return None
        rows = self._table.rows
        beacons = (self._table.beacon, *(row.beacon for row in rows.values()))
        return View(
            sampled=True,
            children={host: row.contact for host, row in rows.items() if self._is_child(row)},
            parent=(id_of(self._parent), self._parent) if self._parent else None,
            whole=self._runtime.now >= self._unsettled_until
            and all(beacon.level is not None for beacon in beacons),
        )

    def stand_in(self, position: int, on_found: OnHost, on_unknown: Callable[[], object]) -> None:
        """No host can answer for another, as only a host itself knows its neighbours."""
        on_unknown()

    def _is_child(self, row: Row | None) -> bool:
        return row is not None and row.beacon.parent == self._id

    def _send_next_beacon(self) -> None:
        self._runtime.call_at(self._runtime.now + self._settings.period, self._send_next_beacon)
        self._highest_sequence += 1
        self._table.beacon = Beacon(0, None, self._highest_sequence, self._highest_sequence)
        self._table.announce()

    def _lose(self, contact: Contact) -> None:
        self._table.remove(contact)

    def _on_row(self, old: Row | None, new: Row | None) -> None:
        if old and self._is_child(old) and not self._is_child(new):
            self._drop(id_of(old.contact))
            # The children of a dead host may find out well after we have.
            patience = self._endpoint.round_trips.patience
            self._unsettle(MOVE_TIME if new else 2 * self._settings.period + patience)
        if new:
            self._highest_sequence = max(self._highest_sequence, new.beacon.highest_sequence)
        if not self._is_root:
            self._restore()

    def _unsettle(self, duration: int) -> None:
        self._unsettled_until = max(self._unsettled_until, self._runtime.now + duration)

    def _restore(self) -> None:
        """Bring our level and our parent into line with the table."""
        before, parent, level = self._table.beacon, None, None
        sequence = before.sequence
        if best := min(
            filter(self._may_follow, self._table.rows.values()), key=self._rank, default=None
        ):
            assert best.beacon.level is not None
            parent, sequence = best.contact, max(sequence, best.beacon.sequence)
            self._last_level = self._vertex.depth = level = best.beacon.level + 1
        if (parent, level, sequence) != (self._parent, before.level, before.sequence):
            above = id_of(parent) if parent else None
            self._table.beacon = Beacon(level, above, sequence, self._highest_sequence)
            self._table.announce()
            if parent != self._parent:
                self._move_to(parent)
        elif level is None and before.highest_sequence != self._highest_sequence:
            self._table.beacon = Beacon(None, None, sequence, self._highest_sequence)

    def _may_follow(self, row: Row) -> bool:
        level = row.beacon.level
        if level is None or self._is_child(row):
            return False
        return level < self._last_level or row.beacon.sequence > self._table.beacon.sequence

    def _rank(self, row: Row) -> tuple[int | None, bool, bool]:
        return row.beacon.level, not leads_willingly(row.contact), row.contact != self._parent

    def _move_to(self, parent: Contact | None) -> None:
        vertex = self._vertex
        if self._parent:
            self._unsettle(MOVE_TIME)
            if self._settings.gap_policy == "conservative":
                self._discard_reports()
        self._parent = vertex.parent = parent
        self._renew_totals()
        if parent:
            self._vertices.attach(vertex, parent)

    def _renew_totals(self) -> None:
        if self._parent or self._is_root:
            super()._renew_totals()
        else:
            self._expire_in(periods=1)

    def _discard_reports(self) -> None:
        """Forget our children's reports, as our old parent may still be counting those hosts."""
        vertex = self._vertex
        for position, slot in vertex.slots.items():
            vertex.slots[position] = blank = Slot(slot.heard_at)
            blank.child = slot.child
        vertex.outdated = True
