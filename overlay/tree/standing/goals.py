"""What a standing query may ask besides its answer: an accuracy goal, a threshold alert, or both.

Such a query is kept as an aggregate of its own, so an exact question never gets a filtered answer.
Its summaries say how wide the filters behind them are, and its totals carry the root's verdict.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Generic, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.tree.functions.base import Aggregate, S, Summary, headcount

SIGMAS = 3
"""A statistical goal is this many standard deviations of the error that it expects."""

_STALE = "a host's exporter is silent, so its last value stands in"

Width = Annotated[float, Meta(ge=0)]


class Goal(Struct, frozen=True, kw_only=True):
    tolerance: float | None = None
    """The error that is tolerated, in the units of the answer."""
    bound: Literal["hard", "statistical"] = "hard"
    """Whether the tolerance holds for any data, or counts on the hosts' errors to cancel."""
    above: float | None = None
    below: float | None = None
    clear: float | None = None
    """Where a raised alert ends. By default, at its limit."""

    @property
    def limit(self) -> float | None:
        return self.below if self.above is None else self.above

    def apply(self, exact: Aggregate[Any]) -> Aggregate[Any]:
        self._check_numbers()
        if self.tolerance is None and self.limit is None:
            return exact
        self._check_suits(exact)
        return Filtered(exact, self)

    def _check_numbers(self) -> None:
        for name in ("tolerance", "above", "below", "clear"):
            if not math.isfinite(getattr(self, name) or 0):
                raise InputError(f"{name} must be a finite number")
        if self.tolerance is not None and self.tolerance <= 0:
            raise InputError("tolerance must be above zero; leave it out for an exact answer")
        if self.bound not in ("hard", "statistical"):
            raise InputError('bound must be "hard" or "statistical"')
        if self.tolerance is None and self.bound != "hard":
            raise InputError("a statistical bound needs a tolerance; add one")
        if self.above is not None and self.below is not None:
            raise InputError("an alert is either above or below; make two queries to have both")
        if self.clear is None:
            return
        if self.limit is None:
            raise InputError("clear says where an alert ends; add above or below")
        if self.above is not None and self.clear > self.above:
            raise InputError(f"clear must be at most {self.above:g}, where the alert is raised")
        if self.below is not None and self.clear < self.below:
            raise InputError(f"clear must be at least {self.below:g}, where the alert is raised")

    def _check_suits(self, exact: Aggregate[Any]) -> None:
        if exact.function == "top":
            raise InputError("top gives a list, so it takes no tolerance or alert; try max")
        if self.tolerance is not None and not exact.attribute:
            raise InputError("count() is always exact, and silent at rest; remove the tolerance")
        if self.limit is not None and exact.by:
            raise InputError("an alert watches one number; replace `by` with a `where`")
        if self.bound != "hard" and (exact.by or exact.function not in ("sum", "avg")):
            raise InputError("errors cancel only in a sum or avg with no `by`; use a hard bound")


class Bounded(Summary, Generic[S], frozen=True, gc=False):
    inner: S
    width: Width = 0.0
    """No host in it is holding back a change larger than this."""
    raised: bool | None = None
    """In totals, the alert's state. On the way up, what hosts remember of it, for a new root."""
    allowed: Width = 0.0
    """In totals, the width that hosts are to use."""
    stale: bool = False
    """Whether some host in it gave the last value that it knew, for lack of a fresh one."""

    @property
    def hosts(self) -> int:
        return self.inner.hosts

    @property
    def alert(self) -> Literal["raised", "clear"] | None:
        return None if self.raised is None else "raised" if self.raised else "clear"


class Filtered(Aggregate[Bounded[Any]]):
    def __init__(self, exact: Aggregate[Any], goal: Goal) -> None:
        self.exact = exact
        self.goal = goal
        self.by = exact.by
        self.summary_type = Bounded[exact.summary_type]  # type: ignore[name-defined]
        within = "within" if goal.bound == "hard" else "statistically within"
        terms = {within: goal.tolerance, "above": goal.above, "below": goal.below}
        terms["clear"] = goal.clear
        clauses = (f"{word} {number:.15g}" for word, number in terms.items() if number is not None)
        super().__init__(" ".join((exact.text, *clauses)), exact.attribute)

    def sample(self, attributes: Mapping[str, Value]) -> Bounded[Any]:
        inner = self.exact.sample(attributes)
        return Bounded(inner.covered, inner.excluded, inner)

    def merge(self, summaries: Sequence[Bounded[Any]]) -> Bounded[Any]:
        return Bounded(
            *headcount(summaries),
            self.exact.merge([each.inner for each in summaries]),
            max((each.width for each in summaries), default=0.0),
            max((each.raised for each in summaries if each.raised is not None), default=None),
            stale=any(each.stale for each in summaries),
        )

    def value(self, summary: Bounded[Any]) -> Any:
        return self.exact.value(summary.inner)

    def note(self, summary: Bounded[Any]) -> str | None:
        return self.exact.note(summary.inner) or (_STALE if summary.stale else None)

    def placeholder(self, summary: Bounded[Any]) -> Bounded[Any]:
        return replace(summary, inner=self.exact.placeholder(summary.inner))

    def gain(self, summary: Bounded[Any]) -> int:
        """The most that the answer moves if every host's value moves by one."""
        return max(summary.covered, 1) if self.exact.function == "sum" else 1

    def error_max(self, summary: Bounded[Any]) -> float:
        return summary.width * self.gain(summary)

    def tolerated_width(self, summary: Bounded[Any]) -> float:
        """The widest filter at each host that meets the accuracy goal."""
        if self.goal.tolerance is None:
            return math.inf
        width = self.goal.tolerance / self.gain(summary)
        if self.goal.bound == "hard":
            return width
        # The mean of n independent errors, each uniform within a width, deviates by width / √(3n).
        return width * max(math.sqrt(3 * summary.covered) / SIGMAS, 1)
