"""Live notices: recent events ride in the standing totals, while any node is listening.

The node that recorded an event keeps it in its own sample until the totals have shown it for a
while. So a notice outlasts a repair of the tree, such as the one that the failure itself sets off.
The totals have room for only so many, the oldest first, and the rest wait their turn.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from typing import Annotated

from cachetools import TTLCache
from msgspec import Meta, Struct

from overlay.core import wire
from overlay.core.attributes import Value
from overlay.core.runtime import SECOND, Alarm
from overlay.events.event import Event
from overlay.tree.functions.base import Aggregate, Summary
from overlay.tree.service import Tree

LINGER = 10 * SECOND
WAIT_MAX = 600 * SECOND
ROOM_BYTES = 32 * 1024
SEEN_FOR = 2 * WAIT_MAX
"""Longer than any copy of a notice can wait, so that none is told twice however many there are."""

Listener = Callable[[Event], object]


class Notice(Struct, array_like=True, frozen=True):
    stamp: wire.Natural
    """The fleet's clock when it was recorded."""
    event: Event


class Board(Summary, frozen=True):
    listened: bool
    notices: Annotated[list[Notice], Meta(max_length=ROOM_BYTES)]


@dataclass(slots=True)
class _Posted:
    notice: Notice
    until: int
    lingering: bool = False


class Notices(Aggregate[Board]):
    summary_type = Board

    def __init__(self, tree: Tree) -> None:
        super().__init__(".notices")
        self._tree = tree
        self._runtime = tree.membership.runtime
        self._clock = tree.membership.endpoint.clock
        self._listeners: dict[Listener, int] = {}
        """And when each began."""
        self._seen: TTLCache[str, None] | None = None
        self._posted: dict[str, _Posted] = {}
        self._shown: list[Notice] = []
        self._alarm = Alarm(self._runtime, self._review)
        tree.vertices.keep(self)
        tree.totals.on_newer.append(self._on_totals)

    def listen(self, listener: Listener) -> None:
        """Tell it of each event that is recorded from now on, once."""
        self._listeners[listener] = self._runtime.now
        if len(self._listeners) == 1:
            self._seen = TTLCache(inf, SEEN_FOR, lambda: self._runtime.now)
            self._tree.vertices.resample(urgent=True)

    def stop_listening(self, listener: Listener) -> None:
        del self._listeners[listener]
        if not self._listeners:
            self._seen = None
            self._tree.vertices.resample(urgent=False)

    def post(self, event: Event) -> None:
        notice = Notice(self._clock.tick(), event)
        self._posted.setdefault(event.id, _Posted(notice, self._runtime.now + WAIT_MAX))
        self._alarm.set_by(self._runtime.now)

    def sample(self, attributes: Mapping[str, Value]) -> Board:
        return Board(1, 0, bool(self._listeners), self._shown)

    def merge(self, summaries: Sequence[Board]) -> Board:
        notices = [notice for board in summaries for notice in board.notices]
        hosts = sum([board.covered for board in summaries])
        listened = any(board.listened for board in summaries)
        return Board(hosts, 0, listened, notices and _oldest_that_fit(notices))

    def value(self, summary: Board) -> Board:
        return summary

    def _on_totals(self, _: bool) -> None:
        if self._listeners or self._posted:  # by a timer, as the tree is in the middle of a step
            self._alarm.set_by(self._runtime.now)

    def _review(self) -> None:
        now, board = self._runtime.now, self._tree.totals.summary(self)
        notices = board.notices if isinstance(board, Board) else []
        listened = bool(self._listeners) or (isinstance(board, Board) and board.listened)
        for notice in (*notices, *(each.notice for each in self._posted.values())):
            self._tell(notice)
        on_board = {notice.event.id for notice in notices}
        for id, posted in list(self._posted.items()):
            if not posted.lingering and (id in on_board or (board and not listened)):
                posted.lingering, posted.until = True, now + LINGER
            if posted.until <= now:
                del self._posted[id]
            else:
                self._alarm.set_by(posted.until)
        shown = _oldest_that_fit([each.notice for each in self._posted.values() if listened])
        if shown != self._shown:
            news, self._shown = not {*shown} <= {*self._shown}, shown
            self._tree.vertices.resample(urgent=news)

    def _tell(self, notice: Notice) -> None:
        if self._seen is None or notice.event.id in self._seen:
            return
        self._seen[notice.event.id] = None
        recorded_at = self._runtime.now - (self._clock.now - notice.stamp)
        for listener, since in list(self._listeners.items()):
            if recorded_at >= since:
                listener(notice.event)


def _oldest_that_fit(notices: list[Notice]) -> list[Notice]:
    ordered = sorted(notices, key=lambda each: (each.stamp, each.event.id))
    sizes = accumulate(len(wire.encode(each)) for each in ordered)
    return ordered[: sum(size <= ROOM_BYTES for size in sizes)]
