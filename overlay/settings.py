"""The protocol settings: the `[overlay]` table of a scenario, and of a real node's file."""

from pathlib import Path
from typing import Any

from msgspec import Struct, field

from overlay.dht.settings import DhtSettings
from overlay.discovery.settings import DiscoverySettings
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


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    tree: TreeSettings = TreeSettings()
    dht: DhtSettings = DhtSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    policy: PolicySettings = PolicySettings()

    share: tuple[str, ...] | None = None
    """This host's own: the attributes that it gives out, beside its name. By default, all."""

    roster: bool = True
    """Whether the fleet remembers its missing hosts."""

    services: dict[str, Plugin] = {}
    """The user's own, by name. Whatever runs the node imports them."""
