"""Asks random nodes how large the fleet is, and notes how large it truly is."""

from collections import Counter

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution
from emulator.observers.healing import Healing
from emulator.observers.raw import RawFiles, as_text
from emulator.playback.timeline import OBSERVERS, Timeline
from emulator.protocols.roles import Census
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND

SAMPLE_PERIOD = SECOND // 4
SAMPLE_SIZE = 8
UPTIME_MIN = 10 * SECOND


class SizeObserver:
    def __init__(
        self,
        fleet: Fleet,
        timeline: Timeline,
        window: range,
        duration: int,
        raw: RawFiles,
        healing: Healing,
    ) -> None:
        self.on_sample: Listeners[[list[Host]]] = Listeners()
        """These hosts were drawn."""
        self._fleet = fleet
        self._window = window
        self._healing = healing
        self._random = timeline.stream("observers")
        self._write_answer = raw.table("fleet.csv", "time_s", "live", "observer", "count")
        self._write_side = raw.table("sides.csv", "time_s", "side", "hosts")
        self._errors = Distribution()
        self._sizes: list[int] | None = None
        self._sides_wanted = raw.wanted
        samples = ((when, self._sample) for when in range(0, duration, SAMPLE_PERIOD))
        timeline.follow(samples, OBSERVERS)

    def count_error(self) -> dict[str, float | None]:
        return self._errors.mean_and_tail()

    def _sample(self) -> None:
        fleet, now = self._fleet, self._fleet.engine.now
        if self._sides_wanted:
            self._note_sides()
        settled = fleet.up_by(now - UPTIME_MIN)
        if not settled:
            return
        asked = self._random.sample(settled, min(SAMPLE_SIZE, len(settled)))
        self.on_sample(asked)
        answers = fleet.ask(asked, _count_at)
        if not answers:
            return
        for host, answer in answers.items():
            live = fleet.live_count(host)
            self._write_answer((now / SECOND, live, as_text(host.name), answer))
            if now in self._window:
                self._errors.add(abs(answer - live) / live)
        counts = [(answer, fleet.live_count(host)) for host, answer in answers.items()]
        self._healing.note_sample(now, counts)

    def _note_sides(self) -> None:
        """The live hosts on each side of the partitions, largest first, whenever that changes."""
        fleet, network = self._fleet, self._fleet.engine.network
        sizes = [len(fleet.live)]
        if network.cuts and fleet.live:
            sides = Counter(network.side_of(host.machine.index) for host in fleet.live)
            sizes = sorted(sides.values(), reverse=True)
        if sizes != self._sizes:
            self._sizes = sizes
            for side, hosts in enumerate(sizes, 1):
                self._write_side((fleet.now_s, side, hosts))


def _count_at(host: Host) -> int | None:
    """Zero from a node that should have a count and has none."""
    census = host.playing(Census)
    return (census.fleet_size() or 0) if census else None
