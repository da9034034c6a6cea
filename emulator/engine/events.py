"""The event queue, and the machines that run nodes on it.

Events are ordered by (time, source, the source's counter), and the digest is a sum over datagrams,
so neither depends on how a run is laid out over processes. Events wait unsorted in pages of a few
milliseconds, and a page is sorted when its turn comes, which costs far less than one large heap.

On several ranks, each engine runs its own machines. A datagram takes `delay_min` at least, so all
may run that far past the earliest pending event before they must trade what they have sent.
"""

from bisect import insort
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from random import Random
from sys import maxsize
from typing import Any
from zlib import crc32

from emulator.engine.journal import Journal
from emulator.engine.ranks import Ranks
from emulator.network import Network
from overlay.core.contact import Address
from overlay.core.runtime import SECOND
from overlay.core.wire import ENVELOPE_BYTES

HELD_DATAGRAMS_MAX = 256
"""What a paused machine's socket buffer holds."""
CLOCK_SPREAD = 2 * 24 * 3600 * SECOND
"""Machines' clocks differ by up to this much, so a node that compared two would go wrong."""
PAGE_BITS = 13
_ADDRESS_PREFIX = b"\xfd" + bytes(11)
_PORT = (7400).to_bytes(2)

Event = tuple[int, int, int, "Machine", Any]
"""Time, source, the source's counter, where it happens, and a datagram or a timer's callback."""
_Export = tuple[int, int, int, Address, bytes, Any]
"""A datagram's event on its way to another rank, and its tag."""


def address_of(index: int) -> Address:
    return _ADDRESS_PREFIX + index.to_bytes(4, signed=True) + _PORT


class Engine:
    def __init__(
        self, seed: int, network: Network | None = None, ranks: Ranks | None = None
    ) -> None:
        self.seed = seed
        self.network = network or Network(seed)
        self.ranks = ranks or Ranks()
        self.journal = Journal(self, self.ranks)
        self.make_machine: Callable[[Engine, int], Machine] = Machine
        self.on_tagged: Callable[[Event, Any], object] = lambda event, _: self.push(event)
        """Takes each event that another rank exported with a tag."""
        self.now = 0
        self.hashes_sent = 0
        self._due: deque[Event] = deque()
        self._open_page = 0
        self._pages: dict[int, list[Event]] = {}
        self._page_numbers: list[int] = []
        self._exports: list[list[_Export]] = [[] for _ in range(self.ranks.count)]
        self._safe_until = maxsize if self.ranks.count == 1 else -1
        """No datagram from another rank is missing up to this time."""
        self.machines: dict[Address, Machine] = {}
        self._director = Machine(self, -1)
        self._director.boot()

    def add_machine(self) -> "Machine":
        index = len(self.machines)
        here = self.ranks.owner(index) == self.ranks.number
        machine = (self.make_machine if here else _RemoteMachine)(self, index)
        self.machines[machine.address] = machine
        return machine

    def call_at(self, when: int, callback: Callable[[], object]) -> None:
        """Act from outside the machines, before anything that they do at that time."""
        self._director.schedule(max(when, self.now), callback)

    @property
    def next_event_at(self) -> int | None:
        if not self._due and self._pages:
            self._open_page = heappop(self._page_numbers)
            self._due.extend(sorted(self._pages.pop(self._open_page)))
        return self._due[0][0] if self._due else None

    @property
    def digest(self) -> str:
        """Ask on all ranks at once."""
        total = self.ranks.total(self.hashes_sent)
        return f"{total % 2**64:016x}"

    def push(self, event: Event) -> None:
        try:
            number = event[0] >> PAGE_BITS
        except TypeError:  # from a service of the user's own
            raise TypeError("call_at takes whole microseconds; `round` the time") from None
        if not event[3].here:
            self.export(event)
        elif number <= self._open_page:
            insort(self._due, event)
        elif page := self._pages.get(number):
            page.append(event)
        else:
            self._pages[number] = [event]
            heappush(self._page_numbers, number)

    def export(self, event: Event, tag: object = None) -> None:
        """Keep a datagram for the rank that runs its receiver."""
        when, source, counter, machine, datagram = event
        exports = self._exports[self.ranks.owner(machine.index)]
        exports.append((when, source, counter, machine.address, datagram, tag))

    def run_until(self, until: int) -> None:
        while self._safe_until < until:
            self._run(self._safe_until)
            self._trade(until)
        self._run(until)

    def _trade(self, until: int) -> None:
        """Nothing is sent before the earliest event anywhere, or before `until`, when we return."""
        exports, self._exports = self._exports, [[] for _ in self._exports]
        pending = [until, self.next_event_at, *(min(batch)[0] for batch in exports if batch)]
        earliest = min(when for when in pending if when is not None)
        parcels = self.ranks.exchange("datagrams", [(earliest, batch) for batch in exports])
        self._safe_until = min(when for when, _ in parcels) + self.network.delay_min - 1
        machines, push = self.machines, self.push
        for _, batch in parcels:
            for when, source, counter, address, datagram, tag in batch:
                event = when, source, counter, machines[address], datagram
                if tag is None:
                    push(event)
                else:
                    self.on_tagged(event, tag)

    def _run(self, until: int) -> None:
        due = self._due
        while due or self.next_event_at is not None:
            when, _, counter, machine, payload = event = due.popleft()
            if when > until:
                due.appendleft(event)
                break
            self.now = when
            if not machine.running:
                machine.hold(counter, payload)
            elif type(payload) is bytes:
                machine.received += 1
                machine.deliver(payload)
            elif counter >= machine.first_timer:
                payload()
        self.now = max(self.now, until)


