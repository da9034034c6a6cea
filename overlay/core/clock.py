"""The fleet's clock, which orders writes: a hybrid logical clock (Kulkarni and others, 2014).

It is the node's monotonic clock plus an offset that only rises. Every frame carries a reading, and
the receiver moves up to it, so a reading is greater than all that could have caused it. Hosts that
cannot hear each other keep step as well as their oscillators do. No wall clock takes part, and as
the clock may leap, it must never measure a lifetime or a lease.
"""

from typing import Final

from overlay.core.listeners import Listeners
from overlay.core.runtime import Runtime

EPOCH = 1 << 40
"""Where a new fleet's clock starts: above every version that was once a count of writes."""
READING_MAX: Final = 1 << 61
"""70,000 years on. A greater reading is ignored, so that no peer can make the clock overflow."""


class Clock:
    __slots__ = ("_offset", "_runtime", "has_met", "on_first_contact")

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._offset = EPOCH - runtime.now
        self.has_met = False
        """Whether it has heard another host's clock since this node started."""
        self.on_first_contact: Listeners[[int]] = Listeners()
        """Told how far the clock then leapt, and so how far behind its readings had been."""

    @property
    def now(self) -> int:
        return self._runtime.now + self._offset

    def tick(self, after: int = 0) -> int:
        """A reading that is greater than `after`, and than every earlier one."""
        self._offset += 1
        self.advance(after + 1)
        return max(self.now, after + 1)

    def advance(self, reading: int) -> None:
        """Move up to a reading, such as one from this host's disk."""
        offset = reading - self._runtime.now
        if offset > self._offset and reading < READING_MAX:
            self._offset = offset

    def hear(self, reading: int) -> None:
        """Move up to the reading in a peer's frame."""
        before = self._offset
        self.advance(reading)
        if not self.has_met:
            self.has_met = True
            self.on_first_contact(self._offset - before)
