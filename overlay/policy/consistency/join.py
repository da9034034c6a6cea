"""Pairs up the items that could meet, in time that follows the pairs and not all combinations."""

from collections.abc import Hashable, Iterator
from itertools import combinations, combinations_with_replacement, product
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Keyed(NamedTuple, Generic[T]):
    """Two meet if their labels differ, and their values agree on the keys that both have."""

    values: dict[Any, Any]
    label: Hashable
    item: T


def join(left: list[Keyed[T]], right: list[Keyed[T]] | None = None) -> Iterator[tuple[T, T]]:
    """The pairs that meet, across two lists or within one."""
    if not left or right == [] or (not right and all(e.label == left[0].label for e in left)):
        return
    shapes = _by_shape(left).items()
    if right is None:
        meetings: Any = combinations_with_replacement(shapes, 2)
    else:
        meetings = product(shapes, _by_shape(right).items())
    for (first_keys, first), (second_keys, second) in meetings:
        shared = list(first_keys & second_keys)
        buckets = _by_values(first, shared)
        if first is second:
            for bucket in buckets.values():
                for some, others in combinations(bucket.values(), 2):
                    yield from product(some, others)
        else:
            for values, bucket in _by_values(second, shared).items():
                for one, other in product(buckets.get(values, ()), bucket):
                    if one != other:
                        yield from product(buckets[values][one], bucket[other])


def _by_shape(entries: list[Keyed[T]]) -> dict[frozenset[Any], list[Keyed[T]]]:
    shapes: dict[frozenset[Any], list[Keyed[T]]] = {}
    for entry in entries:
        shapes.setdefault(frozenset(entry.values), []).append(entry)
    return shapes


def _by_values(
    entries: list[Keyed[T]], keys: list[Any]
) -> dict[tuple[Any, ...], dict[Hashable, list[T]]]:
    buckets: dict[tuple[Any, ...], dict[Hashable, list[T]]] = {}
    for values, label, item in entries:
        bucket = buckets.setdefault(tuple([values[key] for key in keys]), {})
        bucket.setdefault(label, []).append(item)
    return buckets
