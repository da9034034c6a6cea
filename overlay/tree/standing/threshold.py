"""The root's side of a threshold alert, after TCA-GAP (Wuhib, Dam and Stadler).

The root lends hosts *slack*: how far their values may change unreported. While all that is lent is
less than the distance from the total to the limit, the true total cannot be past the limit. Once it
is more, the root withdraws it all, and lends none until the total has been steady for a while. The
alert changes state only when every total that the filters could be hiding is past the limit.
"""

import math

CALM_PERIODS = 10
LENT_SHARE = 0.75
"""The share of the distance to the limit that is lent. The rest lets the total drift."""
WORTH_LENDING = 1.5
"""Each new loan costs every host an update, so it must be this many times the last."""


class Threshold:
    def __init__(self, limit: float, clear: float, rising: bool, period: int) -> None:
        self._limit = limit
        self._clear = clear
        self._sign = 1 if rising else -1
        self._calm = CALM_PERIODS * period
        self._watched_since: int | None = None
        self._nearest, self._farthest = math.inf, 0.0

    def is_raised(self, was_raised: bool | None, value: float, error: float) -> bool:
        if was_raised:
            return self._sign * (value - self._clear) + error > 0
        return self._sign * (value - self._limit) - error > 0

    def slack(self, raised: bool, value: float, lent: float, now: int) -> float:
        """How far the true value may stray from `value` unreported, given what is `lent` now."""
        distance = self._sign * (value - self._clear if raised else self._limit - value)
        if distance < lent or self._watched_since is None:
            self._watch_from(now)
            return lent if lent <= distance else 0.0
        self._nearest, self._farthest = min(self._nearest, distance), max(self._farthest, distance)
        if now - self._watched_since < self._calm:
            return lent
        swing = self._farthest - self._nearest
        offer = min(LENT_SHARE * self._nearest, self._nearest - 2 * swing)
        self._watch_from(now)
        return offer if offer > WORTH_LENDING * lent else lent

    def _watch_from(self, now: int) -> None:
        self._watched_since, self._nearest, self._farthest = now, math.inf, 0.0
