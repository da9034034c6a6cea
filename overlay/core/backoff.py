"""The one schedule for things that are tried again: ever more rarely, until there is news."""

from collections.abc import Callable
from random import Random

from overlay.core.runtime import Alarm, Runtime


class Backoff:
    """Calls back after each pause. Pauses vary by an eighth, so that hosts fall out of step."""

    __slots__ = ("_alarm", "_factor", "_longest", "_random", "_runtime", "_shortest", "pause")

    def __init__(
        self,
        runtime: Runtime,
        random: Random,
        callback: Callable[[], object],
        shortest: int,
        longest: int,
        factor: int = 2,
    ) -> None:
        self._runtime, self._random = runtime, random
        self._alarm = Alarm(runtime, callback)
        self._shortest, self._longest, self._factor = shortest, longest, factor
        self.pause = shortest
        """The mean length of the next one."""

    def wait(self) -> None:
        """Begin the next pause, unless one that ends sooner has begun."""
        runtime, pause = self._runtime, self.pause
        self._alarm.set_by(runtime.now + pause * self._random.randrange(56, 72) // 64)
        self.pause = min(pause * self._factor, self._longest)

    def hasten(self) -> None:
        """Begin again from the shortest pause."""
        self.pause = self._shortest
        self.wait()

    def stop(self) -> None:
        self._alarm.clear()
