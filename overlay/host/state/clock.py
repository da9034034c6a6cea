"""The clock that stored lifetimes are measured on. It runs on while the node is down.

While the kernel stays up it follows the uptime, which nobody can step. Only across a reboot does
it consult the wall clock, and then it never goes backwards.
"""

import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from overlay.host.network.pump import clock

_KERNEL_BOOT = Path("/proc/sys/kernel/random/boot_id")


class HostTime(NamedTuple):
    wall_us: int
    uptime_us: int
    kernel_boot: str
    """Changes at each reboot. Empty where the system does not say."""

    def since(self, earlier: "HostTime") -> int:
        if self.kernel_boot and self.kernel_boot == earlier.kernel_boot:
            return max(self.uptime_us - earlier.uptime_us, 0)
        return max(self.wall_us - earlier.wall_us, 0)


def host_time() -> HostTime:
    return HostTime(time.time_ns() // 1000, clock(), _kernel_boot())


@cache
def _kernel_boot() -> str:
    return _KERNEL_BOOT.read_text().strip() if _KERNEL_BOOT.exists() else ""
