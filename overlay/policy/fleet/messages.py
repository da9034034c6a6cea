"""What hosts say to each other about policies."""

from typing import Annotated

from msgspec import Meta

from overlay.core.wire import Message
from overlay.policy.fleet.register import RELEASES_MAX
from overlay.policy.fleet.release import Digest, Piece, Signed
from overlay.replication.anti_entropy import Sync

Releases = Annotated[list[Signed], Meta(max_length=RELEASES_MAX)]


class OfferReleases(Sync, tag=57):
    entries: Releases


class HoldingReleases(Sync, tag=58):
    entries: Releases


class WantPiece(Message, tag=59):
    """The receiver sends the piece at once, or when it gets it."""

    digest: Digest


class HavePiece(Message, tag=60):
    piece: Piece
