"""Lets a trio program drive a fleet in virtual time.

One task pumps the engine whenever every other task is blocked. It stops at trio's next deadline,
or as soon as a handle has news for a task, and then moves trio's clock by the time that has passed.
So `trio.sleep` and `trio.move_on_after` follow the fleet's time, and take no real time.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from math import inf

import trio
from trio.testing import MockClock, wait_all_tasks_blocked

from emulator.fleet import Fleet, Host
from overlay.core.errors import InputError, Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.directory.offers import stored_offers
from overlay.handle import Driver, Handle
from overlay.node import Node
from overlay.registry.records import Check, Offer, Service

STRIDE = SECOND // 4
"""The most virtual work between two turns of trio's loop."""
IDLE_WAIT_S = 0.01
"""With nothing left to emulate, the real time to wait for threads and I/O."""


@asynccontextmanager
async def pumping(fleet: Fleet) -> AsyncIterator["Pump"]:
    """Run the fleet, on trio's clock, for as long as the block lasts."""
    clock = trio.lowlevel.current_clock()
    if not isinstance(clock, MockClock) or clock.rate:
        raise InputError(
            "an emulated fleet has to move trio's clock; start the program with "
            "trio.run(main, clock=trio.testing.MockClock()), or use pytest-trio's mock_clock"
        )
    async with trio.open_nursery() as nursery:
        pump = Pump(fleet, clock, nursery)
        await nursery.start(pump.run)
        fleet.on_boot.append(pump.resume_offers)
        try:
            yield pump
        finally:
            fleet.on_boot.remove(pump.resume_offers)
        nursery.cancel_scope.cancel()


class Pump:
    def __init__(self, fleet: Fleet, clock: MockClock, nursery: trio.Nursery) -> None:
        self.fleet = fleet
        self.nursery = nursery
        self.has_news = False
        self._clock = clock
        self._clock_at = fleet.engine.now
        self._drivers: dict[Host, _HostDriver] = {}
        self._handles: dict[Host, Handle] = {}
        fleet.on_change.append(self._wake)
        fleet.on_killed.append(self._abort)

    def handle(self, host: Host) -> Handle:
        """A handle on whichever node the host runs, across restarts."""
        if host not in self._drivers:
            self._drivers[host] = _HostDriver(self, host)
            self._handles[host] = Handle(self._drivers[host])
        return self._handles[host]

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        task_status.started()
        engine = self.fleet.engine
        while True:
            await wait_all_tasks_blocked()
            state = trio.lowlevel.current_statistics()
            if state.tasks_runnable:
                continue
            if engine.now > self._clock_at:  # the program ran the fleet itself
                self._move_clock()
            elif engine.next_event_at is None and state.seconds_to_next_deadline == inf:
                await wait_all_tasks_blocked(IDLE_WAIT_S)
            else:
                self._advance(max(state.seconds_to_next_deadline, 0))

    def _advance(self, to_deadline_s: float) -> None:
        engine = self.fleet.engine
        deadline = inf if to_deadline_s == inf else engine.now + round(to_deadline_s * SECOND)
        first = engine.next_event_at
        until = int(deadline if first is None else min(deadline, first + STRIDE))
        self.has_news = False
        while (when := engine.next_event_at) is not None and when <= until:
            engine.run_until(when)
            if self.has_news:
                break
        else:
            engine.run_until(until)
        self._move_clock(to_deadline_s if engine.now == deadline else None)

    def _move_clock(self, exactly_s: float | None = None) -> None:
        passed, self._clock_at = self.fleet.engine.now - self._clock_at, self.fleet.engine.now
        self._clock.jump(passed / SECOND if exactly_s is None else exactly_s)

    def resume_offers(self, host: Host) -> None:
        """List the services that the host had before it restarted."""
        if offers := stored_offers(host.disk).load():
            self.handle(host).services.resume(offers)

    def _wake(self, host: Host) -> None:
        if driver := self._drivers.get(host):
            driver.thaw()

    def _abort(self, host: Host) -> None:
        if driver := self._drivers.get(host):
            driver.thaw()
            driver.abort()


class _HostDriver(Driver):
    def __init__(self, pump: Pump, host: Host) -> None:
        super().__init__()
        self.nursery = pump.nursery
        self._pump = pump
        self._host = host
        self._frozen = trio.lowlevel.ParkingLot()

    async def node(self) -> Node:
        await trio.lowlevel.checkpoint()
        while self._host.machine.paused:
            await self._frozen.park()
        if not self._host.up:
            raise Unreachable(f"{self._host.name} is down; start it first")
        return self._host.node

    def leave(self, node: Node) -> Operation[None]:
        return self._pump.fleet.depart(self._host)

    def save_offers(self, offers: Sequence[Offer]) -> None:
        stored_offers(self._host.disk).save(list(offers))

    async def probe(self, check: Check, service: Service) -> str | None:
        return "its port is closed" if service.port in self._host.closed_ports else None

    def wake(self, waiter: trio.Event) -> None:
        self._pump.has_news = True
        super().wake(waiter)

    def thaw(self) -> None:
        if self._frozen.unpark_all():
            self._pump.has_news = True
