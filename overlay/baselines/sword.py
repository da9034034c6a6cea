"""SWORD's range index (Oppenheimer et al., 2005), as the XtreemOS report uses it in section 2.2.

A host files its whole record once for each indexed attribute, under the key

    the attribute's share of the id space | the value's cell | a skew that spreads equal values

A query picks the attribute that it confines most, and reads that range of keys from one owner after
another, each of whom judges the whole expression on the records that it holds.

Hosts with other settings are not in this index, so the walk visits them first; where all agree that
costs nothing. The answer is complete if no host was silent, and every owner had owned its keys for
long enough to hear from every publisher.
"""

from collections import deque
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from overlay.baselines.messages import MATCHES_MAX, SILENT_MAX, Listing, Scan, Scanned, Values
from overlay.baselines.range_index import LAST_KEY, RangeIndex, remoteness
from overlay.core.contact import Contact, hash_id
from overlay.core.endpoint import Caller
from overlay.core.runtime import SECOND
from overlay.core.wire import Malformed, Message, expect
from overlay.discovery.axis import HINT_BITS, Axis
from overlay.discovery.service import Discovery, Query
from overlay.discovery.settings import DiscoverySettings
from overlay.discovery.space import possible_cells, space_of
from overlay.expr import Expression
from overlay.membership.service import Membership

LOG_SLOTS = 16
"""Few of the log scale's cells are in use, so they wrap round this many slots, 8 octaves in all."""
STRETCH_HOSTS = 32
"""A long range is cut into stretches of about this many owners, to be read side by side."""
READERS_MAX = 64
POSTING_TIME = 3 * SECOND

Stretch = tuple[int, int]  # first and last key


class Share:
    """The keys of one attribute: an equal slot for each of its cells."""

    def __init__(self, name: str, settings: DiscoverySettings) -> None:
        cuts = settings.cells.get(name)
        width = LAST_KEY // len(settings.index)
        self._name = name
        self._axis = Axis(cuts)
        self._slots = len(cuts) + 1 if cuts else LOG_SLOTS
        self._cells = self._slots if cuts else 1 << self._axis.cell_bits
        self._first = settings.index.index(name) * width
        self._slot_keys = width // self._slots

    def key(self, values: Values) -> int:
        cell = self._axis.code(values.get(self._name)) >> HINT_BITS
        skew = hash_id(f"{self._name}\0{values['name']}") % self._slot_keys
        return self._first + cell % self._slots * self._slot_keys + skew

    def ranges(self, expression: Expression) -> list[Stretch]:
        """Where every match is filed."""
        cells = possible_cells(expression, self._name, self._axis)
        ranges: list[Stretch] = []
        for slot in sorted({cell % self._slots for cell in cells if cell < self._cells}):
            first = self._first + slot * self._slot_keys
            last = first + self._slot_keys - 1
            if ranges and ranges[-1][1] + 1 == first:
                first = ranges.pop()[0]
            ranges.append((first, last))
        return ranges


class Sword:
    def __init__(
        self,
        membership: Membership,
        discovery: Discovery,
        index: RangeIndex,
        settings: DiscoverySettings,
    ) -> None:
        self._membership = membership
        self._discovery = discovery
        self._index = index
        self._period = settings.period
        self._fingerprint = space_of(settings).fingerprint
        self._shares = [Share(name, settings) for name in settings.index]

    def publish(self, values: Values, ttl: int) -> None:
        for share in self._shares:
            self._index.post(Listing(self._fingerprint, share.key(values), values, ttl))

    def answer(self, query: Query, expression: Expression) -> None:
        """A query that no range of the index can answer is left to the walk."""
        if not self._discovery.can_narrow(expression):
            self._discovery.walk(query, expression)
            return
        strangers = self._discovery.part_of(query, query.limit)
        strangers.when_done(partial(self._on_strangers, query, expression))
        self._discovery.walk_strangers(strangers, expression)

    def _on_strangers(self, query: Query, expression: Expression, strangers: Query) -> None:
        if query.done:
            return
        found = strangers.result()
        for host in found.hosts:
            query.add(host.attributes)
        scan = Scan(query.query_id, expression.text, self._fingerprint, 0, 0, MATCHES_MAX, [])
        reading = _Reading(self._membership, self._index, query, scan, self._period + POSTING_TIME)
        reading.complete = found.complete
        reading.start(self._stretches(expression))

    def _stretches(self, expression: Expression) -> deque[Stretch]:
        """In order from a random key, so that limited queries do not all load the same owners."""
        random = self._membership.runtime.stream("discovery")
        shares = random.sample(self._shares, len(self._shares))
        ranges = min((share.ranges(expression) for share in shares), key=_length)
        step = STRETCH_HOSTS * LAST_KEY // self._membership.table.estimate_size()
        stretches = deque(
            (start, min(start + step - 1, last))
            for first, last in ranges
            for start in range(first, last + 1, step)
        )
        if stretches:
            lengths = [last - first + 1 for first, last in stretches]
            stretches.rotate(-random.choices(range(len(stretches)), lengths)[0])
            first, last = stretches.popleft()
            cut = random.randint(first, last)
            stretches.appendleft((cut, last))
            if cut > first:
                stretches.append((first, cut - 1))
        return stretches


