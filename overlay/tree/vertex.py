"""This host's part of the tree: the vertices that it holds, each with one slot a child.

A shape opens, closes and attaches vertices. A pattern fills their slots and sends their sums.
Neither knows what is being summed.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from overlay.core import wire
from overlay.core.attributes import Attributes
from overlay.core.contact import BOOT, Contact
from overlay.core.listeners import Listeners
from overlay.core.runtime import Runtime
from overlay.membership.majority import Majority
from overlay.tree.functions.base import COUNT, Aggregate, Summary
from overlay.tree.functions.room import make_room
from overlay.tree.ledger import Ledger
from overlay.tree.messages import KEYS_MAX, Report

NOBODY = b""


def _covered(summaries: dict[int, Summary]) -> int:
    count = summaries.get(COUNT.key)
    return count.covered if count else 0


class Slot:
    """The latest word from one child. A newer report replaces it, whoever sends it."""

    __slots__ = (
        "child",
        "filled_at",
        "heard_at",
        "last",
        "reporter",
        "sampled_at",
        "serial",
        "summaries",
        "unread",
        "whole",
    )

    def __init__(self, now: int) -> None:
        self.child: Contact = NOBODY
        """Who last spoke for this slot, if only to say that it is warming up."""
        self.last: Report | None = None
        self.heard_at = now
        self.filled_at = now
        """When a report last brought a new sum, rather than repeat one."""
        self.reporter: Contact = NOBODY
        """Whose summaries are held. They outlive that node until its successor is ready."""
        self.serial = 0
        self.sampled_at = now
        self.summaries: dict[int, Summary] = {}
        self.unread: dict[int, bytes] | None = None
        """Summaries for queries that we have yet to hear of. They will not be sent again."""
        self.whole = True
        """False if live hosts in its range are not in the summaries."""

    def write_off(self) -> None:
        """Its hosts live, and do not report. Their last summaries are too old to keep."""
        self.child = self.reporter = NOBODY
        self.last = self.unread = None
        self.serial, self.summaries, self.whole = 0, {}, False

    @property
    def accounted_for(self) -> bool:
        return bool(self.serial) or not self.whole


class Vertex:
    __slots__ = (
        "closed",
        "counted",
        "depth",
        "is_root",
        "ledger",
        "outdated",
        "parent",
        "position",
        "sampled",
        "sampled_at",
        "serial",
        "slots",
        "urgent",
        "warming",
        "whole",
    )

    def __init__(self, position: int, depth: int, sampled: bool) -> None:
        self.position = position
        self.depth = depth
        self.sampled = sampled
        """Whether this host's own attributes are counted here. True of one vertex a host."""
        self.slots: dict[int, Slot] = {}
        self.parent: Contact | None = None
        self.is_root = False
        self.closed = False
        self.warming = not sampled
        """It has yet to hear from all its children, so its sum would be too low."""
        self.counted = 0
        """How many hosts were in its latest sum."""
        self.whole = True
        self.outdated = True
        self.urgent = False
        self.serial = 0
        self.sampled_at = 0
        self.ledger = Ledger()

    def count_hosts(self) -> int:
        """How many hosts lie at or below it, by its children's latest reports."""
        return self.sampled + sum(_covered(slot.summaries) for slot in self.slots.values())


