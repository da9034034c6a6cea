"""Writing a value or a tombstone, plainly or on a condition.

A put reads the version from every replica, writes the next, and is acknowledged once all replicas
that answer hold it. A conditional put first reserves the slot on a majority of the replicas, silent
ones counted. Two majorities overlap, so at most one writer follows any version, and a writer that
loses has written nothing.
"""

from collections.abc import Callable, Sequence

from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import Conflict, Unreachable
from overlay.core.wire import Message, expect
from overlay.dht.messages import Release, Reserve, Scope, Verdict, Write
from overlay.dht.records import ABSENT, Entry, Slot, Version, newest
from overlay.dht.replica import LEASE
from overlay.dht.store import StoreFull
from overlay.dht.survey import Context, KeyOperation

_WRITER_BITS = 62


class Poll(Caller):
    """Sends one request to several peers, and waits until each has answered or failed."""

    def __init__(
        self,
        endpoint: Endpoint,
        peers: Sequence[Contact],
        request: Message,
        on_done: Callable[["Poll"], object],
    ) -> None:
        self.accepted: list[Contact] = []
        self.silent: list[Contact] = []
        self.trouble = ""
        self._waiting = len(peers)
        self._on_done = on_done
        for peer in peers:
            endpoint.request(peer, request, self)
        if not peers:
            on_done(self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        verdict = expect(reply, Verdict)
        if verdict.accepted:
            self.accepted.append(peer)
        self.trouble = self.trouble or verdict.trouble
        self._count()

    def on_timeout(self, peer: Contact) -> None:
        self.silent.append(peer)
        self._count()

    def _count(self) -> None:
        self._waiting -= 1
        if not self._waiting:
            self._on_done(self)


class Put(KeyOperation[Version]):
    scope = Scope.VERSION

    def __init__(
        self, context: Context, slot: Slot, replicas: int, value: bytes | None, ttl: int | None
    ) -> None:
        super().__init__(context, slot, replicas)
        self._value = value
        self._ttl = ttl
        self._began = self.runtime.now
        self._version = ABSENT
        self._responsive: list[Contact] = []
        self._nearest: list[Contact] = []
        """The replicas, silent ones included."""
        self._missed: list[Contact] = []

    def attempt(self) -> None:
        self.survey_replicas(self._on_surveyed)

    def _on_surveyed(self, responsive: list[Contact]) -> None:
        if self.is_cut_off() or not responsive or not self.heard_enough():
            self.retry()
            return
        self._responsive = responsive[: self.replicas]
        # A node that has restarted is one replica, however many of its boots were silent.
        by_distance = {id_of(peer) ^ self.slot[0]: peer for peer in (*self.silent, *responsive)}
        self._nearest = [by_distance[each] for each in sorted(by_distance)[: self.replicas]]
        self._missed = [peer for peer in self._nearest if peer not in responsive]
        self._follow(newest(entry for each in self.answers.values() for entry in each.entries))

    def _follow(self, current: Entry | None) -> None:
        # The top bit puts a plain write after a conditional one that follows the same version.
        writer = 1 << _WRITER_BITS | self.runtime.random.getrandbits(_WRITER_BITS)
        self._version = Version(1 + (current.version.counter if current else 0), writer)
        self._write(self._responsive, self._on_written)

    def _write(
        self, peers: list[Contact], on_done: Callable[[Poll], object], reserved: bool = False
    ) -> None:
        entry = Entry(*self.slot[1:], self._version, self._value, self._ttl, self.replicas)
        write = Write([entry.aged(self.runtime.now - self._began)], reserved)
        Poll(self.endpoint, peers, write, on_done)

    def _on_written(self, poll: Poll) -> None:
        if poll.silent and set(poll.accepted) <= {self.endpoint.me} and not poll.trouble:
            self.retry()
        else:
            self._acknowledge(poll)

    def _acknowledge(self, poll: Poll) -> None:
        for peer in (*self._missed, *poll.silent):
            self.context.reminders.remind(peer)
        if poll.trouble:
            self.fail(StoreFull(f"a replica refused {self.slot[2]!r}: {poll.trouble}"))
        else:
            self.finish(self._version)


class ConditionalPut(Put):
    def __init__(
        self,
        context: Context,
        slot: Slot,
        replicas: int,
        value: bytes | None,
        ttl: int | None,
        expected: Version,
    ) -> None:
        super().__init__(context, slot, replicas, value, ttl)
        self._expected = expected
        self._granted: list[Contact] = []

    def on_end(self) -> None:
        super().on_end()
        self._release()

    def _is_majority(self, peers: list[Contact]) -> bool:
        return len(peers) > len(self._nearest) // 2

    def _follow(self, current: Entry | None) -> None:
        found = current.version if current and current.value is not None else ABSENT
        self._voters = [peer for peer in self._nearest if peer not in self._missed]
        if found != self._expected:
            self.fail(Conflict(self._describe(found)))
        elif not self._is_majority(self._voters):
            self.retry()
        else:
            base = current.version if current else ABSENT
            self._version = Version(base.counter + 1, self.runtime.random.getrandbits(_WRITER_BITS))
            self._reserve = Reserve(self.slot, base, self._version.writer)
            self._reserved_at = self.runtime.now
            # Rivals meet at the nearest replica first, so that they seldom split the vote.
            Poll(self.endpoint, self._voters[:1], self._reserve, self._on_first_vote)

    def _on_first_vote(self, poll: Poll) -> None:
        self._granted = poll.accepted
        if poll.accepted and not self.done:
            Poll(self.endpoint, self._voters[1:], self._reserve, self._on_votes)
        else:
            self._back_off()

    def _on_votes(self, poll: Poll) -> None:
        self._granted += poll.accepted
        in_time = self.runtime.now - self._reserved_at < LEASE // 2
        if self._is_majority(self._granted) and in_time and not self.done:
            granted, self._granted = self._granted, []  # from here on, the write ends them
            self._write(granted, self._on_committed, reserved=True)
        else:
            self._back_off()

    def _on_committed(self, poll: Poll) -> None:
        if poll.trouble:
            self._acknowledge(poll)
        elif self._is_majority(poll.accepted):
            self._missed += poll.silent
            written = {*poll.accepted, *poll.silent}
            self._write(
                [peer for peer in self._responsive if peer not in written], self._acknowledge
            )
        else:
            self.fail(Unreachable("replicas were lost during the put; get the key to see its fate"))

    def _back_off(self) -> None:
        self._release()
        self.retry()

    def _release(self) -> None:
        for peer in self._granted:
            self.endpoint.request(peer, Release(self.slot, self._version.writer))
        self._granted = []

    def _describe(self, found: Version) -> str:
        _, _, key, sub = self.slot
        what = f"sub-key {sub!r} of {key!r}" if sub else repr(key)
        if found == ABSENT:
            return f"{what} has no value"
        if self._expected == ABSENT:
            return f"{what} already has a value"
        return f"{what} has changed since it was read; get it again"
