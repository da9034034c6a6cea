"""Keeps the summaries of one report within one message.

The largest is replaced by a placeholder first, so one within an even share of the room always
stays.
"""

from collections.abc import Mapping
from typing import Any

from overlay.core import wire
from overlay.tree.functions.base import Aggregate

ROOM_BYTES = 224 * 1024
"""The rest of a message is for keys, and for the fields round them."""


def make_room(encoded: dict[int, bytes], aggregates: Mapping[int, Aggregate[Any]]) -> None:
    excess = sum(map(len, encoded.values())) - ROOM_BYTES
    if excess <= 0:
        return
    for key, large in sorted(encoded.items(), key=lambda item: (-len(item[1]), item[0])):
        aggregate = aggregates[key]
        encoded[key] = wire.encode(
            aggregate.placeholder(wire.decode(large, aggregate.summary_type))
        )
        excess -= len(large) - len(encoded[key])
        if excess <= 0:
            return
