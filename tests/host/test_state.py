"""The state file: what survives, how lifetimes age, and what a bad file or disk does."""

import os
import resource
import sqlite3
from contextlib import closing, contextmanager
from threading import get_ident

import pytest
import trio

from overlay.core.attributes import Attributes
from overlay.core.contact import pack_address
from overlay.core.errors import Conflict, InputError
from overlay.core.runtime import SECOND
from overlay.dht.records import TOMBSTONE_LIFETIME, Entry, Version
from overlay.dht.store import StoreFull
from overlay.directory.offers import stored_offers
from overlay.host.attributes.sources import Source, Sources
from overlay.host.state.clock import HostTime
from overlay.host.state.database import State
from overlay.persistence.cell import Cell
from overlay.persistence.contacts import stored_contacts
from overlay.persistence.downtime import Downtime
from overlay.persistence.entries import EntryJournal
from overlay.tree.standing.register import QueryEntry
from tests.support.hosts import until

HOUR = 3600 * SECOND
DAY = 24 * HOUR

# Every release must open this. Never edit it: a new format gets a test of its own.
FORMAT_1 = """
PRAGMA application_id = 1331055705;
PRAGMA user_version = 1;
CREATE TABLE entries (
    namespace TEXT NOT NULL, key TEXT NOT NULL, sub TEXT NOT NULL,
    counter INTEGER NOT NULL, writer INTEGER NOT NULL, value BLOB,
    ends_us INTEGER, replicas INTEGER NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (namespace, key, sub));
CREATE TABLE clock (
    id INTEGER PRIMARY KEY CHECK (id = 1), state_us INTEGER NOT NULL, wall_us INTEGER NOT NULL,
    uptime_us INTEGER NOT NULL, kernel_boot TEXT NOT NULL, served_us INTEGER NOT NULL);
CREATE TABLE contacts (host TEXT NOT NULL, port INTEGER NOT NULL);
CREATE TABLE attributes (name TEXT PRIMARY KEY, value NOT NULL);
INSERT INTO entries VALUES
    ('', 'motd', '', 3, 77, X'6869', NULL, 20, 3869224786),
    ('jobs', 'j1', 'owner', 1, 5, X'00FF', 65000000, 3, 2952286215),
    ('', 'gone', '', 2, 9, NULL, 25000000, 20, 3469169861);
INSERT INTO clock VALUES (1, 5000000, 1799999990000000, 900000000, 'an earlier boot', 5000000);
INSERT INTO contacts VALUES ('192.0.2.1', 7400), ('2001:db8::1', 7500);
INSERT INTO attributes VALUES ('rack', '07'), ('gpus', 4), ('price', 0.5);
"""
FORMAT_4 = f"""{FORMAT_1}
PRAGMA user_version = 4;
CREATE TABLE standing (counter INTEGER NOT NULL, name TEXT PRIMARY KEY, query BLOB NOT NULL);
CREATE TABLE offers (offer BLOB NOT NULL);
CREATE TABLE policies (name TEXT PRIMARY KEY, data BLOB NOT NULL);
INSERT INTO standing VALUES (2, 'gone', X'');
INSERT INTO offers VALUES
    (CAST('{{"name":"web","address":null,"port":80,
    "attributes":{{"tier":1}},"ttl_s":30.0}}' AS BLOB));
"""


class Clock:
    def __init__(self):
        self.time = HostTime(1_800_000_000 * SECOND, 100 * SECOND, "first")

    def __call__(self):
        return self.time

    def run(self, duration, step=0):
        wall, uptime, boot = self.time
        self.time = HostTime(wall + duration + step, uptime + duration, boot)

    def reboot(self, wall_change):
        self.time = HostTime(self.time.wall_us + wall_change, SECOND, self.time.kernel_boot + "+")


class Restored:
    """What a node would take back from the state, which it then notes that it serves."""

    def __init__(self, state):
        self.entries = {entry.key: entry for entry in EntryJournal(state).load()}
        self.service = Downtime(state)
        self.downtime = self.service.length
        self.service.note()


def entry(key="k", value=b"v", ttl=None, counter=1):
    return Entry("", key, "", Version(counter, 7), value, ttl, 20)


def reopened(directory, clock=None):
    with State(directory, clock=clock or Clock()) as state:
        return Restored(state)


