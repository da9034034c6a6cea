"""The `routing` table of the settings. Every host of a fleet should use the same values."""

from typing import Annotated

from msgspec import Meta, Struct

from overlay.core.round_trips import PATIENCE, SLACK
from overlay.core.runtime import MILLISECOND, SECOND, Duration
from overlay.files.tomltext import BadKey
from overlay.membership.table import BUCKET_SIZE

_RANGES = {
    "gossip": (SECOND, 600 * SECOND, "1s to 10m"),
    "slack": (10 * MILLISECOND, 2 * SECOND, "10ms to 2s"),
    "patience": (500 * MILLISECOND, 10 * SECOND, "500ms to 10s"),
}


class RoutingSettings(Struct, frozen=True, forbid_unknown_fields=True):
    bucket_size: Annotated[int, Meta(ge=1, le=64)] = BUCKET_SIZE
    """Contacts in each bucket beyond the neighbourhood: Kademlia's k."""

    gossip: Duration = Duration(8 * SECOND)
    """The time between steps of the table's upkeep, while nothing hastens it."""

    slack: Duration = Duration(SLACK)
    """The least by which a reply may exceed its usual round trip before we ask again."""

    patience: Duration = Duration(PATIENCE)
    """The shortest silence after which a peer is declared failed."""

    def __post_init__(self) -> None:
        for key, (least, most, in_words) in _RANGES.items():
            if not least <= getattr(self, key) <= most:
                raise BadKey(key, f"must be from {in_words}")
