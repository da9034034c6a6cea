"""Makes passes over the policies that this host trusts, and knows how it stands with each.

Passes come at the ticks of a Poisson clock, which runs only while there is something to enforce.
A new release, or a host's coming to match one or its canary, brings an extra pass.
One pass runs at a time.
"""

from collections import defaultdict
from functools import partial

from overlay.core.attributes import Attributes
from overlay.core.errors import OverlayError
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND, Alarm, Runtime
from overlay.policy.fleet.archive import Holdings
from overlay.policy.fleet.duty import Duty, Pass
from overlay.policy.fleet.site import Site
from overlay.policy.fleet.status import Standing
from overlay.policy.report import Outcome, Report

REMATCH_DELAY = SECOND
"""Spaces the passes of a policy that sets an attribute on which its own `where` depends."""


class Enforcer:
    def __init__(self, runtime: Runtime, attributes: Attributes, site: Site, interval: int) -> None:
        self.standings: dict[bytes, Standing] = {}
        """By signed release, for those that it has acted on."""
        self.on_change: Listeners[[]] = Listeners()
        self._runtime = runtime
        self._attributes = attributes
        self._site = site
        self._interval = interval
        self._duties: dict[bytes, Duty] = {}
        self._holdings = Holdings([], {})
        self._is_canary: list[bool] = []
        """For each release that has a canary, whether it reached this host when last taken."""
        self._clock = Alarm(runtime, self._on_tick)
        self._rematch = Alarm(runtime, self._on_rematch)
        self._running = False
        self._wanted = False
        self._ticked = False
        attributes.on_change.append(self._on_attributes)

    def take(self, holdings: Holdings) -> None:
        """Enforce what the host trusts of these, in place of all else."""
        self._holdings, self._is_canary = holdings, self._canaries(holdings)
        earlier, self._duties = self._duties, {}
        standings = {}
        for signed, release in sorted(holdings.releases, key=lambda held: held.release.key):
            grant = self._site.grant(release.signer)
            if grant is None or release.edition is None:
                continue
            edition, duty = release.edition_for(self._attributes.own), earlier.get(signed)
            if edition is None:
                standings[signed] = Standing("waiting")
            elif duty and duty.edition == edition:
                self._duties[signed] = duty
                if signed in self.standings:
                    standings[signed] = self.standings[signed]
            elif all(digest in holdings.pieces for digest in edition.pieces):
                pieces = tuple(holdings.pieces[digest] for digest in edition.pieces)
                self._duties[signed] = Duty(release, edition, pieces, grant, self._interval)
        self.standings = standings
        self.on_change()
        if self._duties != earlier:
            self._wind_clock()
            self._pass_soon()

    def _canaries(self, holdings: Holdings) -> list[bool]:
        releases = (release for _, release in holdings.releases if release.canary)
        return [release.reaches(self._attributes.own) for release in releases]

    def _wind_clock(self) -> None:
        if self._duties and self._clock.when is None:
            wait = round(self._runtime.stream("policies").expovariate(1) * self._interval)
            self._clock.set(self._runtime.now + wait + 1)

    def _on_tick(self) -> None:
        self._ticked = True
        self._wind_clock()
        self._pass_soon()

    def _on_attributes(self, _: bool) -> None:
        own = self._attributes.own
        rematched = any(duty.matches(own) != duty.matched for duty in self._duties.values())
        if rematched or self._canaries(self._holdings) != self._is_canary:
            self._rematch.set_by(self._runtime.now + REMATCH_DELAY)

    def _on_rematch(self) -> None:
        if self._canaries(self._holdings) != self._is_canary:
            self.take(self._holdings)
        self._pass_soon()

    def _pass_soon(self) -> None:
        self._wanted = self._running
        if self._running or not self._duties:
            return
        now = self._runtime.now
        resting = frozenset(k for duty in self._duties.values() for k in duty.fights.resting(now))
        each = Pass(self._duties, self._attributes.own, resting, now, self._ticked)
        self._running, self._ticked = True, False
        self._site.offload(partial(each.make, self._site), partial(self._on_report, each))

    def _on_report(self, made: Pass, report: Report) -> None:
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
            if self._duties.get(signed) is duty:
                self.standings[signed] = duty.judge(by_policy[duty.name], fighters)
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
