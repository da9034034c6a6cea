"""An assignment that is made final one item at a time, as a judge accepts each item's place.

The judge knows rules that a Problem cannot state. Capacities hold throughout, and an item is
offered a place that adds to the cost only when nothing else was accepted.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from overlay.solve.packing.problem import Mask, Problem

OFFERS_MAX = 48
"""Of each sort, for one item: free moves, exchanges, and moves that cost."""


class Draft:
    """With any seed but 0, like places first trade contents, as the judge may tell them apart."""

    def __init__(self, problem: Problem, copies: Sequence[int], seed: int) -> None:
        self._arrays = arrays = problem.arrays
        self._random = np.random.default_rng(seed)
        self.where = np.array(copies)
        if seed:
            shuffled = np.lexsort((self._random.random(arrays.place_count), arrays.place_kind))
            self.where = shuffled[self.where]
        self._free = arrays.free(self.where)
        self._held = np.bincount(self.where, minlength=arrays.place_count)
        self._loose = np.ones(arrays.item_count, bool)

    def settle(self, item: int, accept: Callable[[int], bool], hopeful: Callable[[], Mask]) -> bool:
        """Whether it is now at a place that was accepted. Only `hopeful` places are offered."""
        home = int(self.where[item])
        self._loose[item] = False
        if accept(home):
            return True
        for place, partner in self._offers(item, hopeful() & self._arrays.allowed(item)):
            if accept(place):
                self._move(item, place)
                if partner is not None:
                    self._move(partner, home)
                return True
        return False

    def _offers(self, item: int, places: Mask) -> Iterator[tuple[int, int | None]]:
        """Each a place, and the item there that would move the other way."""
        arrays, where, free, home = self._arrays, self.where, self._free, self.where[item]
        size = arrays.sizes[:, [item]]
        places[home] = False
        roomy = places & (free >= size).all(axis=0)
        paid = (self._held > 0) | (arrays.costs == 0)
        yield from ((place, None) for place in self._some(roomy & paid))

        shift = size - arrays.sizes
        fits = (free.take(where, axis=1) >= shift) & (free[:, [home]] >= -shift)
        partners = self._loose & places[where] & arrays.admitted(home) & fits.all(axis=0)
        yield from ((int(where[partner]), partner) for partner in self._some(partners))

        unused = sorted(self._some(roomy & ~paid), key=lambda place: int(arrays.costs[place]))
        yield from ((place, None) for place in unused)

    def _some(self, mask: Mask) -> list[int]:
        among = np.flatnonzero(mask)
        chosen = self._random.choice(among, min(len(among), OFFERS_MAX), replace=False)
        return list(map(int, chosen))

    def _move(self, item: int, place: int) -> None:
        for end, change in (self.where[item], -1), (place, 1):
            self._free[:, end] -= change * self._arrays.sizes[:, item]
            self._held[end] += change
        self.where[item] = place
