"""The two phases of XtreemOS's resource queries (its report on resource discovery, section 1.2).

The walk finds candidates by their static attributes, which are the indexed ones and the name. Each
candidate is then judged on the record that it last published in the DHT. A candidate whose record
cannot be found leaves the answer incomplete, unless its static attributes decide the matter.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from math import ceil

from overlay.baselines.messages import Fetch, Fetched, Values
from overlay.core.attributes import Value
from overlay.core.contact import Contact
from overlay.core.errors import InputError
from overlay.core.wire import Message, decode, encode, expect
from overlay.dht.records import Namespace, Slot, make_slot
from overlay.dht.service import Dht
from overlay.discovery.service import Discovery, Host, Query
from overlay.discovery.settings import DiscoverySettings
from overlay.expr import (
    EVERY_HOST,
    And,
    Calculation,
    Comparison,
    Condition,
    Expression,
    Not,
    parse,
    quote_name,
    quote_value,
)
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership

RESOURCES = Namespace(".resources")
READS_MAX = 128
"""In flight, for one query."""
READ_WIDTH = 4
"""A record that none of this many nearest hosts holds is taken to be absent."""


def static_part(expression: Expression, static: Collection[str]) -> Expression:
    """What `expression` requires of the static attributes, whatever the others may be."""
    if all(name in static for name in expression.names):
        return expression
    try:
        return parse(_relax(expression.condition, static, unknown=True))
    except InputError:  # written out in full, it is past the limits of an expression
        return EVERY_HOST


def _relax(condition: Condition, static: Collection[str], unknown: bool) -> str:
    if isinstance(condition, Comparison | Calculation):
        if isinstance(condition, Calculation) or condition.name not in static:
            return "true" if unknown else "false"
        return f"{quote_name(condition.name)} {condition.operator} {quote_value(condition.value)}"
    if isinstance(condition, Not):
        return f"not {_relax(condition.term, static, not unknown)}"
    joint, empty = (" and ", "true") if isinstance(condition, And) else (" or ", "false")
    return f"({joint.join(_relax(term, static, unknown) for term in condition.terms) or empty})"


def _slot(name: str) -> Slot:
    return make_slot(RESOURCES.name, name, "")


class Records:
    """The hosts' records in the DHT. Unlike a plain get, a read names the query that caused it."""

    def __init__(self, membership: Membership, dht: Dht, on_visit: Callable[[int], None]) -> None:
        self._membership = membership
        self._dht = dht
        self._on_visit = on_visit
        membership.endpoint.serve(Fetch, self._on_fetch, Fetched)

    def write(self, values: Values, ttl: int) -> None:
        with suppress(InputError):  # too large for the DHT, so answers that need it are incomplete
            self._dht.put(str(values["name"]), encode(values), ttl, namespace=RESOURCES)

    def read(self, name: str, query_id: int, on_read: Callable[[Values | None], None]) -> None:
        _Reading(self._membership, name, query_id, on_read).start(self._membership.endpoint.me)

    def _on_fetch(self, sender: Contact, fetch: Fetch) -> Fetched:
        if sender != self._membership.endpoint.me:
            self._on_visit(fetch.query_id)
        slot = _slot(fetch.name)
        entry = self._dht.store.get(slot)
        if entry and entry.value:
            return Fetched(entry.value)
        return Fetched(None, self._membership.table.page(slot[0], fetch.count, fetch.skip))


class _Reading(Lookup):
    """Takes the first copy that it meets, as any copy is at most a lifetime old."""

    def __init__(
        self,
        membership: Membership,
        name: str,
        query_id: int,
        on_read: Callable[[Values | None], None],
    ) -> None:
        super().__init__(
            membership.endpoint,
            membership.table,
            _slot(name)[0],
            READ_WIDTH,
            lambda _: on_read(None),
            parallelism=1,
            patient=False,
        )
        self._question = partial(Fetch, query_id, name)
        self._on_read = on_read

    def question(self, count: int, skip: int) -> Message:
        return self._question(count, skip)

    def read(self, entry: Contact, reply: Message) -> bytes:
        fetched = expect(reply, Fetched)
        if fetched.record is not None:
            values = decode(fetched.record, dict[str, Value])
            self.stop()
            self._on_read(values)
        return fetched.contacts


class TwoPhase:
    def __init__(
        self,
        discovery: Discovery,
        records: Records,
        settings: DiscoverySettings,
    ) -> None:
        self.publish = records.write
        self._discovery = discovery
        self._records = records
        self._static = {"name", *settings.index}

    def answer(self, query: Query, expression: Expression) -> None:
        _Selection(self._discovery, self._records, query, expression, self._static).walk()


class _Selection:
    """One query. If too few candidates pass to fill a limit, it walks again for more."""

    def __init__(
        self,
        discovery: Discovery,
        records: Records,
        query: Query,
        expression: Expression,
        static: Collection[str],
    ) -> None:
        self._discovery = discovery
        self._records = records
        self._query = query
        self._expression = expression
        self._static = static
        self._static_part = static_part(expression, static)
        self._wanted = query.limit
        """Candidates to ask the next walk for, or None for all."""
        self._seen: set[str] = set()
        self._unread: list[Host] = []
        self._reading = 0
        self._walked_all = False
        self._complete = True

    def walk(self) -> None:
        candidates = self._discovery.part_of(self._query, self._wanted)
        candidates.when_done(self._on_candidates)
        self._discovery.walk(candidates, self._static_part)

    def _on_candidates(self, candidates: Query) -> None:
        if self._query.done:
            return
        found = candidates.result()
        self._walked_all = len(found.hosts) != self._wanted
        self._complete &= found.complete
        self._unread = [host for host in found.hosts if host.name not in self._seen]
        self._seen.update(host.name for host in self._unread)
        self._query.runtime.stream("discovery").shuffle(self._unread)
        self._advance()

    def _on_record(self, candidate: Host, record: Values | None) -> None:
        self._reading -= 1
        if self._query.done:
            return
        if record is None and self._static_part is not self._expression:
            self._complete = False
        elif self._expression.matches(values := self._merge(candidate.attributes, record or {})):
            self._query.add(values)
        self._advance()

    def _merge(self, present: Mapping[str, Value], record: Values) -> dict[str, Value]:
        changing = {name: value for name, value in record.items() if name not in self._static}
        return {name: value for name, value in present.items() if name in self._static} | changing

    def _advance(self) -> None:
        query = self._query
        if query.done:
            return
        room = min(query.limit - len(query.hosts), READS_MAX) if query.limit else READS_MAX
        misses = len(self._seen) - len(self._unread) - self._reading - len(query.hosts)
        # As in the walk, each miss widens the search, so that rare matches take few round trips.
        while self._unread and self._reading < min(room + misses // 4, READS_MAX):
            self._reading += 1
            host = self._unread.pop()
            self._records.read(host.name, query.query_id, partial(self._on_record, host))
        if self._reading:
            return
        if self._walked_all or query.limit is None or self._wanted is None:
            query.conclude(self._complete)
        else:
            needed = ceil(len(self._seen) * query.limit / (len(query.hosts) + 1))
            self._wanted = max(needed, 2 * self._wanted)
            self.walk()
