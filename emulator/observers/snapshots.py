"""Pictures of the tree, evenly over a run and closely after each fault: tree.jsonl.

A picture is the tree as its leaders hold it, and has a bounded size whatever the fleet's. Each cell
is a vertex, as wide as the hosts that it counts. A leader that no live one counts heads a branch of
its own, which is how a healing tree looks: the old branch is stale, and the new one not yet joined.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Literal, NamedTuple

from emulator.fleet import Fleet, Host
from emulator.observers.raw import RawFiles
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.contact import Contact, hash_id, id_of
from overlay.core.runtime import SECOND
from overlay.tree.functions.base import COUNT
from overlay.tree.vertex import Slot

EVEN_PICTURES = 40
AFTER_FAULT_S = (0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13)
FAULTS_PICTURED_MAX = 8
CELLS_MAX = 400
BRANCHES_MAX = 100

State = Literal["sound", "warming", "stale", "detached"]


class Cell(NamedTuple):
    row: int
    offset: int
    hosts: int
    state: State
    """`stale`: its parent counts it, though its host is down or out of reach."""
    name: str


class _Link(NamedTuple):
    child: Contact
    position: int
    hosts: int


class _Leader(NamedTuple):
    position: int
    depth: int
    hosts: int
    is_root: bool
    warming: bool
    links: list[_Link]


class SnapshotObserver:
    """Make it on all ranks, or on none."""

    def __init__(self, fleet: Fleet, timeline: Timeline, duration: int, raw: RawFiles) -> None:
        self._fleet = fleet
        self._timeline = timeline
        self._write = raw.lines("tree.jsonl")
        self._faults = 0
        self._taken_at = -1
        self._hosts: dict[int, Host] = {}
        """By id."""
        times = (duration * turn // EVEN_PICTURES for turn in range(1, EVEN_PICTURES + 1))
        timeline.follow(((when, self._take) for when in times), OBSERVERS)

    def note_fault(self) -> None:
        self._faults += 1
        if self._faults <= FAULTS_PICTURED_MAX:
            times = (self._fleet.engine.now + round(after * SECOND) for after in AFTER_FAULT_S)
            self._timeline.follow(((when, self._take) for when in times), OBSERVERS)

    def _take(self) -> None:
        fleet = self._fleet
        if self._taken_at == fleet.engine.now:
            return
        self._taken_at = fleet.engine.now
        for host in fleet.numbered[len(self._hosts) :]:
            self._hosts[hash_id(host.name)] = host
        leaders = {
            (host, leader.position): leader
            for host, own in fleet.ask(fleet.live, _leaders_on).items()
            for leader in own
        }
        if fleet.ranks.first:
            cells = list(self._lay_out(leaders))
            self._write({"time_s": fleet.now_s, "live": len(fleet.live), "cells": cells})

    def _lay_out(self, leaders: dict[tuple[Host, int], _Leader]) -> Iterator[Cell]:
        """Open the widest vertices first, for as long as there is room for their children."""
        counted = {
            (child, link.position)
            for (host, _), leader in leaders.items()
            for link in leader.links
            if self._fleet.reaches(host, child := self._hosts[id_of(link.child)])
        }
        heads = [key for key, leader in leaders.items() if leader.is_root or key not in counted]
        heads.sort(key=lambda key: (not leaders[key].is_root, -leaders[key].hosts))
        closed: list[tuple[int, int, Cell, Host, _Leader]] = []
        order, offset, room = count(), 0, CELLS_MAX
        for key in heads[:BRANCHES_MAX]:
            host, leader = key[0], leaders.pop(key)
            state: State = "sound" if leader.is_root else "detached"
            state = "warming" if leader.warming else state
            yield (cell := Cell(leader.depth, offset, leader.hosts, state, host.name))
            heappush(closed, (-cell.hosts, next(order), cell, host, leader))
            offset, room = offset + cell.hosts, room - 1
        while closed:
            _, _, above, host, leader = heappop(closed)
            if (room := room - len(leader.links[: CELLS_MAX // 2])) < 0:
                return
            offset = above.offset
            for link in leader.links[: CELLS_MAX // 2]:
                child = self._hosts[id_of(link.child)]
                reached = self._fleet.reaches(host, child)
                state = "detached" if above.state == "detached" else "sound"
                cell = Cell(above.row + 1, offset, link.hosts, state, child.name)
                yield cell if reached else cell._replace(state="stale")
                if reached and (below := leaders.pop((child, link.position), None)):
                    heappush(closed, (-cell.hosts, next(order), cell, child, below))
                offset += link.hosts


def _leaders_on(host: Host) -> list[_Leader] | None:
    return [
        _Leader(
            vertex.place,
            vertex.depth,
            vertex.count_hosts(),
            vertex.is_root,
            vertex.warming,
            [link for _, slot in sorted(vertex.slots.items()) if (link := _link(slot))],
        )
        for vertex in host.node.tree.vertices.values()
        if vertex.slots or vertex.is_root
    ] or None


def _link(slot: Slot) -> _Link | None:
    summary = slot.summaries.get(COUNT.key)
    return _Link(slot.reporter, slot.last.place, summary.covered) if summary and slot.last else None
