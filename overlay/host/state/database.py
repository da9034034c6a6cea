"""The `Storage` of a real node, in SQLite. It also keeps the host's attributes and policies.

Writes made behind wait in a queue, and a thread commits all that have gathered as one transaction,
so many share one sync and the node's loop waits for none. A write that nobody waits for lingers,
so that its sync does not hold up one that somebody does. If a commit fails, its writes stay in the
queue, and every further one is refused until they can be committed. What was stored stays readable.
"""

import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Protocol, Self

import trio

from overlay.core.attributes import Value
from overlay.core.runtime import MILLISECOND
from overlay.core.storage import Changes, Storage, Synced
from overlay.dht.store import StoreFull
from overlay.host.state import file as statefile
from overlay.host.state.clock import HostTime, host_time
from overlay.host.state.formats import put_rows

LINGER = 100 * MILLISECOND

log = logging.getLogger(__name__)


class Loop(Protocol):
    """The node's, on which all callbacks run."""

    def call_after(self, delay: int, callback: Callable[[], object]) -> None: ...

    def call_from_thread(self, callback: Callable[[], object]) -> None: ...


class State(Storage):
    """One state directory, locked until `close`. With `fsync`, every commit is synced."""

    def __init__(
        self, directory: Path, fsync: bool = True, clock: Callable[[], HostTime] = host_time
    ) -> None:
        self.path = directory / statefile.STATE_FILE
        self.loop: Loop | None = None
        """Without it, nothing is queued."""
        self._clock = clock
        self._fsync = fsync
        self._failing = self._is_closed = self._is_committing = self._must_sync = False
        self._is_lingering = False
        self._queue: deque[tuple[str, Changes]] = deque()
        self._waiters: list[Synced] = []
        self._lock = Lock()
        """Guards the connection, and taking from the queue."""
        with ExitStack() as stack:
            stack.enter_context(statefile.lock_directory(directory))
            self._database = stack.enter_context(statefile.open_database(self.path))
            with statefile.explaining(self.path):
                self._resume_clock()
                self.attributes: dict[str, Value] = dict(self._read("attributes"))
                self.policies: dict[str, bytes] = dict(self._read("policies"))
                """Signed releases and their texts, as they were when the node last stopped."""
            self._resources = stack.pop_all()
        self._flush(synced=True)  # a node that was killed may have left writes unsynced

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._flush(synced=True)
        with self._lock:
            self._is_closed = True
            self._resources.close()

    @property
    def now(self) -> int:
        return self._opened_at + self._clock().uptime_us - self._opened_uptime

    def load(self, table: str) -> Mapping[bytes, bytes]:
        with self._lock, statefile.explaining(self.path):
            query = "SELECT key, value FROM rows WHERE name = ?"
            return dict(self._database.execute(query, (table,)))

    def write(self, table: str, changes: Changes) -> None:
        with self._transaction(self._fsync) as database:
            put_rows(database, table, changes)

    def write_behind(self, table: str, changes: Changes) -> None:
        if self._failing or not self.loop:
            self.write(table, changes)
        else:
            self._queue.append((table, dict(changes)))
            self._linger()

    def sync(self, done: Synced) -> None:
        self._must_sync = True
        self.commit(done)

    def commit(self, done: Synced) -> None:
        if not self.loop:
            done(self._flush(self._fsync or self._must_sync))
        elif self._queue or self._is_committing or (self._must_sync and not self._fsync):
            self._waiters.append(done)
            self._start_commit()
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

    def _linger(self) -> None:
        if self.loop and not self._is_lingering:
            self._is_lingering = True
            self.loop.call_after(LINGER, self._on_lingered)

    def _on_lingered(self) -> None:
        self._is_lingering = False
        if self._queue:
            self._start_commit()

    def _start_commit(self) -> None:
        """The caller goes on first, so that the rest of its batch of datagrams joins in."""
        if self.loop and not self._is_committing:
            self._is_committing = True
            self.loop.call_after(0, self._commit_off_loop)

    def _commit_off_loop(self) -> None:
        assert self.loop
        on_loop = self.loop.call_from_thread
        waiters, self._waiters = self._waiters, []
        synced, self._must_sync = self._fsync or self._must_sync, False
        trio.lowlevel.start_thread_soon(
            partial(self._flush, synced),
            lambda outcome: on_loop(lambda: self._on_committed(waiters, outcome.unwrap())),
        )

    def _on_committed(self, waiters: list[Synced], error: StoreFull | None) -> None:
        self._is_committing = False
        if not self._queue and (self._fsync or not self._must_sync):
            waiters, self._waiters = waiters + self._waiters, []  # nothing was written since
        if self._waiters:
            self._start_commit()
        elif self._queue and not error:
            self._linger()
        for done in waiters:
            done(error)

    def _flush(self, synced: bool) -> StoreFull | None:
        try:
            with self._transaction(synced):
                return None  # syncing one commit syncs the whole log
        except StoreFull as error:
            return error

    @contextmanager
    def _transaction(self, synced: bool) -> Iterator[sqlite3.Connection]:
        """It begins with the queued writes, and notes the time so that lifetimes stay true."""
        with self._lock:
            if self._is_closed:
                raise StoreFull("the node has stopped")
            database, queued = self._database, self._queue.copy()
            level = "FULL" if synced and self.durable else "NORMAL"
            try:
                database.execute(f"PRAGMA synchronous = {level}")
                with database:
                    for table, changes in queued:
                        put_rows(database, table, changes)
                    yield database
                    time = self.now, *self._clock()
                    database.execute("REPLACE INTO clock VALUES (1, ?, ?, ?, ?)", time)
            except sqlite3.DatabaseError as error:
                if not self._failing:
                    log.error("%s: %s; writes are refused until that is mended", self.path, error)
                self._failing = True
                with suppress(sqlite3.DatabaseError):  # the log may hold room that can be reused
                    database.execute("PRAGMA wal_checkpoint(PASSIVE)")
                raise StoreFull(f"cannot write {self.path}: {error}; check that disk") from None
            self._failing = False
            for _ in queued:
                self._queue.popleft()
