"""Keeps the attribute-space routing table true to the fleet.

Invariant, once upkeep has caught up: each bucket holds `FEW` hosts of its zone, or all of them.
The hosts on one side of a split share that bucket, so what one learns of it the rest are told.
Full buckets are reshuffled all the time, or the oldest hosts would be everybody's answer.
"""

from overlay.core.contact import ID, ID_BYTES, Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.discovery.messages import Entries, Introduce, Meet
from overlay.discovery.search import Search, read_entries
from overlay.discovery.space import POINT_BYTES
from overlay.discovery.witness import FEW, Witness, contact_of, filled_buckets, point_of
from overlay.membership.maintainer import Maintainer
from overlay.membership.messages import Suspect
from overlay.membership.table import BUCKET_SIZE, Route, RoutingTable

GOSSIP_EVERY = 5 * SECOND
SAMPLES = 6
REFILL_WIDTH = 3
DRIFT = 1.4
"""A zone that has grown or shrunk by this factor shows that all our samples are out of date."""


class AttributeTable(Maintainer):
    """The table of a host at one point. A host that moves starts another."""

    def __init__(self, endpoint: Endpoint, point: bytes) -> None:
        self.point = point
        key = point + endpoint.me[ID]
        table = RoutingTable(int.from_bytes(key), POINT_BYTES + ID_BYTES, neighbours=FEW)
        super().__init__(endpoint, table, GOSSIP_EVERY, endpoint.runtime.stream("discovery"))
        self.witness = Witness(endpoint, self.routes)
        self.announced = False
        self.retired = False
        self.has_gaps = True
        """Until we next copy a table: we found a zone for ourselves, so there may be more."""
        self._meeting: set[Route] = set()
        self._told_up_to = 0
        self._steady: set[int] = set()
        self._drifted = False
        self._stale: list[int] = []
        self._steps = 0
        self.on_evicted.append(self._on_evicted)

    @property
    def public_point(self) -> bytes:
        """Nobody may rely on our table before we have filled it."""
        return self.point if self.announced else b""

    @property
    def _entry(self) -> Route:
        return self.point + self.endpoint.me

    def announce(self, insists: bool) -> None:
        """Make ourselves known to every host whose bucket for us is not yet a mere sample.

        A host that knows us already passes the news on only if `insists` is set.
        """
        if not self.announced:
            self.announced = True
            self.start()
        self._told_up_to = self.routes.radius
        self._spread(self._entry, self.routes.radius, insists)

    def withdraw(self) -> None:
        """Have our neighbours find out that we are no longer here."""
        for entry in self.acquaintances():
            self.endpoint.send(contact_of(entry), Suspect(self.endpoint.me))

    def acquaintances(self) -> list[Route]:
        return self.routes.nearest(self.routes.own_key, BUCKET_SIZE)

    def consider(self, entry: Route) -> bool:
        """Take an entry on hearsay, if there is room. Returns whether it may be a live peer."""
        if not self._may_live(entry):
            return False
        key = self.routes.key_of(entry)
        if entry > self.routes.entries.get(key, b""):
            size = self.routes.sizes[self.routes.bucket_of(key)]
            if size < FEW and self.announced:
                self.meet(entry)  # or neighbours would hand the dead back and forth for ever
            elif size < BUCKET_SIZE:
                self.routes.put(entry)
        return True

    def meet(self, entry: Route, samples: int = 0) -> None:
        if entry not in self._meeting and not self.retired:
            self._meeting.add(entry)
            request = Meet(self.point, bytes(filled_buckets(self.routes)), samples)
            self.endpoint.request(contact_of(entry), request, _Meeting(self, entry, samples))

    def check(self, entry: Route) -> None:
        self.meet(entry)

    def check_around(self, evicted: Route) -> None:
        if self.announced:
            self._watch()

    def reconcile(self) -> None:
        """Do what a change in the fleet has left, or else check a host or renew a sample."""
        if self._drifted and not self._stale:
            self._drifted, self._stale = False, self._samples()
        # With our neighbours dead, farther hosts' samples of our zone may be all dead too.
        if self.routes.radius > self._told_up_to:
            self._tell_farther()
        self._steps += 1
        if self._stale:
            self._renew(self._stale.pop(0))
            self.hasten()
        elif self._steps % 2:
            self._watch()
        elif buckets := self._samples():
            self._renew(self._random.choice(buckets))

    def _watch(self) -> None:
        """Check on a host, in each farther bucket half as often.

        The chances add up to a constant over any side of a split, however many hosts are on it.
        """
        for index in filled_buckets(self.routes):
            if self._random.getrandbits(1):
                self.meet(self.pick(index))
                return

    def _samples(self) -> list[int]:
        return [i for i in filled_buckets(self.routes) if self.witness.population(i) >= FEW]

    def _tell_farther(self) -> None:
        told, self._told_up_to = self._told_up_to, self.routes.radius
        for index in filled_buckets(self.routes, self.routes.radius):
            if index > told:
                _Introduction(self, index, Introduce(self._entry, index - 1, insists=True)).send()

    def _renew(self, index: int) -> None:
        # A small zone beside a large one is in many tables, so each of those asks it less often.
        share = 3 * self.witness.population(index) / self.witness.side(index)
        if self.routes.sizes[index] and (
            index not in self._steady or self._random.random() < share
        ):
            self.meet(self.pick(index), SAMPLES)

    def pick(self, index: int) -> Route:
        return self.routes.entries[self._random.choice(self.routes.bucket(index))]

    def evict(self, entry: Route) -> None:
        if not self.retired:
            super().evict(entry)

    def _on_evicted(self, entry: Route) -> None:
        """The host failed or moved. Look for another in its bucket."""
        key = self.routes.key_of(entry)
        self.witness.on_removed(entry)
        if not self.announced:
            return
        index = self.routes.bucket_of(key)
        if size := self.routes.sizes[index]:
            self.meet(self.pick(index), SAMPLES if size < FEW else 0)
        elif index in self.witness.doubted(index):
            Search(self.endpoint, self.routes, key, REFILL_WIDTH, self.consider).start()
        if self.routes.radius > self._told_up_to:
            self.hasten()

    def on_meet(self, sender: Contact, request: Meet) -> Entries:
        routes = self.routes
        entry = request.point + sender
        split = routes.bucket_of(routes.key_of(entry))
        if not self.announced or not split:
            return Entries(b"")
        own_side = routes.subtree(routes.own_key, split - 1)
        keys = self.witness.draw(own_side)[: request.samples] if request.samples else []
        entries = [routes.entries[key] for key in keys]
        buckets = filled_buckets(routes)
        entries += [self.pick(i) for i in buckets if i > split and i not in request.filled]
        self._discover(entry)
        return Entries(self.point, b"".join(entries), {split: self.witness.side(split)})

    def on_met(self, entry: Route, reply: Entries | None, samples: int) -> None:
        self._meeting.discard(entry)
        if reply is None or self.retired:
            return
        offered = self.routes.unpack(reply.entries)
        if reply.point != point_of(entry):
            self.evict(entry)
            return
        self._discover(entry)
        if samples:
            offered = self._trade(entry, offered)
        for index, population in reply.populations.items():
            self._note_population(index, population)
            if not samples and self.routes.sizes[index] < min(population, FEW):
                self.meet(entry, SAMPLES)
        for other in offered:
            self.consider(other)

    def on_copy(self) -> Entries:
        entries = b"".join(self.routes.entries.values())
        return Entries(self.public_point, entries, dict(self.witness.populations))

    def on_copied(self, neighbour: Route, copy: Entries) -> None:
        """Our nearest neighbour has the same buckets as we do, beyond the one that it is in."""
        self.has_gaps = False
        for entry in self.routes.unpack(copy.entries):
            self.consider(entry)
        split = self.routes.bucket_of(self.routes.key_of(neighbour))
        shared = {index: hosts for index, hosts in copy.populations.items() if index > split}
        self.witness.populations = shared | self.witness.populations

    def on_introduce(self, request: Introduce) -> Entries:
        if self._put(request.entry) or request.insists:
            self._spread(request.entry, request.free_bits, request.insists)
        return Entries(self.public_point)

    def _note_population(self, index: int, population: int) -> None:
        before = max(self.witness.population(index), BUCKET_SIZE)
        if 1 / DRIFT < max(population, BUCKET_SIZE) / before < DRIFT:
            self._steady.add(index)
        else:
            self._steady.discard(index)
            self._drifted = True
            self.hasten()
        self.witness.populations[index] = population

    def _trade(self, partner: Route, offered: list[Route]) -> list[Route]:
        """Put samples in place of older ones. Returns the entries that were not taken so."""
        routes = self.routes
        key = routes.key_of(partner)
        index = routes.bucket_of(key)
        if routes.sizes[index] < FEW:
            return offered
        samples = {routes.key_of(entry): entry for entry in offered if self._may_live(entry)}
        older = [other for other in routes.bucket(index) if other not in samples]
        self._random.shuffle(older)
        older.sort(key=key.__eq__)  # the partner goes first, which caps how well known it gets
        for other in [other for other in samples if routes.bucket_of(other) == index][:SAMPLES]:
            if other not in routes.entries and routes.sizes[index] >= BUCKET_SIZE and older:
                routes.remove(older.pop())
            self.consider(samples.pop(other))
        return list(samples.values())

    def _may_live(self, entry: Route) -> bool:
        contact = contact_of(entry)
        return contact[ID] != self.endpoint.me[ID] and not self.endpoint.has_failed(contact)

    def _discover(self, entry: Route) -> None:
        """Take a host that we have heard ourselves."""
        index = self.routes.bucket_of(self.routes.key_of(entry))
        if self._put(entry) and self.routes.sizes[index] == 1:
            self.has_gaps = True
            self._spread(entry, index - 1)

    def _put(self, entry: Route) -> bool:
        routes = self.routes
        key = routes.key_of(entry)
        known = routes.entries.get(key, b"")
        if entry <= known or contact_of(entry)[ID] == self.endpoint.me[ID]:
            return False
        index = routes.bucket_of(key)
        if not known and routes.sizes[index] >= BUCKET_SIZE:
            routes.remove(self._random.choice(routes.bucket(index)))
        routes.put(entry)
        return True

    def _spread(self, entry: Route, free_bits: int, insists: bool = False) -> None:
        """Tell the zone around us of an entry, through one host in each of its buckets."""
        for index in filled_buckets(self.routes, free_bits):
            _Introduction(self, index, Introduce(entry, index - 1, insists)).send()


class _Meeting(Caller):
    def __init__(self, table: AttributeTable, entry: Route, samples: int) -> None:
        self._owner = table
        self._entry = entry
        self._samples = samples

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._owner.on_met(self._entry, read_entries(reply), self._samples)

    def on_timeout(self, peer: Contact) -> None:
        self._owner.on_met(self._entry, None, self._samples)


class _Introduction(Caller):
    """Tries the hosts of one bucket in turn, until one takes the entry to the rest of its zone."""

    def __init__(self, table: AttributeTable, index: int, request: Introduce) -> None:
        self._owner = table
        self._request = request
        bucket = map(table.routes.entries.__getitem__, table.routes.bucket(index))
        self._carriers = [carrier for carrier in bucket if carrier != request.entry]
        table.endpoint.runtime.stream("discovery").shuffle(self._carriers)

    def send(self) -> None:
        if self._carriers:
            self._owner.endpoint.request(contact_of(self._carriers[-1]), self._request, self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if read_entries(reply).point != point_of(self._carriers[-1]):
            self._owner.evict(self._carriers[-1])
            self.on_timeout(peer)

    def on_timeout(self, peer: Contact) -> None:
        self._carriers.pop()
        self.send()
