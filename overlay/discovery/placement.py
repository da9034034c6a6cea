"""Places this host at its point in the attribute space, and moves it when its cell changes.

The round that first points us is repeated, ever more rarely for as long as it finds nothing new.
A host with no attribute but its name sleeps until another needs it, so a bare fleet pays nothing.
"""

from collections import deque

from overlay.core.attributes import Attributes
from overlay.core.backoff import Backoff
from overlay.core.contact import Contact
from overlay.core.runtime import SECOND
from overlay.discovery.round import Round
from overlay.discovery.space import UNPLACED, Space
from overlay.discovery.table import AttributeTable
from overlay.membership.service import Membership
from overlay.membership.table import Route

GUIDES = 2
ROUND_PAUSE_MIN = 2 * SECOND
ROUND_PAUSE_MAX = 300 * SECOND
ROUND_PAUSE_FACTOR = 12
SURGE_TICKS = 5
SURGE_CONTACTS = 12
"""So many new contacts in the id space within that time suggest that two fleets are merging."""
ANNOUNCING = SECOND
"""The time that an announcement may take to reach every zone that must hear it."""
MOVES_MAX = 3
MOVES_WINDOW = 60 * SECOND
"""A host that changes cell more often waits where every query looks, until it has been still."""


class Placement:
    def __init__(self, membership: Membership, attributes: Attributes, space: Space) -> None:
        self.table: AttributeTable | None = None
        self.settled = False
        """Whether a round has confirmed our table since there was last reason to doubt it."""
        self._membership = membership
        self._runtime = membership.runtime
        self._attributes = attributes
        self._space = space
        self._cell = b""
        self._former: AttributeTable | None = None
        """The point that we have left. Queries find us through it until the new one is known."""
        self._moves: deque[int] = deque(maxlen=MOVES_MAX)
        self._rounds = Backoff(
            self._runtime,
            self._runtime.stream("discovery"),
            self._start_round,
            ROUND_PAUSE_MIN,
            ROUND_PAUSE_MAX,
            ROUND_PAUSE_FACTOR,
        )
        self._round: Round | None = None
        self._new_contacts = 0
        self._guide: Contact | None = None
        self._ticks = 0
        attributes.on_change.append(lambda _urgent: self._follow_attributes())
        membership.on_joined.append(self._follow_attributes)
        membership.on_added.append(self._on_added)
        membership.on_returned.append(self._unsettle)
        membership.on_restated.append(self._on_restated)
        membership.on_resumed.append(self._unsettle)

    def wake(self) -> None:
        if self.table is None and self._membership.joined:
            self._membership.on_tick.append(self._tick)
            self._cell = self._space.point(self._attributes.values)
            self._move_to(self._cell)

    def _follow_attributes(self) -> None:
        values = self._attributes.values
        if self.table is None:
            if len(values) > 1:
                self.wake()
        elif not self._space.same_cell(point := self._space.point(values), self._cell):
            now = self._runtime.now
            restless = len(self._moves) == MOVES_MAX and now - self._moves[0] < MOVES_WINDOW
            self._moves.append(now)
            self._cell = point
            if self.table.point != UNPLACED:
                self._move_to(UNPLACED if restless else point)

    def _move_to(self, point: bytes) -> None:
        known = []
        if self.table:
            known = list(self.table.routes.entries.values())
            self.table.retired = True
            self.table.stop()
            self._membership.maintainers.remove(self.table)
            if self.table.announced:
                self._former = self.table
        self.table = AttributeTable(self._membership.endpoint, point)
        self._membership.maintainers.append(self.table)
        self._round = None
        self.settled = False
        self._start_round(*known)

    def _start_round(self, *known: Route) -> None:
        if self.table is None or self._round:
            return
        ids = self._membership.table
        keys = self._runtime.stream("discovery").sample(ids.keys, min(GUIDES, len(ids)))
        guides = [self._guide] if self._guide else [ids.entries[key] for key in keys]
        self._guide = None
        self._round = Round(self.table, self._on_round_end)
        self._round.start(guides, list(known))

    def _on_round_end(self, confirmed: bool) -> None:
        assert self.table
        self._round = None
        quiet = confirmed and not self._guide
        # Earlier announcements may have passed through tables that were as unsettled as ours.
        self.table.announce(insists=quiet and not self.settled)
        if self._former:
            self._runtime.call_at(self._runtime.now + ANNOUNCING, self._former.withdraw)
            self._former = None
        self.settled = quiet
        if quiet:
            self._rounds.wait()
        else:
            self._rounds.hasten()

    def _on_restated(self, _: Contact) -> None:
        if self.table and self.table.announced:
            self.table.announce(insists=True)

    def _unsettle(self, guide: Contact | None = None) -> None:
        if self.table:
            self._guide = guide
            self.settled = False
            self._rounds.hasten()

    def _on_added(self, contact: Contact) -> None:
        self._new_contacts += 1
        if self._new_contacts == SURGE_CONTACTS and self.settled:
            self._unsettle(contact)

    def _tick(self) -> None:
        table = self.table
        if table is None or not table.announced:
            return
        if table.point == UNPLACED and self._runtime.now - self._moves[-1] > MOVES_WINDOW:
            self._move_to(self._space.point(self._attributes.values))
            return
        if self.settled and table.has_gaps:
            self._unsettle()
        self._ticks += 1
        if self._ticks % SURGE_TICKS == 0:
            self._new_contacts = 0
