"""A handle's calls on events."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Sleep
from overlay.core.runtime import SECOND, Alarm
from overlay.events.event import Event, Events
from overlay.events.history import READ_TIMEOUT
from overlay.handle.driver import Driver
from overlay.node import Node

UNREAD_MAX = 10_000
WAIT = 20 * SECOND
IDLE_MAX = 60 * SECOND
"""A follower that is not read for this long stops listening, so it need never be closed."""


class EventCalls:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    async def send(self, name: str, payload: str = "") -> Event:
        """Add an event of the kind `user`, for the history and for every listener."""
        return await self._driver.complete(lambda node: node.events.send(name, payload))

    async def list(self, since: float | None = None) -> Events:
        """The events of the last `since` seconds, or all that are kept."""
        return await self._driver.complete(lambda node: node.events.read(since))

    def follow(self, since: float | None = 0) -> AsyncIterator[Events]:
        """`list(since)`, and then each batch of new events. One after a gap is not `complete`."""
        return _Follower(self._driver, partial(self.list, since))


class _Inbox:
    """The events that a follower has yet to read."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.unread: list[Event] = []
        self.complete = True
        self._waiting: Operation[None] | None = None
        self._idle = Alarm(node.runtime, self._fall_asleep)

    def stay_awake(self, longer: int = 0) -> None:
        if self._idle.when is None:
            self.node.events.notices.listen(self._add)
        self._idle.set(self.node.runtime.now + IDLE_MAX + longer)

    def wait(self, node: Node) -> Operation[None]:
        if node is not self.node:
            raise Unreachable(f"{node.name} has restarted since this began; follow it again")
        self.stay_awake()
        self._waiting = Sleep(node.runtime, 0 if self.unread or not self.complete else WAIT)
        return self._waiting

    def _add(self, event: Event) -> None:
        if len(self.unread) < UNREAD_MAX:
            self.unread.append(event)
        else:
            self.complete = False
        if self._waiting:
            self._waiting.finish(None)

    def _fall_asleep(self) -> None:
        self.node.events.notices.stop_listening(self._add)
        self.complete = False


class _Follower(AsyncIterator[Events]):
    """Cancelling a read loses nothing."""

    def __init__(self, driver: Driver, read_past: Callable[[], Awaitable[Events]]) -> None:
        self._driver = driver
        self._read_past = read_past
        self._inbox: _Inbox | None = None
        self._past: set[str] | None = None

    async def __anext__(self) -> Events:
        inbox = self._inbox = self._inbox or _Inbox(await self._driver.node())
        if self._past is None:
            inbox.stay_awake(READ_TIMEOUT)  # first, so that no event falls between the two
            past = await self._read_past()
            self._past = {event.id for event in past.events}
            return past
        while True:
            await self._driver.complete(inbox.wait)
            news = Events([e for e in inbox.unread if e.id not in self._past], inbox.complete)
            inbox.unread, inbox.complete = [], True
            if news.events or not news.complete:
                return news
