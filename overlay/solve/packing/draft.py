"""An assignment that is made final one item at a time, as the caller accepts each item's bin.

The caller knows rules that a Problem cannot state. Capacities hold throughout, and an item is
offered a bin that adds to the cost only when nothing else was accepted.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from overlay.solve.packing.problem import Mask, Problem

OFFERS_MAX = 48
"""Of each sort, for one item: free moves, exchanges, and moves that cost."""


class Draft:
    """With any seed but 0, equal bins first swap contents, as the caller may tell them apart."""

    def __init__(self, problem: Problem, copies: Sequence[int], seed: int) -> None:
        self._arrays = arrays = problem.arrays
        self._random = np.random.default_rng(seed)
        self.where = np.array(copies)
        if seed:
            shuffled = np.lexsort((self._random.random(arrays.bin_count), arrays.bin_kind))
            self.where = shuffled[self.where]
        self._free = arrays.free(self.where)
        self._held = np.bincount(self.where, minlength=arrays.bin_count)
        self._loose = np.ones(arrays.item_count, bool)

    def settle(
        self, item: int, accept: Callable[[int], bool], candidate_bins: Callable[[], Mask]
    ) -> bool:
        """Offers the item's candidate bins until one is accepted, and says whether one was."""
        home = int(self.where[item])
        self._loose[item] = False
        if accept(home):
            return True
        for bin, partner in self._offers(item, candidate_bins() & self._arrays.allowed(item)):
            if accept(bin):
                self._move(item, bin)
                if partner is not None:
                    self._move(partner, home)
                return True
        return False

    def _offers(self, item: int, bins: Mask) -> Iterator[tuple[int, int | None]]:
        """Pairs of a bin and the item in it, if any, that would have to move the other way."""
        arrays, where, free, home = self._arrays, self.where, self._free, self.where[item]
        size = arrays.sizes[:, [item]]
        bins[home] = False
        roomy = bins & (free >= size).all(axis=0)
        paid = (self._held > 0) | (arrays.costs == 0)
        yield from ((bin, None) for bin in self._some(roomy & paid))

        shift = size - arrays.sizes
        fits = (free.take(where, axis=1) >= shift) & (free[:, [home]] >= -shift)
        partners = self._loose & bins[where] & arrays.admitted(home) & fits.all(axis=0)
        yield from ((int(where[partner]), partner) for partner in self._some(partners))

        unused = sorted(self._some(roomy & ~paid), key=lambda bin: int(arrays.costs[bin]))
        yield from ((bin, None) for bin in unused)

    def _some(self, mask: Mask) -> list[int]:
        among = np.flatnonzero(mask)
        chosen = self._random.choice(among, min(len(among), OFFERS_MAX), replace=False)
        return list(map(int, chosen))

    def _move(self, item: int, bin: int) -> None:
        for end, change in (self.where[item], -1), (bin, 1):
            self._free[:, end] -= change * self._arrays.sizes[:, item]
            self._held[end] += change
        self.where[item] = bin
