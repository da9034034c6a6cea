"""What every table of a scenario shares: its base class, its limits and its kinds of number."""

from typing import Annotated

from msgspec import Meta, Struct

from overlay.core.runtime import SECOND
from overlay.files.tomltext import BadKey

NODES_MAX = 1_000_000
DURATION_MAX = 366 * 86400 * SECOND
EVENTS_MAX = 10_000
ACTIONS_MAX = 10_000_000  # of one event, over all its repeats

Share = Annotated[float, Meta(ge=0, le=1)]
Speed = Annotated[float, Meta(ge=1e-6, le=1e6)]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def require_one_of(self, *keys: str) -> None:
        given = [key for key in keys if getattr(self, key) is not None]
        if not given:
            raise ValueError(f"add one of these keys: {', '.join(keys)}")
        if len(given) > 1:
            raise BadKey(given[1], f"cannot be combined with {given[0]}; keep one of them")
