"""The tables of a node's settings that name programs, beside `[policy.commands]`."""

from typing import get_args

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.runtime import SECOND, Duration
from overlay.core.wording import quote, suggest
from overlay.events.event import Event, Kind
from overlay.expr import parse
from overlay.files.tomltext import BadKey
from overlay.host.policy.settings import CommandSettings, check_program

HANDLERS_MAX = 64
FIELDS = ("kind", "host", "witness", "name", "payload")


class CheckSettings(CommandSettings, frozen=True):
    """Whoever may register a service on this host may have it run."""

    timeout: Duration = Duration(3 * SECOND)


class HandlerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    run: tuple[str, ...]
    kinds: tuple[Kind, ...] = get_args(Kind)
    where: str = "true"
    """An expression over the event's fields."""
    timeout: Duration = Duration(30 * SECOND)

    def __post_init__(self) -> None:
        check_program(self.run, self.timeout)
        try:
            names = parse(self.where).names
        except InputError as error:
            raise BadKey("where", str(error)) from None
        for name in names:
            if name not in FIELDS:
                raise BadKey("where", f"an event has no {quote(name)}; {suggest(name, FIELDS)}")

    def wants(self, event: Event) -> bool:
        fields = {name: value for name in FIELDS if (value := getattr(event, name)) is not None}
        return event.kind in self.kinds and parse(self.where).matches(fields)
