"""A service, as its host offers it and as others find it."""

from typing import Literal

from msgspec import Struct

from overlay.core.attributes import Value

BUILT_IN = ("service", "host", "address", "port")


class Check(Struct, frozen=True):
    kind: Literal["tcp", "http", "command"]
    words: tuple[str, ...] = ()
    """For HTTP, a path. For a command, its name in the host's settings, and its arguments."""


class Offer(Struct, frozen=True):
    """Stored by its fields' names, so add fields with defaults. Unknown ones are ignored."""

    name: str
    address: str | None
    """None follows the host's own."""
    port: int
    attributes: dict[str, Value]
    check: Check | None = None


class Service(Struct, frozen=True):
    name: str
    host: str
    address: str
    port: int
    attributes: dict[str, Value]

    def facts(self) -> dict[str, Value]:
        """What an expression sees, over the attributes of the host."""
        built_in: tuple[Value, ...] = self.name, self.host, self.address, self.port
        return self.attributes | dict(zip(BUILT_IN, built_in, strict=True))
