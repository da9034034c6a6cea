"""Makes passes over the policies that this host trusts, and knows how it stands with each.

Passes come at the ticks of a Poisson clock, which runs only while there is something to enforce.
A new release, or a host's coming to match one, brings an extra pass. One pass runs at a time.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from overlay.core.attributes import Attributes, Value
from overlay.core.errors import OverlayError
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND, Alarm, Runtime
from overlay.policy.converge.passes import converge
from overlay.policy.fleet.archive import Holdings
from overlay.policy.fleet.fights import Fights
from overlay.policy.fleet.release import Edition, Release
from overlay.policy.fleet.site import Site
from overlay.policy.fleet.status import Standing
from overlay.policy.fleet.texts import signed_policy
from overlay.policy.model import Assertion, Policy
from overlay.policy.report import Outcome, Report
from overlay.policy.system import Grant

REMATCH_DELAY = SECOND
"""Spaces the passes of a policy that sets an attribute on which its own `where` depends."""


@dataclass(slots=True)
class _Duty:
    """One release that this host is to enforce."""

    release: Release
    edition: Edition
    pieces: tuple[bytes, ...]
    grant: Grant
    fights: Fights
    policy: Policy | None = None
    flaw: str = ""
    """Why its text cannot be applied."""
    matched: bool = False

    @property
    def name(self) -> str:
        return self.policy.name if self.policy else ""

    def read(self) -> None:
        if self.policy is None and not self.flaw:
            try:
                self.policy = signed_policy(self.release.key, self.edition, self.pieces)
            except OverlayError as error:
                self.flaw = str(error)

    def matches(self, attributes: Mapping[str, Value]) -> bool:
        return self.policy is not None and self.policy.where.matches(attributes)


class _Pass(NamedTuple):
    duties: dict[bytes, _Duty]
    attributes: Mapping[str, Value]
    resting: frozenset[tuple[str, int]]
    began: int
    scheduled: bool

    def make(self, site: Site) -> Report:
        """This alone runs away from the node's loop."""
        for duty in self.duties.values():
            duty.read()
        policies = [duty.policy for duty in self.duties.values() if duty.policy]
        grants = {duty.name: duty.grant for duty in self.duties.values() if duty.policy}
        return converge(
            policies,
            site.files,
            self.attributes,
            run=site.run,
            journal=site.journal,
            grants=grants,
            skip=self.resting,
        )


class Enforcer:
    def __init__(self, runtime: Runtime, attributes: Attributes, site: Site, interval: int) -> None:
        self.standings: dict[bytes, Standing] = {}
        """By signed release, for those that it has acted on."""
        self.on_change: Listeners[[]] = Listeners()
        self._runtime = runtime
        self._attributes = attributes
        self._site = site
        self._interval = interval
        self._duties: dict[bytes, _Duty] = {}
        self._clock = Alarm(runtime, self._on_tick)
        self._rematch = Alarm(runtime, self._pass_soon)
        self._running = False
        self._wanted = False
        self._ticked = False
        attributes.on_change.append(self._on_attributes)

    def take(self, holdings: Holdings) -> None:
        """Enforce what the host trusts of these, in place of all else."""
        earlier, self._duties = self._duties, {}
        standings = {}
        for signed, release in sorted(holdings.releases, key=lambda held: held.release.key):
            grant = self._site.grant(release.signer)
            edition = release.edition_for(self._name)
            if grant is None or release.edition is None:
                continue
            if signed in self.standings:
                standings[signed] = self.standings[signed]
            if edition is None:
                standings[signed] = Standing("waiting")
            elif all(digest in holdings.pieces for digest in edition.pieces):
                pieces = tuple(holdings.pieces[digest] for digest in edition.pieces)
                fresh = _Duty(release, edition, pieces, grant, Fights(self._interval))
                self._duties[signed] = earlier.get(signed, fresh)
        self.standings = standings
        self.on_change()
        if self._duties.keys() != earlier.keys():
            self._wind_clock()
            self._pass_soon()

    @property
    def _name(self) -> str:
        return str(self._attributes.own["name"])

    def _wind_clock(self) -> None:
        if self._duties and self._clock.when is None:
            wait = round(self._runtime.random.expovariate(1) * self._interval)
            self._clock.set(self._runtime.now + wait + 1)

    def _on_tick(self) -> None:
        self._ticked = True
        self._wind_clock()
        self._pass_soon()

    def _on_attributes(self, _: bool) -> None:
        own = self._attributes.own
        if any(duty.matches(own) != duty.matched for duty in self._duties.values()):
            self._rematch.set_by(self._runtime.now + REMATCH_DELAY)

    def _pass_soon(self) -> None:
        self._wanted = self._running
        if self._running or not self._duties:
            return
        now = self._runtime.now
        resting = frozenset(k for duty in self._duties.values() for k in duty.fights.resting(now))
        each = _Pass(self._duties, self._attributes.own, resting, now, self._ticked)
        self._running, self._ticked = True, False
        self._site.offload(partial(each.make, self._site), partial(self._on_report, each))

    def _on_report(self, made: _Pass, report: Report) -> None:
        self._running = False
        for duty in made.duties.values():
            duty.matched = duty.matches(made.attributes)
        by_policy: defaultdict[str, list[Outcome]] = defaultdict(list)
        for outcome in self._assign(report):
            by_policy[outcome.assertion.policy].append(outcome)
        for duty in made.duties.values():
            duty.fights.note(by_policy[duty.name], made.began, made.scheduled)
        fighters = [each for duty in made.duties.values() for each in duty.fights.fighters()]
        before = dict(self.standings)
        for signed, duty in made.duties.items():
            if signed in self._duties:
                self.standings[signed] = self._judge(duty, by_policy[duty.name], fighters)
        if self.standings != before:
            self.on_change()
        if self._wanted:
            self._pass_soon()

    def _assign(self, report: Report) -> list[Outcome]:
        """Make the report's changes to attributes, and give its outcomes as they then stand."""
        try:
            if report.attributes:
                self._attributes.assign(report.attributes)
        except OverlayError as error:
            report = report.without_attributes(str(error))
        return report.outcomes

    def _judge(self, duty: _Duty, outcomes: list[Outcome], fighters: list[Assertion]) -> Standing:
        if duty.flaw:
            return Standing("failed", duty.flaw)
        if duty.matched and (fight := duty.fights.describe(fighters)):
            return Standing("fighting", fight)
        if reason := _first_reason(outcomes, "failed"):
            return Standing("failed", reason)
        if reason := _first_reason(outcomes, "refused"):
            return Standing("refusing", reason)
        if not duty.release.reaches(self._name):
            return Standing("waiting")
        if not duty.matched:
            return Standing("unmatched")
        return Standing("repaired" if _first_reason(outcomes, "repaired") else "kept")


def _first_reason(outcomes: list[Outcome], status: str) -> str:
    found = [each for each in outcomes if each.status == status]
    more = f" (and {len(found) - 1:,} more)" if len(found) > 1 else ""
    return f"{found[0].assertion}: {found[0].reason}{more}" if found else ""
