"""Quantiles of a stream of weighted values, in memory that does not grow with the stream."""

from collections import defaultdict
from itertools import accumulate
from math import ceil

SIGNIFICANT_DIGITS = 4


class Distribution:
    """A histogram. Quantiles are right to `SIGNIFICANT_DIGITS`; the mean and maximum are exact."""

    def __init__(self) -> None:
        self._weights: defaultdict[float, int] = defaultdict(int)
        self._total_weight = 0
        self._weighted_sum = 0.0
        self.max: float | None = None

    def add(self, value: float, weight: int = 1) -> None:
        self._weights[float(f"{value:.{SIGNIFICANT_DIGITS}g}")] += weight
        self._total_weight += weight
        self._weighted_sum += value * weight
        if self.max is None or value > self.max:
            self.max = value

    @property
    def mean(self) -> float | None:
        return ratio(self._weighted_sum, self._total_weight)

    def percentile(self, percent: int) -> float | None:
        """The smallest value with at least this much of the weight at or below it."""
        if self.max is not None:
            weight_so_far = 0
            for value, weight in sorted(self._weights.items()):
                weight_so_far += weight
                if 100 * weight_so_far >= percent * self._total_weight:
                    return min(value, self.max)
        return None

    def cdf(self, points_max: int) -> list[tuple[float, float]]:
        """Values, and the share of the weight at or below each. The highest is always there."""
        values = sorted(self._weights)
        shares = accumulate(self._weights[value] for value in values)
        points = [
            (v, weight / self._total_weight) for v, weight in zip(values, shares, strict=True)
        ]
        return points[:: -ceil(len(points) / points_max)][::-1] if points else []

    def spread(self) -> dict[str, float | None]:
        return {"p50": self.percentile(50), "p99": self.percentile(99), "max": self.max}

    def mean_and_tail(self) -> dict[str, float | None]:
        return {"mean": self.mean, "p99": self.percentile(99), "max": self.max}


def ratio(part: float, whole: float) -> float | None:
    """None when there was nothing to measure."""
    return part / whole if whole else None
