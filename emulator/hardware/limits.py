"""Gives each host, as it boots, the bandwidth and the processor that its scenario allows it.

One processor serves both the datagrams that arrive and the steps of an echo, which are t_q and t_c
of Disney's equation 1. Datagrams that cost nothing pass it by, as if on another core.
"""

from functools import partial

from emulator.fleet import Fleet, Host
from emulator.hardware.machine import FlawedMachine
from emulator.hardware.queues import Queue, Tally
from emulator.scenario.limits import QUEUES, Processing
from emulator.scenario.tables import Nodes
from overlay.core.runtime import SECOND
from overlay.tree.worker import Step, Worker


class Limits:
    def __init__(self, fleet: Fleet, nodes: Nodes, window: range) -> None:
        self._fleet = fleet
        self._nodes = nodes
        self._tallies = {name: Tally(window) for name in QUEUES}
        self._queues: dict[Host, list[Queue]] = {}
        self._charges_echoes = bool(nodes.processing.query or nodes.processing.send)
        self.wanted = bool(nodes.limits) or self._charges_echoes
        self.figures: dict[str, object] = {}
        """Of the queues, once closed."""
        if self.wanted:
            fleet.on_boot.append(self._equip)
            fleet.on_killed.append(self._settle)

    def close(self) -> None:
        for host in list(self._queues):
            self._settle(host)
        parts = self._fleet.ranks.gather(self._tallies)
        self.figures = {name: Tally.figures(part[name] for part in parts) for name in QUEUES}

    def _settle(self, host: Host) -> None:
        """What still waits is never served."""
        for queue in self._queues.pop(host, ()):
            queue.settle(self._fleet.engine.now)

    def _equip(self, host: Host) -> None:
        nodes, machine = self._nodes, host.machine
        assert isinstance(machine, FlawedMachine)
        queue = partial(Queue, host.name, nodes.queue)

        def link(name: str, bits_per_s: float) -> Queue | None:
            if not bits_per_s:
                return None
            return queue(self._tallies[name], cost_a_byte=8 * SECOND / bits_per_s)

        machine.uplink = link("up", nodes.bandwidth.up.of(host.attributes))
        machine.downlink = link("down", nodes.bandwidth.down.of(host.attributes))
        cost = nodes.processing.datagram.of(host.attributes)
        processor = queue(self._tallies["processor"], cost_each=cost)
        machine.processor = processor if cost else None
        self._queues[host] = list(filter(None, (machine.uplink, machine.downlink, processor)))
        if self._charges_echoes and host.builtin:
            host.node.tree.echoes.worker = SlowWorker(
                self._fleet, host, processor, nodes.processing
            )


class SlowWorker(Worker):
    """Takes an echo's steps one at a time. Work is no sleep, so it has no noise and no drift."""

    def __init__(self, fleet: Fleet, host: Host, processor: Queue, costs: Processing) -> None:
        self._engine = fleet.engine
        self._machine = host.machine
        self._processor = processor
        self._costs = costs

    def dispatch(self, step: Step) -> None:
        self._queue(step, self._costs.send)

    def compute(self, step: Step) -> None:
        self._queue(step, self._costs.query)

    def _queue(self, step: Step, cost: int) -> None:
        self._machine.schedule(self._processor.occupy(self._engine.now, cost), step)
