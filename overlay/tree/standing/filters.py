"""Local filters, after A-GAP (Prieto and Stadler): a host holds back changes within a width.

The root chooses each query's width, and announces it in the totals. A host filters its own sample,
and sums above it change only when a sample does. So filters need no message of their own, work on
any shape and periodic pattern, and keep their bound however the tree is rebuilt.
"""

from collections.abc import Mapping
from typing import Any, cast

from msgspec.structs import replace

from overlay.core.attributes import Attributes, Value
from overlay.core.errors import InputError
from overlay.core.runtime import Runtime
from overlay.tree.functions.base import Summary, number_in
from overlay.tree.standing.goals import Bounded, Filtered
from overlay.tree.standing.threshold import CALM_PERIODS, Threshold
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Vertex, Vertices

LEEWAY = 0.05
"""A width that depends on the count stays this far below its limit, to outlast small changes."""
QUORUM = 0.99
"""The share of hosts that must run a new query before it is judged, or a sum would be too low."""


class Filters:
    """Keeps one filter for each of this host's aggregates that has a goal."""

    def __init__(
        self,
        runtime: Runtime,
        vertices: Vertices,
        attributes: Attributes,
        totals: HeldTotals,
        period: int,
    ) -> None:
        self.runtime = runtime
        self.attributes = attributes
        self.totals = totals
        self.period = period
        self._vertices = vertices
        self._filters: dict[int, _Filter] = {}

    def refresh(self) -> None:
        self._filters = {
            key: self._filters.get(key) or _Filter(self, aggregate)
            for key, aggregate in self._vertices.aggregates.items()
            if isinstance(aggregate, Filtered)
        }
        self._vertices.filters = {key: each.merge for key, each in self._filters.items()}
        if self._filters and self._on_totals not in self.totals.on_newer:
            self.totals.on_newer.insert(0, self._on_totals)  # most fleets never need it

    def _on_totals(self, _: bool) -> None:
        for each in self._filters.values():
            if each.follow_root():
                self._vertices.resample(urgent=False)


class _Filter:
    def __init__(self, filters: Filters, aggregate: Filtered) -> None:
        self._filters = filters
        self._aggregate = aggregate
        self._width = 0.0
        self._raised: bool | None = None
        self._sent: Bounded[Any] | None = None
        self._sent_for: Mapping[str, Value] = {}
        self._judge_by = filters.runtime.now + CALM_PERIODS * filters.period
        self._threshold = None
        goal = aggregate.goal
        if goal.limit is not None:
            clear = goal.limit if goal.clear is None else goal.clear
            self._threshold = Threshold(goal.limit, clear, goal.below is None, filters.period)

    def follow_root(self) -> bool:
        """Adopt the verdict in the totals. True if it is new."""
        total = cast("Bounded[Any] | None", self._filters.totals.summary(self._aggregate))
        if total is None or (total.allowed, total.raised) == (self._width, self._raised):
            return False
        self._width, self._raised = total.allowed, total.raised
        return True

    def merge(self, vertex: Vertex, parts: list[Any]) -> Summary:
        if vertex.sampled:
            parts.append(self._sample_or_stale(self._filters.attributes))
        merged = self._aggregate.merge(parts)
        return self._conclude(vertex, merged) if vertex.is_root else merged

    def _sample_or_stale(self, attributes: Attributes) -> Bounded[Any]:
        """A silent source is no evidence that a value has moved, so an alert goes by its last."""
        if not (self._threshold and attributes.stale):
            return self._sample(attributes.values)
        known = {**attributes.stale, **attributes.values}
        matters = self._aggregate.sample(known) != self._aggregate.sample(attributes.values)
        return replace(self._sample(known), stale=matters)

    def _sample(self, attributes: Mapping[str, Value]) -> Bounded[Any]:
        fresh = self._aggregate.sample(attributes)
        if not (self._sent and self._sent.covered and fresh.covered and self._near(attributes)):
            self._sent, self._sent_for = fresh, attributes
        if not fresh.covered:
            return fresh
        return replace(self._sent, width=self._width, raised=self._raised)

    def _near(self, attributes: Mapping[str, Value]) -> bool:
        """Whether the sample last sent can stand for these attributes."""
        name, by = self._aggregate.attribute, self._aggregate.by
        now, then = number_in(attributes, name), number_in(self._sent_for, name)
        if now is None or then is None or (by and attributes.get(by) != self._sent_for.get(by)):
            return False
        return abs(now - then) <= self._width

    def _conclude(self, root: Vertex, total: Bounded[Any]) -> Bounded[Any]:
        """Add the verdict: the alert's state, and the width that hosts are to use."""
        if self._filters.runtime.now < self._judge_by and total.hosts < QUORUM * root.count_hosts():
            root.outdated = True
            return total
        raised, allowed = None, self._width_for_goal(total)
        if self._threshold:
            root.outdated = True  # calm is a matter of time, so look again even if nothing changes
            raised, lent = self._judge(self._threshold, total)
            allowed = min(allowed, lent) if self._aggregate.attribute else 0.0
        if raised != self._raised or allowed < self._width:
            root.urgent = True
        return replace(total, raised=raised, allowed=allowed)

    def _width_for_goal(self, total: Bounded[Any]) -> float:
        widest = self._aggregate.tolerated_width(total)
        if widest == self._aggregate.goal.tolerance:
            return widest
        still_good = (1 - 2 * LEEWAY) * widest <= self._width <= widest
        return self._width if still_good else (1 - LEEWAY) * widest

    def _judge(self, threshold: Threshold, total: Bounded[Any]) -> tuple[bool | None, float]:
        aggregate, now = self._aggregate, self._filters.runtime.now
        was_raised = total.raised if self._raised is None else self._raised
        try:
            value = aggregate.value(total)
        except InputError:  # there was no room for it
            value = None
        if value is None:
            return None, 0.0
        gain = aggregate.gain(total)
        raised = threshold.is_raised(was_raised, value, aggregate.error_max(total))
        lent = self._width * gain
        slack = threshold.slack(raised, value, lent, now)
        return raised, self._width if slack == lent else slack / gain
