"""Charges each datagram to the operation that caused it.

Whatever a traced event schedules is traced in turn: datagrams always, and timers until the
operation ends, after which they belong to the node's upkeep. News of that end comes late, through
the journal, so each event carries the time of the latest timer behind it, and is judged by that.

A traced event keeps its place in the engine's order. The tracer steps in only while one runs, so
all other events pay nothing for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from sys import maxsize
from typing import TypeVar

from emulator.engine.events import Event, Machine
from emulator.fleet import Fleet, Host

T = TypeVar("T")
Cause = tuple[int, int]
"""The operation's number, and when the latest timer on the way from it was set."""
_NO_TIMER = -1


@dataclass(slots=True)
class Cost:
    datagrams: int = 0
    ended_at: int = maxsize


class Tracer:
    def __init__(self, fleet: Fleet) -> None:
        self.costs: dict[int, Cost] = {}
        """By operation. One that is not here is traced no further."""
        self._engine = engine = fleet.engine
        self._hosts = fleet.numbered
        self._note_sent = fleet.channel(self._charge)
        self._courier = Machine(engine, -2)
        """Never stops, so a traced event is taken up whatever became of its own machine."""
        self._courier.boot()
        engine.on_tagged = self._escort

    def begin(self, operation: int, machine: Machine, action: Callable[[], T]) -> T:
        """Run some of a machine's code, and charge all that follows from it."""
        return self._trace((operation, _NO_TIMER), machine, action)

    def _trace(self, cause: Cause, machine: Machine, action: Callable[..., T], *args: object) -> T:
        engine, sent_before = self._engine, machine.sent
        caused: list[Event] = []
        outer, engine.diverted = engine.diverted, caused
        try:
            return action(*args)
        finally:
            engine.diverted = outer
            if sent := machine.sent - sent_before:
                self._note_sent(self._hosts[machine.index], cause, sent)
            for event in caused:
                self._escort(event, cause if type(event[4]) is tuple else (cause[0], engine.now))

    def _escort(self, event: Event, cause: Cause) -> None:
        when, source, counter, machine, _ = event
        if not self._cost_of(cause):
            self._engine.push(event)
        elif machine.here:
            take = partial(self._take, cause, event)
            self._engine.push((when, source, counter, self._courier, take))
        else:
            self._engine.export(event, cause)

    def _take(self, cause: Cause, event: Event) -> None:
        _, _, counter, machine, payload = event
        self._trace(cause, machine, machine.take, counter, payload)

    def _charge(self, _: Host, cause: Cause, datagrams: int) -> None:
        if cost := self._cost_of(cause):
            cost.datagrams += datagrams

    def _cost_of(self, cause: Cause) -> Cost | None:
        cost = self.costs.get(cause[0])
        return cost if cost and cause[1] < cost.ended_at else None
