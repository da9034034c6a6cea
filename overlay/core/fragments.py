"""Carries frames that are larger than a datagram.

The sender sends every piece and keeps them for a while. The receiver asks again for those that
are missing. Each side holds a bounded number of bytes, and drops its oldest transfer for a new one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from cachetools import FIFOCache

from overlay.core.bounded import remember
from overlay.core.contact import BOOT, Contact
from overlay.core.messages import FRAGMENT_BYTES, RESEND_MAX, Fragment, Resend
from overlay.core.round_trips import RoundTrips
from overlay.core.runtime import SECOND, Runtime
from overlay.core.wire import Malformed, Message

MESSAGE_BYTES_MAX = 256 * 1024
HELD_FRAGMENTS_MAX = 16 * 1024
KEPT_FOR = 5 * SECOND
RESENDS_MAX = 5
FINISHED_MAX = 256

Transfer = tuple[bytes, int]
"""A boot, and its number for the transfer."""


@dataclass(slots=True)
class _Pieces:
    total: int
    by_index: dict[int, Fragment] = field(default_factory=dict)
    timely: bool = True
    """None has had to be asked for again."""


def _transfers_in_progress() -> FIFOCache[Transfer, _Pieces]:
    return FIFOCache(HELD_FRAGMENTS_MAX, lambda pieces: pieces.total)


class Fragments:
    def __init__(
        self,
        runtime: Runtime,
        round_trips: RoundTrips,
        send: Callable[[Contact, Message], None],
        deliver: Callable[[bytes, bool], None],
    ) -> None:
        self._runtime = runtime
        self._round_trips = round_trips
        self._send = send
        self._deliver = deliver
        self._transfers = 0
        self._outgoing = _transfers_in_progress()
        self._incoming = _transfers_in_progress()
        self._finished: dict[Transfer, None] = {}
        """The latest ones. A late copy of a piece must not fetch the whole frame once more."""

    def split(self, receiver: Contact, frame: bytes, piece_bytes: int = FRAGMENT_BYTES) -> None:
        piece_bytes = min(piece_bytes, FRAGMENT_BYTES)
        starts = range(0, len(frame), piece_bytes)
        if len(frame) > MESSAGE_BYTES_MAX + FRAGMENT_BYTES:  # from a service, maybe a user's own
            raise ValueError(f"a message may have {MESSAGE_BYTES_MAX:,} bytes; send it in parts")
        self._transfers += 1
        pieces = _Pieces(len(starts))
        for index, start in enumerate(starts):
            data = frame[start : start + piece_bytes]
            piece = Fragment(self._transfers, index, pieces.total, data)
            pieces.by_index[index] = piece
            self._send(receiver, piece)
        transfer = (receiver[BOOT], self._transfers)
        self._outgoing[transfer] = pieces
        forget = partial(self._outgoing.pop, transfer, None)
        self._runtime.call_at(self._runtime.now + KEPT_FOR, forget)

    def on_resend(self, sender: Contact, resend: Resend) -> None:
        if pieces := self._outgoing.get((sender[BOOT], resend.transfer)):
            for index in sorted(pieces.by_index.keys() & resend.indices):
                self._send(sender, pieces.by_index[index])

    def on_fragment(self, sender: Contact, piece: Fragment) -> None:
        if piece.index >= piece.total:
            raise Malformed("a fragment lies past the end of its message")
        transfer = (sender[BOOT], piece.transfer)
        if transfer in self._finished:
            return
        pieces = self._incoming.get(transfer)
        if pieces is None:
            self._incoming[transfer] = pieces = _Pieces(piece.total)
            self._chase_later(sender, transfer, RESENDS_MAX)
        elif piece.total != pieces.total:
            raise Malformed("fragments disagree about their number")
        pieces.by_index[piece.index] = piece
        if len(pieces.by_index) == pieces.total:
            del self._incoming[transfer]
            remember(self._finished, transfer, None, FINISHED_MAX)
            frame = b"".join(pieces.by_index[index].data for index in range(pieces.total))
            self._deliver(frame, pieces.timely)

    def _chase_later(self, sender: Contact, transfer: Transfer, resends: int) -> None:
        when = self._runtime.now + self._round_trips.timeout(sender)
        self._runtime.call_at(when, partial(self._chase, sender, transfer, resends))

    def _chase(self, sender: Contact, transfer: Transfer, resends: int) -> None:
        pieces = self._incoming.get(transfer)
        if pieces is None or not resends:
            self._incoming.pop(transfer, None)
            return
        _, number = transfer
        pieces.timely = False
        missing = [index for index in range(pieces.total) if index not in pieces.by_index]
        for start in range(0, len(missing), RESEND_MAX):
            self._send(sender, Resend(number, missing[start : start + RESEND_MAX]))
        self._chase_later(sender, transfer, resends - 1)
