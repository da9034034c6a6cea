"""`--trace`: the decoded messages of chosen hosts and times, as JSON lines.

Tracing changes no run, and gives the same file on any number of processes. It listens at the
engine's machines, and imports the fleet, the scenario and the wire format.
"""

from dataclasses import dataclass
from pathlib import Path

from overlay.expr import Expression


@dataclass(frozen=True)
class Trace:
    """What to write, and where. Times are in microseconds, and the end is left out."""

    file: Path
    hosts: tuple[str, ...] = ()
    where: Expression | None = None
    """Adds the hosts whose attributes match as they boot. With neither, every host is traced."""
    start: int = 0
    end: int | None = None
    kinds: tuple[str, ...] = ()
    """Such as "dht.Write", or "dht" for all of a service's."""
