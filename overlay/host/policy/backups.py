"""What was at a path before each change, in one private file of the state directory.

A backup is on the disk before its change is made, and is dropped again if the change fails. A path
keeps its first backup, which is how Overlay found it, and its latest few, and any that has a
note, by which a rollback finds it.
"""

import base64
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from overlay.core.errors import OverlayError
from overlay.policy.system import Access

BACKUPS_FILE = "backups.sqlite"
FORMAT = 2
PER_PATH_MAX = 10
BACKUPS_MAX = 20_000
TOTAL_BYTES_MAX = 512 << 20

Was = Literal["file", "link", "directory", "absent", "access"]
"""`access`: only the mode and the owners changed, so only they were saved."""

_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS backups (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL, time_s REAL NOT NULL,
        was TEXT NOT NULL, mode INTEGER NOT NULL, uid INTEGER, gid INTEGER, size INTEGER NOT NULL,
        extended TEXT NOT NULL, content BLOB NOT NULL
    );
    CREATE INDEX IF NOT EXISTS by_path ON backups (path);
    CREATE TABLE IF NOT EXISTS notes (
        policy TEXT NOT NULL, backup INTEGER NOT NULL, note BLOB NOT NULL,
        PRIMARY KEY (backup, policy)
    );
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
"""It also upgrades format 1, which had no notes."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    was: Was
    access: Access = field(default=Access(0))
    content: bytes = b""
    """That of a link is its target."""
    extended: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Backup:
    """All but the content, which never leaves the host's disk."""

    id: int
    path: str
    time_s: float
    """Since 1970."""
    was: Was
    mode: int
    uid: int | None
    gid: int | None
    bytes: int


class BackupError(OverlayError):
    """The store cannot be read or written."""


class Backups:
    """Opens its file on first use. Closing it enforces the bounds on the whole."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / BACKUPS_FILE
        self.latest = 0
        """The number of the last backup that this object made."""
        self._connection: sqlite3.Connection | None = None
        self._grown = False

    def close(self) -> None:
        if self._grown:
            with suppress(BackupError), self._transaction() as database:
                database.execute(
                    """DELETE FROM backups WHERE id IN (SELECT id FROM (
                        SELECT id, count() OVER newer AS n, sum(size) OVER newer AS total
                        FROM backups WINDOW newer AS (ORDER BY id DESC)
                    ) WHERE n > ? OR total > ?)""",
                    (BACKUPS_MAX, TOTAL_BYTES_MAX),
                )
        if self._connection:
            self._connection.close()
        self._connection, self._grown = None, False

    @contextmanager
    def keeping(self, path: str, snapshot: Snapshot) -> Iterator[None]:
        """Around a change of `path`."""
        name, content = os.fsencode(path), snapshot.content
        extended = {key: base64.b64encode(raw).decode() for key, raw in snapshot.extended.items()}
        with self._transaction() as database:
            # Only content is worth waiting for the disk.
            database.execute(f"PRAGMA synchronous = {'FULL' if content else 'NORMAL'}")
            facts = (name, time.time(), snapshot.was, *snapshot.access, len(content))
            number = database.execute(
                "INSERT INTO backups VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*facts, json.dumps(extended), content),
            ).lastrowid
        self._grown, self.latest = True, number or 0
        try:
            yield
        except Exception:  # not on Ctrl-C, which may come just after the change
            with suppress(BackupError), self._transaction() as database:
                database.execute("DELETE FROM backups WHERE id = ?", (number,))
            raise
        with suppress(BackupError), self._transaction() as database:
            rows = database.execute("SELECT id FROM backups WHERE path = ? ORDER BY id", (name,))
            surplus = rows.fetchall()[1 : 1 - PER_PATH_MAX]
            unnoted = "id = ? AND NOT EXISTS (SELECT 1 FROM notes WHERE backup = id)"
            database.executemany(f"DELETE FROM backups WHERE {unnoted}", surplus)

    def list(self, under: str = "/") -> list[Backup]:
        """Those of a path and of all below it, oldest first."""
        if not self.path.exists():
            return []
        with self._transaction() as database:
            rows = database.execute(
                "SELECT id, path, time_s, was, mode, uid, gid, size FROM backups ORDER BY id"
            ).fetchall()
        backups = (Backup(number, os.fsdecode(name), *rest) for number, name, *rest in rows)
        prefix = under.rstrip("/") + "/"
        return [backup for backup in backups if f"{backup.path}/".startswith(prefix)]

    def snapshot(self, number: int) -> Snapshot | None:
        """None if it has made room for newer ones."""
        with self._transaction() as database:
            query = "SELECT was, content, extended, mode, uid, gid FROM backups WHERE id = ?"
            row = database.execute(query, (number,)).fetchone()
        if row is None:
            return None
        was, content, texts, *access = row
        extended = {key: base64.b64decode(text) for key, text in json.loads(texts).items()}
        return Snapshot(was, Access(*access), content, extended)

    def notes(self, policy: str) -> Sequence[bytes]:
        """Oldest first."""
        if not self.path.exists():
            return []
        with self._transaction() as database:
            query = "SELECT note FROM notes WHERE policy = ? ORDER BY backup"
            return [note for (note,) in database.execute(query, (policy,))]

    def set_note(self, policy: str, backup: int, note: bytes | None) -> None:
        with self._transaction() as database:
            database.execute("PRAGMA synchronous = NORMAL")
            key = policy, backup
            if note is None:
                database.execute("DELETE FROM notes WHERE policy = ? AND backup = ?", key)
            else:
                database.execute("REPLACE INTO notes VALUES (?, ?, ?)", (*key, note))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection or self._open() as database:
                yield database
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise BackupError(
                f"cannot keep backups in {self.path}: {cause}; check its disk and its owner, "
                "move it away if it is damaged, or choose another --state-dir"
            ) from None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite's own mode is 0644. Its logs take the mode of this file.
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        found = self.path.lstat()
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise BackupError(
                f"{self.path}: others could read backups here; make it your own file with "
                "mode 0600, or choose another --state-dir"
            )
        database = sqlite3.connect(self.path)
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise BackupError(f"{self.path}: a newer release wrote this file; upgrade Overlay")
            if not version:
                database.execute("PRAGMA synchronous = OFF")  # it holds nothing yet
            if version < FORMAT:
                database.executescript(_SCHEMA)
        except BaseException:
            database.close()
            raise
        self._connection = database
        return database
