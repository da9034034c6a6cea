"""How long the node's lookups have taken, counted from its start for a later scrape."""

from bisect import bisect_left
from math import inf

from overlay.core.endpoint import Endpoint
from overlay.core.runtime import SECOND

BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, inf)


class LookupTimes:
    def __init__(self, endpoint: Endpoint) -> None:
        self.counts = [0] * len(BOUNDS_S)
        """For each bound, the lookups that took no longer, and longer than the bound before."""
        self.total_s = 0.0
        endpoint.on_lookup.append(self._count)

    def _count(self, took: int) -> None:
        self.counts[bisect_left(BOUNDS_S, took / SECOND)] += 1
        self.total_s += took / SECOND
