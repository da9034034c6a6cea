"""An event, as users see it and as it travels."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from overlay.core.attributes import NAME_BYTES_MAX
from overlay.core.errors import InputError
from overlay.core.wording import quote

NAME_CHARACTERS_MAX = 128
PAYLOAD_BYTES_MAX = 1024

Kind = Literal["joined", "left", "failed", "restarted", "user"]
HostName = Annotated[str, Meta(max_length=NAME_BYTES_MAX)]


class Event(Struct, frozen=True):
    time: Annotated[float, Meta(ge=0, lt=1e11)]
    """Seconds since 1970, by the clock of the witness."""
    kind: Kind
    host: HostName
    witness: HostName
    """The host that recorded it."""
    id: Annotated[str, Meta(max_length=16)]
    name: Annotated[str, Meta(max_length=NAME_CHARACTERS_MAX)] | None = None
    payload: Annotated[str, Meta(max_length=PAYLOAD_BYTES_MAX)] | None = None


class Events(Struct, frozen=True):
    events: list[Event]
    """The oldest first."""
    complete: bool


def check_user_event(name: str, payload: str) -> None:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= NAME_CHARACTERS_MAX):
        raise InputError(
            f"{quote(name)} cannot name an event; "
            f"use 1 to {NAME_CHARACTERS_MAX} printable characters"
        )
    try:
        size = len(payload.encode())
    except (AttributeError, UnicodeEncodeError):
        raise InputError("an event's payload must be UTF-8 text") from None
    if size > PAYLOAD_BYTES_MAX:
        raise InputError(
            f"the payload has {size:,} bytes, and the limit is {PAYLOAD_BYTES_MAX:,}; "
            "put the data in a key, and send the key's name"
        )
