"""The search of a flat model in which some integers have no bounds.

CP-SAT needs bounds, so it searches ever wider boxes. A solution in a box is a solution. That there
is none, or none better, is believed only on one of these grounds: propagation or packing shows it
of the model itself; it holds without the constraints on the open variables; or the box is so wide
that a solution, if there were one, would lie within it.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec import structs

from overlay.solve.flat.domains import Contradiction
from overlay.solve.flat.effort import INFEASIBLE, Effort, Result, TooLarge
from overlay.solve.flat.linear import Term, constant, of, summands
from overlay.solve.flat.model import Flat, Operation
from overlay.solve.flat.propagate import propagated
from overlay.solve.strategies import assignment, bounded

OPEN_FROM = 2**53
"""A bound beyond this is as bad as none: sums of such would overflow."""
BOX_MIN = 2**10
WIDER_BOXES = (2**20, 2**30, 2**44, 2**58)
WIDER_BOX_S = 4.0
DERIVED_MIN = 2**40


def minimise(flat: Flat, effort: Effort, best: Result) -> Result:
    """Improves on a solution or a bound. The model is not changed."""
    if not (narrowed := propagated(flat.copy())):
        return INFEASIBLE
    flat = narrowed
    if not _open(flat):
        return bounded.minimise(flat, effort, best)
    best = best.with_bound(bounded.floor(flat, assignment.find(flat), best.bound, effort))
    effort.report(None, best.bound)
    first = min(max(BOX_MIN, 2 * _largest_number(flat)), WIDER_BOXES[-1])
    # With a division, CP-SAT can narrow a wide box by ones, ignoring its time limit and using up
    # memory.
    wider = WIDER_BOXES[:1] if _divides_open(flat) else WIDER_BOXES
    boxes = [(0, first), *((-w, w) for w in (first, *wider) if w >= first)]
    if best.values is not None and not best.proved:
        boxes = boxes[1:]
    for number, (low, high) in enumerate(boxes):
        if best.proved or effort.spent():
            return best
        share = effort if high == first else effort.within(WIDER_BOX_S)
        within = Result(bound=best.bound)
        if (better := _better(flat, best)) and (boxed := _boxed(better, low, high)):
            try:
                within = bounded.minimise(boxed, share.without_bounds(), within)
            except TooLarge as error:
                return best.curtailed(error)
            best = best.with_solution(within)
            if not within.proved:
                return best.because(within.reason or (None if effort.spent() else _doubt(best)))
        if best.proved or not (better := _better(flat, best)):
            return best.with_bound(math.inf)
        if (low < 0 and _radius(better) <= high) or (number == 0 and _refuted(better, effort)):
            return best.with_bound(math.inf)
    return best.because(_doubt(best))


def _doubt(best: Result) -> str:
    if best.values is None:
        problem = "no solution was found, but one may need larger integers than were searched"
    else:
        problem = "the objective may be unbounded, or be better with larger integers"
    return f"{problem}; give each plain int a range"


def _better(flat: Flat, best: Result) -> Flat | None:
    if best.values is None:
        return flat
    return propagated(flat.capped(flat.objective, int(best.cost) - 1))


def _parts(flat: Flat) -> Iterator[Sequence[Term]]:
    """For each constraint, terms whose coefficients bound those of any equation that it implies."""
    yield from ([row.term] for row in flat.rows)
    yield from (function.terms() for function in flat.functions)
    yield from ([of(pick.target)] * 2 for pick in flat.picks)
    for table in dict.fromkeys(pick.table for pick in flat.picks):
        yield from ([entry, entry] for entry in set(table.entries.values()))
    yield from ([term, term] for group in flat.distinct for term in group)
    for tally in flat.tallies:
        yield from ([of(item)] for item in tally.weights)
        yield [*tally.weights.values(), *map(of, tally.loads.values())]


def _open(flat: Flat) -> set[int]:
    bounds = enumerate(zip(flat.domains.low, flat.domains.high, strict=True))
    wide = {v for v, (low, high) in bounds if low != high and max(-low, high) > OPEN_FROM}
    if not wide:
        return wide
    terms = [flat.objective, *(term for part in _parts(flat) for term in part)]
    return wide.intersection(variable for term in terms for variable, _ in summands(term))


def _divides_open(flat: Flat) -> bool:
    wide, divisions = _open(flat), (Operation.QUOTIENT, Operation.REMAINDER)
    dividends = (function.left for function in flat.functions if function.operation in divisions)
    return any(variable in wide for term in dividends for variable, _ in summands(term))


def _largest_number(flat: Flat) -> int:
    edges = [*flat.domains.low, *flat.domains.high, *(constant(row.term) for row in flat.rows)]
    return int(max((abs(edge) for edge in edges if abs(edge) <= OPEN_FROM), default=0))


def _boxed(flat: Flat, low: int, high: int) -> Flat | None:
    """The model's own variables are confined first, since that bounds most of the others."""
    flat = flat.copy()
    own = set(flat.decisions)
    derived = max(high, DERIVED_MIN)
    for is_own, least, most in ((True, low, high), (False, -derived, derived)):
        for variable in sorted(_open(flat)):
            if not is_own or variable in own:
                old_low, old_high = flat.domains.low[variable], flat.domains.high[variable]
                floor = least if old_high >= least else old_high - most
                ceiling = most if old_low <= most else old_low + most
                try:
                    flat.domains.narrow(variable, floor, ceiling)
                except Contradiction:
                    return None
        if not propagated(flat):
            return None
    return flat


