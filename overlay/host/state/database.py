"""The `Storage` of a real node, in SQLite. It also keeps the host's attributes and policies.

A write is committed before it returns, so killing the process loses nothing. A write that fails is
rolled back and refused; what was stored before stays readable.
"""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from overlay.core.attributes import Value
from overlay.core.storage import Changes, Storage, Synced
from overlay.dht.store import StoreFull
from overlay.host.state import file as statefile
from overlay.host.state.clock import HostTime, host_time
from overlay.host.state.formats import put_rows

log = logging.getLogger(__name__)


class State(Storage):
    """One state directory, locked until `close`. With `fsync`, every write is synced."""

    def __init__(
        self, directory: Path, fsync: bool = False, clock: Callable[[], HostTime] = host_time
    ) -> None:
        self.path = directory / statefile.STATE_FILE
        self._clock = clock
        self._fsync = fsync
        self._failing = False
        with ExitStack() as stack:
            stack.enter_context(statefile.lock_directory(directory))
            self._database = stack.enter_context(statefile.open_database(self.path))
            with statefile.explaining(self.path):
                self._resume_clock()
                self.attributes: dict[str, Value] = dict(self._read("attributes"))
                self.policies: dict[str, bytes] = dict(self._read("policies"))
                """Signed releases and their texts, as they were when the node last stopped."""
            self._resources = stack.pop_all()
        self.sync(lambda _: None)  # a node that was killed may have left writes unsynced

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._resources:
            self.sync(lambda _: None)

    @property
    def now(self) -> int:
        return self._opened_at + self._clock().uptime_us - self._opened_uptime

    def load(self, table: str) -> Mapping[bytes, bytes]:
        with statefile.explaining(self.path):
            query = "SELECT key, value FROM rows WHERE name = ?"
            return dict(self._database.execute(query, (table,)))

    def write(self, table: str, changes: Changes) -> None:
        with self._transaction(self._fsync) as database:
            put_rows(database, table, changes)

    def sync(self, done: Synced) -> None:
        try:
            with self._transaction(synced=True):
                pass  # syncing one commit syncs the whole log
        except StoreFull as error:
            done(error)
        else:
            done(None)

    def save_attributes(self, attributes: Mapping[str, Value]) -> None:
        """Replace the attributes that were set at run time, or raise `StoreFull`."""
        # SQLite would store NaN as NULL, so it is the one value that a restart forgets.
        rows = [(name, value) for name, value in attributes.items() if value == value]
        with self._transaction(self._fsync) as database:
            database.execute("DELETE FROM attributes")
            database.executemany("INSERT INTO attributes VALUES (?, ?)", rows)
        self.attributes = dict(attributes)

    def save_policies(self, changes: Mapping[str, bytes | None]) -> bool:
        """For any thread. It waits for the disk, or a power cut could revive an old version."""
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.execute("PRAGMA synchronous = FULL")
                for name, data in changes.items():
                    database.execute("DELETE FROM policies WHERE name = ?", (name,))
                    if data is not None:
                        database.execute("INSERT INTO policies VALUES (?, ?)", (name, data))
        except sqlite3.DatabaseError as error:
            log.error("%s: %s; a policy could not be stored", self.path, error)
            return False
        return True

    def _resume_clock(self) -> None:
        time = self._clock()
        self._opened_uptime, self._opened_at = time.uptime_us, 0
        for _, then, *host in self._read("clock"):
            self._opened_at = then + time.since(HostTime(*host))

    def _read(self, table: str) -> list[Any]:
        return self._database.execute(f"SELECT * FROM {table}").fetchall()

    @contextmanager
    def _transaction(self, synced: bool) -> Iterator[sqlite3.Connection]:
        """Each notes the time too, or a wall clock stepped since would cut lifetimes short."""
        try:
            self._database.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            with self._database as database:
                yield database
                time = self.now, *self._clock()
                database.execute("REPLACE INTO clock VALUES (1, ?, ?, ?, ?)", time)
        except sqlite3.DatabaseError as error:
            if not self._failing:
                log.error("%s: %s; writes are refused until that is mended", self.path, error)
            self._failing = True
            with suppress(sqlite3.DatabaseError):  # the log may hold room that can be reused
                self._database.execute("PRAGMA wal_checkpoint(PASSIVE)")
            raise StoreFull(f"cannot write {self.path}: {error}; check that disk") from None
        self._failing = False
