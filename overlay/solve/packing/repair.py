"""Remove the overloads from an assignment to a fixed set of bins, by weighted local search.

Each step takes an overloaded bin and makes the best exchange of one of its items with an item
elsewhere. Every open bin also holds a hole, an item of no size, so a plain move is an exchange
too. Overload is weighted by bin and dimension, and a weight grows while no exchange helps,
which drives the search out of local minima.

Only capacities are ever broken. Loads are exact; floats serve only to rank the exchanges.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from overlay.solve.packing.problem import NOWHERE, Arrays, Generator, Ints, Mask

Floats = NDArray[np.floating]

LEAVERS_MAX = 8
WEIGHT_GROWTH = 1.2
WEIGHT_MAX = 1e4
FADE_EVERY_STEPS = 50
FADE_POWER = 0.95
REST_STEPS = (3, 7)
"""Tabu tenure: an item that has moved stays put for a random number of steps in this range."""


class Repair:
    """One attempt to fit every item into the `opened` bins, starting from `where`."""

    def __init__(self, arrays: Arrays, where: Ints, opened: Mask, random: Generator) -> None:
        self.steps = 0
        self._arrays, self._opened, self._random = arrays, opened, random
        holes = np.flatnonzero(opened)
        self._where = np.concatenate([where, holes])
        self.assignment = self._where[: arrays.item_count]
        self._sizes = np.pad(arrays.sizes, [(0, 0), (0, len(holes))]).astype(np.float32)
        self._excess = -arrays.free(where)
        self._unit = arrays.unit[:, None].astype(np.float32)
        self._weights: Floats = np.ones(self._excess.shape, np.float32)
        self._rests_until = np.zeros(len(self._where), int)

    def run(self, steps_max: int, stop: Callable[[], bool]) -> bool:
        """Whether `assignment` has become valid."""
        supply = self._arrays.capacities[:, self._opened].sum(axis=1, dtype=float)
        if (self._arrays.sizes.sum(axis=1) > supply).any():
            return False
        if not all(map(self._crowd_in, np.flatnonzero(self.assignment == NOWHERE).tolist())):
            return False
        while len(overloaded := np.flatnonzero((self._excess > 0).any(axis=0))):
            if self.steps >= steps_max or stop():
                return False
            self.steps += 1
            self._relieve(overloaded[self._random.integers(len(overloaded))])
            if self.steps % FADE_EVERY_STEPS == 0:
                self._weights = np.minimum(self._weights, WEIGHT_MAX) ** FADE_POWER
        return True

    def _crowd_in(self, item: int) -> bool:
        """Put an item where it overflows least, if any bin will have it."""
        arrays = self._arrays
        bins = np.flatnonzero(self._opened & arrays.open_to(item, self._where))
        if not len(bins):
            return False
        overflow = np.maximum(self._excess.take(bins, axis=1) + arrays.sizes[:, [item]], 0)
        self._where[item] = bin = bins[(arrays.unit @ overflow).argmin()]
        self._excess[:, bin] += arrays.sizes[:, item]
        return True

    def _relieve(self, bin: int) -> None:
        residents = self._random.permutation(np.flatnonzero(self.assignment == bin))
        gains = self._gains(bin, residents[:LEAVERS_MAX])
        gains[:, (self._where == bin) | (self._rests_until > self.steps)] = -np.inf
        if self._arrays.is_restricted:
            gains[~self._feasible(bin, residents)] = -np.inf
        row, partner = divmod(int(gains.argmax()), len(self._where))
        if gains[row, partner] <= 0:
            self._weights[self._excess[:, bin] > 0, bin] *= WEIGHT_GROWTH
        if gains[row, partner] == -np.inf:
            return
        self._rests_until[residents[row]] = self.steps + self._random.integers(*REST_STEPS)
        self._move(residents[row], self._where[partner])
        if partner < self._arrays.item_count:
            self._move(partner, bin)

    def _gains(self, bin: int, leavers: Ints) -> Floats:
        """The fall in weighted overload, for each leaver (row) and each partner (column)."""
        where = self._where
        excess, weights = self._excess.astype(np.float32), self._weights * self._unit
        before = (weights * np.maximum(excess, 0)).sum(axis=0)
        shift = self._sizes.take(leavers, axis=1)[:, :, None] - self._sizes[:, None, :]
        here = np.maximum(excess[:, bin, None, None] - shift, 0)
        there = np.maximum(excess.take(where, axis=1)[:, None, :] + shift, 0)
        after = np.einsum("dlp,d->lp", here, weights[:, bin])
        after += np.einsum("dlp,dp->lp", there, weights.take(where, axis=1))
        gains: Floats = before[bin] + before[where] - after
        gains[~shift.any(axis=0)] = -np.inf  # swapping items of equal size gains nothing
        return gains

    def _feasible(self, bin: int, residents: Ints) -> Mask:
        """Which of those exchanges leave both items where they are allowed, and with no rival."""
        arrays, items = self._arrays, self._arrays.item_count
        rivals = [arrays.rivals(resident) for resident in residents]
        rivals_here, admitted = np.sum(rivals, axis=0), arrays.admitted(bin)
        rows = []
        for leaver, its_rivals in zip(residents[:LEAVERS_MAX], rivals, strict=False):
            in_bin = np.bincount(self.assignment[its_rivals], minlength=arrays.bin_count)
            rivals_there = in_bin[self._where]
            rivals_there[:items] -= its_rivals
            lawful = arrays.allowed(leaver)[self._where] & (rivals_there == 0)
            lawful[:items] &= admitted & (rivals_here == its_rivals)
            rows.append(lawful)
        return np.array(rows)

    def _move(self, item: int, bin: int) -> None:
        size = self._arrays.sizes[:, item]
        self._excess[:, self._where[item]] -= size
        self._excess[:, bin] += size
        self._where[item] = bin
