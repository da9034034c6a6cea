"""Keeps many requests in flight to one peer, so that a transfer is not bound by its round trips.

The window opens by one with each reply and halves when one is late, much as TCP's does.
"""

from collections import deque
from collections.abc import Callable, Generator

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.wire import Message

WIDTH_AT_FIRST = 4
WIDTH_MAX = 32

Job = Generator[Message, Message, None]
"""Yields each request, and is sent its reply. It may `add` further jobs, or `close` the window."""


class Window:
    """`on_done` is told whether every job ran to its end."""

    def __init__(
        self, endpoint: Endpoint, peer: Contact, on_done: Callable[[bool], object]
    ) -> None:
        self.is_open = True
        self._endpoint = endpoint
        self._peer = peer
        self._on_done: Callable[[bool], object] = on_done
        self._jobs: deque[Job] = deque()
        self._running = 0
        self._width = WIDTH_AT_FIRST

    def add(self, job: Job) -> None:
        """It starts when there is room, once the window has been told to `run`."""
        self._jobs.append(job)

    def run(self) -> None:
        while self.is_open and self._jobs and self._running < self._width:
            job = self._jobs.popleft()
            if request := next(job, None):
                self._running += 1
                self._endpoint.request(self._peer, request, _Step(self, job))
        if not self._running:
            self.close(succeeded=True)

    def close(self, succeeded: bool = False) -> None:
        if self.is_open:
            self.is_open = False
            self._jobs.clear()
            on_done, self._on_done = self._on_done, bool  # or its owner and it would form a cycle
            on_done(succeeded)

    def narrow(self) -> None:
        self._width = max(self._width // 2, 1)

    def resume(self, job: Job, reply: Message) -> None:
        if not self.is_open:
            return
        self._width = min(self._width + 1, WIDTH_MAX)
        try:
            self._endpoint.request(self._peer, job.send(reply), _Step(self, job))
        except StopIteration:
            self._running -= 1
        self.run()


class _Step(Caller):
    def __init__(self, window: Window, job: Job) -> None:
        self._window = window
        self._job = job

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._window.resume(self._job, reply)

    def on_slow(self, peer: Contact) -> None:
        self._window.narrow()

    def on_timeout(self, peer: Contact) -> None:
        self._window.close()
