"""A first assignment: the hardest items first, each into the best-value bin with room."""

from collections.abc import Sequence

import numpy as np

from overlay.solve.packing.problem import NOWHERE, Arrays, Ints, Problem


def first_fit(problem: Problem, previous: Sequence[int | None] | None = None) -> list[int] | None:
    """An assignment, or None, which proves nothing. Items stay in `previous` while they fit."""
    where = place_what_fits(problem.arrays, previous)
    return None if NOWHERE in where else where.tolist()


def place_what_fits(arrays: Arrays, previous: Sequence[int | None] | None = None) -> Ints:
    """A valid assignment of some items, with the others NOWHERE."""
    where = np.full(arrays.item_count, NOWHERE)
    if previous is not None:
        _keep(arrays, previous, where)
    price = np.where(np.isin(np.arange(arrays.bin_count), where), 0, arrays.costs)
    order = np.lexsort((-arrays.room, price / np.maximum(arrays.room, np.finfo("f").tiny)))
    free = arrays.free(where).take(order, axis=1)

    def ease(copies: Ints) -> tuple[int, float]:
        return int(np.count_nonzero(arrays.allowed(copies[0]))), -arrays.bulk[copies[0]]

    waiting = [copies[where[copies] == NOWHERE] for copies in arrays.copies]
    for copies in sorted(filter(len, waiting), key=ease):
        first = copies[0]
        size = arrays.sizes[:, first, None]
        fits = (free >= size).all(axis=0) & arrays.open_to(first, where)[order]
        chosen = np.flatnonzero(fits)[: len(copies)]
        if len(copies) > 1 and not arrays.is_solitary(first):
            held = (free[:, chosen] // np.maximum(size, 1)).min(
                axis=0, where=size > 0, initial=len(copies)
            )
            slots = np.arange(min(len(copies), held.sum()))
            chosen = chosen[np.searchsorted(held.cumsum(), slots, side="right")]
        where[copies[: len(chosen)]] = order[chosen]
        np.subtract.at(free.T, chosen, size.T)
    return where


def _keep(arrays: Arrays, previous: Sequence[int | None], where: Ints) -> None:
    """Put items back where they were, the smallest first so that the most can stay."""
    free = arrays.capacities.copy()
    for item in np.argsort(arrays.bulk, kind="stable").tolist():
        bin, size = previous[item], arrays.sizes[:, item]
        if bin is None or (size > free[:, bin]).any():
            continue
        if arrays.open_to(item, where)[bin]:
            where[item] = bin
            free[:, bin] -= size
