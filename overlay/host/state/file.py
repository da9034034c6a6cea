"""The way into the state file: lock the directory, check the file, then open it.

A file is judged through a read-only connection, so one that is damaged, foreign or from a newer
release is left byte for byte as it was.
"""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from overlay.core.errors import Conflict, InputError, OverlayError
from overlay.host.state.formats import FORMAT, UPGRADES, verify

STATE_FILE = "state.sqlite"
LOCK_FILE = "node.lock"
APPLICATION_ID = int.from_bytes(b"OVLY")
LOG_BYTES_KEPT = 4 << 20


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
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection to a sound file of today's format, which is made or upgraded if need be."""
    with explaining(path):
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # SQLite's own mode is 0644
        found = _inspect(path)
        database = sqlite3.connect(path, check_same_thread=False)
    with closing(database):
        with explaining(path):
            database.execute("PRAGMA journal_mode = WAL")
            database.execute(f"PRAGMA journal_size_limit = {LOG_BYTES_KEPT}")
            if found < FORMAT:
                _upgrade(database, found)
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


def _upgrade(database: sqlite3.Connection, found: int) -> None:
    with database:
        database.execute("BEGIN")
        for step in UPGRADES[found:]:
            step(database)
        database.execute(f"PRAGMA user_version = {FORMAT}")
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")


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
        verify(database, found)
        return found
