"""The `[overlay.policy]` table. Whom a host trusts is its own affair, and is not set here."""

from msgspec import Struct

from overlay.core.runtime import MILLISECOND, SECOND, Duration

INTERVAL_MIN = 100 * MILLISECOND


class PolicySettings(Struct, frozen=True, forbid_unknown_fields=True):
    interval: Duration = Duration(10 * SECOND)
    """The mean time between passes, which is 1/λ. The times themselves are exponential."""

    def __post_init__(self) -> None:
        if self.interval < INTERVAL_MIN:
            raise ValueError('the interval must be "100ms" or more')
