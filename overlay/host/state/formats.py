"""The formats of the state file, as the steps from each to the next. A new file takes them all.

A step is never edited once released, so it spells out the encodings of its own day.
"""

import sqlite3
import zlib
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import json, msgpack

from overlay.core.contact import pack_address
from overlay.core.storage import Changes

_SCRIPTS = (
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
_ROWS = """
    CREATE TABLE rows (
        name TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (name, key)
    );
"""
_REPLACED_BY_ROWS = """
    DROP TABLE entries; DROP TABLE contacts; DROP TABLE standing; DROP TABLE offers;
    ALTER TABLE clock RENAME TO old_clock;
    CREATE TABLE clock (
        id INTEGER PRIMARY KEY CHECK (id = 1), state_us INTEGER NOT NULL, wall_us INTEGER NOT NULL,
        uptime_us INTEGER NOT NULL, kernel_boot TEXT NOT NULL
    );
    INSERT INTO clock SELECT id, state_us, wall_us, uptime_us, kernel_boot FROM old_clock;
    DROP TABLE old_clock;
"""


def put_rows(database: sqlite3.Connection, table: str, changes: Changes) -> None:
    for key, value in changes.items():
        if value is None:
            database.execute("DELETE FROM rows WHERE name = ? AND key = ?", (table, key))
        else:
            row = table, key, value
            database.execute("REPLACE INTO rows VALUES (?, ?, ?, ?)", (*row, _checksum(row)))


def verify(database: sqlite3.Connection, found: int) -> None:
    """SQLite checks a file's structure, but would not notice a changed byte in a value."""
    table = "rows" if found > len(_SCRIPTS) else "entries"
    for *row, checksum in database.execute(f"SELECT * FROM {table}"):
        if checksum != _checksum(row):
            raise ValueError("a record does not match its checksum")


def _checksum(row: Sequence[object]) -> int:
    return zlib.crc32(msgpack.encode(row))


def _run(script: str, database: sqlite3.Connection) -> None:
    """Not `executescript`, which would commit half an upgrade."""
    for statement in script.split(";"):
        database.execute(statement)


def _gather_into_rows(database: sqlite3.Connection) -> None:
    """Format 5 keeps all that the node itself stores in one table, which any service may use."""
    _run(_ROWS, database)
    read, encode = database.execute, msgpack.encode
    for row in read("SELECT * FROM entries"):
        put_rows(database, "entries", {encode(row[:3]): encode(row[3:-1])})
    cells = {
        "contacts": [pack_address(*row) for row in read("SELECT * FROM contacts")],
        "standing": read("SELECT * FROM standing").fetchall(),
        "offers": [json.decode(offer) for (offer,) in read("SELECT * FROM offers")],
        "served_at": read("SELECT max(served_us) FROM clock").fetchone()[0],
    }
    for table, value in cells.items():
        put_rows(database, table, {b"": None if value is None else encode(value)})
    _run(_REPLACED_BY_ROWS, database)


UPGRADES: tuple[Callable[[sqlite3.Connection], None], ...] = (
    *(partial(_run, script) for script in _SCRIPTS),
    _gather_into_rows,
)
FORMAT = len(UPGRADES)
