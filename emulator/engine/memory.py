"""Makes a large heap cheap to use. Nothing here changes what a run does.

Each datagram takes the emulator to another node's objects, so a large fleet spends much of its time
waiting for memory.
"""

import ctypes
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

HUGE_FROM_MIB = 64
HUGE_GROWTH = 1.05
_MADV_COLLAPSE = 25


def peak_rss_mib() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20, 1)


class HugePages:
    """Asks Linux to back the heap with huge pages, which spares a walk of the page tables on most
    cache misses. It is only advice: a kernel before 6.1 declines, and the run is a little slower.
    """

    def __init__(self) -> None:
        self._next_at_mib = peak_rss_mib() + HUGE_FROM_MIB

    def keep_up(self) -> None:
        """Call this now and then. It does nothing unless the heap has grown."""
        if sys.platform == "linux" and peak_rss_mib() >= self._next_at_mib:
            madvise = ctypes.CDLL(None).madvise
            for start, end in _heap_regions():
                madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)
            self._next_at_mib = peak_rss_mib() * HUGE_GROWTH


def _heap_regions() -> Iterator[tuple[int, int]]:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _offset, _device, _inode, *name = line.split()
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = span.split(b"-")
            yield int(start, 16), int(end, 16)
