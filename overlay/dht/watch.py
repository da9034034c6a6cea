"""Follows one slot: reads it, subscribes at a few of its replicas, and renews with each in turn.

A watch keeps the entry of greatest precedence that it has heard of, so it never goes backwards.
When a replica is silent or unsound, it starts over. With nobody waiting it falls asleep, and then
costs nothing, so it need never be closed.
"""

from collections import deque

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND, Alarm
from overlay.core.wire import Message, expect
from overlay.dht.messages import Changed, Subscribe, Subscribed, Verdict
from overlay.dht.reads import ReadEntry
from overlay.dht.records import ABSENT, Entry, Record, Slot, Version
from overlay.dht.survey import Context

SUBSCRIPTIONS = 3
RENEW_EVERY = 5 * SECOND
WAIT = 20 * SECOND
IDLE_MAX = 30 * SECOND
WATCHES_MAX = 16384


class Wait(Operation[bool]):
    """True once the watch shows something other than `seen`; false after a quiet while."""

    def __init__(self, watch: "Watch", seen: Version | None) -> None:
        super().__init__(watch.runtime, WAIT)
        self.seen = seen

    def on_deadline(self) -> None:
        self.finish(False)


class Watches:
    """The watches of this node that are awake."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._awake: dict[int, Watch] = {}
        self._numbered = 0
        endpoint.serve(Changed, self._on_changed, Verdict)

    def add(self, watch: "Watch") -> int:
        if len(self._awake) >= WATCHES_MAX:
            raise OverlayError(f"this node is watching {WATCHES_MAX:,} keys already; stop some")
        self._numbered += 1
        self._awake[self._numbered] = watch
        return self._numbered

    def remove(self, number: int) -> None:
        del self._awake[number]

    def _on_changed(self, _: Contact, changed: Changed) -> Verdict:
        if watch := self._awake.get(changed.watch):
            watch.learn(changed.entry)
        return Verdict(watch is not None)


class Watch(Caller):
    def __init__(self, context: Context, watches: Watches, slot: Slot, replicas: int) -> None:
        self.runtime = context.membership.runtime
        self._context = context
        self._watches = watches
        self._slot = slot
        self._replicas = replicas
        self._number: int | None = None
        """None while asleep."""
        self._entry: Entry | None = None
        self._learned_at = self._wanted_at = 0
        self._has_read = self._starting = self._is_complete = False
        self._peers: deque[Contact] = deque()
        self._waits: list[Wait] = []
        self._alarm = Alarm(self.runtime, self._renew)

    @property
    def version(self) -> Version:
        """`ABSENT` while the key has no value."""
        record = self.record
        return record.version if record else ABSENT

    @property
    def record(self) -> Record | None:
        return self._entry.record(self._is_complete) if self._entry else None

    def wait(self, seen: Version | None = None) -> Operation[bool]:
        """Wait until `version` differs from `seen`. With None, that is after the first read."""
        self._wanted_at = self.runtime.now
        if self._number is None:
            self._number = self._watches.add(self)
            self._alarm.set(self.runtime.now + RENEW_EVERY)
            self._start()
        wait = Wait(self, seen)
        self._waits.append(wait)
        wait.when_done(self._waits.remove)
        self._announce()
        return wait

    def learn(self, entry: Entry | None) -> None:
        if entry and (self._entry is None or entry.precedence > self._entry.precedence):
            self._entry, self._learned_at = entry, self.runtime.now
        self._announce()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        subscribed = expect(reply, Subscribed)
        self.learn(subscribed.news)
        if not subscribed.sound:
            self._peers.clear()  # the next renewal starts over

    def on_timeout(self, peer: Contact) -> None:
        if peer in self._peers:
            self._start()

    def _announce(self) -> None:
        for wait in [each for each in self._waits if self._has_read and each.seen != self.version]:
            wait.finish(True)

    def _fail(self, error: OverlayError) -> None:
        for wait in self._waits.copy():
            wait.fail(error)

    def _start(self) -> None:
        self._peers.clear()
        if not self._starting:
            self._starting = True
            read = ReadEntry(self._context, self._slot, self._replicas)
            read.when_done(self._on_read)
            read.start()

    def _on_read(self, read: ReadEntry) -> None:
        self._starting = False
        if read.error or not (read.complete or read.result()):
            if not self._has_read:
                self._fail(read.error or read.unsure())
            return
        self._has_read, self._is_complete = True, read.complete
        self.learn(read.result())
        peers = read.targets()[: self._replicas]
        self.runtime.stream("dht").shuffle(peers)  # so a key's watchers spread over its replicas
        self._peers = deque(peers[:SUBSCRIPTIONS])
        for peer in self._peers:
            self._subscribe(peer)

    def _subscribe(self, peer: Contact) -> None:
        if self._number is not None:
            known = self._entry.precedence if self._entry else (ABSENT, False)
            request = Subscribe(self._number, self._slot, self._replicas, known)
            self._context.membership.endpoint.request(peer, request, self)

    def _renew(self) -> None:
        assert self._number is not None
        now = self.runtime.now
        self._age()
        if not self._waits and now - self._wanted_at >= IDLE_MAX:
            self._watches.remove(self._number)
            self._number, self._has_read = None, False
            self._peers.clear()
            return
        self._alarm.set(now + RENEW_EVERY)
        if self._peers and self._is_complete:
            self._peers.rotate()
            self._subscribe(self._peers[0])
        else:
            self._start()

    def _age(self) -> None:
        """As on a replica, a value expires and a tombstone is forgotten."""
        if self._entry:
            aged = self._entry.aged(self.runtime.now - self._learned_at)
            self._entry, self._learned_at = None if aged.ttl == 0 else aged, self.runtime.now
            self._announce()
