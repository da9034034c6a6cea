"""What a node keeps across restarts: entries, contacts, queries, attributes, services, policies.

An entry is committed before the node acknowledges it, so killing the process loses nothing.
A write that fails is rolled back and refused; what was stored before stays readable.
"""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec
import trio

from overlay.core.attributes import Value
from overlay.core.contact import ADDRESS, Contact, pack_address, unpack_address
from overlay.core.runtime import SECOND
from overlay.dht import absence
from overlay.dht.records import LIFETIME_MAX, TOMBSTONE_LIFETIME, Entry, Slot, Version
from overlay.dht.store import StoreFull
from overlay.directory.services import Offer
from overlay.host.state import file as statefile
from overlay.host.state.clock import HostTime, host_time
from overlay.node import Node
from overlay.tree.standing import register as standing

CONTACTS_MAX = 16
CONTACTS_EVERY_S = 10
FIRST_CONTACTS = 3
"""These are written at once, as a node may die in its first seconds."""
CLOCK_EVERY = 60 * SECOND

log = logging.getLogger(__name__)


class State:
    """One state directory, locked until `close`. It is the DHT's `Journal`."""

    def __init__(
        self, directory: Path, fsync: bool = False, clock: Callable[[], HostTime] = host_time
    ) -> None:
        self.path = directory / statefile.STATE_FILE
        self._clock = clock
        self._failing = False
        self._node: Node | None = None
        with ExitStack() as stack:
            stack.enter_context(statefile.lock_directory(directory))
            self._database = stack.enter_context(statefile.open_database(self.path, fsync))
            with statefile.explaining(self.path):
                self._resume_clock()
                self._entries = [self._revive(row) for row in self._read("entries")]
                self.contacts = [pack_address(*row) for row in self._read("contacts")]
                """Where other nodes were when this one last knew any."""
                self.attributes: dict[str, Value] = dict(self._read("attributes"))
                offers = self._read("offers")
                self.offers = [msgspec.json.decode(offer, type=Offer) for (offer,) in offers]
                """The services that the host had when it last stopped."""
                self.policies: dict[str, bytes] = dict(self._read("policies"))
                """Signed releases and their texts, as they were when the node last stopped."""
                self._standing = msgspec.convert(self._read("standing"), list[standing.QueryEntry])
            self._resources = stack.pop_all()
        self._note_time()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._resources:
            self._note_contacts()
            self._note_time()

    def restore(self, node: Node) -> None:
        """Before the node starts: give it the stored entries, and journal its new ones."""
        self._node = node
        entries, self._entries = self._entries, []
        node.dht.restore(self, entries, self._downtime)
        node.tree.standing.merge(self._standing)
        node.tree.standing.save = self._save_standing
        node.membership.on_joined.append(self._on_joined)
        node.membership.on_added.append(self._on_added)

    async def keep(self) -> NoReturn:
        """Keep the contacts and the clock on disk fresh enough for a sudden end."""
        while True:
            await trio.sleep(CONTACTS_EVERY_S)
            self._note_contacts()
            if self._now - self._noted_at >= CLOCK_EVERY:
                self._note_time()

    def save(self, entries: Sequence[Entry]) -> None:
        now = self._now
        with self._transaction() as database:
            database.executemany(
                "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [_row(entry, now) for entry in entries],
            )
            if any(entry.ttl is not None for entry in entries):
                self._write_time(database)  # or a clock stepped since would cut them short

    def forget(self, slots: Sequence[Slot]) -> None:
        with suppress(StoreFull), self._transaction() as database:
            database.executemany(
                "DELETE FROM entries WHERE namespace = ? AND key = ? AND sub = ?",
                [slot[1:] for slot in slots],
            )

    def save_attributes(self, attributes: Mapping[str, Value]) -> None:
        """Replace the attributes that were set at run time, or raise `StoreFull`."""
        # SQLite would store NaN as NULL, so it is the one value that a restart forgets.
        rows = [(name, value) for name, value in attributes.items() if value == value]
        self._replace("attributes", rows)
        self.attributes = dict(attributes)

    def save_offers(self, offers: Sequence[Offer]) -> None:
        self._replace("offers", [(msgspec.json.encode(offer),) for offer in offers])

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

    def _save_standing(self, entries: list[standing.QueryEntry]) -> None:
        self._replace("standing", map(msgspec.structs.astuple, entries))

    @property
    def _now(self) -> int:
        return self._opened_at + self._clock().uptime_us - self._opened_uptime

    def _resume_clock(self) -> None:
        time = self._clock()
        self._opened_uptime = time.uptime_us
        self._opened_at = self._served_at = 0
        for _, then, *host, served_at in self._read("clock"):
            self._opened_at = then + time.since(HostTime(*host))
            self._served_at = served_at
        self._noted_at = self._opened_at
        # A long absence stays on record until the fleet has judged it, even if we crash first.
        self._downtime = self._opened_at - self._served_at
        self._serving_from = None if self._downtime >= absence.LONG else self._opened_at

    def _on_joined(self) -> None:
        if self._serving_from is None:
            self._serving_from = self._now + 2 * absence.WAIT_FOR_PEERS

    def _on_added(self, _: Contact) -> None:
        if self._node and len(self._node.membership.table) <= FIRST_CONTACTS:
            self._note_contacts()

    def _note_time(self) -> None:
        with suppress(StoreFull), self._transaction() as database:
            self._write_time(database)

    def _write_time(self, database: sqlite3.Connection) -> None:
        now = self._noted_at = self._now
        if self._serving_from is not None and now >= self._serving_from:
            self._served_at = now
        database.execute(
            "REPLACE INTO clock VALUES (1, ?, ?, ?, ?, ?)", (now, *self._clock(), self._served_at)
        )

    def _note_contacts(self) -> None:
        if self._node is None:
            return
        table = self._node.membership.table
        live = [contact[ADDRESS] for contact in table.nearest(table.own_key, CONTACTS_MAX)]
        if not set(live) <= set(self.contacts):  # losing contacts forgets none: they may return
            contacts = list(dict.fromkeys(live + self.contacts))[:CONTACTS_MAX]
            with suppress(StoreFull):
                self._replace("contacts", map(unpack_address, contacts))
                self.contacts = contacts

    def _revive(self, row: Sequence[Any]) -> Entry:
        namespace, key, sub, counter, writer, value, ends, replicas, checksum = row
        if checksum != statefile.checksum(row[:-1]):
            raise statefile.damaged(self.path, "a record does not match its checksum")
        version = Version(counter, writer)
        if ends is None:
            return Entry(namespace, key, sub, version, value, None, replicas)
        ttl = ends - self._opened_at
        if ttl <= 0 and value is not None:
            # This tombstone hides every older value, but yields to the very one that it stands
            # for: a host that wakes with its clock years ahead must not erase the others' copies.
            version, value, ttl = _just_before(version), None, ttl + TOMBSTONE_LIFETIME
        return Entry(namespace, key, sub, version, value, min(max(ttl, 0), LIFETIME_MAX), replicas)

    def _read(self, table: str) -> list[Any]:
        return self._database.execute(f"SELECT * FROM {table}").fetchall()

    def _replace(self, table: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._transaction() as database:
            database.execute(f"DELETE FROM {table}")
            for row in rows:
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database:
                yield self._database
        except sqlite3.DatabaseError as error:
            if not self._failing:
                log.error("%s: %s; writes are refused until that is mended", self.path, error)
            self._failing = True
            with suppress(sqlite3.DatabaseError):  # the log may hold room that can be reused
                self._database.execute("PRAGMA wal_checkpoint(PASSIVE)")
            raise StoreFull(f"cannot write {self.path}: {error}; check that disk") from None
        self._failing = False


def _row(entry: Entry, now: int) -> tuple[object, ...]:
    ends = None if entry.ttl is None else now + entry.ttl
    row = (entry.namespace, entry.key, entry.sub, *entry.version, entry.value, ends, entry.replicas)
    return (*row, statefile.checksum(row))


def _just_before(version: Version) -> Version:
    return Version(*divmod(max((version.counter << 63) + version.writer - 1, 0), 1 << 63))
