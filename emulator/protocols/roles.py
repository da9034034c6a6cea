"""What a service subclasses to stand in for a part of Overlay, so that a run measures it instead.

A role is only the emulator's way in. Overlay's own services, if they run, never call a stand-in.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from overlay.core.contact import Contact
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation


class Found(NamedTuple):
    owner: Contact
    """The node that is responsible for the target, and has answered."""
    hops: int
    """The nodes on the path that succeeded, the owner included and the origin not."""


class Role:
    def contacts(self) -> Iterable[Contact]:
        """The peers that it knows, for an observer that looks inside."""
        return ()


class Router(Role, ABC):
    """Measured by the `lookup` event."""

    @staticmethod
    @abstractmethod
    def distance(node_id: int, target: int) -> int:
        """Of the live nodes, the one for which this is least is responsible for the target."""

    @abstractmethod
    def lookup(self, target: int) -> Operation[Found]: ...


class Store(Role, ABC):
    """Measured by the `put` and `get` events."""

    @abstractmethod
    def put(self, key: str, value: bytes) -> Operation[None]: ...

    @abstractmethod
    def get(self, key: str) -> Operation[bytes | None]: ...


class Detector(Role, ABC):
    """Measured by the figures under `membership`."""

    @property
    @abstractmethod
    def on_failed(self) -> Listeners[[Contact]]:
        """Call these whenever this node comes to list a peer as failed."""


class Census(Role, ABC):
    """Measured by `tree.count_error`, and by the healing of each fault."""

    @abstractmethod
    def fleet_size(self) -> int | None:
        """How many hosts this node takes to be alive, itself included."""
