"""One emulated host, and the truth about it. Only its fleet changes that, alike on every rank."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from emulator.engine.events import Machine
from emulator.hosts.deployment import Terms
from emulator.hosts.disk import Disk
from emulator.protocols.builtin import Builtin
from emulator.protocols.roles import Role
from overlay.core.attributes import Attributes, Value
from overlay.node import Node, Service


class Host:
    """A machine, its disk and its attributes, which outlast the nodes that it runs."""

    __slots__ = (
        "attributes",
        "boots",
        "builtin",
        "closed_ports",
        "degraded",
        "disk",
        "machine",
        "missed_changes",
        "name",
        "node",
        "services",
        "shared",
        "terms",
        "up_since",
    )

    node: Node
    """The latest boot. A host that has never started has none, nor has one that is not `here`.

    Unless the host is `builtin`, it is only a `BareNode`.
    """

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
        self.builtin = True
        self.services: Mapping[str, Service] = {}
        """The user's, that its latest boot runs."""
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

    def player(self, role: type[Role]) -> Any:
        """The class that plays a role here, or None. Every rank knows it."""
        if name := self._stand_in(role):
            return _class_of(self.services[name])
        return Builtin if self.builtin else None

    def playing(self, role: type[Role]) -> Any:
        """The instance of that class, where the host runs."""
        if name := self._stand_in(role):
            return self.node.services[name]
        return Builtin(self.node) if self.builtin and Builtin.plays(self.node, role) else None

    def _stand_in(self, role: type[Role]) -> str | None:
        """Of several, the last."""
        for name in reversed(list(self.services)):
            kind = _class_of(self.services[name])
            if isinstance(kind, type) and issubclass(kind, role):
                return name
        return None

    def __repr__(self) -> str:
        return f"<Host {self.name}>"


def _class_of(service: Service) -> object:
    return service.func if isinstance(service, partial) else service
