"""The best that a protocol's settings can do: the lower convex hull of latency against cost.

See Li and others, "A Performance vs. Cost Framework for Evaluating DHT Design Tradeoffs Under
Churn" (2005).
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

Point = tuple[float, float]
"""Cost and latency."""


def lower_hull(points: Iterable[Point]) -> list[Point]:
    """From the cheapest point to the quickest."""
    hull: list[Point] = []
    for point in sorted(points):
        if hull and point[1] >= hull[-1][1]:
            continue
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) >= _slope(hull[-2], point):
            hull.pop()
        hull.append(point)
    return hull


def latency_at(hull: Sequence[Point], cost: float) -> float | None:
    """The least latency for that cost or less. None if no setting is so cheap."""
    for cheaper, dearer in pairwise(hull):
        if cheaper[0] <= cost < dearer[0]:
            return cheaper[1] + _slope(cheaper, dearer) * (cost - cheaper[0])
    return hull[-1][1] if hull and cost >= hull[-1][0] else None


def _slope(left: Point, right: Point) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])
