"""Zipf's law: the key of rank r is drawn in proportion to 1 / r ** exponent."""

from bisect import bisect
from random import Random


class Zipf:
    def __init__(self, exponent: float) -> None:
        self._exponent = exponent
        self._totals = [1.0]

    def draw(self, random: Random, keys: int) -> int:
        """An index below `keys`, which may change from one draw to the next."""
        totals = self._totals
        while len(totals) < keys:
            totals.append(totals[-1] + (len(totals) + 1) ** -self._exponent)
        return bisect(totals, random.random() * totals[keys - 1], hi=keys - 1)
