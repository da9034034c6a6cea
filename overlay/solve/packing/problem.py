"""The description of an assignment problem, and the same as arrays.

Items and bins are described by kind, and their copies are numbered kind after kind. An
assignment lists the bin of each item by those numbers. Sizes, capacities and costs are whole
and not negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

Generator: TypeAlias = "np.random.Generator"  # quoted, as a first fit need not import it

NOWHERE = -1


@dataclass(frozen=True)
class Item:
    size: tuple[int, ...]
    count: int = 1
    allowed: frozenset[int] | None = None
    """The kinds of bin that may hold it; None for all."""


@dataclass(frozen=True)
class Bin:
    capacity: tuple[int, ...]
    count: int = 1
    cost: int = 0
    """Paid for each copy that holds anything."""


@dataclass(frozen=True)
class Problem:
    items: Sequence[Item]
    bins: Sequence[Bin]
    apart: Sequence[Sequence[int]] = ()
    """Groups of kinds of item. No bin holds two items of a group, even of one kind."""

    @cached_property
    def arrays(self) -> "Arrays":
        return Arrays(self)

    def cost(self, assignment: Sequence[int] | Ints) -> int:
        return int(
            self.arrays.costs[np.flatnonzero(np.bincount(np.asarray(assignment, int)))].sum()
        )


class Arrays:
    """A problem copy by copy: `sizes` and `capacities` have a row for each dimension."""

    def __init__(self, problem: Problem) -> None:
        items, bins = problem.items, problem.bins
        self._item_kind = np.repeat(np.arange(len(items)), [item.count for item in items])
        self.bin_kind = np.repeat(np.arange(len(bins)), [bin.count for bin in bins])

        vectors = [item.size for item in items] + [bin.capacity for bin in bins]
        table = np.array(vectors, np.int64, ndmin=2).T
        self.sizes: Ints = table.take(self._item_kind, axis=1)
        self.capacities: Ints = table.take(len(items) + self.bin_kind, axis=1)
        self.costs: Ints = np.array([bin.cost for bin in bins], np.int64)[self.bin_kind]
        self.item_count, self.bin_count = len(self._item_kind), len(self.bin_kind)

        ends = np.cumsum([item.count for item in items])
        self.copies = [
            np.arange(end - item.count, end) for item, end in zip(items, ends, strict=True)
        ]
        self.groups: list[Ints] = []
        self._groups_of: list[list[Ints]] = [[] for _ in items]
        for kinds in filter(None, map(set, problem.apart)):
            self.groups.append(np.concatenate([self.copies[kind] for kind in sorted(kinds)]))
            for kind in kinds:
                self._groups_of[kind].append(self.groups[-1])

        rules = {kinds: row for row, kinds in enumerate(dict.fromkeys(i.allowed for i in items))}
        self._rule = np.array([rules[item.allowed] for item in items], int)[self._item_kind]
        self._permits = np.zeros((len(rules), len(bins)), bool)
        for allowed, row in rules.items():
            self._permits[row, slice(None) if allowed is None else list(allowed)] = True
        self.is_restricted = bool(self.groups) or not self._permits.all()

        # One figure for an item's size (bulk) and a bin's (room): shares of the whole supply,
        # with each dimension counted by how scarce it is.
        self.unit = 1 / np.maximum(self.capacities.sum(axis=1, dtype=float), 1)
        scarcity = self.sizes.sum(axis=1, dtype=float) * self.unit
        self.bulk = (scarcity * self.unit) @ self.sizes
        self.room = (scarcity * self.unit) @ self.capacities

    def allowed(self, item: int) -> Mask:
        """The bins that may hold an item."""
        return self._permits[int(self._rule[item]), :].take(self.bin_kind)

    def admitted(self, bin: int) -> Mask:
        """The items that a bin may hold."""
        return self._permits[:, self.bin_kind[bin]].take(self._rule)

    def rivals(self, item: int) -> Mask:
        """The other items that an item must be kept apart from."""
        mask = np.zeros(self.item_count, bool)
        for group in self._groups_of[self._item_kind[item]]:
            mask[group] = True
        mask[item] = False
        return mask

    def open_to(self, item: int, where: Ints) -> Mask:
        """The bins that an item may join, capacity aside, while the others are `where`."""
        mask = self.allowed(item)
        for group in self._groups_of[self._item_kind[item]]:
            taken = where[group]
            mask[taken[taken != NOWHERE]] = False
        return mask

    def is_solitary(self, item: int) -> bool:
        """Whether it is in any group, and so cannot share a bin with its own copies."""
        return bool(self._groups_of[self._item_kind[item]])

    def free(self, where: Ints) -> Ints:
        """The capacity that is left in each bin, negative where it is overloaded."""
        free, placed = self.capacities.copy(), where != NOWHERE
        np.subtract.at(free.T, where[placed], self.sizes.T[placed])
        return free
