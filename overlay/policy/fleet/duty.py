"""One release that this host enforces, the passes over such duties, and how each then stands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from overlay.core.attributes import Value
from overlay.core.errors import OverlayError
from overlay.policy.converge.passes import converge
from overlay.policy.fleet.fights import Fights
from overlay.policy.fleet.release import Edition, Release
from overlay.policy.fleet.site import Site
from overlay.policy.fleet.status import Standing
from overlay.policy.fleet.texts import signed_policy, unique_name
from overlay.policy.fleet.undo import Host, Undo
from overlay.policy.model import Assertion, Policy
from overlay.policy.report import Change, Outcome, Report
from overlay.policy.system import Grant


class Duty:
    def __init__(
        self,
        release: Release,
        edition: Edition,
        pieces: tuple[bytes, ...],
        grant: Grant,
        interval: int,
    ) -> None:
        self.name = unique_name(release.key)
        self.release, self.edition, self.grant = release, edition, grant
        self.fights = Fights(interval)
        self.undo = Undo(self.name, release, edition, grant)
        self.policy: Policy | None = None
        self.matched = False
        self._pieces = pieces
        self._flaw = ""
        """Why its text cannot be applied."""

    def read(self) -> None:
        if self.policy is None and not self._flaw:
            try:
                self.policy = signed_policy(self.release.key, self.edition, self._pieces)
            except OverlayError as error:
                self._flaw = str(error)

    def matches(self, attributes: Mapping[str, Value]) -> bool:
        return self.policy is not None and self.policy.where.matches(attributes)

    def judge(self, outcomes: list[Outcome], fighters: list[Assertion]) -> Standing:
        """`fighters` are those of all the host's policies."""
        if self._flaw:
            return Standing("failed", self._flaw)
        if self.matched and (fight := self.fights.describe(fighters)):
            return Standing("fighting", fight)
        if reason := _first(self.undo.failures) or _first_reason(outcomes, "failed"):
            return Standing("failed", reason)
        if reason := _first_reason(outcomes, "refused"):
            return Standing("refusing", reason)
        remark = _first(self.undo.left)
        if self.edition != self.release.edition:
            return Standing("waiting", remark)
        if not self.matched:
            return Standing("unmatched", remark)
        repaired = self.undo.restored or any(each.status == "repaired" for each in outcomes)
        return Standing("repaired" if repaired else "kept", remark)


class Pass(NamedTuple):
    duties: dict[bytes, Duty]
    attributes: Mapping[str, Value]
    resting: frozenset[tuple[str, int]]
    began: int
    scheduled: bool

    def make(self, site: Site) -> Report:
        """This alone runs away from the node's loop."""
        duties, host = self.duties.values(), Host(site.files, site.undo_log, site.run, site.journal)
        for duty in duties:
            duty.read()
        policies = [duty.policy for duty in duties if duty.policy]
        revocable = {duty.name: duty.undo for duty in duties if duty.undo.is_revocable}

        def note(change: Change, by_policy: Mapping[str, Sequence[Assertion]]) -> None:
            for name in sorted(revocable.keys() & by_policy.keys()):
                revocable[name].note(host, change, by_policy[name])

        for duty in duties:
            duty.undo.restore(host, policies)
        report = converge(
            policies,
            host.files,
            self.attributes,
            run=host.run,
            journal=host.journal,
            grants={duty.name: duty.grant for duty in duties},
            skip=self.resting,
            on_commit=note if revocable else None,
        )
        for duty in duties:
            duty.undo.finish(host, report.repairs)
        return report


def _first_reason(outcomes: list[Outcome], status: str) -> str:
    found = (each for each in outcomes if each.status == status)
    return _first([f"{each.assertion}: {each.reason}" for each in found])


def _first(reasons: list[str]) -> str:
    more = f" (and {len(reasons) - 1:,} more)" if reasons[1:] else ""
    return reasons[0] + more if reasons else ""
