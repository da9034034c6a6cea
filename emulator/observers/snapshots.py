"""Pictures of the tree, evenly over a run and closely after each fault: tree.jsonl.

A picture is the tree as its leaders hold it, and has a bounded size whatever the fleet's. Each cell
is a vertex, as wide as the hosts that it counts. A leader that no live one counts heads a branch of
its own, which is how a healing tree looks: the old branch is gone, and the new one not yet joined.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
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
CELLS_MAX = 600
BRANCHES_MAX = 100

State = Literal["sound", "warming", "detached", "gone"]


class Cell(NamedTuple):
    row: int
    offset: int
    hosts: int
    stale: int
    """Those of its hosts that are counted through a vertex that is gone."""
    state: State
    """`gone`: its parent still counts it, though its host is down or out of reach."""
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


@dataclass(slots=True)
class _Branch:
    name: str
    state: State
    hosts: int
    stale: int = 0
    children: list["_Branch"] = field(default_factory=list)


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
            cells = list(_lay_out(self._branches(leaders)))
            self._write({"time_s": fleet.now_s, "live": len(fleet.live), "cells": cells})

    def _branches(self, leaders: dict[tuple[Host, int], _Leader]) -> list[tuple[int, _Branch]]:
        """The heads, each with its depth: roots first, and then the largest."""
        counted = {
            (child, link.position)
            for (host, _), leader in leaders.items()
            for link in leader.links
            if self._fleet.reaches(host, child := self._hosts[id_of(link.child)])
        }
        heads, opened = [], []
        for key in [key for key, it in leaders.items() if it.is_root or key not in counted]:
            host, leader = key[0], leaders.pop(key)
            state: State = (
                "warming" if leader.warming else "sound" if leader.is_root else "detached"
            )
            heads.append((leader.depth, branch := _Branch(host.name, state, leader.hosts)))
            opened.append((host, leader, branch))
        for host, leader, branch in opened:  # it grows; no recursion, as a chain may be deep
            for link in leader.links:
                child = self._hosts[id_of(link.child)]
                branch.children.append(below := _Branch(child.name, branch.state, link.hosts))
                if not self._fleet.reaches(host, child):
                    below.state, below.stale = "gone", link.hosts
                elif vertex := leaders.pop((child, link.position), None):
                    opened.append((child, vertex, below))
        for _, leader, branch in reversed(opened):
            own = leader.hosts - sum(link.hosts for link in leader.links)
            branch.hosts = own + sum(child.hosts for child in branch.children)
            branch.stale = sum(child.stale for child in branch.children)
        return sorted(heads, key=lambda head: (head[0], -head[1].hosts))


def _lay_out(heads: list[tuple[int, _Branch]]) -> Iterator[Cell]:
    """Open the widest vertices first, for as long as there is room for their children."""
    closed: list[tuple[int, int, Cell, _Branch]] = []
    order = count()

    def put(row: int, offset: int, branch: _Branch) -> Cell:
        cell = Cell(row, offset, branch.hosts, branch.stale, branch.state, branch.name)
        heappush(closed, (-cell.hosts, next(order), cell, branch))
        return cell

    offset = 0
    for depth, branch in heads[:BRANCHES_MAX]:
        yield put(depth, offset, branch)
        offset += branch.hosts
    room = CELLS_MAX - len(closed)
    while closed and room > 1:
        _, _, above, branch = heappop(closed)
        offset = above.offset
        for child in _merged(branch.children, room):
            yield put(above.row + 1, offset, child)
            offset, room = offset + child.hosts, room - 1


def _merged(branches: list[_Branch], room: int) -> list[_Branch]:
    """Those for which there is no room become one."""
    if len(branches) <= room:
        return branches
    rest = branches[room - 1 :]
    hosts, stale = sum(each.hosts for each in rest), sum(each.stale for each in rest)
    return [*branches[: room - 1], _Branch(f"{len(rest):,} others", "sound", hosts, stale)]


def _leaders_on(host: Host) -> list[_Leader] | None:
    return [
        _Leader(
            vertex.position,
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
    return (
        _Link(slot.reporter, slot.last.position, summary.covered) if summary and slot.last else None
    )
