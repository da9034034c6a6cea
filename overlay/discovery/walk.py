"""One query, driven in parallel by the host that asks it.

Every zone that overlaps the query is opened through one of its hosts, until only single hosts
remain. Each host judges the whole expression on its present values. A query with a limit goes to
the likeliest matches first, and to no more at a time than it still needs.

The answer is complete if it reached its limit, or if every zone either answered or, on its
witness's word, holds only hosts that have been declared failed.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count

from msgspec.structs import replace

from overlay.core.contact import ID, Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.wire import Message
from overlay.discovery.frontier import Frontier, Lead, State, Zone
from overlay.discovery.messages import Answer, Ask
from overlay.discovery.query import Query
from overlay.discovery.search import Search
from overlay.discovery.space import NO, Region
from overlay.discovery.witness import LEADS_MAX, contact_of, point_of
from overlay.membership.messages import Suspect
from overlay.membership.table import Route, RoutingTable

IN_FLIGHT_MAX = 256
DETOUR_WIDTH = 4
SHAKY_SHARE = 0.2
"""With more of its hosts on the move than this, the attribute space is not to be trusted."""
FIRST_WAVE = 2
"""Waves double from this size, so that few matches come from any one table."""


class Walk:
    def __init__(
        self,
        endpoint: Endpoint,
        table: RoutingTable,
        region: Region,
        query: Query,
        ask: Ask,
        fall_back: Callable[[], object] | None,
    ) -> None:
        self._fall_back = fall_back
        self._endpoint = endpoint
        self._table = table
        self._query = query
        self._ask = ask
        self._frontier = Frontier(table, region)
        self._queue: list[tuple[int, float, int, Lead]] = []
        self._serial: Callable[[], int] = count().__next__
        self._in_flight: Counter[int] = Counter()  # by promise, leaving out the slow
        self._outstanding = 0
        self._misses = 0
        self._answers = 0
        self._shaky_answers = 0

    def start(self, own: Answer) -> None:
        """Begin from this host's own answer, for the whole space."""
        assert own.point is not None
        self._query.started = True
        self._take(self._frontier.add(own.point + self._endpoint.me), own)
        self._advance()

    def on_answer(self, lead: Lead, answer: Answer) -> None:
        if not self._query.done:
            self._take(lead, answer)
            self._on_ended()

    def on_slow(self, lead: Lead) -> None:
        if not self._query.done:
            self._land(lead, State.SLOW)
            self._review(lead.zone)
            self._advance()

    def on_silence(self, lead: Lead) -> None:
        if not self._query.done:
            failed = self._endpoint.has_failed(contact_of(lead.entry))
            self._give_up_on(lead, State.GONE if failed else State.SILENT)
            self._on_ended()

    def _take(self, lead: Lead, answer: Answer) -> None:
        entries, leads = self._table.unpack(answer.entries), self._table.unpack(answer.leads)
        if answer.attributes is None:
            self._misses += 1
        else:
            self._query.add(answer.attributes)
        moved = answer.point != point_of(lead.entry)
        self._answers += 1
        self._shaky_answers += moved or not answer.settled
        if moved:
            self._give_up_on(lead, State.GONE)
            return
        self._land(lead, State.ANSWERED)
        for zone in self._frontier.split(lead, entries, answer.doubted):
            self._review(zone)
        for rank, entry in enumerate(leads):
            self._enqueue(self._frontier.add(entry), rank)

    def _enqueue(self, lead: Lead, rank: int) -> None:
        """By likelihood, and then by rank: every host's first lead goes first, to spread load."""
        if lead.zone and lead.state in (State.NEW, State.QUEUED):
            lead.state = State.QUEUED
            order = rank + self._endpoint.runtime.stream("discovery").random()
            heappush(self._queue, (-lead.promise, order, self._serial(), lead))

    def _land(self, lead: Lead, state: State) -> None:
        self._in_flight[lead.promise] -= lead.state is State.ASKED
        lead.state = state

    def _give_up_on(self, lead: Lead, state: State) -> None:
        self._land(lead, state)
        self._review(lead.zone)

    def _review(self, zone: Zone | None) -> None:
        """Queue a zone's leads, or look for a way round if they are used up."""
        if zone is None or self._query.done:
            return
        for lead in zone.leads:
            if lead.state is State.NEW:
                self._enqueue(lead, LEADS_MAX)
        if zone.detoured or zone.has(State.QUEUED, State.ASKED, State.SLOW):
            return
        zone.detoured = True
        for lead in zone.listed:
            suspect = Suspect(contact_of(lead.entry), self._query.query_id)
            self._endpoint.send(contact_of(zone.witness), suspect)
        if not zone.is_empty:
            self._detour(zone)

    def _detour(self, zone: Zone) -> None:
        """Ask the hosts nearest to a zone whom else they know in it."""
        self._outstanding += 1
        search = Search(
            self._endpoint,
            self._table,
            zone.low | self._endpoint.runtime.stream("discovery").getrandbits(zone.free_bits),
            DETOUR_WIDTH,
            partial(self._on_detour_entry, zone),
            lambda _: self._on_ended(),
            self._query.query_id,
        )
        self._query.when_done(lambda _: search.stop())
        search.start(zone.witness)

    def _on_detour_entry(self, zone: Zone, entry: Route) -> bool:
        if (self._table.key_of(entry) ^ zone.low) >> zone.free_bits:
            return contact_of(entry)[ID] != self._endpoint.me[ID] or entry == zone.witness
        lead = self._frontier.add(entry)
        if lead.state is State.NEW:
            self._review(lead.zone)
        return False

    def _on_ended(self) -> None:
        self._outstanding -= 1
        self._advance()

    def _advance(self) -> None:
        queue, limited = self._queue, self._query.limit is not None
        while queue and not self._query.done and self._has_room(queue[0][-1].promise):
            lead = heappop(queue)[-1]
            if lead.zone is None or lead.state is not State.QUEUED:
                continue
            if lead.zone.has(State.ASKED) and not (limited and lead.promise != NO):
                lead.state = State.NEW  # it is queued again when its zone changes
                continue
            lead.state = State.ASKED
            self._in_flight[lead.promise] += 1
            self._outstanding += 1
            ask = replace(self._ask, free_bits=lead.zone.free_bits)
            self._endpoint.request(contact_of(lead.entry), ask, _Visit(self, lead))
        if not self._outstanding and not self._query.done:
            self._end()

    def _end(self) -> None:
        shaky = self._shaky_answers > max(1, SHAKY_SHARE * self._answers)
        if shaky and self._fall_back:
            self._fall_back()
        else:
            self._query.conclude(all(zone.is_empty for zone in self._frontier.zones.values()))

    def _has_room(self, promise: int) -> bool:
        in_flight, limit = self._in_flight, self._query.limit
        if limit is None:
            return in_flight.total() < IN_FLIGHT_MAX
        # Each miss widens the search, so that a rare match still takes few round trips.
        spare = self._misses // 4
        likelier = any(in_flight[grade] for grade in in_flight if grade > promise)
        found = len(self._query.hosts)
        wanted = 0 if likelier else 1 if promise == NO else min(limit - found, FIRST_WAVE + found)
        return in_flight.total() < min(wanted + spare, IN_FLIGHT_MAX)


class _Visit(Caller):
    __slots__ = ("_lead", "_walk")

    def __init__(self, walk: Walk, lead: Lead) -> None:
        self._walk = walk
        self._lead = lead

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if isinstance(reply, Answer):
            self._walk.on_answer(self._lead, reply)
        else:
            self._walk.on_silence(self._lead)

    def on_slow(self, peer: Contact) -> None:
        self._walk.on_slow(self._lead)

    def on_timeout(self, peer: Contact) -> None:
        self._walk.on_silence(self._lead)
