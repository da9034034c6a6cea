"""All that a node gets from the world: a clock, timers, a way to send, and randomness.

The UDP driver and the emulator each supply a `Runtime`. Time is in whole microseconds from an
arbitrary origin, so it means nothing to another host: only durations travel.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from random import Random
from typing import Final

from mypy_extensions import mypyc_attr

from overlay.core.runtime.duration import Duration, Period

__all__ = ["MILLISECOND", "SECOND", "Alarm", "Duration", "Period", "Runtime"]

MILLISECOND: Final = 1_000
SECOND: Final = 1_000_000


@mypyc_attr(allow_interpreted_subclasses=True)
class Runtime(ABC):
    __slots__ = ()

    @property
    def random(self) -> Random:
        """The stream of the user's own services."""
        return self.stream("user")

    @abstractmethod
    def stream(self, service: str) -> Random:
        """A service's own randomness, so that a change to one redraws nothing in the others."""

    @property
    @abstractmethod
    def address(self) -> bytes:
        """The host's own address at present. It may change, and behind NAT nobody can dial it."""

    @property
    @abstractmethod
    def now(self) -> int:
        """A clock that never steps, and that runs on while the host is paused."""

    @abstractmethod
    def send(self, address: bytes, datagram: bytes) -> None:
        """Send without any promise of delivery."""

    @abstractmethod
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
