"""A bounded map for the paths that every datagram takes, where a cache class costs too much."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(items: dict[K, V], key: K, value: V, size_max: int) -> None:
    """Make this the newest item, and drop the oldest if there are too many."""
    items.pop(key, None)
    items[key] = value
    if len(items) > size_max:
        del items[next(iter(items))]
