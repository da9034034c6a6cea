"""Lets each order through once at most, across crashes too.

An order is on the disk before it runs. So that the list stays short, and a host that has lost its
disk is safe too, an order must also be recent, and younger than the node. The fleet's clock may
leap, but only forwards, which can refuse a fresh order and never admits a stale one.
"""

from hashlib import sha256

from overlay.core.clock import Clock
from overlay.core.errors import OverlayError
from overlay.core.runtime import SECOND, Runtime
from overlay.core.storage import Storage
from overlay.core.wire import encode
from overlay.execution.order import Order
from overlay.persistence.cell import Cell

AGE_MAX = 60 * SECOND
REMEMBERED_MAX = 256


class ReplayGuard:
    def __init__(self, runtime: Runtime, clock: Clock, storage: Storage, booted_at: int) -> None:
        self._runtime = runtime
        self._clock = clock
        self._booted_at = booted_at
        self._cell = Cell(storage, "orders", list[tuple[int, bytes]])
        self._admitted = self._cell.load() or []
        """The stamps and digests of the latest orders, in order."""

    def admit(self, order: Order) -> None:
        """Write the order down, or raise. Sync the disk before running it."""
        mark = order.stamp, sha256(encode(order)).digest()[:16]
        if mark in self._admitted:
            raise OverlayError("this host has run that order already")
        age = self._clock.now - order.stamp
        forgotten = len(self._admitted) == REMEMBERED_MAX and mark < self._admitted[0]
        if forgotten or not 0 <= age < min(AGE_MAX, self._runtime.now - self._booted_at):
            raise OverlayError("the order is stale, or older than this node; sign it again")
        admitted = sorted([*self._admitted, mark])[-REMEMBERED_MAX:]
        self._cell.save_behind(admitted)
        self._admitted = admitted
