"""Traces each sum of the tree back to its samples, so that no node is asked how old its data is.

Each time a vertex sums its slots, we note which earlier sums the slots hold. A sum remembers its
oldest sample, so the usual case takes one step a slot; only when that sample's host has gone does
the search descend. Only the first rank keeps sums, as nothing acts on them.
"""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from msgspec import Struct

from emulator.fleet import Fleet, Host
from overlay.core.contact import BOOT, Contact, hash_id, id_of
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.tree.vertex import Vertex

MEMORY_PERIODS = 4
MEMORY_MIN = 10 * SECOND
"""A sum that nothing has held for this long, or for `MEMORY_PERIODS`, may be forgotten."""

Key = int
"""A node's random boot plus the serial of a sum. Tuples would keep the collector busy."""
_sampled_at = attrgetter("sampled_at")


class Sum(Struct, gc=False):
    """A sum and its oldest sample. One with no parts is a sample itself."""

    sampled_at: int
    sampler: int
    """Its host's number: the collector cannot see into a sum, so could never free a `Host`."""
    parts: tuple["Sum", ...]


def key_of(boot: bytes, serial: int) -> Key:
    return int.from_bytes(boot) + serial


class Provenance:
    def __init__(self, fleet: Fleet, until: int) -> None:
        self.memory = max(MEMORY_MIN, MEMORY_PERIODS * fleet.settings.tree.period)
        self.on_sum: Listeners[[Host, int, Sum]] = Listeners()
        """A root or a leader has completed a sum, at this depth."""
        self._fleet = fleet
        self._engine = fleet.engine
        self._until = until
        self._sums: dict[Key, Sum] = {}
        self._older_sums: dict[Key, Sum] = {}
        self._numbers: dict[int, int] = {}
        """Hosts' numbers, by their ids."""
        self._note_sum = fleet.channel(self._on_sum, everywhere=False)
        self._note_leaf = fleet.channel(self._on_leaf, everywhere=False)
        if fleet.settings.builtin:
            fleet.on_boot.append(self._watch)

    def find(self, key: Key) -> Sum | None:
        return self._sums.get(key) or self._older_sums.get(key)

    def age(self, host: Host, total: Sum) -> int:
        """Of its oldest sample from a host that this one reaches."""
        oldest, sums = self._engine.now, [total]
        while sums:  # no recursion, as a chain may be thousands deep
            each = sums.pop()
            if self._fleet.reaches(host, self._fleet.numbered[each.sampler]):
                oldest = min(oldest, each.sampled_at)
            else:
                sums += each.parts
        return self._engine.now - oldest

    def forget(self, keep: Iterable[Key]) -> None:
        """Call once in each `memory`."""
        kept = {key: total for key in keep if (total := self.find(key))}
        self._older_sums, self._sums = self._sums, kept

    def _watch(self, host: Host) -> None:
        first_key = key_of(host.node.endpoint.me[BOOT], 0)
        host.node.tree.on_summary.append(partial(self._on_summary, host, first_key))

    def _on_summary(self, host: Host, first_key: Key, vertex: Vertex) -> None:
        if self._engine.now >= self._until:
            return
        key = first_key + vertex.serial
        if vertex.slots or not (vertex.sampled and vertex.depth):
            slots = [(slot.reporter, slot.serial) for slot in vertex.slots.values()]
            self._note_sum(host, key, vertex.depth, vertex.sampled, slots)
        else:  # as most are
            self._note_leaf(host, key)

    def _on_leaf(self, host: Host, key: Key) -> None:
        self._sums[key] = Sum(self._engine.now, host.machine.index, ())

    def _on_sum(
        self, host: Host, key: Key, depth: int, sampled: bool, slots: list[tuple[Contact, int]]
    ) -> None:
        parts = [Sum(self._engine.now, host.machine.index, ())] if sampled else []
        for reporter, serial in slots:
            if serial:
                part = key_of(reporter[BOOT], serial)
                parts.append(self._sums.get(part) or self._recall(part, reporter))
        if not parts:
            return
        total = parts[0]
        if len(parts) > 1:
            oldest = min(parts, key=_sampled_at)
            total = Sum(oldest.sampled_at, oldest.sampler, tuple(parts))
        self._sums[key] = total
        if slots or not depth:
            self.on_sum(host, depth, total)

    def _recall(self, key: Key, reporter: Contact) -> Sum:
        """A forgotten sum, as a long-paused leader may hold, is at least as old as our memory."""
        found = self._older_sums.get(key)
        if found is None:
            for host in self._fleet.numbered[len(self._numbers) :]:
                self._numbers[hash_id(host.name)] = host.machine.index
            found = Sum(self._engine.now - self.memory, self._numbers[id_of(reporter)], ())
        self._sums[key] = found
        return found
