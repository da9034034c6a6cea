"""Counts the datagrams that are sent by their kind: `load.by_kind` and traffic.csv."""

from collections import defaultdict

from emulator.engine.events import Machine
from emulator.fleet import Fleet
from emulator.observers.raw import RawFiles
from emulator.playback.timeline import BACKGROUND, Timeline
from overlay.core import wire
from overlay.core.runtime import SECOND

UNKNOWN = "undecodable"

_Counts = dict[str, tuple[int, int]]
"""Datagrams and bytes, by kind."""


class KindObserver:
    def __init__(
        self, fleet: Fleet, timeline: Timeline, window: range, ticks: range, raw: RawFiles
    ):
        self._fleet = fleet
        self._write = raw.table("traffic.csv", "from_s", "to_s", "kind", "datagrams", "bytes")
        self._tallies: dict[int | None, list[int]] = {}
        """Datagrams and their bytes, by tag, since the start."""
        self._names: dict[int | None, str] = {}
        self._written: _Counts = {}
        self._written_at = 0
        self._ticking = bool(ticks)
        self._edges: list[_Counts] = []
        """The counts as the window opened, and as it closed."""
        fleet.engine.on_sent = self._count
        for edge in (window.start, window.stop):
            timeline.at(edge, BACKGROUND, lambda: self._edges.append(self._totals()))
        timeline.follow(((when, self._write_interval) for when in ticks), BACKGROUND)

    def close(self) -> None:
        self._edges += [self._totals()] * (2 - len(self._edges))
        if self._ticking:
            self._write_interval()

    def figures(self) -> dict[str, dict[str, int]]:
        within = _since(*self._edges)
        return {kind: {"datagrams": count, "bytes": size} for kind, (count, size) in within.items()}

    def _count(self, machine: Machine, datagram: bytes) -> None:
        try:
            tag: int | None = wire.peek(datagram).body.kind
        except wire.Malformed:
            tag = None
        if (tally := self._tallies.get(tag)) is None:
            tally = self._tallies[tag] = [0, 0]
            self._learn_names(machine)
        tally[0] += 1
        tally[1] += len(datagram)

    def _learn_names(self, sender: Machine) -> None:
        endpoint = self._fleet.numbered[sender.index].node.endpoint
        for kind in (*endpoint.kinds, *endpoint.sent_by_kind):
            if isinstance(tag := kind.__struct_config__.tag, int):
                self._names[tag] = wire.kind_name(kind)

    def _totals(self) -> _Counts:
        """Of all ranks. A kind that nodes serve is listed even if none was sent."""
        own = [
            (self._names.get(tag, UNKNOWN), self._tallies.get(tag, [0, 0]))
            for tag in self._names.keys() | self._tallies.keys()
        ]
        totals: defaultdict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
        for part in self._fleet.ranks.gather(own):
            for kind, (count, size) in part:
                size += count * wire.ENVELOPE_BYTES
                totals[kind] = totals[kind][0] + count, totals[kind][1] + size
        return dict(sorted(totals.items()))

    def _write_interval(self) -> None:
        now, totals = self._fleet.engine.now, self._totals()
        if now > self._written_at:
            for kind, (count, size) in _since(self._written, totals).items():
                if count:
                    self._write((self._written_at / SECOND, now / SECOND, kind, count, size))
            self._written, self._written_at = totals, now


def _since(before: _Counts, after: _Counts) -> _Counts:
    earlier = defaultdict(lambda: (0, 0), before)
    return {
        kind: (count - earlier[kind][0], size - earlier[kind][1])
        for kind, (count, size) in after.items()
    }
