"""The shapes `star`, `chain`, `kary` and `file`: a tree that follows a plan.

A host reports to its nearest live ancestor, whom it finds by looking the name up. So a dead host's
subtree goes round it, and is sent back to it when it returns. A vertex never holds the slots of
both a host and one of its descendants, so no host is counted twice.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile

from overlay.core.contact import Contact, id_of
from overlay.core.messages import Ping
from overlay.core.runtime import SECOND, Alarm
from overlay.membership.service import Membership
from overlay.tree.alternatives.rooted import Rooted
from overlay.tree.members import MemberSearch
from overlay.tree.messages import Redirect
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import OnHost, View
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Slot, Vertex, Vertices

SEEK_EVERY = 2 * SECOND
"""While no ancestor is up, however long the period."""


class Fixed(Rooted):
    def __init__(
        self, membership: Membership, vertices: Vertices, totals: HeldTotals, settings: TreeSettings
    ) -> None:
        super().__init__(membership, vertices, totals, settings)
        self._plan = settings.plan
        self._seeking = False
        self._retry = Alarm(self._runtime, self._seek)

    def start(self) -> None:
        self._open(depth=sum(1 for _ in self._plan.ancestors(self._id)))
        self._seek()

    def admit(self, child: Contact, position: int) -> tuple[Vertex, Slot] | None:
        if not self._vertices or position != id_of(child):
            return None
        slots = self._vertex.slots
        if position not in slots:
            if self._id not in self._plan.ancestors(position):
                return None
            for above in self._between(position):
                if above in slots:
                    self._endpoint.send(child, Redirect(position, slots[above].child))
                    # The child skipped an ancestor that is still reporting.
                    self._endpoint.request(slots[above].child, Ping())
                    return None
            if self._plan.children(position):
                self._hand_back(child)
        return self._slot_for(position)

    def redirect(self, vertex: Vertex, leader: Contact | None) -> None:
        vertex.parent = None
        if leader is None:
            self._seek()
        elif self._endpoint.has_failed(leader):
            self._endpoint.request(leader, Ping(), tries=1)
            self._retry.set_by(self._runtime.now + SEEK_EVERY // 4)
        else:
            self._vertices.attach(vertex, leader)

    def view(self, position: int) -> View | None:
        """An echo follows the plan, from which any host can answer for a dead one."""
        if not self._vertices:
            return None
        vertex, own = self._vertex, position == self._id
        children: dict[int, Contact | None] = dict.fromkeys(self._plan.children(position))
        for each, slot in vertex.slots.items():
            if self._plan.parent(each) == position:
                children[each] = slot.child
        above = self._plan.parent(position)
        if above is None:
            return View(own, children, None)
        known = vertex.parent and id_of(vertex.parent) == above
        return View(own, children, (above, vertex.parent if known else None))

    def stand_in(self, position: int, on_found: OnHost, on_unknown: Callable[[], object]) -> None:
        def on_located(host: Contact | None) -> None:
            if host is None and position == self._plan.root:
                on_unknown()  # only the root knows the hosts that the plan leaves out
            else:
                on_found(host or (self._endpoint.me if self._plan.children(position) else None))

        self._locate(position, on_located)

    def _between(self, descendant: int) -> Iterator[int]:
        return takewhile(self._id.__ne__, self._plan.ancestors(descendant))

    def _hand_back(self, returned: Contact) -> None:
        """Redirect to a returned host the descendants that bypassed it while it was down."""
        vertex = self._vertex
        for position in [each for each in vertex.slots if id_of(returned) in self._between(each)]:
            self._endpoint.send(vertex.slots.pop(position).child, Redirect(position, returned))
            vertex.outdated = True

    def _locate(self, host: int, on_found: OnHost) -> None:
        MemberSearch(self._membership, host, 0, on_found).start(self._endpoint.me)

    def _seek(self) -> None:
        if not (self._seeking or self._vertex.parent or self._vertex.is_root):
            self._seeking = True
            self._on_ancestor(self._plan.ancestors(self._id), None)

    def _on_ancestor(self, higher: Iterator[int], found: Contact | None) -> None:
        if not found and (ancestor := next(higher, None)) is not None:
            # Through a timer, as a lone host's lookups end at once, and a long chain would overflow
            # the stack.
            locate = partial(self._locate, ancestor, partial(self._on_ancestor, higher))
            self._runtime.call_at(self._runtime.now, locate)
            return
        self._seeking = False
        if found:
            self._vertices.attach(self._vertex, found)
        else:
            self._retry.set(self._runtime.now + SEEK_EVERY)

    def _lose(self, contact: Contact) -> None:
        if self._vertex.parent == contact:
            self.redirect(self._vertex, None)
