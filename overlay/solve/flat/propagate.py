"""Tightening of bounds. It removes no solution, and need not reach a fixed point."""

import functools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from overlay.solve.flat.domains import Contradiction, Domains
from overlay.solve.flat.linear import Linear, Term, constant, of, summands
from overlay.solve.flat.model import Flat, Function, Operation, Relation, Row, Tally

ROUNDS_MAX = 4
VISITS_MAX = 12
"""The mean visits to a constraint in one round. Unbounded, `x < y && y < x` would never settle."""
PROBE_ROW_MAX = 32
PROBE_VISITS_MAX = 64

Narrow = Callable[[int, float, float], object]


def propagate(flat: Flat) -> None:
    """Narrows the domains and drops the rows that they make true. Raises Contradiction."""
    domains = flat.domains
    for row in flat.rows:
        if len(summands(row.term)) == 1:
            revise(row, domains, domains.narrow)
    flat.rows = [row for row in flat.rows if not _entailed(row, domains)]
    propagator = Propagator(flat, domains)
    pending: Iterable[int] = range(len(propagator.constraints))
    for round_ in range(ROUNDS_MAX):
        changed: list[int] = []
        for tally in flat.tallies:
            changed += _bound_loads(tally, domains)
        for pick in flat.picks:
            if domains.fixed(pick.selector):
                entry = pick.table.entries[int(domains.low[pick.selector])]
                if domains.narrow(pick.target, *domains.span(entry)):
                    changed.append(pick.target)
        if round_:
            pending = propagator.watching(changed)
        if not propagator.run(pending, VISITS_MAX * len(propagator.constraints)):
            break
    flat.rows = [row for row in flat.rows if not _entailed(row, domains)]


def propagated(flat: Flat) -> Flat | None:
    """The same model, propagated; or None if that shows it to have no solution."""
    try:
        propagate(flat)
    except Contradiction:
        return None
    return flat


def _entailed(row: Row, domains: Domains) -> bool:
    return domains.span(row.when)[1] == 0 or bool(_verdict(row, domains))


