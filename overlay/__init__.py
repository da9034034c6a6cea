"""Overlay: an agent that lets a fleet find, measure and configure itself with no server.

A node is a set of synchronous state machines with no I/O of their own. `overlay.host` runs one on a
real machine, and `emulator` runs thousands. docs/design/architecture.md shows the layers.
This module imports nothing, so that commands start quickly.
"""

__version__ = "0.1.0"


def is_compiled() -> bool:
    """Whether the hot modules were compiled when this copy was installed."""
    from importlib.machinery import ExtensionFileLoader
    from importlib.util import find_spec

    spec = find_spec("overlay.core.runtime")
    return spec is not None and isinstance(spec.loader, ExtensionFileLoader)
