"""A local request that takes time. It ends exactly once, by its deadline at the latest."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from overlay.core.errors import OverlayError, Unreachable
from overlay.core.runtime import SECOND, Alarm, Runtime

T = TypeVar("T")


class Operation(Generic[T]):
    """Subclasses drive the work, and stop sending once `done` is set."""

    _result: T

    def __init__(self, runtime: Runtime, timeout: int) -> None:
        self.done = False
        self.error: OverlayError | None = None
        self.timeout = timeout
        self._callbacks: list[Callable[[Any], object]] = []
        self._timer = Alarm(runtime, self.on_deadline)
        self._timer.set(runtime.now + timeout)

    def result(self) -> T:
        assert self.done
        if self.error:
            raise self.error
        return self._result

    def when_done(self, callback: Callable[[Self], object]) -> None:
        if self.done:
            callback(self)
        else:
            self._callbacks.append(callback)

    def finish(self, result: T) -> None:
        if not self.done:
            self._result = result
            self._end()

    def fail(self, error: OverlayError) -> None:
        if not self.done:
            self.error = error
            self._end()

    def cancel(self) -> None:
        self.fail(OverlayError("cancelled"))

    def on_deadline(self) -> None:
        """Override to finish with a partial result."""
        self.fail(Unreachable(f"the fleet gave no answer within {self.timeout / SECOND:g} s"))

    def on_end(self) -> None:
        """Override to stop work in progress, however the operation ended."""

    def _end(self) -> None:
        self.done = True
        self._timer.cancel()
        self.on_end()
        while self._callbacks:
            self._callbacks.pop(0)(self)
