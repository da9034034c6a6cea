"""What repeated listings of a fleet show: its hosts, when each was up, and what changed."""

import math
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from overlay.client import Client
from overlay.core.attributes import Value
from overlay.core.errors import InputError, OverlayError

VALUES_MAX = 4_000_000
"""Hosts times samples, so that a metric's file stays within what a scenario can read."""
FAILURES_MAX = 3
"""Listings in a row, after which the node counts as lost."""
SENSED = ("cpu_pct", "load1", "memory_free_gib", "disk_free_gib")
"""Attributes that are recorded as time series, even if they did not change."""
_SECRET = re.compile(r"passw|passphrase|secret|token|credential|(^|[^a-z]|api|access|private)key$")

Numbers = dict[int, float | None]
"""The values that an attribute took, by the sample in which each was first seen."""


class History:
    def __init__(self) -> None:
        self.times_s: list[float] = []
        self.hosts: dict[str, dict[str, Value]] = {}
        """With each attribute as first seen."""
        self.sessions: dict[str, list[tuple[float, float | None]]] = {}
        self.withheld: set[str] = set()
        self.incomplete = 0
        self.notes: list[str] = []
        self._numbers: dict[str, dict[str, Numbers]] = {}
        self._texts: set[str] = set()

    @property
    def up(self) -> list[str]:
        return [name for name, sessions in self.sessions.items() if sessions[-1][1] is None]

    @property
    def metrics(self) -> list[str]:
        return [
            attribute
            for attribute, by_host in self._numbers.items()
            if attribute not in self._texts
            and (attribute in SENSED or any(len(each) > 1 for each in by_host.values()))
        ]

    def series(self, attribute: str, host: str) -> list[float | None]:
        """A value a sample. While a host is not seen, its last value stands."""
        changes = self._numbers[attribute].get(host, {})
        value = next(iter(changes.values()), None)
        return [value := changes.get(sample, value) for sample in range(len(self.times_s))]

    def add(self, time_s: float, listing: Mapping[str, Any]) -> None:
        """Only a complete listing proves that a host is down."""
        seen = {host["name"]: host["attributes"] for host in listing["hosts"]}
        up = set(self.up)
        for name, attributes in seen.items():
            if name not in up:
                # Until a listing has been complete, a host that is new may have been overlooked.
                overlooked = self.incomplete == len(self.times_s)
                self.sessions.setdefault(name, []).append((0 if overlooked else time_s, None))
            self._note(name, attributes)
        for name in up.difference(seen) if listing["complete"] else ():
            self.sessions[name][-1] = self.sessions[name][-1][0], time_s
        self.incomplete += not listing["complete"]
        self.times_s.append(time_s)

    def _note(self, host: str, attributes: Mapping[str, Value | None]) -> None:
        first = self.hosts.setdefault(host, {})
        for attribute, value in attributes.items():
            if _SECRET.search(attribute):
                self.withheld.add(attribute)
            elif value is not None and attribute != "name":
                first.setdefault(attribute, value)
        for attribute in first:
            value = attributes.get(attribute)
            if isinstance(value, str):
                self._texts.add(attribute)
                continue
            changes = self._numbers.setdefault(attribute, {}).setdefault(host, {})
            if not changes or next(reversed(changes.values())) != value:
                changes[len(self.times_s)] = value


def watch(
    client: Client,
    history: History,
    length_s: float,
    period_s: float,
    progress: Callable[[float], object],
) -> None:
    """List the fleet now and after each period. A slow listing skips the turns that it misses."""
    history.add(0, client.call("GET", "hosts"))
    if len(history.hosts) * length_s / period_s > VALUES_MAX:
        least_s = math.ceil(len(history.hosts) * length_s / VALUES_MAX)
        raise InputError(f"--every: too often for a fleet this large; give {least_s}s or more")
    began, failures = time.monotonic(), 0
    try:
        while (elapsed_s := time.monotonic() - began) < length_s:
            progress(elapsed_s / length_s)
            time.sleep(min(period_s - elapsed_s % period_s, length_s - elapsed_s))
            time_s = max(time.monotonic() - began, history.times_s[-1] + 0.001)
            try:
                history.add(round(time_s, 3), client.call("GET", "hosts"))
                failures = 0
            except OverlayError as error:
                if (failures := failures + 1) == FAILURES_MAX:
                    history.notes.append(f"The node was lost after {history.times_s[-1]:g} s.")
                    history.notes.append(f"Its last error: {error}")
                    return
    except KeyboardInterrupt:
        history.notes.append(f"Watching was interrupted after {history.times_s[-1]:g} s.")
