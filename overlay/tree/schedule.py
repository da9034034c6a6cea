"""When a vertex acts: a tick once a period, which phasing moves, and tokens for urgent news.

Phasing is the sleep factor of Disney's thesis (section 2.5). A leader tells its children how long
it is until its next tick, and each moves its own to some time before that. So the root's tick comes
down the tree as durations, and no two clocks are ever compared.
"""

from collections.abc import Callable
from typing import Final

from overlay.core.runtime import MILLISECOND, SECOND, Alarm, Runtime

MARGIN: Final = 10 * MILLISECOND
"""How long before it is needed a child's sum should be ready, under automatic phasing."""
LEAP: Final = 5 * MARGIN
"""A tick that moves by more than this leaves the children out of step."""
GRACE: Final = 300 * MILLISECOND
"""Time for a lost report to be sent again, before its slot counts as silent."""
MEMORY_TICKS: Final = 64
"""The worst delay that was measured fades over about this many periods."""
URGENT_BURST = 4
URGENT_EVERY = 2 * SECOND
"""Or two periods, if that is less."""


class Ticker:
    """The ticks of one vertex, and how late it has seen things happen."""

    __slots__ = (
        "_alarm",
        "_lateness",
        "_leaders_patience",
        "_on_tick",
        "_oversleep",
        "_period",
        "_runtime",
        "due",
        "leapt_at",
        "patience",
        "ticked_at",
    )

    def __init__(self, runtime: Runtime, period: int, on_tick: Callable[[], object]) -> None:
        self._runtime = runtime
        self._period = period
        self._on_tick = on_tick
        self._lateness = self._oversleep = 0
        self._leaders_patience = 0
        """A vertex with few children seldom sees a loss, so it goes by what those above it see."""
        self.patience = 0
        """How long past the tick a straggler is worth waiting for: nothing, while none is late."""
        self.leapt_at = self.ticked_at = runtime.now
        """When the latest tick was due, however late it came."""
        self.due = runtime.now + runtime.stream("tree").randrange(period)
        self._alarm = Alarm(runtime, self._ring)
        self._alarm.set(self.due)

    @property
    def grace(self) -> int:
        """Other hosts are taken to oversleep as this one does."""
        return GRACE + 2 * self._oversleep

    @property
    def settled(self) -> bool:
        """Whether it has kept its phase for a whole period."""
        return self.leapt_at < self.ticked_at - self._period

    def due_in(self, now: int) -> int:
        left = self.due - now
        return left if left >= 0 else left % self._period

    def note_lateness(self, lateness: int) -> None:
        """A child was this late. That says nothing of noise if we have only just moved."""
        if self.settled and self._lateness < lateness <= self._period // 2:
            self._lateness = lateness
            self._reckon_patience()

    def note_leaders_patience(self, patience: int) -> None:
        if patience != self._leaders_patience:
            self._leaders_patience = patience
            self._reckon_patience()

    def align(self, ideal_in: int) -> bool:
        """Move to that phase, never so late that our slot falls silent. True if a tick is lost."""
        period, now = self._period, self._runtime.now
        shift = (now + ideal_in - self.due) % period
        if not shift:
            return False
        if shift > min(period, GRACE) // 2:
            shift -= period
        if abs(shift) <= MARGIN // 4:
            return False
        if LEAP < abs(shift) < period - LEAP:
            self.leapt_at = now
        due = self.due + shift
        self.due = due if due >= now else now + (due - now) % period
        self._alarm.set(self.due)
        return due < now

    def stop(self) -> None:
        self._alarm.cancel()

    def _ring(self) -> None:
        now = self._runtime.now
        overslept = now - self.due
        if overslept or self._lateness or self._oversleep:
            self._note_oversleep(overslept)
            now -= overslept % self._period
        self.ticked_at, self.due = now, now + self._period
        self._alarm.set(self.due)
        self._on_tick()

    def _note_oversleep(self, overslept: int) -> None:
        self._lateness, self._oversleep = faded(self._lateness), faded(self._oversleep)
        if self._oversleep < overslept <= self._period // 2:  # any more is a pause
            self._oversleep = overslept
        self._reckon_patience()

    def _reckon_patience(self) -> None:
        patience = max(2 * self._lateness, 2 * self._oversleep, self._leaders_patience)
        self.patience = min(patience, self._period // 2) if patience > MARGIN else 0


def faded(delay: int) -> int:
    """A tick later. It is rounded down, so that it reaches zero."""
    return delay * (MEMORY_TICKS - 1) // MEMORY_TICKS


class TokenBucket:
    """Allows a burst of messages between the ticks, and then a slow trickle."""

    __slots__ = ("_full_at", "_price", "_retry", "_runtime")

    def __init__(self, runtime: Runtime, period: int, try_again: Callable[[], object]) -> None:
        self._runtime = runtime
        self._price = min(2 * period, URGENT_EVERY)
        self._full_at = runtime.now
        self._retry = Alarm(runtime, try_again)

    def spend(self, needless_from: int) -> bool:
        """Pay for one message, or else call `try_again` when that can be done, if not too late."""
        now = self._runtime.now
        affordable_at = self._full_at - (URGENT_BURST - 1) * self._price
        if affordable_at <= now:
            self._full_at = max(self._full_at, now) + self._price
            return True
        if affordable_at < needless_from:
            self._retry.set(affordable_at)
        return False
