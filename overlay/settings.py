"""The protocol settings: the `[overlay]` table of a scenario, and of a real node's file."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.dht.settings import DhtSettings
from overlay.discovery.settings import DiscoverySettings
from overlay.expr import parse
from overlay.files.tomltext import BadKey
from overlay.membership.settings import RoutingSettings
from overlay.policy.fleet.settings import PolicySettings
from overlay.tree.settings import TreeSettings


class Plugin(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Names a class of the user's own, and imports nothing."""

    file: Path | None = None
    module: str | None = None
    class_name: str = field(name="class")
    settings: dict[str, Any] = {}
    """The class's keyword arguments."""

    def __post_init__(self) -> None:
        if (self.file is None) == (self.module is None):
            raise ValueError('give either file = "mine.py", or module = "package.mine"')
        if self.file and (self.file.suffix != ".py" or "." in self.file.stem):
            raise ValueError('the file must be named like "mine.py", with no other dot')

    def __str__(self) -> str:
        return f"{self.file or self.module}:{self.class_name}"


class ServicePlugin(Plugin, frozen=True, kw_only=True):
    """In an emulation, `where` or `fraction` gives it to some hosts only."""

    where: str | None = None
    fraction: Annotated[float, Meta(ge=0, le=1)] | None = None
    replaces: str | None = None
    """The service that those hosts go without."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.where is not None and self.fraction is not None:
            raise BadKey("fraction", "cannot go with where; remove one of them")
        if self.where is not None:
            try:
                parse(self.where)
            except InputError as error:
                raise BadKey("where", str(error)) from None

    @property
    def selective(self) -> bool:
        return (self.where, self.fraction, self.replaces) != (None, None, None)


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    tree: TreeSettings = TreeSettings()
    dht: DhtSettings = DhtSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    policy: PolicySettings = PolicySettings()
    routing: RoutingSettings = RoutingSettings()

    share: tuple[str, ...] | None = None
    """This host's own: the attributes that it gives out, beside its name. By default, all."""

    roster: bool = True
    """Whether the fleet remembers its missing hosts."""

    services: dict[str, ServicePlugin] = {}
    """The user's own, by name. Whatever runs the node imports them."""

    builtin: bool = True
    """In an emulation, false leaves the nodes bare, with only the user's services."""

    def __post_init__(self) -> None:
        for name, service in self.services.items():
            others = [other for other in self.services if other != name]
            if service.replaces is not None and service.replaces not in others:
                cause = f"no other service is called {quote(service.replaces)}"
                raise BadKey(
                    f"services.{name}.replaces", f"{cause}; {suggest(service.replaces, others)}"
                )
