"""Runs a scenario and returns its result, which docs/reference/emulator/results.md defines."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emulator.engine.memory import HugePages, peak_rss_mib
from emulator.engine.ranks import Ranks
from emulator.fleet import Fleet
from emulator.observers.answers import AnswerObserver
from emulator.observers.failures import FailureObserver
from emulator.observers.healing import Healing
from emulator.observers.history.recorder import History
from emulator.observers.ledger import Ledger
from emulator.observers.matches import Matches
from emulator.observers.operations import OperationObserver
from emulator.observers.raw import RawFiles
from emulator.observers.reachability import Reachability
from emulator.observers.size import SizeObserver
from emulator.observers.snapshots import SnapshotObserver
from emulator.observers.standing import StandingObserver
from emulator.observers.traffic.hotspots import HotspotObserver
from emulator.observers.traffic.kinds import KindObserver
from emulator.observers.traffic.load import LoadObserver
from emulator.observers.tta import TtaObserver
from emulator.playback.extras import Extras
from emulator.playback.faults import Faults
from emulator.playback.population import Population
from emulator.playback.timeline import Timeline
from emulator.playback.wiring import fleet_for
from emulator.playback.workloads import Judges, Workload
from emulator.scenario import Scenario, events
from emulator.scenario.figures import VIOLATIONS, is_of_a_kind
from emulator.scenario.policies import PolicyEvent
from emulator.scenario.tables import Bounds
from emulator.stored import FORMAT, begin_folder, write_result
from emulator.trace import Trace
from overlay import __version__
from overlay.core import collector
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND

if TYPE_CHECKING:
    from emulator.policy.operator import Operator

PROGRESS_STEPS = 1000
INTERVALS_MAX = 600
"""Traffic is written by the second, or in a long run, in this many intervals."""

Result = dict[str, Any]
Progress = Callable[[float], object]
"""Told how many virtual seconds have passed."""


def run(
    scenario: Scenario,
    out: Path | str | None = None,
    progress: Progress | None = None,
    trace: Trace | None = None,
    *,
    ranks: Ranks | None = None,
    on_fleet: Callable[[Fleet], object] | None = None,
) -> Result:
    """Emulate, writing result.json and the raw files to `out`.

    A KeyboardInterrupt ends the run early, with what was measured so far marked `partial`.
    With `ranks`, call this on each of them: all return the result, and the first writes it.
    `on_fleet` is shown the fleet before it has any host.
    """
    ranks = ranks or Ranks()
    folder = Path(out) if out is not None and ranks.first else None
    with ranks.together(), _writing_to(folder):
        if folder:
            begin_folder(folder, scenario)
        with RawFiles(folder) as raw, collector.tuned_for(collector.EMULATION):
            fleet = fleet_for(scenario, ranks)
            if on_fleet:
                on_fleet(fleet)
            result = _Run(scenario, fleet, raw, trace).play(progress)
        if folder:
            write_result(folder, result)
        return ranks.gather(result)[0]


def figure(result: Result, name: str) -> float | None:
    """Look a figure up by its dotted name, such as `tree.tta_s.p50`."""
    if is_of_a_kind(name):
        kind, _, unit = name.removeprefix("load.by_kind.").rpartition(".")
        return result["load"]["by_kind"].get(kind, {}).get(unit)  # type: ignore[no-any-return]
    value: Any = result
    for key in name.split("."):
        value = value[key]
    return value  # type: ignore[no-any-return]


def meets(value: float | None, bounds: Bounds) -> bool:
    return (
        value is not None
        and (bounds.min is None or value >= bounds.min)
        and (bounds.max is None or value <= bounds.max)
    )


class _Run:
    def __init__(
        self, scenario: Scenario, fleet: Fleet, raw: RawFiles, trace: Trace | None
    ) -> None:
        self._started_cpu_s = time.process_time()
        self._scenario = scenario
        self._fleet = fleet
        self._timeline = timeline = Timeline(fleet.engine)
        self._extras = Extras(scenario, fleet, timeline, trace)
        self._population = Population(scenario, fleet, timeline)
        window = range(*scenario.window)
        self._healing = Healing(scenario, raw)
        self._size = SizeObserver(fleet, timeline, window, scenario.duration, raw, self._healing)
        self._tta = TtaObserver(fleet, timeline, window, scenario.duration, raw)
        self._size.on_sample.append(self._tta.sample)
        reachability = Reachability(fleet, timeline)
        self._failures = FailureObserver(fleet, reachability, raw)
        self._load = LoadObserver(fleet, timeline, window, raw)
        recorded = fleet.ranks.gather(raw.wanted)[0]  # the first rank alone has files
        ticks = _intervals(scenario.duration) if recorded else range(0)
        self._kinds = KindObserver(fleet, timeline, window, ticks, raw)
        HotspotObserver(fleet, timeline, window, ticks, raw)
        self._pictures = (
            SnapshotObserver(fleet, timeline, scenario.duration, raw)
            if recorded and scenario.overlay.builtin
            else None
        )
        self._standing = StandingObserver(fleet, timeline, window, raw)
        self._operations = OperationObserver(fleet, raw)
        self._matches = Matches(fleet, reachability)
        self._answers = AnswerObserver(fleet, self._matches)
        self._operator: Operator | None = None
        if any(isinstance(event, PolicyEvent) for event in scenario.events):
            from emulator.policy import operator  # other runs need neither keys nor operators

            self._operator = operator.Operator(scenario.policy, fleet, timeline)
        kinds = {type(event) for event in scenario.events if scenario.overlay.builtin}
        self._history = History(fleet, timeline, reachability) if events.Mix in kinds else None
        self._judges = Judges(
            self._operations, Ledger(), self._matches, self._answers, self._history
        )
        if kinds & {events.Find, events.Aggregate}:
            fleet.on_change.append(self._matches.note_change)
        if events.Aggregate in kinds:
            fleet.on_boot.append(self._answers.watch_legs)
        if events.Find in kinds:
            fleet.on_boot.append(self._operations.watch_visits)

    def play(self, progress: Progress | None) -> Result:
        try:
            interrupted = not self._play_to_end(progress)
        except KeyboardInterrupt:
            if self._fleet.ranks.count > 1:
                raise  # it came within a step, so the other ranks are elsewhere
            interrupted = True
        self._fleet.engine.journal.catch_up()
        self._extras.close()
        self._healing.close(self._fleet.engine.now)
        self._kinds.close()
        self._tta.close()
        self._operations.close()
        if self._history:
            self._history.close()
        self._load.close(self._operations.queries)
        result = self._result(interrupted)
        result["expect"] = _judge(result, self._scenario.expect)
        return result

    def _play_to_end(self, progress: Progress | None) -> bool:
        """False if `progress` interrupts it, on any rank."""
        self._population.schedule()
        for priority, event in enumerate(self._scenario.events):
            self._schedule(priority, event)
        pages = HugePages()
        for step in range(1, PROGRESS_STEPS + 1):
            self._timeline.run_until(self._scenario.duration * step // PROGRESS_STEPS)
            pages.keep_up()
            if any(self._fleet.ranks.gather(_interrupts(progress, self._fleet.now_s))):
                return False
        return True

    def _schedule(self, priority: int, event: events.Event) -> None:
        stage = priority, self._fleet, self._timeline
        begin: Callable[[], None]
        if isinstance(event, events.Fault):
            begin = partial(self._begin_fault, event, Faults(event, *stage, self._population))
        elif self._operator and isinstance(event, PolicyEvent):
            begin = partial(self._operator.begin, event, priority)
        else:
            assert isinstance(event, events.Workload)
            begin = Workload(event, *stage, self._judges).begin
        starts = event.starts(self._scenario.duration)
        self._timeline.follow(((when, begin) for when in starts), priority)

    def _begin_fault(self, event: events.Fault, faults: Faults) -> None:
        self._healing.note_fault(self._fleet.engine.now, event, hosts=faults.begin())
        if self._pictures:
            self._pictures.note_fault()

    def _result(self, interrupted: bool) -> Result:
        scenario, fleet = self._scenario, self._fleet
        machines, ranks = fleet.engine.machines.values(), fleet.ranks
        start, end = scenario.window
        return {
            "format": FORMAT,
            "version": __version__,
            "scenario": scenario.name,
            "overrides": list(scenario.source.overrides) if scenario.source else None,
            "seed": scenario.seed,
            "seeds": scenario.nodes.seeds,
            "churn": scenario.churn is not None,
            "partial": interrupted,
            "nodes": len(fleet.hosts),
            "virtual_s": fleet.now_s,
            "datagrams": ranks.total(sum(machine.sent for machine in machines)),
            "bytes": ranks.total(sum(machine.sent_bytes for machine in machines)),
            "cpu_s": round(sum(ranks.gather(time.process_time() - self._started_cpu_s)), 3),
            "peak_rss_mib": max(ranks.gather(peak_rss_mib())),
            "digest": fleet.engine.digest,
            "measure": {"from_s": start / SECOND, "to_s": end / SECOND},
            "tree": {**self._tta.figures(), "count_error": self._size.count_error()},
            "membership": self._failures.figures(),
            "standing": self._standing.figures(),
            "load": {**self._load.figures(), "by_kind": self._kinds.figures()},
            **self._extras.figures(),
            **({"policy": self._operator.figures()} if self._operator else {}),
            "events": {event.name: self._event_figures(event) for event in scenario.events},
            "violations": self._history.violations() if self._history else [],
        }

    def _event_figures(self, event: events.Event) -> dict[str, object]:
        figures: dict[str, object] = {"do": event.do, "at_s": event.at / SECOND}
        if event.every:
            figures["every_s"] = event.every / SECOND
        if isinstance(event, events.Fault):
            return figures | self._healing.figures(event.name)
        if self._operator and isinstance(event, PolicyEvent):
            return figures | self._operator.event_figures(event)
        figures |= self._operations.figures(event.name)
        if isinstance(event, events.Find | events.Aggregate):
            figures |= self._operations.completeness(event.name)
        if isinstance(event, events.Find):
            figures |= self._operations.query_figures(event.name)
        if isinstance(event, events.Aggregate):
            figures |= self._answers.figures(event.name)
        if isinstance(event, events.Lookup):
            figures |= self._operations.lookup_figures(event.name)
        if isinstance(event, events.Mix):
            figures |= self._operations.mix_figures(event.name)
            judged = self._history if figures["count"] else None
            figures |= judged.figures(event.name) if judged else dict.fromkeys(VIOLATIONS)
        return figures


def _intervals(duration: int) -> range:
    """Their ends."""
    length = SECOND * ceil(duration / SECOND / INTERVALS_MAX)
    return range(length, duration + 1, length)


def _interrupts(progress: Progress | None, virtual_s: float) -> bool:
    try:
        if progress:
            progress(virtual_s)
    except KeyboardInterrupt:
        return True
    return False


def _judge(result: Result, expect: Mapping[str, Bounds]) -> dict[str, dict[str, object]]:
    verdicts: dict[str, dict[str, object]] = {}
    for name, bounds in expect.items():
        value = figure(result, name)
        met = meets(value, bounds)
        verdicts[name] = {"min": bounds.min, "max": bounds.max, "value": value, "met": met}
    return verdicts


@contextmanager
def _writing_to(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if folder is None:
            raise
        place = Path(str(error.filename or folder))
        if not (place.is_relative_to(folder) or folder.is_relative_to(place)):
            raise  # met by code of the user's own
        raise InputError(f"{place}: {error.strerror}; choose another folder for --out") from None
