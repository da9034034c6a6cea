"""Conditional writes: read the replicas, have the voters choose what follows, and write that.

Only a chosen entry ever reaches a replica, so a writer that ends in `Conflict` has written nothing.
Anybody who learns of a chosen entry copies it to the replicas, and a voter does if nobody else has.
"""

from functools import partial
from typing import NamedTuple

from msgspec import structs

from overlay.consensus.acceptor import RETENTION
from overlay.consensus.group import Group, ids
from overlay.consensus.messages import Change, Close, Closed, Instance, instance_after
from overlay.consensus.paxos import Proposal
from overlay.consensus.quorum import Quorum
from overlay.core.errors import Conflict, OverlayError, Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.dht.records import ABSENT, Entry, Slot, Version, Written
from overlay.dht.service import Dht

TIMEOUT = RETENTION // 2
PAUSE = 200 * MILLISECOND
DOUBT_AFTER = SECOND
"""A write that takes longer checks that there is a majority, so as not to wait in vain."""
VIEW_WAIT = 3 * SECOND
"""How long a node that has just joined waits to hear of any voters."""
SWEEP_EVERY = 2 * SECOND
"""A voter also waits this long for a writer to finish, and for each voter that comes before it."""
RESCUES_MAX = 32


class Context(NamedTuple):
    group: Group
    quorum: Quorum
    dht: Dht


class Succession:
    """The steps that settle what follows the present version of a key."""

    def __init__(self, context: Context, slot: Slot, replicas: int) -> None:
        self._group, _, self._dht = context
        self._slot = slot
        self._replicas = replicas
        self.proposal: Proposal | None = None

    def read(self) -> Steps[Entry | None]:
        while True:
            self._read_at = self._dht.clock.now
            self._read = self._dht.read(self._slot, self._replicas)
            current = yield from result_of(self._read)
            if self._read.complete:
                return current
            yield Sleep(self._group.runtime, PAUSE)

    def settle(self, change: Change) -> Steps[Version | None]:
        """Propose a change, and copy whichever is chosen. Gives its version, if that is known."""
        group, instance = self._group, instance_after(self._slot, change.base)
        self.proposal = proposal = Proposal(group, instance, change)
        began_in, chosen = group.view, None
        while chosen is None:
            assert group.view and began_in
            if group.view.stamp.group != began_in.stamp.group:
                raise Unreachable("this node has met another group of voters, and joined it")
            chosen = yield from proposal.attempt(group.view)
            # The deadline is not enough: a suspended machine's own clock may have stood still.
            if self._dht.clock.now - self._read_at > TIMEOUT:
                raise Unreachable("the voters took too long to decide")
        if isinstance(chosen, Closed):
            return chosen.winner
        assert isinstance(chosen, Change)
        yield from self.close(instance, chosen.entry, chosen.entry.version)
        return chosen.entry.version

    def close(self, instance: Instance, entry: Entry, winner: Version | None) -> Steps[None]:
        """See that every later read will find this entry, and then let the voters forget."""
        group, began = self._group, self._group.runtime.now
        written = yield from result_of(self._dht.write(entry, after=self._read))
        while not written.complete:
            yield Sleep(group.runtime, PAUSE)
            written = yield from result_of(self._dht.write(entry.aged(group.runtime.now - began)))
        for voter in ids(group.view.voters if group.view else ()):
            if contact := group.book.get(voter):
                group.membership.endpoint.send(contact, Close(instance, winner))