def _verdict(row: Row, domains: Domains) -> bool | None:
    if row.relation is not Relation.AT_MOST and len(parts := summands(row.term)) == 1:
        (variable, weight), offset = parts[0], constant(row.term)
        if offset % weight or not domains.allows(variable, -offset // weight):
            return row.relation is Relation.UNEQUAL
    return row.relation.decide(*domains.span(row.term))


def _bound_loads(tally: Tally, domains: Domains) -> list[int]:
    least: float = 0
    most: float = 0
    settled: dict[float, tuple[float, float]] = {}
    for selector, weight in tally.weights.items():
        low, high = domains.span(weight)
        if domains.fixed(selector):
            before = settled.get(domains.low[selector], (0, 0))
            settled[domains.low[selector]] = before[0] + low, before[1] + high
        else:
            least, most = least + min(low, 0), most + max(high, 0)
    changed = []
    for bin, load in tally.loads.items():
        low, high = settled.get(bin, (0, 0))
        if domains.narrow(load, low + least, high + most):
            changed.append(load)
    return changed + _close_bins(tally, domains)


def _close_bins(tally: Tally, domains: Domains) -> list[int]:
    """No item that weighs anything can be where the load must be zero."""
    changed = []
    closed = [bin for bin, load in tally.loads.items() if domains.high[load] <= 0]
    if closed and all(domains.span(weight)[0] >= 0 for weight in tally.weights.values()):
        left = functools.cache(lambda among: among.difference(closed))
        for selector, weight in tally.weights.items():
            if (
                selector in domains.among
                and not domains.fixed(selector)
                and domains.span(weight)[0]
            ):
                before = domains.shape(selector)
                domains.restrict(selector, left(domains.among[selector]))
                if domains.shape(selector) != before:
                    changed.append(selector)
    return changed


class Propagator:
    """Revises rows and functions, and again whenever one of their variables narrows."""

    def __init__(self, flat: Flat, domains: Domains, row_max: float = math.inf) -> None:
        self._domains = domains
        rows = [row for row in flat.rows if len(summands(row.term)) <= row_max]
        self.constraints: list[Row | Function] = [*rows, *flat.functions]
        self._watchers: dict[int, list[int]] = defaultdict(list)
        for index, constraint in enumerate(self.constraints):
            for term in constraint.terms():
                for variable, _ in summands(term):
                    self._watchers[variable].append(index)
        self.trail: dict[int, tuple[float, float]] = {}
        """The variables that have narrowed, with their earlier bounds, for undoing."""
        self._changed: list[int] = []

    def watching(self, variables: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(i for v in variables for i in self._watchers.get(v, ())))

    def run(self, pending: Iterable[int], visits_max: int) -> bool:
        """Whether anything narrowed."""
        queue = deque(pending)
        queued = set(queue)
        narrowed = False
        while queue and visits_max:
            visits_max -= 1
            index = queue.popleft()
            queued.remove(index)
            self._changed = []
            constraint = self.constraints[index]
            if isinstance(constraint, Row):
                revise(constraint, self._domains, self.narrow)
            else:
                _revise_function(constraint, self._domains, self.narrow)
            if self._changed:
                narrowed = True
                woken = [other for other in self.watching(self._changed) if other not in queued]
                queue += woken
                queued.update(woken)
        return narrowed

    def probe(self, floors: dict[int, float]) -> dict[int, tuple[float, float]] | None:
        """The bounds that would follow from these lower bounds, or None if they cannot hold."""
        domains = self._domains
        try:
            for variable, floor in floors.items():
                self.narrow(variable, floor, math.inf)
            self.run(self.watching(floors), PROBE_VISITS_MAX)
            return {v: (domains.low[v], domains.high[v]) for v in self.trail}
        except Contradiction:
            return None
        finally:
            self.undo()

    def narrow(self, variable: int, low: float, high: float) -> bool:
        before = self._domains.low[variable], self._domains.high[variable]
        if narrowed := self._domains.narrow(variable, low, high):
            self.trail.setdefault(variable, before)
            self._changed.append(variable)
        return narrowed

    def undo(self) -> None:
        while self.trail:
            variable, bounds = self.trail.popitem()
            self._domains.low[variable], self._domains.high[variable] = bounds


def revise(row: Row, domains: Domains, narrow: Narrow) -> None:
    surely, possibly = domains.span(row.when)
    if not possibly:
        return
    verdict = _verdict(row, domains)
    if verdict is False:
        _cap(row.when, 0, domains, narrow)
    elif verdict is None and surely:
        if row.relation is Relation.EQUAL and len(parts := summands(row.term)) == 1:
            (variable, weight), offset = parts[0], constant(row.term)
            narrow(variable, -(offset // weight), -offset // weight)
        elif row.relation is Relation.UNEQUAL:
            _exclude_zero(domains.simplify(row.term), domains, narrow)
        else:
            _confine(
                row.term, 0 if row.relation is Relation.EQUAL else -math.inf, 0, domains, narrow
            )


def _exclude_zero(term: Term, domains: Domains, narrow: Narrow) -> None:
    """Narrows a term that must not be zero, if zero is one of its bounds."""
    low, high = domains.span(term)
    if low == 0:
        _confine(term, 1, math.inf, domains, narrow)
    elif high == 0:
        _cap(term, -1, domains, narrow)


def _confine(term: Term, low: float, high: float, domains: Domains, narrow: Narrow) -> None:
    if high < math.inf:
        _cap(term, int(high), domains, narrow)
    if low > -math.inf:
        _cap(-term, -int(low), domains, narrow)


def _cap(term: Term, most: int, domains: Domains, narrow: Narrow) -> None:
    parts = summands(term)
    floors = [w * (domains.low[v] if w > 0 else domains.high[v]) for v, w in parts]
    endless = floors.count(-math.inf)
    slack = most - constant(term) - sum(floor for floor in floors if floor > -math.inf)
    if not endless and slack < 0:
        raise Contradiction
    for (variable, weight), floor in zip(parts, floors, strict=True):
        if endless == (floor == -math.inf):
            room = slack if endless else slack + floor
            if weight > 0:
                narrow(variable, -math.inf, room // weight)
            else:
                narrow(variable, -(room // -weight), math.inf)


def image(operation: Operation, left: Term, right: Term, domains: Domains) -> tuple[float, float]:
    """Bounds on the result of an operation."""
    (low, high), (least, most) = domains.span(left), domains.span(right)
    match operation:
        case Operation.PRODUCT:
            corners = [a and b and a * b for a in (low, high) for b in (least, most)]
            return max(0, min(corners)) if left == right else min(corners), max(corners)
        case Operation.MAXIMUM:
            return max(low, least, 0 if left == -right else -math.inf), max(high, most)
        case Operation.QUOTIENT:
            floor = _truncate(low, least if low < 0 else most)
            return floor, _truncate(high, most if high < 0 else least)
        case Operation.REMAINDER:
            return max(min(low, 0), 1 - most), min(max(high, 0), most - 1)


def _truncate(dividend: float, divisor: float) -> float:
    if abs(dividend) == math.inf:
        return dividend
    quotient = 0 if divisor == math.inf else abs(dividend) // max(divisor, 1)
    return quotient if dividend >= 0 else -quotient


def _revise_function(function: Function, domains: Domains, narrow: Narrow) -> None:
    left, right = domains.simplify(function.left), domains.simplify(function.right)
    narrow(function.target, *image(function.operation, left, right, domains))
    low, high = domains.low[function.target], domains.high[function.target]
    size = max(-low, high)
    for operand, other in ((left, right), (right, left)):
        if function.operation is Operation.MAXIMUM:
            _confine(operand, -math.inf, high, domains, narrow)
        elif function.operation is not Operation.PRODUCT or not isinstance(operand, Linear):
            continue
        elif isinstance(other, int):
            _confine(of(function.target) - operand * other, 0, 0, domains, narrow)
        elif operand == other and size < math.inf:
            _confine(operand, -math.isqrt(int(size)), math.isqrt(int(size)), domains, narrow)
        elif low > 0 or high < 0:
            _confine(operand, -size, size, domains, narrow)
            _exclude_zero(operand, domains, narrow)
    if function.operation is Operation.QUOTIENT and isinstance(right, int):
        _confine(left - of(function.target) * right, 1 - right, right - 1, domains, narrow)
