"""Listens at every machine, and streams the lines that a `Trace` asks for.

A line is made where its machine runs, and reaches the file in order of time and of host. So the
file is the same however a run is laid out.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from emulator.engine.events import Machine
from emulator.fleet import Fleet, Host
from emulator.network.addresses import number_of
from emulator.scenario import Scenario
from emulator.scenario.events import Join
from emulator.scenario.naming import first_names
from emulator.trace import Trace
from emulator.trace.decoding import Decoder, Reassembly, kind_of
from overlay.core.contact import ADDRESS, Address
from overlay.core.errors import InputError
from overlay.core.messages import Fragment
from overlay.core.runtime import SECOND
from overlay.core.wire import ENVELOPE_BYTES, Message, kind_name
from overlay.core.wording import quote, suggest


class TraceWriter:
    def __init__(self, trace: Trace, fleet: Fleet, scenario: Scenario) -> None:
        duration = scenario.duration
        self._trace = trace
        self._fleet = fleet
        self._window = range(trace.start, duration + 1 if trace.end is None else trace.end)
        if not self._window or trace.start > duration:
            raise InputError("--trace-from: must be before --trace-to and the run's end")
        _check_hosts(trace, scenario)
        kinds = _kinds_served(fleet)
        _check_kinds(trace, kinds)
        self._decoder = Decoder(kinds)
        self._reassembly = Reassembly()
        self._chosen: dict[int, bool] = {}
        self._file = None
        if fleet.ranks.first:
            with self._explaining():
                trace.file.parent.mkdir(parents=True, exist_ok=True)
                self._file = trace.file.open("wb")
        self._emit = fleet.channel(self._write)
        fleet.on_change.append(self._meet)

    def sent(self, machine: Machine, address: Address, datagram: bytes, copies: int) -> None:
        if self._wanted(machine.address):
            self._note(machine, "sent", address, datagram, {"copies": copies} if copies > 1 else {})
        if not copies:
            self.lost(machine, address, datagram, "up_queue")

    def lost(self, machine: Machine, address: Address, datagram: bytes, cause: str) -> None:
        if self._wanted(machine.address) or self._wanted(address):
            self._note(machine, "dropped", address, datagram, {"cause": cause})

    def arrived(
        self, machine: Machine, datagram: bytes, source: Address, dropped_by: str | None = None
    ) -> None:
        ours = self._wanted(machine.address)
        if dropped_by and (ours or self._wanted(source)):
            self._note(machine, "dropped", machine.address, datagram, {"cause": dropped_by})
        elif ours:
            self._note(machine, "received", machine.address, datagram, {})

    def close(self) -> None:
        if self._file:
            with self._explaining():
                self._file.close()

    def _wanted(self, address: Address) -> bool:
        return self._fleet.engine.now in self._window and self._chosen.get(
            number_of(address), False
        )

    def _meet(self, host: Host) -> None:
        names, trace = self._decoder.names, self._trace
        names += (new.name for new in self._fleet.numbered[len(names) :])
        if host.machine.index not in self._chosen:
            matches = trace.where.matches(host.attributes) if trace.where else not trace.hosts
            self._chosen[host.machine.index] = matches or host.name in trace.hosts

    def _note(
        self, machine: Machine, event: str, to: Address, data: bytes, more: dict[str, object]
    ) -> None:
        decoder, wanted = self._decoder, self._trace.kinds
        frame = decoder.frame(data)
        body, kind = frame.body, kind_of(frame.body)
        if not wanted or kind in wanted or kind.partition(".")[0] in wanted:
            line = {
                "time_s": self._fleet.engine.now / SECOND,
                "event": event,
                "from": decoder.name(frame.sender[ADDRESS]),
                "to": decoder.name(to),
                "kind": kind,
                "bytes": len(data) + ENVELOPE_BYTES,
                **more,
            }
            if frame.exchange:
                line["request" if frame.exchange > 0 else "reply_to"] = abs(frame.exchange)
            line["fields"] = decoder.readable(body)
            self._emit(self._fleet.numbered[machine.index], msgspec.json.encode(line) + b"\n")
        piece = body if isinstance(body, Fragment) and event != "dropped" else None
        if piece and (whole := self._reassembly.add((event, frame.sender, to), piece)):
            self._note(machine, event, to, whole, {"fragments": piece.total})

    def _write(self, _: Host, line: bytes) -> None:
        if self._file:
            with self._explaining():
                self._file.write(line)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.strerror}; choose another file for --trace"
            raise InputError(f"{self._trace.file}: {cause}") from None


def _kinds_served(fleet: Fleet) -> tuple[type[Message], ...]:
    """Those of a node with the fleet's settings, which is built apart and never runs."""
    (host,) = Fleet(settings=fleet.settings).join(1)
    return host.node.endpoint.kinds


def _check_hosts(trace: Trace, scenario: Scenario) -> None:
    nodes = scenario.nodes
    known = first_names(nodes)
    grows = any(isinstance(event, Join) for event in scenario.events)
    listed = nodes.inventory.hosts if nodes.inventory else {}
    for name in trace.hosts:
        may_join = (name.rpartition("~")[0] or name) in listed or name.startswith("node-")
        if name not in known and not (grows and may_join):
            raise InputError(f"--trace-nodes: {quote(name)} is not a host; {suggest(name, known)}")
    for name in trace.where.names if trace.where else ():
        if name not in nodes.names:
            cause = f"no node has the attribute {quote(name)}; {suggest(name, nodes.names)}"
            raise InputError(f"--trace-where: {cause}")


def _check_kinds(trace: Trace, kinds: tuple[type[Message], ...]) -> None:
    names = [kind_name(kind) for kind in kinds]
    known = [*dict.fromkeys(name.partition(".")[0] for name in names), *names]
    for name in trace.kinds:
        if name not in known:
            raise InputError(f"--trace-kinds: {quote(name)} is not known; {suggest(name, known)}")
