"""An operation made of other operations, written as a generator so that it reads top to bottom.

A step is `result = yield from result_of(operation)`, which raises if that operation fails.
"""

from collections.abc import Generator
from typing import Any, TypeVar

from overlay.core.contact import Address, Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND, Runtime
from overlay.core.wire import Message

ASK_TIMEOUT = 60 * SECOND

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


class Ask(Operation[Message | None], Caller):
    """A request, which gives its reply, or None if there is none."""

    def __init__(self, endpoint: Endpoint, peer: Contact, message: Message) -> None:
        super().__init__(endpoint.runtime, ASK_TIMEOUT)
        endpoint.request(peer, message, self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self.finish(reply)

    def on_timeout(self, peer: Contact) -> None:
        self.finish(None)


class Greet(Operation[Contact | None], Caller):
    """Gives the contact of the node at an address, or None if none answers."""

    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        super().__init__(endpoint.runtime, ASK_TIMEOUT)
        endpoint.hello(address, self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self.finish(peer)

    def on_timeout(self, peer: Contact) -> None:
        self.finish(None)
