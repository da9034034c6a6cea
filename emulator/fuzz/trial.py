"""One trial: a scenario runs under the checkers, its faults end, and the fleet must converge.

Until the scenario's end, the datagrams are exactly those of `overlay run`. A trial goes on past a
broken invariant, so that one fault does not hide another.
"""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from emulator.fleet import Fleet
from emulator.fuzz.case import Case, to_scenario
from emulator.fuzz.checkers import Checker, Failure, Invariant, Stage
from emulator.fuzz.checkers.agreement import OneKey, OnePolicy
from emulator.fuzz.checkers.completeness import Completeness
from emulator.fuzz.checkers.counts import Counts
from emulator.fuzz.checkers.departures import Departures
from emulator.fuzz.checkers.figures import failures_in
from emulator.fuzz.checkers.jobs import JobIndex
from emulator.fuzz.checkers.lifetimes import Lifetimes
from emulator.fuzz.checkers.records import Records
from emulator.fuzz.checkers.searches import Searches
from emulator.fuzz.checkers.storms import Storms
from emulator.fuzz.checkers.unity import Unity
from emulator.fuzz.checkers.writes import Writes
from emulator.run import run
from emulator.scenario import Scenario
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND

NODES_MAX = 500
"""The checkers compare every host with every other."""
CONVERGE_WITHIN_S = 180
STEADY_FOR_S = 10
LOOK_EVERY_S = 2


@dataclass(frozen=True, slots=True)
class Outcome:
    failures: tuple[Failure, ...]
    """The first of each invariant that broke, earliest first."""
    converged_s: float | None
    """From the end of the faults until the nodes' state was right, and then stayed so."""
    apart: bool
    """Whether the fleet ended as groups that have no address of each other."""

    @property
    def failure(self) -> Failure | None:
        return self.failures[0] if self.failures else None

    def failure_of(self, invariant: Invariant) -> Failure | None:
        return next((each for each in self.failures if each.invariant == invariant), None)


def check(scenario: Scenario, until: Invariant | None = None) -> Outcome:
    """Run any scenario against the invariants that its settings promise, or `until` one breaks."""
    if scenario.network.topology:
        raise InputError(
            f"{scenario.name}: the invariants need every host to reach every other; "
            "remove network.topology"
        )
    if scenario.nodes.size > NODES_MAX:
        raise InputError(
            f"{scenario.name}: the checkers take {NODES_MAX} nodes at most, "
            f"not {scenario.nodes.size:,}; lower nodes.count"
        )
    return _Trial(until).play(scenario)


def check_case(case: Case, until: Invariant | None = None) -> Outcome:
    return check(to_scenario(case), until)


class _Found(Exception):
    """Ends a trial at once. Node code catches only its own errors, so this passes through it."""


class _Trial:
    def __init__(self, until: Invariant | None) -> None:
        self._until = until
        self._checkers: list[Checker] = []
        self._failures: dict[Invariant, Failure] = {}
        self._apart = False

    def play(self, scenario: Scenario) -> Outcome:
        converged_s = None
        try:
            result = run(scenario, progress=lambda _: self._look(), on_fleet=self._watch)
            for failure in failures_in(result, self._stage, self._writes.founded_anew_s):
                self._report(failure)
            self._end_faults()
            converged_s = self._converge()
        except _Found:
            pass
        except Exception as error:
            if not self._checkers or (isinstance(error, InputError) and not self._fleet.now_s):
                raise  # the scenario is at fault
            failure = Failure("no-exception", self._fleet.now_s, _describe(error))
            self._failures["no-exception"] = replace(failure, traceback=traceback.format_exc())
        failures = sorted(self._failures.values(), key=lambda failure: failure.at_s)
        return Outcome(tuple(failures), converged_s, self._apart)

    def _watch(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._stage = stage = Stage(fleet, self._report)
        self._unity, self._writes = Unity(stage), Writes(stage)
        kinds: list[type[Checker]] = [
            Storms,
            Records,
            Lifetimes,
            Departures,
            JobIndex,
            OnePolicy,
            OneKey,
        ]
        if Counts.applies(fleet.settings):
            kinds += [Counts, Completeness]
        if Searches.applies(fleet.settings):
            kinds.append(Searches)
        self._checkers += [self._unity, self._writes, *(kind(stage) for kind in kinds)]

    def _report(self, failure: Failure) -> None:
        self._failures.setdefault(failure.invariant, failure)
        if failure.invariant in (self._until, "no-storm"):
            raise _Found

    def _look(self) -> None:
        self._stage.timeline.run_until(self._fleet.engine.now)

    def _end_faults(self) -> None:
        fleet = self._fleet
        fleet.engine.network.loss = 0
        fleet.heal()
        fleet.degrade(*fleet.numbered)
        fleet.resume(*fleet.numbered)

    def _converge(self) -> float | None:
        fleet = self._fleet
        calm_s = steady_s = fleet.now_s
        while True:
            overdue = fleet.now_s - calm_s >= CONVERGE_WITHIN_S
            shortfalls = self._shortfalls(probing=False)
            if first := next(shortfalls, None):
                steady_s = fleet.now_s + LOOK_EVERY_S
            elif fleet.now_s - steady_s >= STEADY_FOR_S:
                shortfalls = self._shortfalls(probing=True)
                if not (first := next(shortfalls, None)):
                    return round(steady_s - calm_s, 3)
            if first and overdue:
                # All else rests on one overlay, so its lack would break every other goal too.
                for failure in [first, *(() if first.invariant == Unity.goal else shortfalls)]:
                    self._report(failure)
                return None
            self._stage.timeline.run_until(fleet.engine.now + LOOK_EVERY_S * SECOND)

    def _shortfalls(self, probing: bool) -> Iterator[Failure]:
        groups = self._unity.groups()
        is_split = sum(map(len, groups[:1])) < len(self._fleet.live)
        self._apart = is_split or self._unity.strands_a_leaver()
        for checker in self._checkers:
            if self._apart and (probing or not checker.holds_apart):
                continue
            for detail in filter(None, map(checker.probe if probing else checker.unmet, groups)):
                late = f"{detail}, {CONVERGE_WITHIN_S} s after the faults"
                yield Failure(checker.goal, self._fleet.now_s, late)


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} in {frame.name}, {Path(frame.filename).name} line {frame.lineno}"
