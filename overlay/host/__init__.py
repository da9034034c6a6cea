"""What touches a real machine: UDP, sealing, disk, sensors and HTTP."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from overlay.host.agent import open_node

__all__ = ["open_node"]


def __getattr__(name: str) -> object:
    """The node is imported on demand, as `policy apply` needs this package and no node."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from overlay.host import agent

    return getattr(agent, name)