@contextmanager
def files_limited_to(size_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_format_1_still_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as database:
        database.executescript(FORMAT_1)
    with State(tmp_path, clock=Clock()) as state:
        node = Restored(state)
        assert state.attributes == {"rack": "07", "gpus": 4, "price": 0.5}
        assert stored_contacts(state).load() == [
            pack_address("192.0.2.1", 7400),
            pack_address("2001:db8::1", 7500),
        ]
    assert node.downtime == 10 * SECOND
    assert [node.entries[key] for key in ("motd", "j1", "gone")] == [
        Entry("", "motd", "", Version(3, 77), b"hi", None, 20),
        Entry("jobs", "j1", "owner", Version(1, 5), b"\0\xff", 50 * SECOND, 3),
        Entry("", "gone", "", Version(2, 9), None, 10 * SECOND, 20),
    ]


def test_format_4_keeps_its_queries_and_services(tmp_path):
    run_sql(FORMAT_4)(tmp_path / "state.sqlite")
    for _ in range(2):
        with State(tmp_path, clock=Clock()) as state:
            assert len(Restored(state).entries) == 3
            assert Cell(state, "standing", list[QueryEntry]).load() == [QueryEntry(2, "gone", b"")]
            (offer,) = stored_offers(state).load()
            assert (offer.name, offer.port, offer.attributes) == ("web", 80, {"tier": 1})


def test_an_old_file_that_cannot_be_upgraded_keeps_its_format(tmp_path):
    path = tmp_path / "state.sqlite"
    run_sql(FORMAT_4 + "INSERT INTO contacts VALUES ('192.0.2.x', 1);")(path)
    with pytest.raises(InputError, match="damaged"):
        State(tmp_path)
    run_sql("DELETE FROM contacts")(path)
    assert len(reopened(tmp_path).entries) == 3


def test_the_last_entry_of_each_slot_comes_back_from_private_files(tmp_path):
    kept = [entry("a", b"new", counter=2), entry("nul\0 ' é", b""), entry("big", bytes(65536))]
    with State(tmp_path) as state:
        EntryJournal(state).save([entry("a", b"old"), entry("dropped")])
        EntryJournal(state).save(kept)
        EntryJournal(state).forget([entry("dropped").slot])
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert reopened(tmp_path).entries == {each.key: each for each in kept}


@pytest.mark.parametrize("step", [0, 400 * DAY, -400 * DAY])
def test_a_stepped_clock_changes_no_lifetime_while_the_kernel_stays_up(tmp_path, step):
    clock = Clock()
    with State(tmp_path, clock=clock) as state:
        EntryJournal(state).save([entry(ttl=10 * HOUR)])
        clock.run(HOUR, step)
        Restored(state)
    clock.run(2 * HOUR, step)
    node = reopened(tmp_path, clock)
    assert (node.entries["k"].ttl, node.downtime) == (7 * HOUR, 2 * HOUR)


@pytest.mark.parametrize(("wall_change", "left"), [(2 * HOUR, 7 * HOUR), (-DAY, 9 * HOUR)])
def test_only_the_wall_time_of_a_reboot_counts_and_never_backwards(tmp_path, wall_change, left):
    clock = Clock()
    with State(tmp_path, clock=clock) as state:
        EntryJournal(state).save([entry(ttl=10 * HOUR)])
        clock.run(HOUR, step=400 * DAY)
    clock.reboot(wall_change)
    assert reopened(tmp_path, clock).entries["k"].ttl == left


def test_a_value_that_ran_out_hides_older_ones_but_not_a_live_copy_of_itself(tmp_path):
    clock, written = Clock(), entry(ttl=HOUR, counter=5)
    with State(tmp_path, clock=clock) as state:
        EntryJournal(state).save([written, entry("lasting")])
    clock.reboot(3 * HOUR)
    entries = reopened(tmp_path, clock).entries
    assert (entries["k"].value, entries["k"].ttl) == (None, TOMBSTONE_LIFETIME - 2 * HOUR)
    assert entry(counter=4).precedence < entries["k"].precedence < written.precedence
    assert entries["lasting"] == entry("lasting")


def test_a_long_absence_is_remembered_until_the_fleet_has_judged_it(tmp_path):
    clock = Clock()
    reopened(tmp_path, clock)
    clock.reboot(7 * DAY)
    assert reopened(tmp_path, clock).downtime == 7 * DAY
    with State(tmp_path, clock=clock) as state:
        node = Restored(state)
        assert node.downtime == 7 * DAY
        node.service.on_joined()
        clock.run(HOUR)
        node.service.note()
    assert reopened(tmp_path, clock).downtime == 0


def test_a_second_node_on_one_directory_is_refused(tmp_path):
    with State(tmp_path) as state:
        with pytest.raises(Conflict, match="another node is using"):
            State(tmp_path)
        EntryJournal(state).save([entry()])
    assert "k" in reopened(tmp_path).entries


def run_sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return change


def edit_bytes(edit):
    return lambda path: path.write_bytes(edit(path.read_bytes()))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (edit_bytes(lambda data: b"not a database" * 100), "damaged"),
        (edit_bytes(lambda data: data[: len(data) // 2]), "damaged"),
        (edit_bytes(lambda data: data[:4096] + bytes(4096) + data[8192:]), "damaged"),
        (edit_bytes(lambda data: data.replace(b"precious", b"precioxs", 1)), "checksum"),
        (edit_bytes(lambda data: data.replace(b"key-7", b"key\xff7")), "damaged"),
        (run_sql("DROP TABLE rows"), "damaged"),
        (run_sql("UPDATE rows SET name = 'contacts' WHERE name = 'entries'"), "damaged"),
        (run_sql("PRAGMA user_version = 99"), "newer release .* format 99"),
        (run_sql("PRAGMA application_id = 1"), "another program's"),
    ],
)
def test_a_bad_file_is_explained_and_left_as_it_was(tmp_path, harm, message):
    with State(tmp_path) as state:
        EntryJournal(state).save(
            [entry(f"key-{number}", b"precious" * 50) for number in range(100)]
        )
    harm(state.path)
    before = state.path.read_bytes()
    for _ in range(2):  # the first refusal must not keep the lock
        with pytest.raises(InputError, match=f"{state.path}: .*{message}"):
            State(tmp_path)
    assert state.path.read_bytes() == before


def test_a_disk_that_takes_no_more_refuses_writes_and_loses_nothing(tmp_path):
    saved = []
    with State(tmp_path) as state:
        with files_limited_to(200_000), pytest.raises(StoreFull, match="check that disk"):
            for number in range(100):
                EntryJournal(state).save([candidate := entry(str(number), os.urandom(20_000))])
                saved.append(candidate)
        EntryJournal(state).save([entry("later")])
    assert saved
    assert reopened(tmp_path).entries == {each.key: each for each in [*saved, entry("later")]}


def test_each_source_of_attributes_overrides_the_last_and_a_users_survives(tmp_path):
    with State(tmp_path) as state:
        attributes = Attributes("n", {"Cores": 64})
        sources = Sources(attributes, state)
        sources.replace(Source.SENSORS, {"cores": 2, "load1": 0.5})
        attributes.assign({"Load1": 9, "rack": "07"})
        sources.replace(Source.SENSORS, {"cores": 2, "load1": 0.7})
        assert attributes.values == {"name": "n", "cores": 64, "load1": 9, "rack": "07"}
        attributes.assign({"load1": None})
        sources.replace(Source.SETTINGS, {})
        assert attributes.values == {"name": "n", "cores": 2, "load1": 0.7, "rack": "07"}
        with pytest.raises(InputError, match="cannot be changed"):
            attributes.assign({"name": "m", "rack": "08"})
        with files_limited_to(0), pytest.raises(StoreFull):
            attributes.assign({"rack": "09"})
        assert attributes.values["rack"] == "07"
    with State(tmp_path) as state:
        attributes = Attributes("n", {"rack": "01"})
        Sources(attributes, state)
        assert attributes.values["rack"] == "07"


class Loop:
    """A callback with a delay runs only when the test calls it."""

    def __init__(self):
        self.call_from_thread = trio.lowlevel.current_trio_token().run_sync_soon
        self.delayed = []

    def call_after(self, delay, callback):
        (self.delayed.append if delay else self.call_from_thread)(callback)


async def test_a_write_that_nobody_waits_for_joins_the_next_commit_or_follows_later(tmp_path):
    statements, synced = [], []
    with State(tmp_path) as state:
        state.loop = Loop()
        state._database.set_trace_callback(statements.append)
        journal = EntryJournal(state)
        journal.save([entry("unawaited")])
        await trio.sleep(0.02)
        journal.save([entry("awaited")])
        journal.sync(synced.append)
        await until(lambda: synced)
        assert statements.count("COMMIT") == 1 and len(state.load("entries")) == 2
        journal.save([entry("last")])
        state.loop.delayed.pop()()
        await until(lambda: len(state.load("entries")) == 3)


async def test_writes_that_gather_share_one_commit_which_the_loop_does_not_wait_for(tmp_path):
    statements, synced = [], []
    with State(tmp_path) as state:
        state.loop = Loop()
        state._database.set_trace_callback(lambda text: statements.append((text, get_ident())))
        journal = EntryJournal(state)
        for number in range(50):
            journal.save([entry(str(number))])
            journal.sync(lambda error: synced.append((error, len(state.load("entries")))))
        assert not statements and not synced
        await until(lambda: len(synced) == 50)
        assert synced == [(None, 50)] * 50
        assert statements[0][0] == "PRAGMA synchronous = FULL"
        (thread,) = (thread for text, thread in statements if text == "COMMIT")
        assert thread != get_ident()


async def test_a_write_that_the_disk_refuses_later_is_not_acknowledged_and_not_lost(tmp_path):
    errors = []
    with State(tmp_path) as state:
        state.loop = Loop()
        journal = EntryJournal(state)
        with files_limited_to(0):
            journal.save([entry("queued")])
            journal.sync(errors.append)
            await until(lambda: errors)
            assert isinstance(errors[0], StoreFull)
            with pytest.raises(StoreFull):
                journal.save([entry("refused")])
        journal.save([entry("later")])
    assert set(reopened(tmp_path).entries) == {"queued", "later"}
