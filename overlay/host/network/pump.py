"""Runs the timers and sockets of every node in one trio program, from a single task.

trio waits on one selector that holds all the sockets, so it is woken once for a whole burst and
never once a datagram. Timers and batches of datagrams take turns, so that retries cannot crowd out
their own replies. After a pause, the timers always run first: that is how a node learns of it.
"""

import selectors
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import count
from typing import Protocol

import trio

from overlay.core.runtime import MILLISECOND, SECOND

SLICE = 5 * MILLISECOND
"""The longest that other trio tasks wait while datagrams keep coming."""
SLEEP_MAX = SECOND
"""trio's clock stops while the host is suspended, so a longer sleep could end too late."""
PAUSE = SECOND
"""A gap this long interrupts a batch. No peer gives up on a node after a shorter silence."""

_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC
_current: trio.lowlevel.RunVar["Pump | None"] = trio.lowlevel.RunVar("pump", None)


def clock() -> int:
    """Microseconds on a clock that never steps, and that runs on through a suspend."""
    return time.clock_gettime_ns(_CLOCK) // 1000


class Client(Protocol):
    """Neither method may raise."""

    def drain(self) -> None:
        """Handle a batch of waiting datagrams."""

    def ring(self, callback: Callable[[], object]) -> None:
        """Run a timer's callback."""


class Pump:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._timers: list[tuple[int, int, Client, Callable[[], object]]] = []
        self._timers_ran_at = 0
        self._order = count()
        self._sleep = trio.CancelScope()
        self._asleep_until = 0

    @classmethod
    @contextmanager
    def serving(cls, udp: socket.socket, client: Client) -> Iterator["Pump"]:
        """This program's pump, which lives for as long as it has a socket to serve."""
        pump = _current.get()
        if pump is None:
            _current.set(pump := cls())
            trio.lowlevel.spawn_system_task(pump._run)
        pump._selector.register(udp, selectors.EVENT_READ, client)
        try:
            yield pump
        finally:
            pump._selector.unregister(udp)
            pump._sleep.cancel()

    def call_at(self, when: int, client: Client, callback: Callable[[], object]) -> None:
        heappush(self._timers, (when, next(self._order), client, callback))
        if when < self._asleep_until:
            self._wake_at(when)

    def run_overdue(self) -> None:
        timers, now = self._timers, clock()
        self._timers_ran_at = now
        while timers and timers[0][0] <= now:
            _, _, client, callback = heappop(timers)
            client.ring(callback)

    def run_overdue_if_paused(self) -> None:
        if clock() - self._timers_ran_at >= PAUSE:
            self.run_overdue()

    async def _run(self) -> None:
        with self._selector:
            while self._selector.get_map():
                self._work()
                await self._wait()
            _current.set(None)

    def _work(self) -> None:
        self.run_overdue()
        until = clock() + SLICE
        while clock() < until and (ready := self._selector.select(0)):
            for key, _ in ready:
                key.data.drain()
            self.run_overdue()

    async def _wait(self) -> None:
        """Until the next timer. One deadline serves for all the datagrams that come before it."""
        with trio.CancelScope() as self._sleep:
            latest = clock() + SLEEP_MAX
            self._wake_at(min(self._timers[0][0], latest) if self._timers else latest)
            while self._selector.get_map():
                await trio.lowlevel.wait_readable(self._selector.fileno())
                self._work()
        self._asleep_until = 0

    def _wake_at(self, when: int) -> None:
        self._asleep_until = when
        self._sleep.deadline = trio.current_time() + (when - clock()) / SECOND
