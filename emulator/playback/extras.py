"""What a run has only when asked: flawed machines, limits, keys, a trace and observers."""

from functools import partial

from emulator.fleet import Fleet
from emulator.hardware.limits import Limits
from emulator.hardware.machine import FlawedMachine, Flaws
from emulator.keys import Keyrings
from emulator.observers.custom import CustomObserver
from emulator.playback.timeline import Timeline
from emulator.scenario import Scenario
from emulator.scenario.events import Rotate
from emulator.trace import Trace
from emulator.trace.writer import TraceWriter
from overlay.core.errors import InputError


class Extras:
    """Make it before any host is added."""

    def __init__(
        self, scenario: Scenario, fleet: Fleet, timeline: Timeline, trace: Trace | None = None
    ) -> None:
        self._observers: dict[str, CustomObserver] = {}
        for name, table in scenario.observers.items():
            self._observers[name] = observer = CustomObserver(name, table, fleet, timeline)
            observer.check_expected(scenario.expect)
        if scenario.overlay.builtin and any(isinstance(each, Rotate) for each in scenario.events):
            if trace or fleet.ranks.count > 1:
                raise InputError(
                    f"{scenario.name}: a scenario that rotates the key runs in one process, "
                    "with no trace; run it so, or remove that event"
                )
            Keyrings(fleet)
        nodes, network = scenario.nodes, scenario.network
        self._limits = Limits(fleet, nodes, range(*scenario.window))
        self._writer = TraceWriter(trace, fleet, scenario) if trace else None
        flaws = Flaws(
            nodes.noise, nodes.drift, network.jitter, network.duplication, network.reordering
        )
        if any(flaws) or self._limits.wanted or trace:
            fleet.engine.make_machine = partial(FlawedMachine, flaws=flaws, tap=self._writer)

    def close(self) -> None:
        """Every process must call this."""
        self._limits.close()
        if self._writer:
            self._writer.close()

    def figures(self) -> dict[str, object]:
        return {
            "queues": self._limits.figures,
            "observers": {name: each.figures() for name, each in self._observers.items()},
        }