class ConditionalWrite(Procedure[Written]):
    complete = True
    """It is acknowledged only once a majority of the key's in-sync replicas hold it."""

    def __init__(
        self,
        context: Context,
        slot: Slot,
        replicas: int,
        value: bytes | None,
        ttl: int | None,
        expected: Version,
    ) -> None:
        self._group, self._quorum, self._dht = context
        self._runtime = context.group.runtime
        self._succession = Succession(context, slot, replicas)
        draft = Entry(*slot[1:], ABSENT, value, ttl, replicas)
        super().__init__(self._runtime, TIMEOUT, self._write(draft, expected))

    def fail(self, error: OverlayError) -> None:
        proposal = self._succession.proposal
        if proposal and proposal.exposed and not self.done:
            error = Unreachable(f"{error}; the write may yet take effect, so get the key to see")
        super().fail(error)

    def _write(self, draft: Entry, expected: Version) -> Steps[Written]:
        began, succession = self._runtime.now, self._succession
        yield from self._await_voters()
        self._doubt_later()
        settled = None
        while True:
            # Stamped before the read, so that a plain write that the read misses is seldom older.
            version = self._dht.next_version(ABSENT)
            current = yield from succession.read()
            base = current.version if current else ABSENT
            found = base if current and current.value is not None else ABSENT
            if found != expected:
                raise Conflict(_describe(draft, expected, found))
            if base == settled:  # the voters know of a later version than the replicas show
                yield Sleep(self._runtime, PAUSE)
                continue
            if version.counter <= base.counter:
                version = self._dht.next_version(base)
            entry = structs.replace(draft, version=version).aged(self._runtime.now - began)
            winner = yield from succession.settle(Change(base, entry))
            if winner == version:
                return Written(version, complete=True)
            if winner is None and succession.proposal and succession.proposal.exposed:
                raise Unreachable("the key changed while the voters were deciding")
            succession.proposal, settled = None, base

    def _await_voters(self) -> Steps[None]:
        group, runtime = self._group, self._runtime
        while not group.membership.joined:
            yield Sleep(runtime, PAUSE // 4)
        while group.view is None and runtime.now < group.joined_at + VIEW_WAIT:
            yield Sleep(runtime, PAUSE // 4)
        if self._quorum.cut_off:
            yield from result_of(self._quorum.confirm())
        if group.view:
            group.book.prefetch(ids(group.view.voters))

    def _doubt_later(self) -> None:
        self._runtime.call_at(self._runtime.now + DOUBT_AFTER, self._doubt)

    def _doubt(self) -> None:
        if not self.done:
            self._quorum.confirm().when_done(self._on_confirmed)

    def _on_confirmed(self, confirming: Operation[None]) -> None:
        if confirming.error:
            self.fail(confirming.error)
        elif not self.done:
            self._doubt_later()


class Rescues:
    """A voter's upkeep of its registers: it finishes the writes whose writers have gone quiet."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._group = context.group
        self._running: set[Instance] = set()
        self._alarm = Alarm(self._group.runtime, self._sweep)
        self._group.membership.on_joined.append(self.watch)
        self._group.on_synced.append(self.watch)

    def watch(self) -> None:
        if len(self._group.acceptor):
            self._alarm.set_by(self._group.runtime.now + SWEEP_EVERY)

    def _sweep(self) -> None:
        group = self._group
        abandoned = group.acceptor.sweep(idle_min=(1 + (group.index or 0)) * SWEEP_EVERY)
        if group.in_sync and not self._context.quorum.cut_off:
            for instance, change in abandoned.items():
                if instance not in self._running and len(self._running) < RESCUES_MAX:
                    self._running.add(instance)
                    rescue = Procedure(group.runtime, TIMEOUT, self._rescue(instance, change))
                    rescue.when_done(partial(self._on_ended, instance))
        self.watch()

    def _rescue(self, instance: Instance, change: Change) -> Steps[None]:
        succession = Succession(self._context, change.entry.slot, change.entry.replicas)
        current = yield from succession.read()
        if current and current.version > change.base:
            is_ours = current.version == change.entry.version
            yield from succession.close(instance, current, current.version if is_ours else None)
        else:
            self._group.acceptor.close(instance, (yield from succession.settle(change)))

    def _on_ended(self, instance: Instance, _: object) -> None:
        self._running.remove(instance)


def _describe(entry: Entry, expected: Version, found: Version) -> str:
    what = f"sub-key {entry.sub!r} of {entry.key!r}" if entry.sub else repr(entry.key)
    if found == ABSENT:
        return f"{what} has no value"
    if expected == ABSENT:
        return f"{what} already has a value"
    return f"{what} has changed since it was read; get it again"
