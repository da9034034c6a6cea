"""The pattern `gossip`: every host estimates the totals by push-sum, and there is no tree.

Push-sum gives ratios, so a total needs weights that add up to one. A host's weight is the share of
the id space that is nearer to it than to any other, which its routing table tells it. No host is
special, and when one dies its neighbours' weights grow to make up for it.
"""

from collections import deque
from typing import Any

from overlay.core.attributes import Attributes
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.membership.service import Membership
from overlay.tree.alternatives.pushsum import PushSum, Vector
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.base import COUNT, Aggregate, plain
from overlay.tree.standing.goals import Filtered

SETTLED_TURNS = 4
"""An estimate is called complete once its count of hosts has been the same this many times."""
_WEIGHT = -1
_COVERED, _EXCLUDED, _NUMBER = _PARTS = range(3)


def is_linear(aggregate: Aggregate[Any]) -> bool:
    plain_total = not aggregate.by and not isinstance(aggregate, Filtered)
    return plain_total and aggregate.function in ("count", "sum", "avg")


def require_linear(aggregate: Aggregate[Any]) -> None:
    if not is_linear(aggregate):
        raise InputError(
            f"gossip cannot compute {aggregate.text}: it has count, sum and avg, with no `by`, "
            'tolerance or alert; set tree.pattern to "push"'
        )


def _key(aggregate: Aggregate[Any], part: int) -> int:
    return aggregate.key * len(_PARTS) + part


class Gossip:
    require_computable = staticmethod(require_linear)

    def __init__(
        self,
        membership: Membership,
        attributes: Attributes,
        aggregates: dict[int, Aggregate[Any]],
        period: int,
    ) -> None:
        self.on_estimate: Listeners[[]] = Listeners()
        self._table = membership.table
        self._runtime = membership.runtime
        self._attributes = attributes
        self._aggregates = aggregates
        self._estimates: deque[Vector] = deque(maxlen=SETTLED_TURNS)
        self._estimated_at = 0
        self._push_sum = PushSum(membership, self._inputs, period)
        self._push_sum.on_exchanged.append(self._estimate)

    def fleet_size(self) -> int | None:
        return max(_hosts(self._estimates[-1], COUNT), 1) if self._estimates else None

    def answer(self, aggregate: Aggregate[Any]) -> Answer | None:
        """Its age is that of the estimate: gossip cannot know how old the samples in it are."""
        if not self._estimates or _key(aggregate, _COVERED) not in self._estimates[-1]:
            return None
        latest = self._estimates[-1]
        nodes, excluded = _hosts(latest, aggregate), _hosts(latest, aggregate, _EXCLUDED)
        value: float | None = nodes
        if aggregate.attribute:
            total, covered = (latest[_key(aggregate, part)] for part in (_NUMBER, _COVERED))
            divisor = covered if nodes and aggregate.function == "avg" else 1
            value = plain(total / divisor) if nodes else None
        counts = [(_hosts(each, COUNT), _hosts(each, aggregate)) for each in self._estimates]
        settled = counts.count(counts[-1]) == SETTLED_TURNS
        age_s = (self._runtime.now - self._estimated_at) / SECOND
        note = None if value is not None else f"no host has a number for {aggregate.text}"
        return Answer(value, nodes, excluded, age_s, settled, standing=True, note=note)

    def _inputs(self) -> Vector:
        # Each bucket that has a member takes half of what is left of the id space.
        sizes = self._table.sizes
        inputs = {_WEIGHT: 0.5 ** (len(sizes) - sizes.count(0))}
        for aggregate in filter(is_linear, self._aggregates.values()):
            sample = aggregate.sample(self._attributes.values)
            inputs[_key(aggregate, _COVERED)] = sample.covered
            if aggregate.attribute:
                inputs[_key(aggregate, _EXCLUDED)] = sample.excluded
                inputs[_key(aggregate, _NUMBER)] = aggregate.value(sample) or 0
        return inputs

    def _estimate(self) -> None:
        mass = self._push_sum.mass()
        weight = mass.pop(_WEIGHT)
        # Just after a crash, a mass can be negative.
        if weight > 0 and mass[_key(COUNT, _COVERED)] > 0:
            self._estimates.append({key: amount / weight for key, amount in mass.items()})
            self._estimated_at = self._runtime.now
            self.on_estimate()


def _hosts(estimate: Vector, aggregate: Aggregate[Any], part: int = _COVERED) -> int:
    return max(round(plain(estimate.get(_key(aggregate, part), 0.0)) or 0), 0)
