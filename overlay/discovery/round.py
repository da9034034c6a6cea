"""One attempt to find our neighbours in the attribute space.

It starts from guides in the id space, not from the table itself, so that it also merges tables that
grew apart, as in a partition or when all hosts start at once.
"""

from collections.abc import Callable

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller
from overlay.core.wire import Message
from overlay.discovery.messages import Copy
from overlay.discovery.search import Search, read_entries
from overlay.discovery.table import AttributeTable
from overlay.discovery.witness import contact_of, filled_buckets, point_of
from overlay.membership.table import Route

LOOKUP_WIDTH = 2
CLUES = 4


class Round(Caller):
    """Tells `on_end` whether the lookup ended in a zone that we knew, and no gap is suspected."""

    def __init__(self, table: AttributeTable, on_end: Callable[[bool], object]) -> None:
        self._table = table
        self._on_end = on_end
        routes = table.routes
        self._filled = filled_buckets(routes)
        self._search = Search(
            table.endpoint, routes, routes.own_key, LOOKUP_WIDTH, table.consider, self._on_nearest
        )
        self._guides: list[Contact] = []
        self._clues: list[Route] = []

    def start(self, guides: list[Contact], clues: list[Route]) -> None:
        self._guides, self._clues = guides, clues
        self._ask_next_guide()

    def end(self, confirmed: bool) -> None:
        if not self._table.retired:
            self._on_end(confirmed)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        page = read_entries(reply)
        self._clues += self._table.routes.unpack(page.entries)
        if page.point:
            self._search.start_from([*self._clues, page.point + peer])
        else:
            self._ask_next_guide()

    def on_timeout(self, peer: Contact) -> None:
        self._ask_next_guide()

    def _ask_next_guide(self) -> None:
        if self._guides:
            self._table.endpoint.request(self._guides.pop(), self._search.question(CLUES, 0), self)
        else:
            self._search.start_from(self._clues)

    def _on_nearest(self, answered: list[Route]) -> None:
        routes, points = self._table.routes, self._search.points
        nearest = [entry for entry in answered if points[entry] == point_of(entry)]
        split = routes.bucket_of(routes.key_of(nearest[0])) if nearest else None
        if split in self._filled and not self._table.has_gaps:
            self.end(confirmed=True)
        elif nearest:
            copying = _Copying(self, self._table, nearest[0])
            self._table.endpoint.request(contact_of(nearest[0]), Copy(), copying)
        else:
            self.end(confirmed=False)


class _Copying(Caller):
    def __init__(self, current: Round, table: AttributeTable, neighbour: Route) -> None:
        self._round = current
        self._table = table
        self._neighbour = neighbour

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._table.on_copied(self._neighbour, read_entries(reply))
        self._round.end(confirmed=False)

    def on_timeout(self, peer: Contact) -> None:
        self._round.end(confirmed=False)
