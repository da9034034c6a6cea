"""A standing total that tells every node the newest view, and which voters are present.

It changes only when the voters do, so at rest it adds not a byte to the tree's datagrams. Each
voter signs by its own mark, whichever view it holds, so a change of view leaves no gap.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from overlay.consensus.view import VOTERS_MAX, Stamp, View, Voter
from overlay.core import wire
from overlay.core.attributes import Value
from overlay.tree.functions.base import Aggregate, Summary

VIEW_BYTES_MAX = 1024
MARKS_MAX = 4 * VOTERS_MAX


class Attendance(Summary, frozen=True):
    stamp: Stamp | None = None
    view: Annotated[bytes, Meta(max_length=VIEW_BYTES_MAX)] = b""
    """Encoded, so that it is read only when it changes."""
    marks: Annotated[tuple[int, ...], Meta(max_length=MARKS_MAX)] = ()

    def count(self, view: View) -> int:
        return sum(_mark(voter) in self.marks for voter in view.voters)


NOBODY = Attendance(0, 0)


@lru_cache(maxsize=16)
def decode_view(encoded: bytes) -> View:
    """One object for equal views, so that emulated nodes do not each store a copy."""
    return wire.decode(encoded, View)


def attendance_of(voter: Voter, view: View, able: bool) -> Attendance:
    return Attendance(0, 0, view.stamp, wire.encode(view), (_mark(voter),) if able else ())


def _mark(voter: Voter) -> int:
    return voter.disk >> 32


class Census(Aggregate[Attendance]):
    summary_type = Attendance

    def __init__(self, own: Callable[[], Attendance]) -> None:
        super().__init__(".voters")
        self._own = own

    def sample(self, attributes: Mapping[str, Value]) -> Attendance:
        return self._own()

    def merge(self, summaries: Sequence[Attendance]) -> Attendance:
        views = [(each.stamp, each.view) for each in summaries if each.stamp]
        if not views:
            return NOBODY
        marks = sorted({mark for each in summaries for mark in each.marks})
        return Attendance(0, 0, *max(views), tuple(marks[:MARKS_MAX]))

    def value(self, summary: Attendance) -> int:
        return len(summary.marks)
