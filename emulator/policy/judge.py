"""Judges compliance from the hosts' files, by a dry run of what the operator has published.

It asks no node what it thinks. Each event opens a case for the hosts that it leaves out of
compliance, and a case closes when the files are right. One whose host goes down is left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution, ratio
from emulator.policy.sites import Sites
from emulator.scenario.figures import UNSETTLED_AFTER
from overlay.core.runtime import SECOND
from overlay.policy.converge.passes import converge
from overlay.policy.fleet.bounds import bound, bound_without_precedences
from overlay.policy.model import Policy

Due = Callable[[Host], list[Policy]]
"""The policies by which a host is judged."""


@dataclass
class _Docket:
    """The cases of one event."""

    open: dict[Host, tuple[int, Due]] = field(default_factory=dict)
    delays: list[int] = field(default_factory=list)
    left_out: int = 0
    operators: int = 0
    """The most that were unkept on any host."""


class Judge:
    def __init__(self, fleet: Fleet, sites: Sites) -> None:
        self._fleet = fleet
        self._sites = sites
        self._dockets: dict[str, _Docket] = {}
        self._note_closed = fleet.channel(self._close)
        sites.on_job.append(self._look)
        fleet.on_down.append(self._leave_out)

    def open(self, event: str, hosts: Sequence[Host], due: Due) -> None:
        docket = self._dockets.setdefault(event, _Docket())
        for host, unkept in self._fleet.ask(hosts, partial(self._unkept, due)).items():
            if unkept:
                docket.open.setdefault(host, (self._fleet.engine.now, due))
                docket.operators = max(docket.operators, unkept)

    def compliant(self, due: Due) -> float | None:
        """The share of the live hosts that comply now, of those to which anything applies."""
        unkept = list(self._fleet.ask(self._fleet.live, partial(self._unkept, due)).values())
        return ratio(unkept.count(0), len(unkept))

    def figures(self, event: str) -> dict[str, object]:
        docket = self._dockets.get(event, _Docket())
        delays = Distribution()
        for delay in docket.delays:
            delays.add(delay / SECOND)
        cases = len(docket.delays) + len(docket.open)
        return {
            "hosts": cases,
            "left_out": docket.left_out,
            "complied": ratio(len(docket.delays), cases),
            "comply_s": delays.spread(),
            "all_comply_s": None if docket.open else delays.max,
        }

    def unsettled(self, event: str) -> dict[str, object]:
        """The share of cases still open after so many mean intervals, beside the slides' bounds."""
        docket = self._dockets.get(event, _Docket())
        ages = [self._fleet.engine.now - opened for opened, _ in docket.open.values()]
        operators, rows = max(docket.operators, 1), {}
        for intervals in UNSETTLED_AFTER:
            time = intervals * self._fleet.settings.policy.interval
            late = sum(wait > time for wait in (*docket.delays, *ages))
            seen = all(age > time for age in ages)
            rows[str(intervals)] = {
                "measured": ratio(late, len(docket.delays) + len(ages)) if seen else None,
                "bound": bound(operators, intervals),
                "simple_bound": bound_without_precedences(operators, intervals),
            }
        return {"operators": docket.operators, "unsettled": rows}

    def _unkept(self, due: Due, host: Host) -> int | None:
        """None if nothing applies."""
        files, attributes = self._sites[host].files, host.node.attributes.own
        outcomes = converge(due(host), files, attributes, dry_run=True).outcomes
        return sum(outcome.status != "kept" for outcome in outcomes) if outcomes else None

    def _look(self, host: Host) -> None:
        for event, docket in self._dockets.items():
            if host in docket.open and not self._unkept(docket.open[host][1], host):
                self._note_closed(host, event)

    def _close(self, host: Host, event: str) -> None:
        docket = self._dockets[event]
        if case := docket.open.pop(host, None):
            docket.delays.append(self._fleet.engine.now - case[0])

    def _leave_out(self, host: Host, _: int) -> None:
        for docket in self._dockets.values():
            docket.left_out += docket.open.pop(host, None) is not None
