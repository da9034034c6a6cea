"""The one schedule for things that are tried again: ever more rarely, until there is news."""

from collections.abc import Callable
from random import Random

from overlay.core.runtime import Alarm, Runtime


class Pauses:
    """The lengths of the pauses, for a procedure that sleeps or a loop that has its own timer."""

    __slots__ = ("_factor", "_longest", "_shortest", "upcoming")

    def __init__(self, shortest: int, longest: int, factor: float = 2) -> None:
        self._shortest, self._longest, self._factor = shortest, longest, factor
        self.upcoming = shortest

    def next(self) -> int:
        pause = self.upcoming
        self.upcoming = min(int(pause * self._factor), self._longest)
        return pause

    def reset(self) -> None:
        self.upcoming = self._shortest


class Backoff:
    """Calls back after each pause. Pauses vary by an eighth, so that hosts fall out of step."""

    __slots__ = ("_alarm", "_random", "_runtime", "pauses")

    def __init__(
        self,
        runtime: Runtime,
        random: Random,
        callback: Callable[[], object],
        shortest: int,
        longest: int,
        factor: float = 2,
    ) -> None:
        self._runtime, self._random = runtime, random
        self._alarm = Alarm(runtime, callback)
        self.pauses = Pauses(shortest, longest, factor)

    def wait(self) -> None:
        """Begin the next pause, unless one that ends sooner has begun."""
        pause = self.pauses.next() * self._random.randrange(56, 72) // 64
        self._alarm.set_by(self._runtime.now + pause)

    def hasten(self) -> None:
        """Begin again from the shortest pause."""
        self.pauses.reset()
        self.wait()

    def stop(self) -> None:
        self._alarm.clear()
