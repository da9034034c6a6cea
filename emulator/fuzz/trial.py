"""One trial: a scenario runs under the checkers, its faults end, and the fleet must converge.

Until the scenario's end, the datagrams are exactly those of `overlay run`.
"""

import traceback
from dataclasses import dataclass
from pathlib import Path

from emulator.fleet import Fleet
from emulator.fuzz.case import Case, to_scenario
from emulator.fuzz.checker import Broken, Checker, Failure
from emulator.fuzz.counts import Counts
from emulator.fuzz.records import Records
from emulator.fuzz.searches import Searches
from emulator.fuzz.unity import Unity
from emulator.run import run
from emulator.scenario import Scenario
from overlay.core.errors import InputError

NODES_MAX = 500
"""The checkers compare every host with every other."""
CONVERGE_WITHIN_S = 180
STEADY_FOR_S = 10
LOOK_EVERY_S = 2


@dataclass(frozen=True, slots=True)
class Outcome:
    failure: Failure | None
    converged_s: float | None
    """From the end of the faults until the nodes' state was right, and then stayed so."""
    reseeded: int
    """Hosts that had to be restarted, as no chain of addresses tied them to the rest."""


def check(scenario: Scenario) -> Outcome:
    """Run any scenario against the invariants that its settings promise."""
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
    return _Trial().play(scenario)


def check_case(case: Case) -> Outcome:
    return check(to_scenario(case))


class _Trial:
    def __init__(self) -> None:
        self._checkers: list[Checker] = []

    def play(self, scenario: Scenario) -> Outcome:
        try:
            run(scenario, on_fleet=self._watch)
            self._end_faults()
            return Outcome(None, self._converge(), self._unity.reseeded)
        except Broken as broken:
            failure = broken.failure
        except Exception as error:
            if not self._checkers or (isinstance(error, InputError) and not self._fleet.now_s):
                raise  # the scenario is at fault
            at_s = self._fleet.now_s
            failure = Failure("no-exception", at_s, _describe(error), traceback.format_exc())
        return Outcome(failure, None, self._unity.reseeded)

    def _watch(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._unity = Unity(fleet)
        self._checkers += [self._unity, Records(fleet)]
        if fleet.settings.tree.shape == "zones" and fleet.settings.tree.pattern != "gossip":
            self._checkers.append(Counts(fleet))
        if fleet.settings.discovery.method == "walk":
            self._checkers.append(Searches(fleet))

    def _end_faults(self) -> None:
        self._fleet.engine.network.loss = 0
        self._fleet.heal()
        self._fleet.resume(*self._fleet.hosts.values())

    def _converge(self) -> float:
        fleet = self._fleet
        calm_s = steady_s = fleet.now_s
        while fleet.live:
            shortfall = self._shortfall(probing=False)
            if not shortfall and fleet.now_s - steady_s >= STEADY_FOR_S:
                shortfall = self._shortfall(probing=True)
                if not shortfall:
                    break
            elif shortfall:
                self._unity.reseed_strangers()
                steady_s = fleet.now_s + LOOK_EVERY_S
            if shortfall and fleet.now_s - calm_s >= CONVERGE_WITHIN_S:
                raise Broken(shortfall)
            fleet.run_for(LOOK_EVERY_S)
        return round(steady_s - calm_s, 3)

    def _shortfall(self, probing: bool) -> Failure | None:
        for checker in self._checkers:
            if detail := checker.probe() if probing else checker.unmet():
                late = f"{detail}, {CONVERGE_WITHIN_S} s after the faults"
                return Failure(checker.goal, self._fleet.now_s, late)
        return None


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} in {frame.name}, {Path(frame.filename).name} line {frame.lineno}"
