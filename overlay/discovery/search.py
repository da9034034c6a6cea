"""Membership's lookup with discovery's own request, which names the table and the query."""

from collections.abc import Callable

from overlay.core.endpoint import Endpoint
from overlay.core.wire import Malformed, Message
from overlay.discovery.messages import Entries, Find
from overlay.discovery.space import POINT_BYTES
from overlay.membership.lookup import Lookup
from overlay.membership.table import Route, RoutingTable


def read_entries(reply: Message) -> Entries:
    if not isinstance(reply, Entries) or len(reply.point) not in (0, POINT_BYTES):
        raise Malformed("expected a point and entries")
    return reply


class Search(Lookup):
    """Shows each entry that it learns of to `follows`, which says whether to ask that host."""

    def __init__(
        self,
        endpoint: Endpoint,
        table: RoutingTable,
        target: int,
        width: int,
        follows: Callable[[Route], bool],
        on_done: Callable[[list[Route]], object] = lambda _: None,
        query_id: int | None = None,
    ) -> None:
        super().__init__(endpoint, table, target, width, on_done, parallelism=2, patient=False)
        self.points: dict[Route, bytes] = {}
        """Where each host that answered says it is."""
        self._follows = follows
        self._query_id = query_id

    def question(self, count: int, skip: int) -> Message:
        return Find(self.target.to_bytes(self.table.key_bytes), count, skip, self._query_id)

    def read(self, entry: Route, reply: Message) -> bytes:
        page = read_entries(reply)
        self.points[entry] = page.point
        return page.entries

    def accepts(self, entry: Route) -> bool:
        return self._follows(entry) and super().accepts(entry)
