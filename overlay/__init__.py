"""Overlay: an agent that lets a fleet find, measure and configure itself with no server.

A node is a set of synchronous state machines with no I/O of their own. `overlay.host` runs one on a
real machine, and `emulator` runs thousands. docs/design/architecture.md shows the layers.
This module imports nothing, so that commands start quickly.
"""

__version__ = "0.1.0"
