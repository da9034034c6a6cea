"""The fleet's totals as this host last heard them.

Totals from one root are ordered by its serial. Between two roots, those completed more recently
win, judged by ages that each host measures on its own clock.
"""

from typing import Any

from overlay.core import wire
from overlay.core.listeners import Listeners
from overlay.core.runtime import Runtime
from overlay.tree.functions.base import Aggregate, Summary
from overlay.tree.ledger import Ledger
from overlay.tree.messages import KEYS_MAX, Totals
from overlay.tree.vertex import Vertex


class HeldTotals:
    __slots__ = (
        "_completed_at",
        "_epoch",
        "_lag",
        "_ledger",
        "_runtime",
        "on_newer",
        "received_at",
        "root",
        "serial",
        "whole",
    )

    def __init__(self, runtime: Runtime) -> None:
        self.root = b""
        self.serial = 0
        self.whole = True
        self.received_at = 0
        self.on_newer: Listeners[[bool]] = Listeners()
        """Told whether they are urgent."""
        self._runtime = runtime
        self._ledger = Ledger()
        self._epoch = 0
        self._completed_at = 0
        self._lag = 0

    @property
    def age(self) -> int:
        """Of the oldest sample."""
        return self._runtime.now - self._completed_at + self._lag

    def summary(self, aggregate: Aggregate[Any]) -> Summary | None:
        try:
            summary: Summary = wire.decode(
                self._ledger.summaries[aggregate.key], aggregate.summary_type
            )
        except (KeyError, wire.Malformed):
            return None
        return summary

    def forget(self) -> None:
        """Hold no totals, as their root is gone and none will take its place."""
        self.root, self.serial = b"", 0
        self._ledger.reset(0, {})

    def publish(self, boot: bytes, vertex: Vertex, received_at: int) -> bool:
        """Take the sum of our own root vertex, which last had news then. True if it is urgent."""
        urgent = vertex.urgent or boot != self.root
        if boot == self.root:
            self._ledger.record(vertex.serial, vertex.ledger.summaries)
        else:
            self._ledger.reset(vertex.serial, vertex.ledger.summaries)
        self.root, self.serial, self.whole = boot, vertex.serial, vertex.whole
        self._completed_at, self.received_at = self._runtime.now, received_at
        self._lag = self._completed_at - vertex.sampled_at
        if urgent:
            self._epoch = vertex.serial
        self.on_newer(urgent)
        return urgent

    def take(self, totals: Totals) -> bool:
        """Adopt totals that are newer than ours. True if they are urgent."""
        completed_at = self._runtime.now - totals.age
        same_root = totals.root == self.root
        if same_root:
            if totals.serial <= self.serial or totals.base > self.serial:
                return False
        elif totals.base or (self.root and completed_at <= self._completed_at):
            return False
        if not totals.base:
            self._ledger.reset(totals.serial, totals.summaries)
        elif totals.summaries:
            if len(self._ledger.summaries | totals.summaries) > KEYS_MAX:
                raise wire.Malformed("too many totals")
            self._ledger.amend(totals.serial, totals.summaries)
        urgent = not same_root or totals.epoch != self._epoch
        self.root, self.serial, self._epoch = totals.root, totals.serial, totals.epoch
        self._completed_at, self._lag, self.whole = completed_at, totals.lag, totals.whole
        self.received_at = self._runtime.now
        if self.on_newer:
            self.on_newer(urgent)
        return urgent

    def news_for(self, root: bytes, serial: int) -> Totals | None:
        """What the holder of those totals lacks."""
        if root != self.root:
            serial = 0
        if serial >= self.serial:
            return None
        base, summaries = self._ledger.since(serial)
        age = self._runtime.now - self._completed_at
        return Totals(
            self.root, self.serial, base, summaries, self._epoch, age, self._lag, self.whole
        )
