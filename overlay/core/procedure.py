"""An operation made of other operations, written as a generator so that it reads top to bottom.

A step is `result = yield from result_of(operation)`, which raises if that operation fails.
"""

from collections.abc import Generator
from typing import Any, TypeVar

from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.core.runtime import Runtime

T = TypeVar("T")
Steps = Generator[Operation[Any], None, T]


def result_of(operation: Operation[T]) -> Steps[T]:
    yield operation
    return operation.result()


class Procedure(Operation[T]):
    """If it ends early, it cancels the operation that it waits for, and takes no further step."""

    def __init__(self, runtime: Runtime, timeout: int, steps: Steps[T]) -> None:
        super().__init__(runtime, timeout)
        self._steps = steps
        self._awaited: Operation[Any] | None = None
        self._resume()

    def on_end(self) -> None:
        if self._awaited:
            self._awaited.cancel()

    def _resume(self, _: object = None) -> None:
        while not self.done:
            try:
                self._awaited = next(self._steps)
            except StopIteration as end:
                self.finish(end.value)
            except OverlayError as error:
                self.fail(error)
            else:
                if not self._awaited.done:
                    self._awaited.when_done(self._resume)
                    return


class Sleep(Operation[None]):
    """Ends after its timeout."""

    def on_deadline(self) -> None:
        self.finish(None)
