"""The event queue, and the machines that run nodes on it.

Events are ordered by (time, source, the source's counter), and the digest is a sum over datagrams,
so neither depends on how a run is laid out over processes. Events wait unsorted in pages of a few
milliseconds, and a page is sorted when its turn comes, which costs far less than one large heap.

On several ranks, each engine runs its own machines. A datagram takes `delay_min` at least, so all
may run that far past the earliest pending event before they must trade what they have sent.
"""

import operator
from bisect import insort
from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from random import Random
from sys import maxsize
from typing import Any, Final, SupportsIndex
from zlib import crc32

from emulator.engine.journal import Journal
from emulator.engine.ranks import Ranks
from emulator.network import Network
from emulator.network.addresses import address_of, is_routable, number_of
from emulator.network.nat import Gateway, Nat
from overlay.core.contact import Address
from overlay.core.runtime import SECOND, Runtime
from overlay.core.wire import ENVELOPE_BYTES

HELD_DATAGRAMS_MAX = 256
"""What a paused machine's socket buffer holds."""
CLOCK_SPREAD = 2 * 24 * 3600 * SECOND
"""Machines' clocks differ by up to this much, so a node that compared two would go wrong."""
PAGE_BITS: Final = 13

Packet = tuple[bytes, Address, Address]
"""A datagram, its source as the receiver sees it, and the address to which it was sent."""
Receiver = Callable[[bytes, Address], object]
Event = tuple[int, int, int, "Machine", Any]
"""Time, source, the source's counter, where it happens, and a packet or a timer's callback."""
_Export = tuple[int, int, int, int, Packet, Any]
"""A datagram's event on its way to another rank, and its tag."""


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
        self.on_sent: Callable[[Machine, bytes], object] | None = None
        self.diverted: list[Event] | None = None
        """While it is set, new events go there, and not into the queue."""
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
        """By the address that each has until it moves, unless it is behind NAT."""
        self._numbered: list[Machine] = []
        self._director = Machine(self, -1)
        self._director.boot()

    def add_machine(self, nat: Nat | None = None) -> "Machine":
        index = len(self.machines)
        here = self.ranks.owner(index) == self.ranks.number
        machine = (self.make_machine if here else _RemoteMachine)(self, index)
        self.machines[machine.address] = machine
        self._numbered.append(machine)
        if nat:
            self.network.behind_nat.add(index)
            machine.attach(nat)
        return machine

    def route(self, address: Address) -> "Machine | None":
        """The machine to which the network carries a datagram. It may yet turn it away."""
        number = number_of(address)
        known = is_routable(address) and 0 <= number < len(self._numbered)
        return self._numbered[number] if known else None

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
        number = event[0] >> PAGE_BITS
        if self.diverted is not None:
            self.diverted.append(event)
        elif not event[3].here:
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
        when, source, counter, machine, packet = event
        exports = self._exports[self.ranks.owner(machine.index)]
        exports.append((when, source, counter, machine.index, packet, tag))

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
        machines, push = self._numbered, self.push
        for _, batch in parcels:
            for when, source, counter, number, packet, tag in batch:
                event = when, source, counter, machines[number], packet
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
            # The two common cases of `Machine.take`, without the cost of a call.
            if type(payload) is not tuple:
                if machine.running and counter >= machine.first_timer:
                    payload()
                    continue
            elif machine.running and payload[2] == machine.address:
                machine.received += 1
                machine.enter(payload[0], payload[1])
                continue
            machine.take(counter, payload)
        self.now = max(self.now, until)