def _refuted(flat: Flat, effort: Effort) -> bool:
    """Whether there is no solution even without the constraints on the open variables."""
    wide = _open(flat)

    def closed(*terms: Term) -> bool:
        return not any(variable in wide for term in terms for variable, _ in summands(term))

    relaxed = structs.replace(
        flat,
        rows=[row for row in flat.rows if closed(row.term)],
        functions=[function for function in flat.functions if closed(*function.terms())],
        picks=[p for p in flat.picks if closed(of(p.target), *p.table.entries.values())],
        distinct=[tuple(filter(closed, group)) for group in flat.distinct],
        tallies=[
            tally
            for tally in flat.tallies
            if closed(*tally.weights.values(), *map(of, [*tally.weights, *tally.loads.values()]))
        ],
        objective=0,
    )
    try:
        return bounded.minimise(relaxed, effort.silent(), Result()).bound == math.inf
    except TooLarge:
        return False


def _radius(flat: Flat) -> float:
    """If the model has a solution, it has one whose open variables are no larger than this.

    With the other variables fixed and each case chosen, the constraints are a system Ax <= b in n
    unknowns. If that has a whole solution, it has one within n + 1 times the largest subdeterminant
    of [A b] (von zur Gathen and Sieveking), which Hadamard's inequality bounds.
    """
    domains, wide = flat.domains, _open(flat)

    def size(variable: int) -> int:
        edges = domains.low[variable], domains.high[variable]
        return int(max((abs(edge) for edge in edges if abs(edge) < math.inf), default=0))

    def norm(term: Term) -> int:
        return sum(abs(weight) for variable, weight in summands(term) if variable in wide)

    def rest(term: Term) -> int:
        closed = (abs(w) * size(variable) for variable, w in summands(term) if variable not in wide)
        return abs(constant(term)) + sum(closed)

    unknowns, heaviest = len(wide), 1
    largest = max([1, *map(size, wide), *(abs(p) for tally in flat.tallies for p in tally.loads)])
    for part in _parts(flat):
        if weight := sum(map(norm, part)):
            heaviest = max(heaviest, weight)
        largest = max(largest, sum(map(rest, part)) + 1)
    for function in flat.functions:
        left, right = function.left, function.right
        if function.operation is Operation.MAXIMUM or not any(map(norm, function.terms())):
            continue
        if norm(right) and (norm(left) or function.operation is not Operation.PRODUCT):
            return math.inf
        scale = (rest(left) + 1) * (rest(right) + 1)
        unknowns += function.operation is not Operation.PRODUCT
        heaviest = max(
            heaviest,
            (rest(left if norm(right) else right) + 2) * sum(map(norm, function.terms()))
            + rest(right),
        )
        largest = max(largest, scale + rest(of(function.target)))
    if heaviest > 1 and unknowns > 64:
        return math.inf
    return int((unknowns + 1) ** 2 * largest * heaviest**unknowns)
