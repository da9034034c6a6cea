"""Tells a fight from drift, in one policy on one host, and stops it.

Drift is repaired, and a later pass finds the repair in place. An operator that has to repair at
each of `STREAK` scheduled passes in a row is being undone as fast as it works. It then rests, which
leaves the other side the winner, and tries again later; each rest is twice as long as the last.
Operators that disagree on one path or attribute never act: they are held back by the pass itself.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from overlay.core.runtime import SECOND
from overlay.policy.fleet.bounds import bound, bound_without_precedences
from overlay.policy.model import Assertion, PathOperator
from overlay.policy.report import Outcome

STREAK = 8
REST_FIRST = 30
REST_MAX = 360
"""Rests are in mean intervals between passes."""
NAMED_MAX = 3


@dataclass(slots=True)
class _Unrest:
    """An operator that no pass has found kept since `since`."""

    assertion: Assertion
    since: int
    repairs: int = 0
    rests: int = 0
    rests_until: int = 0
    watched_for: int = 0
    """For how long it was seen not to settle. Rests do not count."""
    cause: str = ""
    """Why it is known to be in a fight, if it is."""


class Fights:
    def __init__(self, interval: int) -> None:
        self._interval = interval
        self._unrest: dict[tuple[str, int], _Unrest] = {}

    def resting(self, now: int) -> list[tuple[str, int]]:
        return [key for key, each in self._unrest.items() if now < each.rests_until]

    def note(self, outcomes: Iterable[Outcome], began: int, scheduled: bool) -> None:
        """Take in the outcomes of a pass, which left out those that were `resting` as it began."""
        earlier, self._unrest = (
            self._unrest,
            {key: self._unrest[key] for key in self.resting(began)},
        )
        for assertion, status, reason, was_undone in outcomes:
            has_acted = status == "repaired" or was_undone
            if not has_acted and status != "unsettled":
                continue
            unrest = earlier.get(assertion.key) or _Unrest(assertion, began)
            self._unrest[assertion.key] = unrest
            if unrest.rests_until:  # the first repair after a rest shows nothing
                unrest.since, unrest.rests_until = began, 0
            unrest.watched_for = began - unrest.since
            unrest.cause = reason if status == "unsettled" else ""
            unrest.repairs += scheduled and has_acted
            if unrest.repairs == STREAK:
                self._stop(unrest, began)

    def fighters(self) -> list[Assertion]:
        return [each.assertion for each in self._unrest.values() if each.cause]

    def describe(self, on_host: list[Assertion]) -> str:
        """Names its fighters, if it has any. The bound is for those of all the host's policies."""
        fighting = [each for each in self._unrest.values() if each.cause]
        if not fighting:
            return ""
        elapsed = min(each.watched_for for each in fighting)
        formula = bound if any(map(_may_wait, on_host)) else bound_without_precedences
        chance = formula(len(on_host), elapsed / self._interval)
        names = ", ".join(str(each.assertion) for each in fighting[:NAMED_MAX])
        more = f" and {len(fighting) - NAMED_MAX:,} more" if len(fighting) > NAMED_MAX else ""
        return (
            f"not settled after {elapsed / SECOND:.3g} s, P(consistent) <= {chance:.2g}: "
            f"{names}{more}: {fighting[0].cause}"
        )

    def _stop(self, unrest: _Unrest, now: int) -> None:
        rest = min(REST_FIRST << unrest.rests, REST_MAX) * self._interval
        unrest.repairs, unrest.rests, unrest.rests_until = 0, unrest.rests + 1, now + rest
        unrest.cause = (
            f"something undid it before {STREAK} passes in a row; it is left alone for "
            f"{rest / SECOND:g} s, or until the policy is published again"
        )


def _may_wait(assertion: Assertion) -> bool:
    """Only the content, mode and records of a file are sure to be nothing's precondition."""
    operator = assertion.operator
    return bool(assertion.needs) or not (
        isinstance(operator, PathOperator) and operator.kind == "file"
    )
