"""Asks random nodes how large the fleet is: `tree.count_error`, and how each fault heals."""

from dataclasses import dataclass, field
from math import inf

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution
from emulator.observers.raw import RawFiles, as_text
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND

SAMPLE_PERIOD = SECOND // 4
SAMPLE_SIZE = 8
UPTIME_MIN = 10 * SECOND


@dataclass
class _Aftermath:
    """From a fault until the next. Faults that begin at the same time share one."""

    start: int
    events: list[str] = field(default_factory=list)
    right_since: float = inf
    lowest: float = inf


class SizeObserver:
    def __init__(
        self, fleet: Fleet, timeline: Timeline, window: range, duration: int, raw: RawFiles
    ) -> None:
        self.on_sample: Listeners[[list[Host]]] = Listeners()
        """These hosts were drawn."""
        self._fleet = fleet
        self._window = window
        self._random = timeline.stream("observers")
        self._write = raw.table("fleet.csv", "time_s", "live", "observer", "count")
        self._errors = Distribution()
        self._aftermath = _Aftermath(0)
        self._worst: dict[str, tuple[float, float]] = {}
        samples = ((when, self._sample) for when in range(UPTIME_MIN, duration, SAMPLE_PERIOD))
        timeline.follow(samples, OBSERVERS)

    def note_fault(self, event: str) -> None:
        if self._aftermath.start != self._fleet.engine.now:
            self.close()
        self._aftermath.events.append(event)

    def close(self) -> None:
        """End the present aftermath. An event that repeats is judged by its worst time."""
        ended, self._aftermath = self._aftermath, _Aftermath(self._fleet.engine.now)
        if ended.lowest < inf:
            for event in ended.events:
                slowest, lowest = self._worst.get(event, (0, inf))
                slowest = max(slowest, ended.right_since - ended.start)
                self._worst[event] = slowest, min(lowest, ended.lowest)

    def count_error(self) -> dict[str, float | None]:
        return self._errors.mean_and_tail()

    def healing(self, event: str) -> dict[str, float | None]:
        slowest, lowest = self._worst.get(event, (inf, None))
        return {"heal_s": slowest / SECOND if slowest < inf else None, "lowest": lowest}

    def _sample(self) -> None:
        now, aftermath = self._fleet.engine.now, self._aftermath
        settled = self._fleet.up_by(now - UPTIME_MIN)
        if not settled:
            return
        aftermath.right_since = min(aftermath.right_since, now)
        asked = self._random.sample(settled, min(SAMPLE_SIZE, len(settled)))
        self.on_sample(asked)
        answers = self._fleet.ask(asked, lambda host: host.node.tree.fleet_size() or 0)
        for host, answer in answers.items():
            live = self._fleet.live_count(host)
            self._write((now / SECOND, live, as_text(host.name), answer))
            if now in self._window:
                self._errors.add(abs(answer - live) / live)
            if answer != live:
                aftermath.right_since = inf
            aftermath.lowest = min(aftermath.lowest, answer / live)
