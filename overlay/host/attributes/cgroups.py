"""What a container or a batch job may use of its host, from Linux's control groups, v1 or v2.

A group is bound by its own limits and by those of every group above it, so the tightest counts.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from overlay.host.mounts import PROCESS, read_mounts

_UNIFIED = ""
"""Version 2 names no controller."""


class Cgroups:
    """The limits of a systemd service bound the node, not the host's work, so they are left out."""

    def __init__(self, process: Path = PROCESS) -> None:
        own = dict(_memberships(process))
        self.is_service = any(path.suffix == ".service" for path in own.values())
        self._groups: dict[str, list[Path]] = {}
        """By controller, from the process's own group up to the highest that it can see."""
        for mount in read_mounts(process):
            controllers = {"cgroup": mount.options, "cgroup2": [_UNIFIED]}.get(mount.type, [])
            for controller in own.keys() & controllers:
                with suppress(ValueError):  # the mount shows another part of the hierarchy
                    below = own[controller].relative_to(mount.root)
                    steps = [""] if self.is_service else [below, *below.parents]
                    self._groups[controller] = [Path(mount.point, step) for step in steps]

    def cores(self) -> float:
        """Processors' worth of time, or infinity."""
        quotas = [_quota(group) for group in self._of("cpu")]
        return min([*quotas, *map(_cpuset_size, self._of("cpuset"))], default=math.inf)

    def cpu_used_s(self) -> float:
        """By the group that has the tightest quota. It only rises."""
        level = min(enumerate(self._of("cpu")), key=lambda each: _quota(each[1]))[0]
        accounts = self._of("cpuacct")
        group = accounts[min(level, len(accounts) - 1)]
        if "cpuacct" in self._groups:
            return int(_read(group, "cpuacct.usage")) / 1e9
        return _table(group, "cpu.stat")["usage_usec"] / 1e6

    def memory(self) -> float:
        """In bytes, or infinity."""
        return min(map(_memory_limit, self._of("memory")), default=math.inf)

    def memory_free(self) -> float:
        return min(map(_memory_free, self._of("memory")), default=math.inf)

    def _of(self, controller: str) -> list[Path]:
        return self._groups.get(controller) or self._groups.get(_UNIFIED, [])


def _memberships(process: Path) -> Iterator[tuple[str, PurePosixPath]]:
    for line in filter(None, _read(process, "cgroup").split("\n")):
        _, controllers, path = line.split(":", 2)
        yield from ((controller, PurePosixPath(path)) for controller in controllers.split(","))


def _read(group: Path, *names: str) -> str:
    """The first of these files that exists. A group lacks those of controllers that are off."""
    for name in names:
        with suppress(FileNotFoundError, PermissionError):
            return os.fsdecode((group / name).read_bytes()).strip()
    return ""


def _table(group: Path, name: str) -> dict[str, int]:
    return {key: int(value) for key, value in map(str.split, _read(group, name).splitlines())}


def _limit(text: str) -> float:
    """None is written as `max`, as -1, or as a number beyond any memory."""
    return int(text) if text.isdecimal() and int(text) < 2**62 else math.inf


def _quota(group: Path) -> float:
    quota, _, period = _read(group, "cpu.max", "cpu.cfs_quota_us").partition(" ")
    return _limit(quota) / int(period or _read(group, "cpu.cfs_period_us") or 1)


def _cpuset_size(group: Path) -> float:
    listed = _read(group, "cpuset.cpus.effective", "cpuset.effective_cpus")
    spans = (span.split("-") for span in listed.split(",") if span)
    return sum(int(span[-1]) - int(span[0]) + 1 for span in spans) or math.inf


def _memory_limit(group: Path) -> float:
    return _limit(_read(group, "memory.max", "memory.limit_in_bytes"))


def _memory_free(group: Path) -> float:
    """Cached files that have not been used of late count as free, as they do to `docker stats`."""
    if (limit := _memory_limit(group)) == math.inf:
        return limit
    used = int(_read(group, "memory.current", "memory.usage_in_bytes"))
    stat = _table(group, "memory.stat")
    return max(limit - used + stat.get("total_inactive_file", stat.get("inactive_file", 0)), 0)
