"""What a host, or the container that the node is in, can tell about itself.

A fact that the system does not give is left out. A changing value moves only when it strays a whole
step from the one last given, so noise, even around a rounding boundary, causes no reports.
"""

import logging
import math
import os
import platform
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

import psutil
import trio

from overlay.core.attributes import Value
from overlay.core.runtime import SECOND
from overlay.host.attributes.cgroups import Cgroups

GIBIBYTE = 1 << 30
DISK = "/"
LINKS = Path("/sys/class/net")
STEPS: dict[str, float] = {"load1": 0.1, "cpu_pct": 2, "memory_free_gib": 0.1, "disk_free_gib": 0.1}

Sensor = Callable[[], Value | None]

log = logging.getLogger(__name__)


class Sensors:
    def __init__(self, cgroups: Cgroups | None = None) -> None:
        self._cgroups = cgroups = cgroups or Cgroups()
        self._values: dict[str, Value] = {}
        self._failing: set[str] = set()
        self._cpu_times = {False: (0.0, 0.0)}
        """The busy and the total seconds at the last reading, by whether they were a quota's."""
        self._changing: dict[str, Sensor] = {
            "cores": lambda: math.ceil(min(len(self._processors()), cgroups.cores())),
            "memory_gib": lambda: _tenths(min(psutil.virtual_memory().total, cgroups.memory())),
            "load1": lambda: psutil.getloadavg()[0],
            "memory_free_gib": self._memory_free_gib,
            "disk_free_gib": lambda: psutil.disk_usage(DISK).free / GIBIBYTE,
            "cpu_pct": self._cpu_pct,
        }
        self._take(_FIXED)

    def read(self) -> dict[str, Value]:
        """`cpu_pct` is the mean since the last reading, or at first since the host booted."""
        self._take(self._changing)
        return dict(self._values)

    async def run(self, period: int, publish: Callable[[Mapping[str, Value]], object]) -> NoReturn:
        while True:
            await trio.sleep(period / SECOND)
            publish(self.read())

    def _take(self, sensors: Mapping[str, Sensor]) -> None:
        """A sensor that fails keeps its last value: the node may be out of descriptors, say."""
        for name, sensor in sensors.items():
            try:
                value = sensor()
            except Exception as error:  # psutil raises all kinds on unusual kernels
                if name not in self._failing:
                    log.warning("cannot sense %s: %r", name, error)
                self._failing.add(name)
                continue
            self._failing.discard(name)
            if name in STEPS and isinstance(value, int | float):
                self._values[name] = settle(self._values.get(name), value, STEPS[name])
            elif value:
                self._values[name] = value

    def _processors(self) -> set[int]:
        """Those that the host's work may run on. A service's own affinity says nothing of that."""
        if sys.platform == "linux" and not self._cgroups.is_service:
            return os.sched_getaffinity(0)
        return set(range(psutil.cpu_count() or 0))

    def _memory_free_gib(self) -> float:
        return min(psutil.virtual_memory().available, self._cgroups.memory_free()) / GIBIBYTE

    def _cpu_pct(self) -> float | None:
        # psutil.cpu_percent keeps one baseline a thread, which nodes in one process would share.
        processors, allowed = self._processors(), self._cgroups.cores()
        if is_limited := allowed < len(processors):
            busy_s, total_s = self._cgroups.cpu_used_s(), allowed * time.monotonic()
        else:
            busy_s, total_s = _cpu_times(processors)
        was_busy_s, was_total_s = self._cpu_times.get(is_limited, (busy_s, total_s))
        self._cpu_times = {is_limited: (busy_s, total_s)}
        if total_s <= was_total_s:
            return None
        return 100 * min(max((busy_s - was_busy_s) / (total_s - was_total_s), 0), 1)


def settle(given: Value | None, measured: float, step: float) -> Value:
    """The value to give out: the last one, unless the measure is a step or more away."""
    if isinstance(given, int | float) and abs(measured - given) < step:
        return given
    return round(measured) if step >= 1 else round(measured, 1)


def _tenths(size_bytes: float) -> float:
    return round(size_bytes / GIBIBYTE, 1)


def _cpu_times(processors: set[int]) -> tuple[float, float]:
    """The busy and the total seconds of these processors."""
    listed = psutil.cpu_times(percpu=True)
    # The list skips processors that are offline, and their numbers may then run past its end.
    if max(processors) < len(listed):
        listed = [listed[number] for number in processors]
    rows = [each._asdict() for each in listed]
    total_s = sum(sum(r.values()) - r.get("guest", 0) - r.get("guest_nice", 0) for r in rows)
    return total_s - sum(row["idle"] + row.get("iowait", 0) for row in rows), total_s


def _clock_mhz() -> int:
    """The greatest, not psutil's mean, in which a processor that is offline counts as zero."""
    return round(max((cpu.max or cpu.current for cpu in psutil.cpu_freq(percpu=True)), default=0))


def _net_gbps() -> float:
    links = psutil.net_if_stats().items()
    return (
        max((link.speed for name, link in links if link.isup and _is_real(name)), default=0) / 1000
    )


def _is_real(link: str) -> bool:
    """Linux makes up a speed for a veth, a tunnel or a bridge. A bond's is that of its members."""
    has = (LINKS / link / entry for entry in ("device", "bonding"))
    return sys.platform != "linux" or any(map(Path.exists, has))


_FIXED: dict[str, Sensor] = {
    "arch": platform.machine,
    "os": lambda: platform.system().lower(),
    "disk_gib": lambda: _tenths(psutil.disk_usage(DISK).total),
    "clock_mhz": _clock_mhz,
    "net_gbps": _net_gbps,
}