class Vertices(dict[int, Vertex]):
    """By position."""

    __slots__ = (
        "_attributes",
        "_majority",
        "_runtime",
        "_serial",
        "aggregates",
        "filters",
        "on_attached",
        "on_opened",
        "on_summary",
        "on_urgent",
    )

    def __init__(self, runtime: Runtime, attributes: Attributes, majority: Majority) -> None:
        self.aggregates: dict[int, Aggregate[Any]] = {COUNT.key: COUNT}
        self.filters: dict[int, Callable[[Vertex, list[Summary]], Summary]] = {}
        """By key, what takes over sampling and merging for an aggregate that has a goal."""
        self.on_opened: Listeners[[Vertex]] = Listeners()
        self.on_attached: Listeners[[Vertex]] = Listeners()
        self.on_urgent: Listeners[[Vertex]] = Listeners()
        self.on_summary: Listeners[[Vertex]] = Listeners()
        self._runtime = runtime
        self._attributes = attributes
        self._majority = majority
        self._serial = 0
        attributes.on_change.append(self.resample)

    def keep(self, aggregate: Aggregate[Any]) -> None:
        self.aggregates[aggregate.key] = aggregate
        for slot in (slot for vertex in self.values() for slot in vertex.slots.values()):
            if slot.unread and (encoded := slot.unread.pop(aggregate.key, None)):
                with suppress(wire.Malformed):
                    slot.summaries[aggregate.key] = wire.decode(encoded, aggregate.summary_type)
        self.resample(urgent=False)

    def open(self, position: int, depth: int, sampled: bool) -> Vertex:
        self[position] = vertex = Vertex(position, depth, sampled)
        self.on_opened(vertex)
        return vertex

    def close(self, vertex: Vertex) -> None:
        vertex.closed = True
        del self[vertex.position]

    def attach(self, vertex: Vertex, parent: Contact | None) -> None:
        """Report to `parent` from now on; None makes the vertex the root."""
        vertex.parent, vertex.is_root = parent, parent is None
        self.on_attached(vertex)

    def relatives(self) -> list[Contact]:
        """The parents and children of all our vertices."""
        parents = (vertex.parent for vertex in self.values())
        children = (slot.child for vertex in self.values() for slot in vertex.slots.values())
        return [contact for contact in (*parents, *children) if contact]

    def last_report_at(self, own_boot: bytes) -> int:
        """When another host last sent us a new sum; now, if we hold none from any."""
        times = [
            slot.filled_at
            for vertex in self.values()
            for slot in vertex.slots.values()
            if slot.serial and slot.reporter[BOOT] != own_boot
        ]
        return max(times, default=self._runtime.now)

    def follow(self, contact: Contact) -> None:
        """A boot has a later contact."""
        boot = contact[BOOT]
        for vertex in self.values():
            if vertex.parent and vertex.parent[BOOT] == boot:
                vertex.parent = contact
            for slot in vertex.slots.values():
                if slot.child[BOOT] == boot:
                    slot.child = contact
                if slot.reporter[BOOT] == boot:
                    slot.reporter = contact

    def hurry(self, vertex: Vertex) -> None:
        vertex.outdated = vertex.urgent = True
        self.on_urgent(vertex)

    def recount(self, vertex: Vertex) -> None:
        """Hosts have come or gone below the vertex. The pattern decides whether that is urgent."""
        vertex.outdated = True
        self.on_urgent(vertex)

    def fill(
        self, vertex: Vertex, slot: Slot, report: Report, now: int, contested: bool = False
    ) -> bool:
        """Put the report of `slot.child` in. True if it is urgent, or changes the count.

        While another node still reports for the slot, the sum that covers more hosts stands.
        """
        slot.last, slot.heard_at = report, now
        held = slot.serial if slot.child == slot.reporter else 0
        if report.serial <= held or report.base > held:
            return False
        urgent = report.urgent
        if report.summaries or not report.base:
            summaries = dict(slot.summaries) if report.base else {}
            unread = dict(slot.unread) if report.base and slot.unread else {}
            for key, encoded in report.summaries.items():
                if aggregate := self.aggregates.get(key):
                    summaries[key] = wire.decode(encoded, aggregate.summary_type)
                elif len(unread) < KEYS_MAX or key in unread:
                    unread[key] = encoded
            if contested and _covered(summaries) < _covered(slot.summaries):
                return False
            slot.unread = unread or None
            urgent = urgent or summaries.get(COUNT.key) != slot.summaries.get(COUNT.key)
            slot.summaries = summaries
            vertex.outdated = True
        slot.reporter, slot.serial, slot.filled_at = slot.child, report.serial, now
        slot.sampled_at, slot.whole = now - report.lag, report.whole
        return urgent

    def sum(self, vertex: Vertex) -> None:
        """Bring the vertex's ledger up to date, under a new serial."""
        self._serial = vertex.serial = self._serial + 1
        # A leader that is cut off has dropped live hosts, and its sum may outlast the partition.
        speaks_for_others = vertex.is_root or not vertex.sampled
        oldest, whole = self._runtime.now, not (speaks_for_others and self._majority.cut_off())
        for slot in vertex.slots.values():
            if slot.sampled_at < oldest and slot.serial:
                oldest = slot.sampled_at
            whole &= slot.whole
        vertex.sampled_at, vertex.whole = oldest, whole
        if vertex.outdated:
            vertex.outdated, vertex.counted = False, vertex.count_hosts()
            aggregates = self.aggregates.items()
            encoded = {key: wire.encode(self._merge(vertex, each)) for key, each in aggregates}
            make_room(encoded, self.aggregates)
            vertex.ledger.record(vertex.serial, encoded)
        for listener in self.on_summary:
            listener(vertex)

    def _merge(self, vertex: Vertex, aggregate: Aggregate[Any]) -> Summary:
        key = aggregate.key
        parts = [slot.summaries[key] for slot in vertex.slots.values() if key in slot.summaries]
        if key in self.filters:
            return self.filters[key](vertex, parts)
        if vertex.sampled:
            parts.append(aggregate.sample(self._attributes.values))
        merged: Summary = parts[0] if len(parts) == 1 else aggregate.merge(parts)
        return merged

    def resample(self, urgent: bool) -> None:
        for vertex in list(self.values()):
            vertex.outdated = True
            if urgent and vertex.sampled:
                self.hurry(vertex)
