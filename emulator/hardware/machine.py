"""A machine with flaws: late timers, a drifting clock, an unsteady path and bounded queues.

    node -> uplink -> the network's delay, jitter, reordering -> downlink -> processor -> node

All of it follows from the seed and the machine's own history, and only ever adds to a delay. With
no flaw set, it acts exactly as a plain `Machine` does, so listening in changes no run.
"""

from functools import partial
from random import Random
from typing import NamedTuple, Protocol

from emulator.engine.events import Engine, Machine, Packet, Receiver
from emulator.hardware.queues import Queue
from emulator.scenario.limits import BILLION
from emulator.scenario.tables import Reordering
from overlay.core.contact import Address
from overlay.core.wire import ENVELOPE_BYTES


class Flaws(NamedTuple):
    """Those that all machines have alike. Times are in microseconds."""

    noise: int = 0
    drift_ppb: int = 0
    jitter: int = 0
    duplication: float = 0
    reordering: Reordering | None = None


class Tap(Protocol):
    def sent(self, machine: Machine, address: Address, datagram: bytes, copies: int) -> None:
        """There are no copies if the uplink had no room."""

    def lost(self, machine: Machine, address: Address, datagram: bytes, cause: str) -> None:
        """The datagram that the machine has just sent will not arrive."""

    def arrived(
        self, machine: Machine, datagram: bytes, source: Address, dropped_by: str | None = None
    ) -> None:
        """The datagram reached the machine's node, or was dropped short of it."""


class FlawedMachine(Machine):
    __slots__ = (
        "_flaws",
        "_lateness",
        "_pace_ppb",
        "_path",
        "_tap",
        "downlink",
        "processor",
        "uplink",
    )

    def __init__(self, engine: Engine, index: int, flaws: Flaws, tap: Tap | None = None) -> None:
        super().__init__(engine, index)
        self.uplink: Queue | None = None
        self.downlink: Queue | None = None
        self.processor: Queue | None = None
        self._flaws = flaws
        self._tap = tap

        def stream(purpose: str) -> Random:
            return Random(f"{purpose} {engine.seed} {index}")

        self._pace_ppb = BILLION + stream("drift").randint(-flaws.drift_ppb, flaws.drift_ppb)
        self._lateness = stream("noise") if flaws.noise else None
        unsteady = flaws.jitter or flaws.duplication or flaws.reordering
        self._path = stream("path") if unsteady else None

    # The clock

    @property
    def now(self) -> int:
        return self._engine.now * self._pace_ppb // BILLION + self._clock_offset

    def engine_time(self, when: int) -> int:
        if self._lateness:
            late_max = min(self._flaws.noise, max(when - self.now, 0))
            when += round(self._lateness.random() * late_max)
        # Rounded up, so that no timer rings before its time on this machine's clock.
        return -((self._clock_offset - when) * BILLION // self._pace_ppb)

    # The way out

    def send(self, address: Address, datagram: bytes, extra_delays: tuple[int, ...] = (0,)) -> None:
        now = self._engine.now
        leaves = self.uplink.admit(now, len(datagram) + ENVELOPE_BYTES) if self.uplink else now
        if leaves is None:
            extra_delays = ()
        elif self._path:
            extra_delays = self._copies(self._path, leaves - now)
        else:
            extra_delays = (leaves - now,)
        if self._tap:
            self._tap.sent(self, address, datagram, len(extra_delays))
        super().send(address, datagram, extra_delays)

    def on_lost(self, address: Address, datagram: bytes, cause: str) -> None:
        if self._tap:
            self._tap.lost(self, address, datagram, cause)

    def _copies(self, path: Random, queued: int) -> tuple[int, ...]:
        first = queued + self._detour(path)
        if path.random() < self._flaws.duplication:
            return first, first + 1 + self._detour(path)
        return (first,)

    def _detour(self, path: Random) -> int:
        delay = path.random() * self._flaws.jitter
        if (reordering := self._flaws.reordering) and path.random() < reordering.share:
            delay += path.random() * reordering.by
        return round(delay)

    # The way in

    def on_refused(self, packet: Packet, cause: str) -> None:
        if self._tap:
            self._tap.arrived(self, packet[0], packet[1], cause)

    def enter(self, datagram: bytes, source: Address) -> None:
        self._pass(self.downlink, "down_queue", datagram, source, self._enter_processor)

    def _enter_processor(self, datagram: bytes, source: Address) -> None:
        self._pass(self.processor, "processor_queue", datagram, source, self._enter_node)

    def _enter_node(self, datagram: bytes, source: Address) -> None:
        if self._tap:
            self._tap.arrived(self, datagram, source)
        self.deliver(datagram, source)

    def _pass(
        self, queue: Queue | None, name: str, datagram: bytes, source: Address, onward: Receiver
    ) -> None:
        if queue is None:
            onward(datagram, source)
        elif (served := queue.admit(self._engine.now, len(datagram) + ENVELOPE_BYTES)) is not None:
            self.schedule(served, partial(onward, datagram, source))
        elif self._tap:
            self._tap.arrived(self, datagram, source, name)
