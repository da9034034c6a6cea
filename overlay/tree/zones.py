"""The shape `zones`: a tree read off the id space, with nothing elected or configured.

A zone is an id prefix. Its leader, the willing member nearest to the zone's key, keeps one slot for
each sub-zone. A host counts itself in the largest zone where it is alone. Slots stand for disjoint
ranges of ids, so no host is counted twice and no loop forms, even while two nodes think they lead.

Nothing is dropped merely for being late. A silent slot keeps its summaries until a lookup finds no
live member in its sub-zone, and a new leader gives none until it has accounted for every sub-zone.
So the total does not dip when leaders die, however many of them die together. If a sub-zone's hosts
live and still do not report, the total says that it is not whole.
"""

from collections.abc import Callable, Iterable
from functools import partial

from overlay.core.contact import BOOT, ID_BITS, Contact, id_of, leads_willingly
from overlay.membership.service import Membership
from overlay.membership.table import Route
from overlay.tree.leaders import LeaderSearch
from overlay.tree.members import MemberSearch
from overlay.tree.messages import Redirect
from overlay.tree.settings import TreeSettings
from overlay.tree.shape import OnHost, View, hold_time
from overlay.tree.vertex import Slot, Vertex, Vertices

ROOT = 1

OnFound = Callable[[list[Route]], object]


# A zone's position is its prefix behind a leading 1 bit, which records the prefix's length.
def position_of(node_id: int, prefix_bits: int) -> int:
    return (1 << ID_BITS | node_id) >> (ID_BITS - prefix_bits)


def prefix_bits_of(position: int) -> int:
    return position.bit_length() - 1


def contains(position: int, node_id: int) -> bool:
    return position_of(node_id, prefix_bits_of(position)) == position


def key_of(position: int) -> int:
    """The last id of the zone's lower half. Nested zones thus get different leaders."""
    half_bits = ID_BITS - prefix_bits_of(position) - 1
    return (((2 * position + 1) << half_bits) - 1) % (1 << ID_BITS)


def free_bits_of(position: int) -> int:
    return ID_BITS - prefix_bits_of(position)


def claim_of(member: Contact, zone: int) -> tuple[bool, int]:
    """The member with the lowest leads the zone."""
    return not leads_willingly(member), id_of(member) ^ key_of(zone)