def _length(ranges: Iterable[Stretch]) -> int:
    return sum(last - first + 1 for first, last in ranges)


class _Reading:
    """One query's scan. With a limit it begins with one reader, and each that ends starts two."""

    def __init__(
        self,
        membership: Membership,
        index: RangeIndex,
        query: Query,
        scan: Scan,
        steady_enough: int,
    ) -> None:
        self.endpoint = membership.endpoint
        self.index = index
        self.query = query
        self.complete = True
        self.silent: deque[Contact] = deque(maxlen=SILENT_MAX)
        self._scan = scan
        self._steady_enough = steady_enough
        self._stretches: deque[Stretch] = deque()
        self._readers = 0

    def start(self, stretches: deque[Stretch]) -> None:
        self._stretches = stretches
        self._add_readers(1 if self.query.limit else READERS_MAX, self.endpoint.me)

    def question(self, first: int, last: int) -> Scan:
        limit = self.query.limit
        wanted = min(limit - len(self.query.hosts), MATCHES_MAX) if limit else MATCHES_MAX
        return replace(self._scan, first=first, last=last, wanted=wanted, silent=list(self.silent))

    def take(self, scanned: Scanned) -> None:
        self.complete &= scanned.steady_for >= self._steady_enough
        for values in scanned.matches:
            if not self.query.done:
                self.query.add(values)

    def on_reader_done(self, onward: Contact) -> None:
        self._readers -= 1
        self._add_readers(2, onward)

    def _add_readers(self, count: int, hint: Contact) -> None:
        if self.query.done:
            return
        for _ in range(min(count, len(self._stretches), READERS_MAX - self._readers)):
            self._readers += 1
            _Reader(self, *self._stretches.popleft()).ask(hint)
        if not self._readers:
            self.query.conclude(self.complete)


class _Reader(Caller):
    """Finds the owner of a stretch's first key, and then follows its successors."""

    def __init__(self, reading: _Reading, first: int, last: int) -> None:
        self._reading = reading
        self._first = first
        self._last = last
        self._guide = reading.endpoint.me
        """The last host that answered, who can name another if its choice is silent."""

    def ask(self, hint: Contact) -> None:
        reading = self._reading
        if not reading.query.done:
            own_best = reading.index.towards(self._first, reading.silent)
            known = (own_best,) if hint in reading.silent else (own_best, hint)
            peer = min(known, key=partial(remoteness, key=self._first))
            reading.endpoint.request(peer, reading.question(self._first, self._last), self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        reply = expect(reply, Scanned)
        self._guide = peer
        if reply.until is None:
            if remoteness(reply.onward, self._first) >= remoteness(peer, self._first):
                raise Malformed("a referral leads no nearer")
        elif reply.until < self._first:
            raise Malformed("a scan goes backwards")
        else:
            self._reading.take(reply)
            self._first = reply.until + 1
        if self._first > self._last:
            self._reading.on_reader_done(reply.onward)
        else:
            self.ask(self._guide if reply.onward in self._reading.silent else reply.onward)

    def on_timeout(self, peer: Contact) -> None:
        self._reading.complete = False
        self._reading.silent.append(peer)
        self.ask(self._guide)
