"""Writing a value or a tombstone.

A put reads the version from every replica, writes the next, and is acknowledged once all replicas
that answer hold it.
"""

from collections.abc import Callable, Sequence

from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.wire import Message, expect
from overlay.dht.messages import Scope, Verdict, Write
from overlay.dht.records import ABSENT, Entry, Slot, Version, Written, newest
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


class Put(KeyOperation[Written]):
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

    def _write(self, peers: list[Contact], on_done: Callable[[Poll], object]) -> None:
        entry = Entry(*self.slot[1:], self._version, self._value, self._ttl, self.replicas)
        write = Write([entry.aged(self.runtime.now - self._began)])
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
            self.finish(Written(self._version, complete=True))