class Machine:
    """One host: the `Runtime` of the node that it runs. Counters add up over its boots."""

    __slots__ = (
        "_boots",
        "_clock_offset",
        "_counter",
        "_engine",
        "_held_datagrams",
        "_held_timers",
        "address",
        "deliver",
        "first_timer",
        "here",
        "index",
        "paused",
        "random",
        "received",
        "running",
        "sent",
        "sent_bytes",
    )
    random: Random

    def __init__(self, engine: Engine, index: int) -> None:
        self.index = index
        self.here = True
        """Whether this rank runs it."""
        self.address = address_of(index)
        self.running = self.paused = False
        self.deliver: Callable[[bytes], object] = _discard
        """Set this to the node's `receive` after each boot."""
        self.sent = self.sent_bytes = self.received = 0
        self.first_timer = 0
        self._engine = engine
        self._counter = self._boots = self._clock_offset = 0
        self._held_timers: list[Callable[[], object]] = []
        self._held_datagrams: list[bytes] = []

    @property
    def now(self) -> int:
        return self._engine.now + self._clock_offset

    def call_at(self, when: int, callback: Callable[[], object]) -> None:
        engine = self._engine
        when -= self._clock_offset
        self._counter = counter = self._counter + 1
        engine.push(
            (when if when > engine.now else engine.now, self.index, counter, self, callback)
        )

    def send(self, address: Address, datagram: bytes, extra_delays: tuple[int, ...] = (0,)) -> None:
        """One copy arrives for each of `extra_delays`, which are never negative."""
        engine, source = self._engine, self.index
        self._counter = counter = self._counter + 1
        self.sent += 1
        self.sent_bytes += len(datagram) + ENVELOPE_BYTES
        engine.hashes_sent += hash((engine.now, source, crc32(datagram)))
        receiver = engine.machines.get(address)
        if receiver is None:
            return
        network = engine.network
        if (network.loss or network.cuts or network.links) and network.drops(
            source, receiver.index, counter
        ):
            return
        arrival = engine.now + network.delay(source, receiver.index)
        for extra in extra_delays:
            engine.push((arrival + extra, source, counter, receiver, datagram))

    def schedule(self, when: int, payload: Callable[[], object] | bytes) -> None:
        """Add an event here, at a time on the engine's clock."""
        self._counter += 1
        self._engine.push((when, self.index, self._counter, self, payload))

    def boot(self) -> None:
        """Start afresh, with a new clock and random stream, ready for a new node."""
        self.kill()
        self._boots += 1
        self.random = Random(f"machine {self._engine.seed} {self.index} {self._boots}")
        self._clock_offset = self.random.randrange(CLOCK_SPREAD)
        self.running = True

    def kill(self) -> None:
        self.running = self.paused = False
        self.deliver = _discard
        self.first_timer = self._counter + 1
        self._held_timers.clear()
        self._held_datagrams.clear()

    def pause(self) -> None:
        if self.running:
            self.running, self.paused = False, True

    def resume(self) -> None:
        if self.paused:
            self.running, self.paused = True, False
            for payloads in (self._held_timers, self._held_datagrams):
                for payload in payloads:
                    self.schedule(self._engine.now, payload)
                payloads.clear()

    def hold(self, counter: int, payload: Callable[[], object] | bytes) -> None:
        """Keep an event for the end of a pause. On a dead machine it is lost."""
        if not self.paused:
            return
        if not isinstance(payload, bytes):
            if counter >= self.first_timer:
                self._held_timers.append(payload)
        elif len(self._held_datagrams) < HELD_DATAGRAMS_MAX:
            self._held_datagrams.append(payload)


class _RemoteMachine(Machine):
    """Stands for another rank's machine. It knows whether that one runs, and has no events."""

    __slots__ = ()

    def __init__(self, engine: Engine, index: int) -> None:
        super().__init__(engine, index)
        self.here = False

    def boot(self) -> None:
        self.running, self.paused = True, False


def _discard(datagram: bytes) -> None:
    pass
