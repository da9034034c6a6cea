"""Discovery as the node sees it: starts this host's queries, and answers those of others."""

from collections.abc import Callable
from functools import partial

from overlay.core.attributes import Attributes
from overlay.core.contact import ID_BITS, ID_BYTES, Contact, id_of
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.core.wire import Message
from overlay.discovery.messages import (
    Answer,
    Ask,
    Copy,
    Entries,
    Find,
    Introduce,
    Meet,
    Refusal,
)
from overlay.discovery.placement import Placement
from overlay.discovery.query import Found, Host, Query, check_limit
from overlay.discovery.settings import DiscoverySettings
from overlay.discovery.space import Region, Strangers, id_region, space_of
from overlay.discovery.walk import Walk
from overlay.discovery.witness import Witness
from overlay.expr import EVERY_HOST, Expression, parse
from overlay.membership.messages import Suspect
from overlay.membership.service import Membership

__all__ = ["Discovery", "Found", "Host", "Query"]

QUERY_TIMEOUT = 30 * SECOND


class Discovery:
    def __init__(
        self, membership: Membership, attributes: Attributes, settings: DiscoverySettings
    ) -> None:
        self.on_visit: Listeners[[int]] = Listeners()
        """Told the query's id whenever a query causes a request to this host."""
        self.leaving = False
        """A host that is leaving still guides queries, but matches none."""
        self.method: Callable[[Query, Expression], None] = self.walk
        """Answers this host's queries. A higher layer may put another in the walk's stead."""
        self._membership = membership
        self._endpoint = endpoint = membership.endpoint
        self._attributes = attributes
        self._space = space_of(settings)
        self._waiting: dict[Query, Expression] = {}
        self._ids = Witness(endpoint, membership.table)
        self.placement = Placement(membership, attributes, self._space)
        membership.on_joined.append(self._on_joined)
        membership.on_removed.append(self._ids.on_removed)
        membership.on_advice.append(self._on_advice)
        endpoint.serve(Ask, self._on_ask, Answer, Refusal)
        endpoint.serve(Find, self._on_find, Entries)
        endpoint.serve(Meet, self._on_upkeep)
        endpoint.serve(Copy, self._on_upkeep)
        endpoint.serve(Introduce, self._on_upkeep)

    def find(
        self,
        expression: Expression = EVERY_HOST,
        limit: int | None = None,
        timeout: int = QUERY_TIMEOUT,
    ) -> Query:
        """Find the hosts that match, or any `limit` of them. A joining node first joins."""
        self._membership.require_routing("listing hosts")
        check_limit(limit)
        query = Query(self._membership, limit, timeout)
        if self._membership.joined:
            self.method(query, expression)
        else:
            self._waiting[query] = expression
            query.when_done(self._waiting.pop)
        return query

    def part_of(self, query: Query, limit: int | None) -> Query:
        """A step of another method's query, under its id. It leaves time for the steps after it."""
        part = Query(self._membership, limit, query.timeout // 2)
        part.query_id = query.query_id
        query.started = True
        query.when_done(lambda _: part.cancel())
        return part

    def walk(self, query: Query, expression: Expression) -> None:
        """Walk the attribute space, or else the id space, which holds every host."""
        ids = self._membership.table
        if len(ids) >= ids.neighbours and self.can_narrow(expression):
            self._walk_index(query, expression, self._space.region(expression))
        else:
            self._walk_ids(query, expression)

    def walk_strangers(self, query: Query, expression: Expression) -> None:
        """Visit only the hosts whose settings differ from ours. Needs `can_narrow`."""
        self._walk_index(query, expression, Strangers(self._space.fingerprint))

    def can_narrow(self, expression: Expression) -> bool:
        """Whether the attribute space holds every match, and we are sure of our point in it."""
        return self.placement.settled and self._space.narrows(expression)

    def _walk_index(self, query: Query, expression: Expression, region: Region) -> None:
        table = self.placement.table
        assert table
        by_id = partial(self._walk_ids, query, expression)
        self._walk(query, expression, region, table.witness, self._space.fingerprint, by_id)

    def _walk_ids(self, query: Query, expression: Expression) -> None:
        self._walk(query, expression, id_region(expression), self._ids, None)

    def _walk(
        self,
        query: Query,
        expression: Expression,
        region: Region,
        witness: Witness,
        fingerprint: int | None,
        fall_back: Callable[[], object] | None = None,
    ) -> None:
        if query.done:
            return
        table, limited = witness.table, query.limit is not None
        ask = Ask(query.query_id, expression.text, fingerprint, 8 * table.key_bytes, limited)
        walk = Walk(self._endpoint, table, region, query, ask, fall_back)
        walk.start(self._answer(ask, expression))

    def _region(self, ask: Ask, expression: Expression) -> Region:
        if ask.fingerprint is None:
            return id_region(expression)
        if ask.fingerprint == self._space.fingerprint:
            return self._space.region(expression)
        return Region()

    def _answer(self, ask: Ask, expression: Expression) -> Answer:
        values = self._attributes.values
        match = values if not self.leaving and expression.matches(values) else None
        table = self.placement.table
        if ask.fingerprint is None and self._membership.joined:
            witness, point = self._ids, b""
        elif ask.fingerprint is not None and table and table.announced:
            witness, point = table.witness, table.point
        else:
            return Answer(None, match)
        region = self._region(ask, expression)
        return Answer(
            point,
            match,
            entries=b"".join(witness.entries(region, ask.free_bits)),
            leads=b"".join(witness.leads(region)) if ask.wants_leads else b"",
            doubted=witness.doubted(ask.free_bits),
            settled=witness is self._ids or self.placement.settled,
        )

    def _on_ask(self, _: Contact, ask: Ask) -> Message:
        self.on_visit(ask.query_id)
        try:
            return self._answer(ask, parse(ask.expression))
        except InputError:
            return Refusal()

    def _on_find(self, _: Contact, request: Find) -> Entries:
        if request.query_id is not None:
            self.on_visit(request.query_id)
        page = int.from_bytes(request.target), request.count, request.skip
        if len(request.target) == ID_BYTES:
            return Entries(b"", self._membership.table.page(*page))
        self.placement.wake()
        table = self.placement.table
        return Entries(table.public_point, table.routes.page(*page)) if table else Entries(b"")

    def _on_upkeep(self, sender: Contact, request: Meet | Copy | Introduce) -> Entries:
        table = self.placement.table
        if table is None:
            return Entries(b"")
        if isinstance(request, Meet):
            return table.on_meet(sender, request)
        return table.on_copy() if isinstance(request, Copy) else table.on_introduce(request)

    def _on_advice(self, sender: Contact, suspect: Suspect) -> None:
        if suspect.query_id is not None and sender != self._endpoint.me:
            self.on_visit(suspect.query_id)

    def _on_joined(self) -> None:
        # Ids are uniform, so a bucket beyond many neighbours is unfilled, not empty. Half the
        # neighbourhood is proof enough, as a join may end a few contacts short of the whole.
        ids = self._membership.table
        many = ids.neighbours // 2
        if len(ids) >= many:
            reach = ids.bucket_of(id_of(ids.nearest(ids.own_key, many)[-1]))
            self._ids.doubt(*(i for i in range(reach + 1, ID_BITS + 1) if not ids.sizes[i]))
        for query, expression in list(self._waiting.items()):
            self.method(query, expression)
