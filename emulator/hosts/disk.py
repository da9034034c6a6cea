"""An emulated host's disk, with the page cache before it.

Killing a node loses nothing that it wrote. A power cut loses what was neither synced nor old enough
for the kernel to have written it back. A disk has content only on the rank that runs its host.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from emulator.engine.events import Engine, Machine
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.storage import Changes, Storage, Synced

SYNC_TAKES = 2 * MILLISECOND
WRITEBACK_AFTER = 30 * SECOND
"""Linux's default for `vm.dirty_expire_centisecs`."""


class _Undo(NamedTuple):
    written_at: int
    table: str
    before: Changes


class Disk(Storage):
    __slots__ = ("_dirty", "_engine", "_machine", "_tables", "_waiting", "_writes", "clock_skew")

    def __init__(self, engine: Engine, machine: Machine) -> None:
        self.clock_skew = 0
        """Added to the disk's clock. Raise it while the host is down, to stand for a long stop."""
        self._engine = engine
        self._machine = machine
        self._tables: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)
        self._dirty: list[_Undo] = []
        """The latest writes, which are still only in the cache."""
        self._writes = 0
        self._waiting: list[Synced] | None = None
        """While a sync is in progress, those who wait for the next. They share it."""

    @property
    def now(self) -> int:
        return self._engine.now + self.clock_skew

    def load(self, table: str) -> Mapping[bytes, bytes]:
        return dict(self._tables.get(table, ()))

    def write(self, table: str, changes: Changes) -> None:
        rows = self._tables[table]
        if self._dirty and self._dirty[0].written_at < self._engine.now - 2 * WRITEBACK_AFTER:
            self._write_back()
        self._dirty.append(_Undo(self._engine.now, table, {key: rows.get(key) for key in changes}))
        self._writes += 1
        _apply(rows, changes)

    def sync(self, done: Synced) -> None:
        if self._waiting is None:
            self._begin_sync([done])
        else:
            self._waiting.append(done)

    def mount(self) -> None:
        """A node is booting. Like a real one, it first syncs what its predecessor left."""
        self._dirty.clear()
        self._waiting = None

    def cut_power(self) -> None:
        self._write_back()
        while self._dirty:
            _, table, before = self._dirty.pop()
            _apply(self._tables[table], before)

    def wipe(self) -> None:
        self._tables.clear()
        self._dirty.clear()

    def _write_back(self) -> None:
        oldest = self._engine.now - WRITEBACK_AFTER
        self._dirty = [undo for undo in self._dirty if undo.written_at > oldest]

    def _begin_sync(self, callers: list[Synced]) -> None:
        self._waiting = []
        end = partial(self._end_sync, callers, self._writes)
        self._machine.schedule(self._engine.now + SYNC_TAKES, end)

    def _end_sync(self, callers: list[Synced], writes_covered: int) -> None:
        written_since = self._writes - writes_covered
        del self._dirty[: max(len(self._dirty) - written_since, 0)]
        following, self._waiting = self._waiting, None
        if following:
            self._begin_sync(following)
        for done in callers:
            done(None)


def _apply(rows: dict[bytes, bytes], changes: Changes) -> None:
    for key, value in changes.items():
        if value is None:
            rows.pop(key, None)
        else:
            rows[key] = value
