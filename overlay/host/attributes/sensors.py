"""What a host can tell about itself. A fact that the system does not give is left out.

A changing value moves only when it strays a whole step from the one last given, so noise, even
around a rounding boundary, causes no reports.
"""

import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NoReturn

import psutil
import trio

from overlay.core.attributes import Value
from overlay.core.runtime import SECOND

GIBIBYTE = 1 << 30
DISK = "/"
STEPS: dict[str, float] = {"load1": 0.1, "cpu_pct": 2, "memory_free_gib": 0.1, "disk_free_gib": 0.1}


class Sensors:
    def __init__(self) -> None:
        self._values = _fixed_facts()
        self._busy_s = self._total_s = 0.0

    def read(self) -> dict[str, Value]:
        """`cpu_pct` is the mean since the last reading, or at first since the host booted."""
        for name, value in self._measure().items():
            self._values[name] = settle(self._values.get(name), value, STEPS[name])
        return dict(self._values)

    async def run(self, period: int, publish: Callable[[Mapping[str, Value]], object]) -> NoReturn:
        while True:
            await trio.sleep(period / SECOND)
            with suppress(OSError):  # out of file descriptors, say: the last reading stands
                publish(self.read())

    def _measure(self) -> dict[str, float]:
        measures = {
            "load1": psutil.getloadavg()[0],
            "memory_free_gib": psutil.virtual_memory().available / GIBIBYTE,
            "disk_free_gib": psutil.disk_usage(DISK).free / GIBIBYTE,
        }
        # psutil.cpu_percent keeps one baseline a thread, which nodes in one process would share.
        times = psutil.cpu_times()._asdict()
        total_s = sum(times.values()) - times.get("guest", 0) - times.get("guest_nice", 0)
        busy_s = total_s - times["idle"] - times.get("iowait", 0)
        if total_s > self._total_s:
            share = (busy_s - self._busy_s) / (total_s - self._total_s)
            measures["cpu_pct"] = 100 * min(max(share, 0), 1)
        self._busy_s, self._total_s = busy_s, total_s
        return measures


def settle(given: Value | None, measured: float, step: float) -> Value:
    """The value to give out: the last one, unless the measure is a step or more away."""
    if isinstance(given, int | float) and abs(measured - given) < step:
        return given
    return round(measured) if step >= 1 else round(measured, 1)


def _fixed_facts() -> dict[str, Value]:
    frequency = psutil.cpu_freq()
    links = psutil.net_if_stats().values()
    facts: dict[str, Value | None] = {
        "cores": psutil.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / GIBIBYTE, 1),
        "disk_gib": round(psutil.disk_usage(DISK).total / GIBIBYTE, 1),
        "arch": platform.machine(),
        "os": platform.system().lower(),
        "clock_mhz": round(frequency.max or frequency.current) if frequency else None,
        "net_gbps": max((link.speed for link in links if link.isup), default=0) / 1000,
    }
    return {name: value for name, value in facts.items() if value}
