"""The queues before a host's uplink, downlink and processor, and the `queues` figures.

A queue serves first come, first served, and drops what arrives while it is full. So a job's end is
known as it arrives, and depends on nothing but that host's own history.
"""

from collections import Counter, deque
from collections.abc import Iterable
from math import ceil

from emulator.observers.distribution import Distribution
from overlay.core.runtime import SECOND

DELAY_BITS = 11
"""Delays are counted by their leading bits, which bounds the tally and errs by under 0.1%."""


class Tally:
    """What one kind of queue did to datagrams within the measured window, on many hosts."""

    def __init__(self, window: range) -> None:
        self._window = window
        self._delays: Counter[int] = Counter()
        self._delay_by_host: Counter[str] = Counter()
        self._drops_by_host: Counter[str] = Counter()

    def note_delay(self, now: int, host: str, delay: int) -> None:
        if now in self._window:
            spare_bits = max(delay.bit_length() - DELAY_BITS, 0)
            self._delays[delay >> spare_bits << spare_bits] += 1
            if delay:
                self._delay_by_host[host] += delay

    def note_drop(self, now: int, host: str) -> None:
        if now in self._window:
            self._drops_by_host[host] += 1

    @staticmethod
    def figures(parts: Iterable["Tally"]) -> dict[str, object]:
        """Of the whole fleet, from the tallies of the processes that run it."""
        whole = Tally(range(0))
        for part in parts:
            whole._delays.update(part._delays)
            whole._delay_by_host.update(part._delay_by_host)
            whole._drops_by_host.update(part._drops_by_host)
        delays = Distribution()
        for delay, count in sorted(whole._delays.items()):
            delays.add(delay / SECOND, count)
        harm = whole._drops_by_host or whole._delay_by_host
        return {
            "served": whole._delays.total(),
            "dropped": whole._drops_by_host.total(),
            "delay_s": delays.spread(),
            "worst_host": max(sorted(harm), key=harm.__getitem__, default=None),
        }


class Queue:
    """Times are microseconds on the engine's clock. Costs keep their fractions, for fast links."""

    __slots__ = ("_capacity", "_cost_a_byte", "_cost_each", "_free_at", "_host", "_jobs", "_tally")

    def __init__(
        self, host: str, capacity: int, tally: Tally, cost_each: float = 0, cost_a_byte: float = 0
    ) -> None:
        self._host = host
        self._tally = tally
        self._capacity = capacity
        self._cost_each = cost_each
        self._cost_a_byte = cost_a_byte
        self._free_at = 0.0
        self._jobs: deque[tuple[int, int]] = deque()
        """When each datagram will have been served, and how long it will have waited."""

    def admit(self, now: int, size_bytes: int) -> int | None:
        """When a datagram will have been served, or None if there is no room for it."""
        self.settle(now)
        if len(self._jobs) >= self._capacity:
            self._tally.note_drop(now, self._host)
            return None
        delay = max(round(self._free_at - now), 0)
        end = self.occupy(now, self._cost_each + size_bytes * self._cost_a_byte)
        self._jobs.append((end, delay))
        return end

    def settle(self, now: int) -> None:
        """Tally the datagrams that have been served by now."""
        while self._jobs and self._jobs[0][0] <= now:
            end, delay = self._jobs.popleft()
            self._tally.note_delay(end, self._host, delay)

    def occupy(self, now: int, cost: float) -> int:
        """When a piece of work will be done. It holds up datagrams, but is never dropped."""
        self._free_at = max(self._free_at, now) + cost
        return ceil(self._free_at)
