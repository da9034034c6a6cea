"""A fleet's round trips: each host's are measured to a few landmarks, and the rest estimated.

In a fleet of up to LANDMARKS_MAX, every host is a landmark, so every pair is measured.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from statistics import median

from emulator.recording.history import History
from overlay.client import Client
from overlay.core.errors import OverlayError

LANDMARKS_MAX = 32
"""Also the most sources that a node takes in one request."""
ROWS_MAX = 1000


class Delays:
    def __init__(
        self, hosts: Sequence[str], measured_ms: Mapping[str, Mapping[str, float]]
    ) -> None:
        """`hosts` are the matrix's rows. `measured_ms` goes by source, then target."""
        self.hosts = hosts
        self._trips: dict[str, dict[str, float]] = {host: {} for host in hosts}
        for source, row in measured_ms.items():
            for target, trip in row.items():
                if source != target:
                    self._trips[source][target] = trip
                    self._trips[target].setdefault(source, trip)
        known = [trip for row in self._trips.values() for trip in row.values()]
        self.pairs = len(hosts) * (len(hosts) - 1) // 2
        self.measured_pairs = len(known) // 2
        self.median_ms = median(known) if known else None
        landmarks = {target for row in measured_ms.values() for target in row}
        self._nearest = {
            host: min((each for each in row if each in landmarks), key=row.__getitem__, default="")
            for host, row in self._trips.items()
        }

    def rows(self) -> Iterator[list[float | None]]:
        return ([self._between(one, other) for other in self.hosts] for one in self.hosts)

    def _between(self, one: str, other: str) -> float | None:
        """The measured round trip, or else the longer from either host to the other's nearest
        landmark.
        """
        if one == other:
            return 0
        if other in self._trips[one]:
            return self._trips[one][other]
        ways = (one, other), (other, one)
        trips = (self._trips[source].get(self._nearest[target]) for source, target in ways)
        return max((trip for trip in trips if trip is not None), default=self.median_ms)


def measure_delays(client: Client, history: History, progress: Callable[[float], object]) -> Delays:
    """Among the first ROWS_MAX hosts of `in_row_order`."""
    hosts, up = in_row_order(history)[:ROWS_MAX], set(history.up)
    sources = [host for host in hosts if host in up]
    landmarks = Random(0).sample(sources, min(len(sources), LANDMARKS_MAX))
    measured: dict[str, dict[str, float]] = {}
    try:
        for start in range(0, len(sources), LANDMARKS_MAX):
            progress(start / len(sources))
            batch = sources[start : start + LANDMARKS_MAX]
            answer = client.call("POST", "round-trips", sources=batch, targets=landmarks)
            measured |= answer["round_trips_ms"]
    except (OverlayError, KeyboardInterrupt) as error:
        history.notes.append(f"Measuring delays stopped early: {str(error) or 'interrupted'}.")
    return Delays(hosts, measured)


def in_row_order(history: History) -> list[str]:
    """By name; or shuffled, if only the first have rows, so that those are a fair sample."""
    names = sorted(history.hosts)
    return names if len(names) <= ROWS_MAX else Random(0).sample(names, len(names))
