"""One emulated host, and the truth about it. Only its fleet changes that, alike on every rank."""

from collections.abc import Mapping

from emulator.engine.events import Machine
from emulator.hosts.deployment import Terms
from emulator.hosts.disk import Disk
from overlay.core.attributes import Attributes, Value
from overlay.node import Node


class Host:
    """A machine, its disk and its attributes, which outlast the nodes that it runs."""

    __slots__ = (
        "attributes",
        "boots",
        "closed_ports",
        "degraded",
        "disk",
        "machine",
        "missed_changes",
        "name",
        "node",
        "shared",
        "terms",
        "up_since",
    )

    node: Node
    """The latest boot. A host that has never started has none, nor has one that is not `here`."""

    def __init__(
        self, name: str, machine: Machine, disk: Disk, attributes: Mapping[str, Value]
    ) -> None:
        self.name = name
        self.machine = machine
        self.disk = disk
        self.attributes = Attributes(name, attributes).values
        self.shared = self.attributes
        """Those of them that its node gives out."""
        self.boots = 0
        self.closed_ports: frozenset[int] | set[int] = frozenset()
        """Its services on these fail their checks, of whatever kind."""
        self.degraded = False
        self.missed_changes: dict[str, Value | None] = {}
        self.up_since: int | None = None
        self.terms = Terms()
        """Set these before it starts."""

    @property
    def here(self) -> bool:
        """Whether its nodes run in this process."""
        return self.machine.here

    @property
    def dialable(self) -> bool:
        """Whether others can open a conversation with it, which NAT prevents."""
        return self.machine.gateway is None

    @property
    def up(self) -> bool:
        return self.up_since is not None

    @property
    def dead(self) -> bool:
        """Whether it has run, and has since been killed or has left."""
        return self.boots > 0 and not self.up and not self.machine.paused

    def __repr__(self) -> str:
        return f"<Host {self.name}>"
