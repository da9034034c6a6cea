"""Keeps the id-space routing table true to the fleet.

Only a node that we have heard ourselves enters the table, so dead contacts never spread, and only
a request that failed every try takes one out. The rest is upkeep:

- Gossip asks one contact at a time for more. It is quick while it finds new neighbours.
- An empty far bucket is looked up again at each gossip: when many join at once, those whom a
  newcomer asks may know no more than it does.
- One death prompts a few checks; several close together, a sweep and a refill of thin buckets.
- Deaths widen the neighbourhood over buckets that were only samples, so its edge is asked for
  after each of them, and now and then.
- Lost contacts are retried for ever. One that is back prompts a few more tries and a fresh look
  for neighbours, so the two sides of a partition merge as fast as an epidemic spreads.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice

from overlay.core.contact import ADDRESS, BOOT, ID_BITS, Address, Contact, id_of, is_guest
from overlay.core.endpoint import STALL, TRIES, Caller, Endpoint
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.messages import PAGE_MAX, FindNodes, Goodbye, NameConflict, Nodes, Ping, Pong
from overlay.core.runtime import SECOND, Alarm
from overlay.core.wire import Message
from overlay.membership.joining import Joining
from overlay.membership.lookup import Lookup
from overlay.membership.table import BUCKET_SIZE, RoutingTable

TICK = SECOND
GOSSIP_TICKS_MAX = 8
GOSSIP_CONTACTS = 6
EDGE_GOSSIPS = 3
"""One gossip in so many asks about the edge of the neighbourhood."""
EDGE_BUCKETS = 2
LOST_MAX = 32
LOST_RETRY_TICKS = 8
STRANDED_FOR = 60 * SECOND
FOLLOW_UPS = 3
"""Contacts that are checked after each death, and lost ones that are retried after each return."""
SWEEP_DEATHS = 3
SWEEP_TRIES = 3
SWEEP_WINDOW = 10 * SECOND
REFRESH_DELAY = 2 * SECOND
STALL_REFRESH_EVERY = 20 * SECOND
"""A starved host stalls again and again, and must not add to its own load each time."""
THIN_BUCKET = BUCKET_SIZE // 2


class Membership(Caller):
    def __init__(
        self, endpoint: Endpoint, seeds: Sequence[Address], neighbours: int, confined: bool = False
    ) -> None:
        self.confined = confined
        """Only the seeds are within reach. The table stays empty, so no lookup sends anything."""
        self.endpoint = endpoint
        self.runtime = endpoint.runtime
        self.table = RoutingTable(id_of(endpoint.me), neighbours=neighbours)
        self.joining = Joining(endpoint, self.table, seeds, self._on_announced)
        self.joined = False
        self.on_joined: Listeners[[]] = Listeners()
        self.on_added: Listeners[[Contact]] = Listeners()
        self.on_removed: Listeners[[Contact]] = Listeners()
        """A contact failed, left, or was replaced by a newer boot."""
        self.on_left: Listeners[[Contact]] = Listeners()
        self.on_returned: Listeners[[Contact]] = Listeners()
        """A boot that had failed is back: a pause or a partition has ended."""
        self.on_resumed: Listeners[[]] = Listeners()
        """This node was paused for long enough that others may have given up on it."""
        self.on_tick: Listeners[[]] = Listeners()
        self._ticks = 0
        self._tick_due = 0
        self._stalled_at = self.runtime.now - STALL_REFRESH_EVERY
        self._gossip_ticks = 1
        self._gossip_in = 1
        self._edge_moved = False
        self._pinging: set[Contact] = set()
        self._lost: dict[int, Contact] = {}
        self._stranded_until = self.runtime.now
        self._deaths: deque[int] = deque(maxlen=SWEEP_DEATHS)
        self._no_sweep_until = self.runtime.now
        self._refresh = Alarm(self.runtime, self._look_for_neighbours)
        endpoint.on_heard = self._on_heard
        endpoint.on_failed.append(self._on_failed)
        endpoint.serve(Ping, lambda _sender, _ping: Pong(), Pong)
        endpoint.serve(FindNodes, self._on_find_nodes, Nodes)
        endpoint.serve(Goodbye, self._on_goodbye)

    @property
    def stranded(self) -> bool:
        """Whether we have lately lost most of the nodes that we knew."""
        return len(self._lost) > len(self.table) and self.runtime.now < self._stranded_until

    def start(self) -> None:
        self._tick_due = self.runtime.now + self.runtime.random.randrange(TICK)
        self.runtime.call_at(self._tick_due, self._tick)
        if self.confined:
            self.joining.found_if_alone()
        else:
            self.joining.start()

    def require_routing(self, feature: str) -> None:
        if self.confined:
            raise InputError(
                f"{feature} needs every host to reach every other, and this one lists "
                "tree.neighbours; totals and `aggregate` do work, as in top(10, cores)"
            )

    def say_goodbye(self, others: Iterable[Contact]) -> None:
        """Tell our contacts, and those others, that we are leaving."""
        for contact in dict.fromkeys((*self.table.entries.values(), *others)):
            if contact != self.endpoint.me:
                self.endpoint.send(contact, Goodbye())

    def consider(self, contact: Contact) -> bool:
        """Ping a contact that we only know by hearsay, if the table would take it."""
        key = id_of(contact)
        known = self.table.entries.get(key)
        wanted = self.table.wants(key) if known is None else contact > known
        return wanted and not self.endpoint.has_failed(contact) and self._ping(contact, tries=1)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._pinging.discard(peer)
        if isinstance(reply, Nodes):
            wanted = filter(self.consider, self.table.unpack(reply.entries))
            if strangers := list(filter(self._is_neighbour, wanted)):
                self._gossip_in = self._gossip_ticks = 1
                self.joining.met(strangers)

    def on_timeout(self, peer: Contact) -> None:
        self._pinging.discard(peer)

    def _is_neighbour(self, contact: Contact) -> bool:
        """Whether it is so near that it should have announced itself to us."""
        if self.table.bucket_of(id_of(contact)) > self.table.radius:
            return False
        own, wanted = self.table.own_key, self.table.neighbours * 3 // 4
        nearest = self.table.nearest(own, wanted)
        return len(nearest) < wanted or id_of(contact) ^ own < id_of(nearest[-1]) ^ own

    def _ping(self, contact: Contact, tries: int = TRIES) -> bool:
        if contact in self._pinging:
            return False
        self._pinging.add(contact)
        self.endpoint.request(contact, Ping(), self, tries)
        return True

    def _on_find_nodes(self, _: Contact, request: FindNodes) -> Nodes:
        return Nodes(self.table.page(request.target, request.count, request.skip))

    def _on_goodbye(self, sender: Contact, _: Goodbye) -> None:
        self._remove(sender)
        self.on_left(sender)
        self.endpoint.declare_failed(sender)

    def _on_heard(self, contact: Contact) -> None:
        key = id_of(contact)
        known = self.table.entries.get(key)
        if known == contact or key == self.table.own_key or is_guest(contact) or self.confined:
            return
        if known is None:
            if self.table.wants(key):
                self._add(contact)
        elif contact > known:
            self._remove(known)
            self._add(contact)
            if known[ADDRESS] != contact[ADDRESS]:
                self.endpoint.send(known, NameConflict(contact))
        elif contact[BOOT] != known[BOOT]:
            self.endpoint.send(contact, NameConflict(known))
        if self._lost.pop(key, None) == contact:
            self._on_returned(contact)
        if not self.joined and is_guest(self.endpoint.me):
            self.joining.enter(contact)

    def _add(self, contact: Contact) -> None:
        self.table.put(contact)
        if contact not in self.table.trim():
            self.on_added(contact)

    def _remove(self, contact: Contact) -> bool:
        self.endpoint.heard_lately.discard(contact)
        key = id_of(contact)
        if self.table.entries.get(key) != contact:
            return False
        if self.table.bucket_of(key) <= self.table.radius:
            self._edge_moved = True
        self.table.remove(key)
        self.on_removed(contact)
        return True

    def _on_failed(self, contact: Contact) -> None:
        if not self._remove(contact):
            return
        now, random = self.runtime.now, self.runtime.random
        if len(self._lost) == LOST_MAX:
            del self._lost[random.choice(list(self._lost))]  # the oldest may be the way back
        self._lost[id_of(contact)] = contact
        self._stranded_until = now + STRANDED_FOR
        self._deaths.append(now)
        if now < self._no_sweep_until:
            return
        if len(self._deaths) == SWEEP_DEATHS and now - self._deaths[0] < SWEEP_WINDOW:
            self._sweep()
        else:
            for key in random.sample(self.table.keys, min(FOLLOW_UPS, len(self.table))):
                self._ping(self.table.entries[key])

    def _sweep(self) -> None:
        self._no_sweep_until = self.runtime.now + SWEEP_WINDOW
        self._deaths.clear()
        for contact in self.table.entries.values():
            if contact not in self.endpoint.heard_lately:
                self._ping(contact, SWEEP_TRIES)
        self._refresh.set(self.runtime.now + REFRESH_DELAY)

    def _on_returned(self, contact: Contact) -> None:
        self._ping(contact)  # it may have heard only our hello, which teaches nothing
        self._retry_lost(FOLLOW_UPS)
        self._refresh.set_by(self.runtime.now + REFRESH_DELAY)
        self.on_returned(contact)

    def _retry_lost(self, count: int) -> None:
        for key in list(islice(self._lost, count)):
            self._lost[key] = contact = self._lost.pop(key)
            self.endpoint.hello(contact[ADDRESS], tries=1)

    def _look_for_neighbours(self) -> None:
        self.joining.enter(*self.table.nearest(self.table.own_key, self.table.neighbours))

    def _on_announced(self) -> None:
        if not self.joined:
            self._drop_far_seeds()
        self._refill(THIN_BUCKET)
        if not self.joined:
            self.joined = True
            self.on_joined()

    def _drop_far_seeds(self) -> None:
        """Every newcomer meets a seed. If all kept it, it would get the whole fleet's gossip."""
        table = self.table
        for key, contact in list(table.entries.items()):
            if contact[ADDRESS] in self.joining.seeds and table.bucket_of(key) > table.radius:
                table.remove(key)

    def _refill(self, size_min: int) -> None:
        """Each far bucket spans more ids than the whole neighbourhood, so it has nodes to find."""
        table = self.table
        for index in range(table.radius + 1, ID_BITS + 1):
            if table.sizes[index] < size_min:
                target = self._point_in(index)
                Lookup(self.endpoint, table, target, 1, parallelism=1, patient=False).start()

    def _point_in(self, bucket: int) -> int:
        return (
            self.table.own_key ^ (1 << (bucket - 1)) ^ self.runtime.random.getrandbits(bucket - 1)
        )

    def _tick(self) -> None:
        now = self.runtime.now
        late = now - self._tick_due
        stalled = late > STALL
        self._tick_due = due = now + TICK
        self.runtime.call_at(due, self._tick)
        self._ticks = ticks = (self._ticks + 1) % LOST_RETRY_TICKS
        if stalled:
            self.endpoint.note_stall()
        if not self.joined:
            self.endpoint.heard_lately.clear()
            return
        if stalled:
            self._refresh.set_by(max(now, self._stalled_at + STALL_REFRESH_EVERY))
            self._stalled_at = now
            self.on_resumed()
        self._gossip_in -= 1
        if self._gossip_in <= 0:
            self._gossip()
        if self._lost and (not ticks or self.stranded):
            self._retry_lost(1)
        for listener in self.on_tick:
            listener()

    def _gossip(self) -> None:
        self.endpoint.heard_lately.clear()
        self._gossip_in = self._gossip_ticks
        self._gossip_ticks = min(2 * self._gossip_ticks, GOSSIP_TICKS_MAX)
        table, random = self.table, self.runtime.random
        if not table:
            return
        self._refill(1)
        if self._edge_moved:
            self._edge_moved = False
            for bucket in self._edge():
                self._ask_about(bucket)
        if random.randrange(EDGE_GOSSIPS):
            partner = random.choice(table.keys)
            span = min(table.bucket_of(partner) + 1, ID_BITS)
            target = table.own_key ^ (random.getrandbits(span) if random.getrandbits(1) else 0)
            self.endpoint.request(table.entries[partner], FindNodes(target, GOSSIP_CONTACTS), self)
        else:
            self._ask_about(random.choice(self._edge()))

    def _edge(self) -> list[int]:
        """The outermost buckets of the neighbourhood."""
        filled = (bucket for bucket in range(self.table.radius, 0, -1) if self.table.sizes[bucket])
        return list(islice(filled, EDGE_BUCKETS))

    def _ask_about(self, bucket: int) -> None:
        """Ask a member of a bucket which of its fellows are nearest to us."""
        table = self.table
        member = table.entries[self.runtime.random.choice(table.bucket(bucket))]
        wanted = table.neighbours - sum(table.sizes[:bucket]) + FOLLOW_UPS  # some may be dead
        mirror = table.own_key ^ (1 << (bucket - 1))
        self.endpoint.request(member, FindNodes(mirror, min(wanted, PAGE_MAX)), self)