class Zones:
    def __init__(self, membership: Membership, vertices: Vertices, settings: TreeSettings) -> None:
        self._membership = membership
        self._endpoint = membership.endpoint
        self._table = membership.table
        self._vertices = vertices
        self._digit_bits = settings.fan_out.bit_length() - 1
        self._hold = hold_time(settings.period)
        self._leaf: Vertex | None = None
        self._confirming: set[Vertex] = set()
        self._overtaken: set[Vertex] = set()
        """A nearer node appeared while these were being confirmed, too late for the lookup."""
        self._seeking: set[Vertex] = set()
        self._inspecting: set[Slot] = set()

    @property
    def home(self) -> int:
        assert self._leaf
        return self._leaf.position

    def start(self) -> None:
        self._membership.on_added.append(self._on_added)
        self._membership.on_removed.append(self._on_removed)
        self._membership.on_moved.append(self._on_moved)
        self._endpoint.on_failed.append(self._on_failed)
        self._place_leaf()

    def admit(self, child: Contact, position: int) -> tuple[Vertex, Slot] | None:
        zone = position >> self._digit_bits
        vertex = self._vertices.get(zone)
        if vertex is None and self._may_lead(zone) and contains(position, id_of(child)):
            vertex = None if self._defers(zone) else self._open_zone(zone)
        if vertex is None or vertex.sampled:
            return None
        slot = vertex.slots.get(position)
        if slot is None:
            slot = vertex.slots[position] = Slot(self._endpoint.runtime.now)
        return vertex, slot

    def filled(self, vertex: Vertex) -> None:
        if vertex not in self._confirming and all(
            slot.accounted_for for slot in vertex.slots.values()
        ):
            vertex.warming = False
            self._vertices.recount(vertex)

    def redirect(self, vertex: Vertex, leader: Contact | None) -> None:
        vertex.parent = None
        if leader:
            self._vertices.attach(vertex, leader)
        elif vertex.position == ROOT:
            self._vertices.attach(vertex, None)
        elif likely := self._likely_leader(vertex.position >> self._digit_bits):
            self._vertices.attach(vertex, likely)
        elif vertex not in self._seeking:
            self._seeking.add(vertex)
            self._find_leader(vertex.position >> self._digit_bits, partial(self._on_parent, vertex))

    def introduce(self, vertex: Vertex, rival: Contact) -> None:
        self._membership.ids.consider(rival)
        if not vertex.sampled:
            self._confirm(vertex, rival)

    def inspect(self, vertex: Vertex, silent_since: int) -> None:
        for position, slot in list(vertex.slots.items()):
            if slot.heard_at <= silent_since:
                self._check_slot(vertex, position, slot)

    def view(self, position: int) -> View | None:
        """Any member can answer for a zone: what it lacks in slots, it finds by lookup."""
        if not self._leaf or not position or not contains(position, self._table.own_key):
            return None
        vertex = self._vertices.get(position)
        above = None
        if position != ROOT:
            above = position >> self._digit_bits, vertex.parent if vertex else None
        if position >= self._leaf.position:
            sub_zone_bits = min(prefix_bits_of(position) + self._digit_bits, ID_BITS)
            return View(True, {}, above, also_in=position_of(self._table.own_key, sub_zone_bits))
        if not self._may_lead(position):
            return None
        children: dict[int, Contact | None] = {}
        if vertex is None or vertex.warming:
            children = dict.fromkeys(self._sub_zones(position))
        if vertex:
            children |= {each: slot.child or None for each, slot in vertex.slots.items()}
        return View(False, children, above)

    def stand_in(self, position: int, on_found: OnHost, on_unknown: Callable[[], object]) -> None:
        if contains(position, self._table.own_key):
            on_found(self._endpoint.me)
        else:
            self._find_member(position, on_found)

    def label(self, vertex: Vertex) -> str:
        bits = self._digit_bits
        shifts = range((vertex.depth - 1) * bits, -1, -bits)
        return "/" + "/".join(str(vertex.position >> shift & (1 << bits) - 1) for shift in shifts)

    def _may_lead(self, zone: int) -> bool:
        leaf, bits = self._leaf, self._digit_bits
        return bool(
            leaf and zone in (leaf.position >> bits * up for up in range(1, leaf.depth + 1))
        )

    def _defers(self, zone: int) -> bool:
        """Whether this host would rather not lead, and knows of a member of the zone that would."""
        if leads_willingly(self._endpoint.me):
            return False
        for key in self._table.subtree(key_of(zone), free_bits_of(zone)):
            if leads_willingly(member := self._table.entries[key]):
                self._membership.ids.check(member)  # or a dead one would leave the zone leaderless
                return True
        return False

    def _place_leaf(self) -> None:
        """Count this host in the largest zone where it is alone."""
        table, bits = self._table, self._digit_bits
        depth = 0
        if nearest := table.nearest(table.own_key, 1):
            shared_bits = ID_BITS - table.bucket_of(id_of(nearest[0]))
            depth = min(shared_bits // bits + 1, (ID_BITS - 1) // bits)
        if self._leaf and self._leaf.depth == depth:
            return
        for vertex in list(self._vertices.values()):
            if vertex.sampled or vertex.depth >= depth:
                self._vertices.close(vertex)
        self._leaf = self._vertices.open(
            position_of(table.own_key, depth * bits), depth, sampled=True
        )
        self.redirect(self._leaf, None)

    def _open_zone(self, zone: int) -> Vertex:
        bits, now = self._digit_bits, self._endpoint.runtime.now
        vertex = self._vertices.open(zone, prefix_bits_of(zone) // bits, sampled=False)
        vertex.slots = {position: Slot(now) for position in self._sub_zones(zone)}
        if self._likely_leader(zone) != self._endpoint.me:
            self._confirm(vertex)
        self.redirect(vertex, None)
        return vertex

    def _sub_zones(self, zone: int) -> Iterable[int]:
        """Those that may have members."""
        bits, table = self._digit_bits, self._table
        members = table.subtree(key_of(zone), free_bits_of(zone))
        if len(members) >= table.bucket_size:  # a full bucket may have turned some away
            return range(zone << bits, (zone + 1) << bits)
        return [
            position_of(each, prefix_bits_of(zone) + bits) for each in (table.own_key, *members)
        ]

    def _likely_leader(self, zone: int) -> Contact | None:
        """The leader of a zone that lies within our neighbourhood, if no member is in doubt."""
        table, endpoint = self._table, self._endpoint
        if zone == ROOT or free_bits_of(zone) > table.radius:
            return None
        members = [table.entries[key] for key in table.subtree(key_of(zone), free_bits_of(zone))]
        if any(member[BOOT] in endpoint.suspects for member in members):
            return None
        return min(endpoint.me, *members, key=partial(claim_of, zone=zone)) if members else None

    def _find_member(self, zone: int, on_found: OnHost, *hints: Contact) -> None:
        search = MemberSearch(self._membership, key_of(zone), free_bits_of(zone), on_found)
        search.start(self._endpoint.me, *hints)

    def _find_leader(self, zone: int, on_done: OnFound, *hints: Contact) -> None:
        LeaderSearch(self._membership, key_of(zone), free_bits_of(zone), on_done).start(*hints)

    def _on_parent(self, vertex: Vertex, leaders: list[Route]) -> None:
        self._seeking.remove(vertex)
        if leaders and not vertex.closed and not vertex.parent:
            self._vertices.attach(vertex, leaders[0])

    def _confirm(self, vertex: Vertex, *hints: Contact) -> None:
        """Check that we lead the zone: a nearer contact in the table may well be dead."""
        if vertex not in self._confirming:
            self._confirming.add(vertex)
            self._find_leader(vertex.position, partial(self._on_confirmed, vertex), *hints)

    def _on_confirmed(self, vertex: Vertex, leaders: list[Route]) -> None:
        self._confirming.remove(vertex)
        overtaken = vertex in self._overtaken
        self._overtaken.discard(vertex)
        if vertex.closed or not leaders:
            return
        if id_of(leaders[0]) != self._table.own_key:
            self._step_down(vertex, leaders[0])
        elif overtaken:
            self._confirm(vertex)
        elif vertex.warming:
            self.filled(vertex)

    def _step_down(self, vertex: Vertex, successor: Contact | None) -> None:
        self._vertices.close(vertex)
        for position, slot in vertex.slots.items():
            if slot.child:
                self._endpoint.send(slot.child, Redirect(position, successor))

    def _check_slot(self, vertex: Vertex, position: int, slot: Slot) -> None:
        if slot not in self._inspecting:
            self._inspecting.add(slot)
            now = self._endpoint.runtime.now
            on_done = partial(self._on_slot_checked, vertex, position, slot, now)
            self._find_member(position, on_done, *filter(None, [slot.child]))

    def _on_slot_checked(
        self, vertex: Vertex, position: int, slot: Slot, began: int, member: Contact | None
    ) -> None:
        self._inspecting.remove(slot)
        if vertex.closed or slot.heard_at > began:
            return
        if member:
            self._confirm(vertex)  # they may be reporting to a better leader
            if began - slot.heard_at < self._hold or not (slot.serial or slot.whole):
                return
            slot.write_off()
        else:
            del vertex.slots[position]
        if not any(each.serial or each.whole for each in vertex.slots.values()):
            self._vertices.close(vertex)
        elif vertex.warming:
            self.filled(vertex)
        else:
            self._vertices.recount(vertex)

    def _on_added(self, contact: Contact) -> None:
        newcomer, me = id_of(contact), self._endpoint.me
        if self._membership.lost and self._membership.majority.cut_off():  # a partition heals
            self._warm_again()
        for vertex in list(self._vertices.values()):
            if vertex.closed or not contains(vertex.position, newcomer):
                continue
            if vertex.sampled:
                self._place_leaf()
            elif claim_of(contact, vertex.position) < claim_of(me, vertex.position):
                if vertex in self._confirming:
                    self._overtaken.add(vertex)
                self._confirm(vertex)

    def _on_moved(self, contact: Contact) -> None:
        """The host may be more willing to lead now, or less."""
        if contact != self._endpoint.me:
            self._on_added(contact)
            return
        for vertex in list(self._vertices.values()):
            if not vertex.sampled and self._defers(vertex.position):
                self._step_down(vertex, None)

    def _warm_again(self) -> None:
        """Have our zones account for every sub-zone anew, as those that were empty may not be."""
        bits, now = self._digit_bits, self._endpoint.runtime.now
        for vertex in self._vertices.values():
            if not vertex.sampled:
                for position in range(vertex.position << bits, (vertex.position + 1) << bits):
                    if position not in vertex.slots:
                        vertex.slots[position], vertex.warming = Slot(now), True

    def _on_removed(self, contact: Contact) -> None:
        if self._leaf and contains(self._leaf.position >> self._digit_bits or ROOT, id_of(contact)):
            self._place_leaf()

    def _on_failed(self, contact: Contact) -> None:
        for vertex in list(self._vertices.values()):
            if vertex.parent == contact:
                self.redirect(vertex, None)
            for position, slot in list(vertex.slots.items()):
                if slot.child == contact:
                    self._check_slot(vertex, position, slot)
