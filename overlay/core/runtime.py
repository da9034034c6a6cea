"""All that a node gets from the world: a clock, timers, a way to send, and randomness.

The UDP driver and the emulator each supply a `Runtime`. Time is in whole microseconds from an
arbitrary origin, so it means nothing to another host: only durations travel.
"""

from collections.abc import Callable
from random import Random
from typing import Protocol

MILLISECOND = 1_000
SECOND = 1_000_000


class Duration(int):
    """Microseconds, as the type of a setting that users write as `"250ms"` or `30`."""

    __slots__ = ()


class Period(Duration):
    """A duration of a millisecond or more, as a timer that repeats needs."""

    __slots__ = ()


class Runtime(Protocol):
    @property
    def random(self) -> Random:
        """The stream of the user's own services."""

    def stream(self, service: str) -> Random:
        """A service's own randomness, so that a change to one redraws nothing in the others."""

    @property
    def address(self) -> bytes:
        """The host's own address at present. It may change, and behind NAT nobody can dial it."""

    @property
    def now(self) -> int:
        """A clock that never steps, and that runs on while the host is paused."""

    def send(self, address: bytes, datagram: bytes) -> None:
        """Send without any promise of delivery."""

    def call_at(self, when: int, callback: Callable[[], object]) -> None:
        """Call back once. After a pause, overdue timers run before waiting datagrams.

        For a timer that may be moved or cancelled, use an `Alarm`.
        """


class Alarm:
    """The one timer that can be moved, cleared and cancelled."""

    __slots__ = ("_armed_for", "_callback", "_runtime", "when")

    def __init__(self, runtime: Runtime, callback: Callable[[], object]) -> None:
        self._runtime = runtime
        self._callback = callback
        self._armed_for: int | None = None
        self.when: int | None = None

    def set(self, when: int) -> None:
        self.when = when
        if self._armed_for is None or when < self._armed_for:
            self._armed_for = when
            self._runtime.call_at(when, self._ring)

    def set_by(self, when: int) -> None:
        """Ring at `when`, unless already set to ring sooner."""
        if self.when is None or when < self.when:
            self.set(when)

    def clear(self) -> None:
        self.when = None

    def cancel(self) -> None:
        """Clear it for good, and let go of the callback and all that it holds."""
        self.when, self._callback = None, bool

    def _ring(self) -> None:
        now = self._runtime.now
        if self._armed_for is None or now < self._armed_for:
            return  # superseded by an earlier timer
        self._armed_for = None
        if self.when is None:
            return
        if now < self.when:
            self.set(self.when)
        else:
            self.when = None
            self._callback()