class Machine(Runtime):
    """One host: the `Runtime` of the node that it runs. Counters add up over its boots."""

    __slots__ = (
        "_boots",
        "_clock_offset",
        "_counter",
        "_engine",
        "_held_datagrams",
        "_held_timers",
        "_moves",
        "_streams",
        "address",
        "deliver",
        "first_timer",
        "gateway",
        "here",
        "index",
        "paused",
        "received",
        "running",
        "sent",
        "sent_bytes",
    )

    def __init__(self, engine: Engine, index: int) -> None:
        self.index = index
        self.here = True
        """Whether this rank runs it."""
        self.address: Address = address_of(index)
        """Its own, which behind NAT nobody else can use."""
        self.gateway: Gateway | None = None
        self.running = self.paused = False
        self.deliver: Receiver = _discard
        """Set this to the node's `receive` after each boot."""
        self.sent = self.sent_bytes = self.received = 0
        self.first_timer = 0
        self._engine = engine
        self._counter = self._boots = self._moves = self._clock_offset = 0
        self._streams: dict[str, Random] = {}
        self._held_timers: list[Callable[[], object]] = []
        self._held_datagrams: list[Callable[[], object]] = []

    @property
    def now(self) -> int:
        return self._engine.now + self._clock_offset

    def stream(self, service: str) -> Random:
        if service not in self._streams:  # made on demand, as each takes 2.5 kB
            self._streams[service] = self._new_stream(service)
        return self._streams[service]

    def _new_stream(self, purpose: str) -> Random:
        return Random(f"{purpose} {self._engine.seed} {self.index} {self._boots}")

    def call_at(self, when: SupportsIndex, callback: Callable[[], object]) -> None:
        try:
            due = operator.index(when)
        except TypeError:  # from a service of the user's own
            raise TypeError("call_at takes whole microseconds; `round` the time") from None
        now, due = self._engine.now, self.engine_time(due)
        self.schedule(due if due > now else now, callback)

    def engine_time(self, when: int) -> int:
        """When a timer rings that is set for this time on the machine's clock."""
        return when - self._clock_offset

    def send(self, address: Address, datagram: bytes, extra_delays: tuple[int, ...] = (0,)) -> None:
        """One copy arrives for each of `extra_delays`, which are never negative."""
        engine, source = self._engine, self.index
        self._counter = counter = self._counter + 1
        self.sent += 1
        self.sent_bytes += len(datagram) + ENVELOPE_BYTES
        engine.hashes_sent += hash((engine.now, source, crc32(datagram)))
        if engine.on_sent:
            engine.on_sent(self, datagram)
        if not extra_delays:
            return
        sender = self.gateway.translate(engine.now, address) if self.gateway else self.address
        receiver = engine.machines.get(address) or engine.route(address)
        if receiver is None:
            self.on_lost(address, datagram, "no_host")
            return
        network = engine.network
        if network.loss or network.cuts or network.links or network.broken or network.degraded:
            delay = network.fate(source, receiver.index, counter, len(datagram) + ENVELOPE_BYTES)
            if isinstance(delay, str):
                self.on_lost(address, datagram, delay)
                return
        else:
            delay = network.delay(source, receiver.index)
        packet = datagram, sender, address
        for extra in extra_delays:
            engine.push((engine.now + delay + extra, source, counter, receiver, packet))

    def enter(self, datagram: bytes, source: Address) -> None:
        """Take a datagram from the network to the node."""
        self.deliver(datagram, source)

    def on_lost(self, address: Address, datagram: bytes, cause: str) -> None:
        """The network will not carry a datagram that this machine is sending."""

    def on_refused(self, packet: Packet, cause: str) -> None:
        """A datagram came as far as this machine, and will not reach its node."""

    def attach(self, nat: Nat | None) -> None:
        self.address = address_of(self.index, self._moves, private=nat is not None)
        self.gateway = Gateway(nat, self.index, self._moves) if nat else None

    def move(self) -> None:
        """Take a new address, and behind NAT a new gateway. The node is not told."""
        self._moves += 1
        self.attach(self.gateway.nat if self.gateway else None)

    def schedule(self, when: int, callback: Callable[[], object]) -> None:
        """Add an event here, at a time on the engine's clock."""
        self._counter += 1
        self._engine.push((when, self.index, self._counter, self, callback))

    def boot(self) -> None:
        """Start afresh, with a new clock and new random streams, ready for a new node."""
        self.kill()
        self._boots += 1
        self._streams = {}
        self._clock_offset = self._new_stream("clock").randrange(CLOCK_SPREAD)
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

    def take(self, counter: int, payload: Callable[[], object] | Packet) -> None:
        """Run an event, or keep it for the end of a pause. On a dead machine it is lost."""
        if isinstance(payload, tuple):
            self._arrive(payload)
        elif counter >= self.first_timer:
            if self.running:
                payload()
            elif self.paused:
                self._held_timers.append(payload)

    def _arrive(self, packet: Packet) -> None:
        datagram, source, destination = packet
        if self.gateway and not self.gateway.admits(self._engine.now, source, destination):
            self.on_refused(packet, "nat")
        elif not self.gateway and destination != self.address:
            self.on_refused(packet, "old_address")
        elif self.running:
            self._read(datagram, source)
        elif self.paused and len(self._held_datagrams) < HELD_DATAGRAMS_MAX:
            self._held_datagrams.append(partial(self._read, datagram, source))
        else:
            self.on_refused(packet, "host_paused" if self.paused else "host_down")

    def _read(self, datagram: bytes, source: Address) -> None:
        self.received += 1
        self.enter(datagram, source)


class _RemoteMachine(Machine):
    """Stands for another rank's machine. It knows whether that one runs, and has no events."""

    __slots__ = ()

    def __init__(self, engine: Engine, index: int) -> None:
        super().__init__(engine, index)
        self.here = False

    def boot(self) -> None:
        self.running, self.paused = True, False


def _discard(datagram: bytes, source: Address) -> None:
    pass
