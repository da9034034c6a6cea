"""The state file's format, and the way in: lock the directory, check the file, then open it.

A file is judged through a read-only connection, so one that is damaged, foreign or from a newer
release is left byte for byte as it was. A later format adds a step to `_UPGRADES`.
"""

import fcntl
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import msgpack

from overlay.core.errors import Conflict, InputError, OverlayError

STATE_FILE = "state.sqlite"
LOCK_FILE = "node.lock"
APPLICATION_ID = int.from_bytes(b"OVLY")
LOG_BYTES_KEPT = 4 << 20

_UPGRADES = (
    """
    CREATE TABLE entries (
        namespace TEXT NOT NULL, key TEXT NOT NULL, sub TEXT NOT NULL,
        counter INTEGER NOT NULL, writer INTEGER NOT NULL, value BLOB,
        ends_us INTEGER, replicas INTEGER NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (namespace, key, sub)
    );
    CREATE TABLE clock (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        state_us INTEGER NOT NULL, wall_us INTEGER NOT NULL,
        uptime_us INTEGER NOT NULL, kernel_boot TEXT NOT NULL, served_us INTEGER NOT NULL
    );
    CREATE TABLE contacts (host TEXT NOT NULL, port INTEGER NOT NULL);
    CREATE TABLE attributes (name TEXT PRIMARY KEY, value NOT NULL);
    """,
    """
    CREATE TABLE standing (counter INTEGER NOT NULL, name TEXT PRIMARY KEY, query BLOB NOT NULL);
    """,
    """
    CREATE TABLE offers (offer BLOB NOT NULL);
    """,
    """
    CREATE TABLE policies (name TEXT PRIMARY KEY, data BLOB NOT NULL);
    """,
)
FORMAT = len(_UPGRADES)


def checksum(row: Sequence[object]) -> int:
    """SQLite checks a file's structure, but would not notice a changed byte in a value."""
    return zlib.crc32(msgpack.encode(row))


def damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path}: the file is damaged ({cause}), and was left as it is; move {path.name}* out "
        "of the directory and start again, and the other hosts will send their copies"
    )


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Keep other nodes out. The kernel lets go when the process ends, however it ends."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(directory / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(
            f"{directory}: cannot keep state here: {error.strerror}; choose another --state-dir"
        ) from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"{directory}: another node is using this state directory; "
                "stop it, or give this one its own with --state-dir"
            ) from None
        yield
    finally:
        os.close(lock)


@contextmanager
def open_database(path: Path, fsync: bool) -> Iterator[sqlite3.Connection]:
    """A connection to a sound file of today's format, which is made or upgraded if need be."""
    with explaining(path):
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # SQLite's own mode is 0644
        found = _inspect(path)
        database = sqlite3.connect(path)
    with closing(database):
        with explaining(path):
            database.execute("PRAGMA journal_mode = WAL")
            database.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'NORMAL'}")
            database.execute(f"PRAGMA journal_size_limit = {LOG_BYTES_KEPT}")
            if found < FORMAT:
                database.executescript(
                    f"BEGIN; {''.join(_UPGRADES[found:])} PRAGMA user_version = {FORMAT};"
                    f"PRAGMA application_id = {APPLICATION_ID}; COMMIT;"
                )
        yield database


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turn a failure to read or prepare the file into a message for the operator."""
    try:
        yield
    except OSError as error:
        raise OverlayError(f"{path}: {error.strerror}; check its owner and its disk") from None
    except (ValueError, TypeError, OverflowError) as error:  # a row that makes no sense
        raise damaged(path, error) from None
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")  # none for undecodable text
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise damaged(path, error) from None
        raise OverlayError(
            f"{path}: {error}; check that its disk is not full or read-only, and start again"
        ) from None


def _inspect(path: Path) -> int:
    """The file's format, or 0 if it is still empty."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        (application,) = database.execute("PRAGMA application_id").fetchone()
        found: int = database.execute("PRAGMA user_version").fetchone()[0]
        if not found and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        if application != APPLICATION_ID:
            raise InputError(f"{path}: this is another program's file; choose another --state-dir")
        if found > FORMAT:
            raise InputError(
                f"{path}: a newer release wrote this file, in format {found}, and this one reads "
                f"up to format {FORMAT}; upgrade Overlay, or choose another --state-dir"
            )
        (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise damaged(path, verdict.splitlines()[-1])
        return found
