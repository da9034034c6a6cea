"""What the id-space routing table should hold, and how it gets there.

Only a node that we have heard ourselves enters the table, so dead contacts never spread. Ids are
uniform, so each bucket beyond the neighbourhood has nodes to find, and an empty one is looked up.
Deaths widen the neighbourhood over buckets that were only samples, so its edge is asked about.
"""

from collections import deque
from itertools import islice

from overlay.core.contact import BOOT, ID_BITS, Contact, id_of, is_dialable
from overlay.core.endpoint import TRIES, Caller, Endpoint
from overlay.core.listeners import Listeners
from overlay.core.messages import PAGE_MAX, FindNodes, Nodes, Ping
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.membership.lookup import Lookup
from overlay.membership.maintainer import Maintainer
from overlay.membership.table import Route, RoutingTable

GOSSIP_CONTACTS = 6
EDGE_GOSSIPS = 3
"""One gossip in so many asks about the edge of the neighbourhood."""
EDGE_BUCKETS = 2
FOLLOW_UPS = 3
"""Contacts that are checked after a death."""
SWEEP_DEATHS = 3
SWEEP_WINDOW = 10 * SECOND
SPOT_CHECK_TRIES = 2
KEEPALIVE = 16 * SECOND


class IdTable(Maintainer, Caller):
    def __init__(self, endpoint: Endpoint, table: RoutingTable, gossip: int) -> None:
        super().__init__(endpoint, table, gossip, endpoint.runtime.stream("membership"))
        self.on_strangers: Listeners[[list[Contact]]] = Listeners()
        """Gossip named close neighbours that we did not know."""
        self.on_sweep: Listeners[[]] = Listeners()
        """So many have died that the whole table is being checked."""
        self.on_replaced: Listeners[[Contact]] = Listeners()
        """A far contact was silent, and has been dropped without a verdict."""
        self._checking: set[Contact] = set()
        self._horizon: int | None = None
        self._deaths: deque[int] = deque(maxlen=SWEEP_DEATHS)
        self._no_sweep_until = self._keepalive_at = endpoint.runtime.now
        endpoint.serve(FindNodes, self._on_find_nodes, Nodes)

    def consider(self, contact: Contact) -> bool:
        """Ping a contact that we only know by hearsay, if the table would take it."""
        key, table = id_of(contact), self.routes
        known = table.entries.get(key)
        wanted = table.wants(key) if known is None else contact > known
        if not wanted or self.endpoint.has_failed(contact):
            return False
        # A neighbour is needed even through a relay; any other host can stand in for the rest.
        return self.check(contact, TRIES if self._is_neighbour(contact) else 1)

    def check(self, entry: Route, tries: int = TRIES) -> bool:
        if entry in self._checking:
            return False
        self._checking.add(entry)
        self.endpoint.request(entry, Ping(), self, tries)
        return True

    def check_around(self, evicted: Route) -> None:
        table, now = self.routes, self.endpoint.runtime.now
        self._deaths.append(now)
        if now < self._no_sweep_until:
            return
        if len(self._deaths) < SWEEP_DEATHS or now - self._deaths[0] >= SWEEP_WINDOW:
            for key in self._random.sample(table.keys, min(FOLLOW_UPS, len(table))):
                self._spot_check(table.entries[key])
            return
        self._no_sweep_until = now + SWEEP_WINDOW
        self._deaths.clear()
        for contact in table.entries.values():
            if contact not in self.endpoint.heard_lately:
                self._spot_check(contact)
        self.on_sweep()

    def acquaintances(self) -> list[Route]:
        return list(self.routes.entries.values())

    def entries_of(self, contact: Contact) -> list[Route]:
        known = self.routes.entries.get(id_of(contact))
        return [known] if known and known[BOOT] == contact[BOOT] else []

    def reconcile(self) -> None:
        self.endpoint.heard_lately.clear()
        table, random = self.routes, self._random
        if not table:
            return
        self.refill(1)
        self._keep_alive()
        nearest = table.nearest(table.own_key, table.neighbours)
        full = len(nearest) == table.neighbours
        before, self._horizon = self._horizon, id_of(nearest[-1]) ^ table.own_key if full else None
        if before is not None and (self._horizon is None or self._horizon > before):
            for bucket in self._edge():
                self._ask_about(bucket)
        if random.randrange(EDGE_GOSSIPS):
            partner = random.choice(table.keys)
            span = min(table.bucket_of(partner) + 1, ID_BITS)
            target = table.own_key ^ (random.getrandbits(span) if random.getrandbits(1) else 0)
            self.endpoint.request(table.entries[partner], FindNodes(target, GOSSIP_CONTACTS), self)
        else:
            self._ask_about(random.choice(self._edge()))

    def refill(self, size_min: int) -> None:
        """Look for contacts in each far bucket that has fewer than this."""
        table = self.routes
        for index in range(table.radius + 1, ID_BITS + 1):
            if table.sizes[index] < size_min:
                target = table.own_key ^ (1 << (index - 1)) ^ self._random.getrandbits(index - 1)
                Lookup(self.endpoint, table, target, 1, parallelism=1, patient=False).start()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._checking.discard(peer)
        if isinstance(reply, Nodes):
            wanted = filter(self.consider, self.routes.unpack(reply.entries))
            if strangers := list(filter(self._is_neighbour, wanted)):
                self.on_strangers(strangers)

    def on_timeout(self, peer: Contact) -> None:
        self._checking.discard(peer)

    def _spot_check(self, entry: Route) -> None:
        """Beyond the neighbourhood, a silent contact is only replaced, and needs no verdict."""
        if not self._is_far(entry):
            self.check(entry)
        elif entry not in self._checking:
            self._checking.add(entry)
            self.endpoint.request(entry, Ping(), _SpotCheck(self), SPOT_CHECK_TRIES)

    def replace(self, silent: Route) -> None:
        """Drop a far contact if another in its bucket answers, or else hold a hearing."""
        self._checking.discard(silent)
        table, heard = self.routes, self.endpoint.heard_lately
        if table.entries.get(id_of(silent)) != silent:
            return
        fellows = (table.entries[key] for key in table.bucket(table.bucket_of(id_of(silent))))
        if self._is_far(silent) and any(each != silent and each in heard for each in fellows):
            heard.discard(silent)
            self.evict(silent)
            self.on_replaced(silent)
            self.check_around(silent)
        else:
            self.endpoint.suspect(silent)

    def _is_far(self, contact: Contact) -> bool:
        return self.routes.bucket_of(id_of(contact)) > self.routes.radius

    def _on_find_nodes(self, _: Contact, request: FindNodes) -> Nodes:
        return Nodes(self.routes.page(request.target, request.count, request.skip))

    def _keep_alive(self) -> None:
        """Probes end at our nearest neighbour, so a firewall must keep letting that one in."""
        table, now = self.routes, self.endpoint.runtime.now
        if now >= self._keepalive_at:
            self._keepalive_at = now + KEEPALIVE
            if witness := next(filter(is_dialable, table.nearest(table.own_key, 4)), None):
                self.check(witness)

    def _is_neighbour(self, contact: Contact) -> bool:
        """Whether it is so near that it should have announced itself to us."""
        if self._is_far(contact):
            return False
        own, wanted = self.routes.own_key, self.routes.neighbours * 3 // 4
        nearest = self.routes.nearest(own, wanted)
        return len(nearest) < wanted or id_of(contact) ^ own < id_of(nearest[-1]) ^ own

    def _edge(self) -> list[int]:
        """The outermost buckets of the neighbourhood."""
        filled = (
            bucket for bucket in range(self.routes.radius, 0, -1) if self.routes.sizes[bucket]
        )
        return list(islice(filled, EDGE_BUCKETS))

    def _ask_about(self, bucket: int) -> None:
        """Ask a member of a bucket which of its fellows are nearest to us."""
        table = self.routes
        member = table.entries[self._random.choice(table.bucket(bucket))]
        wanted = table.neighbours - sum(table.sizes[:bucket]) + FOLLOW_UPS  # some may be dead
        mirror = table.own_key ^ (1 << (bucket - 1))
        self.endpoint.request(member, FindNodes(mirror, min(wanted, PAGE_MAX)), self)


class _SpotCheck(Caller):
    __slots__ = ("_table",)

    def __init__(self, table: IdTable) -> None:
        self._table = table

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._table.on_reply(peer, reply)

    def on_timeout(self, peer: Contact) -> None:
        self._table.replace(peer)
