"""Remembers which hosts belong to the fleet, so that any node can say which are missing.

Each host keeps a record under its name, at its own id. While it lives, it is the
node nearest to that record. So a node that finds itself nearest to another's record is the *heir*
of a missing host: it notes how the host went, and counts it in the totals. A note's age is the part
of its lifetime that has run out, so no clocks are compared.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from cachetools import FIFOCache
from msgspec import Meta
from msgspec.structs import replace

from overlay.core.attributes import Value
from overlay.core.contact import Contact, hash_id, id_of
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.dht.records import HOSTS, LIFETIME_MAX, Entry, Slot, Version, make_slot
from overlay.dht.service import Dht
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership
from overlay.tree.functions.base import Aggregate, Headcount, Summary
from overlay.tree.service import Tree

UP, LEFT, FAILED = b"up", b"left", b"failed"
UNSEEN = b"unseen"
"""It failed while no live node was watching, so nobody knows when."""
_NEWS = {UP: "joined", LEFT: "left", FAILED: "failed", UNSEEN: "failed"}
ENLIST_WAIT = 250 * MILLISECOND
ENLIST_WAITS_MAX = 16
LISTED_MAX = 700
"""With the longest names, this many still fit in one message."""
NAMED_MAX = 10
DEPARTURES_MAX = 256
GATHER_CHANGES = 50 * MILLISECOND
RECHECK = 5 * SECOND
SETTLING = 10 * SECOND
"""For so long after a host joins, word that it is missing is about its previous boot."""
UNSEEN_GRACE = 30 * SECOND
"""When a whole fleet restarts, a host that is a little late is not announced as failed."""

State = Literal["left", "failed"]
Change = Literal["joined", "left", "failed"]


@dataclass(frozen=True, slots=True)
class Absentee:
    name: str
    state: State
    last_seen_s: float | None
    """How long ago, to within a few seconds."""


class Absences(Summary, frozen=True):
    left: Headcount
    failed: Headcount
    listed: Annotated[list[Absentee], Meta(max_length=LISTED_MAX)] = []
    first_failed: Annotated[list[str], Meta(max_length=NAMED_MAX)] = []
    """Names without ages, so that the standing totals change only when a host comes or goes."""


class Roster:
    def __init__(self, name: str, membership: Membership, dht: Dht, tree: Tree) -> None:
        self._name = name
        self._membership = membership
        self._runtime = membership.runtime
        self._dht = dht
        self._tree = tree
        self.on_news: Listeners[[str, str]] = Listeners()
        """A host whose record is held here has "joined", "left" or "failed"."""
        self.on_noted: Listeners[[str, Change, Version, int]] = Listeners()
        """This node notes a change in a host: the version that it replaces, and how long ago."""
        self.on_enlisted: Listeners[[int]] = Listeners()
        """This node is about to write its own record: how long ago it joined."""
        self._joined_at = 0
        self._held: dict[str, tuple[int, bytes]] = {}
        """The id and the value of each host's record that is held here."""
        self._wards: dict[str, State] = {}
        self._departures: FIFOCache[int, tuple[bytes, int]] = FIFOCache(DEPARTURES_MAX)
        """How and when contacts went, until that is noted."""
        self._writing: set[str] = set()
        self._seeking: set[int] = set()
        self._enlists = False
        self._review_alarm = Alarm(self._runtime, self._review)
        self._counter = _Absences(".absences", self, listed=0)
        self.question = tree.offer(_Absences(".absentees", self, LISTED_MAX))

    def start(self, enlists: bool) -> None:
        """A node that does not enlist is never listed as missing, but still lists others."""
        membership = self._membership
        membership.on_joined.append(self._on_joined)
        if enlists:
            membership.on_joined.append(partial(self._enlist, ENLIST_WAITS_MAX))
        self._tree.vertices.keep(self._counter)
        self._dht.store.on_change.append(self._on_record)
        membership.on_added.append(self._on_added)
        membership.on_removed.append(self._on_removed)
        membership.on_left.append(lambda contact: self._note_departure(contact, LEFT))

    def missing_count(self) -> dict[State, int] | None:
        """For the whole fleet, from the standing totals."""
        summary = self._tree.totals.summary(self._counter)
        if isinstance(summary, Absences):
            return {"left": summary.left, "failed": summary.failed}
        return None

    def failed_names(self) -> list[str]:
        """The first few of the fleet's failed hosts, from the standing totals."""
        summary = self._tree.totals.summary(self._counter)
        return summary.first_failed if isinstance(summary, Absences) else []

    def holds(self, name: str) -> bool:
        return self._entry(name) is not None

    def names_by_id(self) -> dict[int, str]:
        """Of the hosts whose records are held here, which are this node's neighbours."""
        return {host_id: name for name, (host_id, _) in self._held.items()}

    def wards(self) -> list[Absentee]:
        """The missing hosts of which this one is the heir."""
        return [Absentee(name, state, self._age_s(name)) for name, state in self._wards.items()]

    def _entry(self, name: str) -> Entry | None:
        entry = self._dht.store.get(make_slot(HOSTS.name, name, ""))
        return entry if entry and entry.value is not None else None

    def _age_s(self, name: str) -> float | None:
        entry = self._entry(name)
        if entry is None or entry.ttl is None or entry.value == UNSEEN:
            return 0.0 if entry and entry.value == UP else None
        return (LIFETIME_MAX - entry.ttl) / SECOND

    def _on_record(self, slot: Slot) -> None:
        host_id, namespace, name, _ = slot
        if namespace == HOSTS.name and name:  # a record with no name could not be written back
            entry, before = self._entry(name), self._held.get(name)
            if entry is None or entry.value is None:
                self._held.pop(name, None)
            else:
                self._held[name] = record = host_id, entry.value
                if entry.value in _NEWS and record != before:
                    self.on_news(name, _NEWS[entry.value])
            self._review_soon()

    def _on_joined(self) -> None:
        self._joined_at = self._runtime.now
        self._review_soon()

    def _on_added(self, contact: Contact) -> None:
        self._departures.pop(id_of(contact), None)
        if self._wards:
            self._review_soon()

    def _on_removed(self, contact: Contact) -> None:
        if id_of(contact) not in self._departures and self._membership.endpoint.has_failed(contact):
            self._note_departure(contact, FAILED)

    def _note_departure(self, contact: Contact, how: bytes) -> None:
        self._departures[id_of(contact)] = how, self._runtime.now
        self._review_soon()

    def _heir(self, key_id: int) -> Contact | None:
        """The contact nearest to an id, or None if this node is nearer."""
        table = self._membership.table
        nearest = table.nearest(key_id, 1)
        return (
            nearest[0] if nearest and id_of(nearest[0]) ^ key_id < table.own_key ^ key_id else None
        )

    def _enlist(self, waits: int) -> None:
        """Amid many joins a record would be written to the wrong hosts, and moved many times."""
        if waits and self._dht.is_growing:
            self._runtime.call_at(self._runtime.now + ENLIST_WAIT, partial(self._enlist, waits - 1))
        else:
            self._enlists = True
            self.on_enlisted(self._runtime.now - self._joined_at)
            self._review_soon()

    def _review_soon(self) -> None:
        self._review_alarm.set_by(self._runtime.now + GATHER_CHANGES)

    def _review(self) -> None:
        if not self._membership.joined:
            return
        own = self._entry(self._name)
        if (self._enlists or own) and (own is None or own.value != UP):
            settled = self._runtime.now - self._joined_at > SETTLING
            if own and settled and self._name not in self._writing:
                self.on_noted(self._name, "joined", own.version, 0)  # after a pause or a partition
            self._write(self._name, partial(self._dht.put, self._name, UP, namespace=HOSTS))
        wards: dict[str, State] = {}
        for name, (host_id, _) in list(self._held.items()):
            entry = self._entry(name) if self._is_ward(name, host_id) else None
            if entry and (how := self._attest(name, entry)):
                wards[name] = "left" if how == LEFT else "failed"
        if wards != self._wards:
            self._wards = wards
            self._tree.vertices.resample(urgent=False)

    def _is_ward(self, name: str, key_id: int) -> bool:
        table = self._membership.table
        if table.sizes[table.bucket_of(key_id)]:  # any contact in that bucket is nearer
            return False
        return name != self._name and self._heir(key_id) is None

    def _attest(self, name: str, entry: Entry) -> bytes | None:
        """Note a departure in the host's record, unless it is there. None while it is unsure."""
        if entry.value != UP:
            return entry.value
        if hash_id(name) not in self._departures:
            self._seek(hash_id(name))
            return None
        how, when = self._departures[hash_id(name)]
        if name not in self._writing:
            announce = partial(self._announce, name, how, entry.version, when)
            self._runtime.call_at(self._runtime.now + (how == UNSEEN) * UNSEEN_GRACE, announce)
        ttl = LIFETIME_MAX - (self._runtime.now - when)
        if how == LEFT:
            self._write(name, partial(self._dht.put, name, how, ttl, namespace=HOSTS))
        else:
            # It outranks the record that it replaces and no other, so a goodbye that was heard
            # beyond a partition, or a later start, stands.
            writer = self._dht.next_version(entry.version).writer
            version = Version(entry.version.counter + 1, writer)
            note = replace(
                entry, version=version, value=how, ttl=ttl, follows=entry.version.counter
            )
            self._write(name, partial(self._dht.write, note))
        return how

    def _announce(self, name: str, how: bytes, replaced: Version, when: int) -> None:
        entry = self._entry(name)
        if how != UNSEEN or (entry and entry.value == UNSEEN):
            change: Change = "left" if how == LEFT else "failed"
            self.on_noted(name, change, replaced, self._runtime.now - when)

    def _seek(self, host_id: int) -> None:
        """A host that we do not know may just be one that we have yet to meet."""

        def on_done(nearest: list[Contact]) -> None:
            self._seeking.remove(host_id)
            if nearest and id_of(nearest[0]) == host_id:
                self._review_alarm.set_by(self._runtime.now + RECHECK)
            else:
                self._departures.setdefault(host_id, (UNSEEN, self._runtime.now))
                self._review_soon()

        if host_id not in self._seeking:
            self._seeking.add(host_id)
            Lookup(self._membership.endpoint, self._membership.table, host_id, 2, on_done).start()

    def _write(self, name: str, begin: Callable[[], Operation[Any]]) -> None:
        if name not in self._writing:
            self._writing.add(name)
            begin().when_done(lambda _: self._on_written(name))

    def _on_written(self, name: str) -> None:
        self._writing.remove(name)
        self._review_alarm.set_by(self._runtime.now + RECHECK)


class _Absences(Aggregate[Absences]):
    summary_type = Absences

    def __init__(self, text: str, roster: Roster, listed: int) -> None:
        super().__init__(text)
        self._roster = roster
        self._listed = listed

    def sample(self, attributes: Mapping[str, Value]) -> Absences:
        wards = self._roster.wards()
        left = sum(ward.state == "left" for ward in wards)
        failed = sorted(ward.name for ward in wards if ward.state == "failed")
        return Absences(1, 0, left, len(failed), wards[: self._listed], failed[:NAMED_MAX])

    def merge(self, summaries: Sequence[Absences]) -> Absences:
        listed = {ward.name: ward for summary in summaries for ward in summary.listed}
        return Absences(
            sum(summary.covered for summary in summaries),
            0,
            sum(summary.left for summary in summaries),
            sum(summary.failed for summary in summaries),
            [listed[name] for name in sorted(listed)[: self._listed]],
            sorted({name for summary in summaries for name in summary.first_failed})[:NAMED_MAX],
        )

    def value(self, summary: Absences) -> Absences:
        return summary
