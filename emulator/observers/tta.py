"""Time to aggregation, from the provenance of each sum: no node is asked how old its data is.

Each time a vertex of the tree sums its slots, the observer notes which earlier sums the slots hold.
A sum remembers its oldest sample, so the usual case takes one step a slot; only when that sample's
host has gone does the search descend. Only the first rank keeps sums, as nothing acts on them.
"""

from functools import partial
from operator import attrgetter

from msgspec import Struct

from emulator.fleet import Fleet, Host
from emulator.observers.distribution import Distribution
from emulator.observers.raw import RawFiles
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.contact import ADDRESS, BOOT, Contact
from overlay.core.runtime import SECOND
from overlay.tree.vertex import Vertex

MEMORY_PERIODS = 4
MEMORY_MIN = 10 * SECOND
"""A sum that no slot has held for this long, or for `MEMORY_PERIODS`, may be forgotten."""
_sampled_at = attrgetter("sampled_at")
_Key = int
"""A node's random boot plus the serial of a sum. Tuples would keep the collector busy."""


class _Sum(Struct, gc=False):
    """A sum and its oldest sample. One with no parts is a sample itself."""

    sampled_at: int
    sampler: int
    """Its host's number: the collector cannot see into a sum, so could never free a `Host`."""
    parts: tuple["_Sum", ...]


def _boot_of(contact: Contact) -> int:
    return int.from_bytes(contact[BOOT])


class TtaObserver:
    def __init__(
        self, fleet: Fleet, timeline: Timeline, window: range, duration: int, raw: RawFiles
    ) -> None:
        self._fleet = fleet
        self._engine = fleet.engine
        self._window = window
        self._every_depth = fleet.ranks.gather(raw.wanted)[0]  # the first rank alone has files
        self._write = raw.table("tta.csv", "time_s", "depth", "age_s")
        self._ages = Distribution()
        self._standing: tuple[int, float] | None = None
        self._sums: dict[_Key, _Sum] = {}
        self._older_sums: dict[_Key, _Sum] = {}
        self._memory = max(MEMORY_MIN, MEMORY_PERIODS * fleet.settings.tree.period)
        self._note_sum = fleet.channel(self._on_sum, everywhere=False)
        self._note_leaf = fleet.channel(self._on_leaf, everywhere=False)
        fleet.on_boot.append(self._watch)
        rounds = range(self._memory, duration, self._memory)
        timeline.follow(((when, self._forget) for when in rounds), OBSERVERS)

    def close(self) -> None:
        """Weigh the root's latest total by how long it has stood."""
        if self._standing:
            (since, age_s), self._standing = self._standing, None
            self._ages.add(age_s, weight=min(self._engine.now, self._window.stop) - since)

    def figures(self) -> dict[str, float | None]:
        return self._ages.spread()

    def _watch(self, host: Host) -> None:
        boot = _boot_of(host.node.endpoint.me)
        host.node.tree.on_summary.append(partial(self._on_summary, host, boot))

    def _on_summary(self, host: Host, boot: int, vertex: Vertex) -> None:
        if self._engine.now >= self._window.stop and not self._every_depth:
            return
        key = boot + vertex.serial
        if vertex.slots or not (vertex.sampled and vertex.depth):
            slots = [(slot.reporter, slot.serial) for slot in vertex.slots.values()]
            self._note_sum(host, key, vertex.depth, vertex.sampled, slots)
        else:  # as most are
            self._note_leaf(host, key)

    def _on_leaf(self, host: Host, key: _Key) -> None:
        self._sums[key] = _Sum(self._engine.now, host.machine.index, ())

    def _on_sum(
        self, host: Host, key: _Key, depth: int, sampled: bool, slots: list[tuple[Contact, int]]
    ) -> None:
        now = self._engine.now
        parts = [_Sum(now, host.machine.index, ())] if sampled else []
        for reporter, serial in slots:
            if serial:
                part = _boot_of(reporter) + serial
                parts.append(self._sums.get(part) or self._recall(part, reporter))
        if not parts:
            return
        total = parts[0]
        if len(parts) > 1:
            oldest = min(parts, key=_sampled_at)
            total = _Sum(oldest.sampled_at, oldest.sampler, tuple(parts))
        self._sums[key] = total
        if depth == 0 or (self._every_depth and slots):
            self._measure(host, depth, total)

    def _measure(self, host: Host, depth: int, total: _Sum) -> None:
        now = self._engine.now
        age_s = (now - self._oldest_live(host, total)) / SECOND
        self._write((now / SECOND, depth, age_s))
        if depth == 0:
            self.close()
            if now in self._window:
                self._standing = now, age_s

    def _oldest_live(self, host: Host, total: _Sum) -> int:
        oldest, sums = self._engine.now, [total]
        while sums:  # no recursion, as a chain may be thousands deep
            each = sums.pop()
            if self._fleet.reaches(host, self._fleet.numbered[each.sampler]):
                oldest = min(oldest, each.sampled_at)
            else:
                sums += each.parts
        return oldest

    def _recall(self, key: _Key, reporter: Contact) -> _Sum:
        """A forgotten sum, as a long-paused leader may hold, is at least as old as our memory."""
        found = self._older_sums.get(key)
        if found is None:
            sampler = self._engine.machines[reporter[ADDRESS]].index
            found = _Sum(self._engine.now - self._memory, sampler, ())
        self._sums[key] = found
        return found

    def _forget(self) -> None:
        self._older_sums, self._sums = self._sums, {}
