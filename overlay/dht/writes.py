"""Writing a value or a tombstone.

A put reads the key's version from one replica, which brings the writer's clock up to date, and
writes a later one to every replica that it can reach. If one of those shows that the clock was
still behind, it writes once more. One copy is enough to succeed, so it works on every side of a
partition; it is complete if a majority of the in-sync replicas have synced it.
"""

from collections.abc import Callable

from overlay.core.errors import Unreachable
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.dht.inheritance import seen_since
from overlay.dht.messages import Answer, Silent, Tags, Write
from overlay.dht.reads import Reading, ReadVersion
from overlay.dht.records import ABSENT, Entry, Slot, Version, Written
from overlay.dht.store import StoreFull
from overlay.dht.survey import TIMEOUT, Context, Survey

CONFIRM_AFTER = 500 * MILLISECOND
"""Most late replies were merely lost, and come at the second try."""
CONFIRM_FOR = 2 * SECOND


class WriteEntry(Survey[Written]):
    """Stores one entry on the replicas that a read has found, and on any others that they name."""

    def __init__(self, context: Context, entry: Entry, read: Reading[Entry | None]) -> None:
        super().__init__(context, entry.slot, entry.replicas)
        self._entry: Entry | None = entry
        self._version = entry.version
        self._read_at = read.began
        self._blind = not read.complete
        self._confirming_since: int | None = None
        self._was_whole = not read.slow and not read.silent
        self.enlist(read.targets())
        self.ask_spares()
        self.slow |= self.awaited & read.slow
        self.awaited -= read.slow
        self._passed_over = [each for each in read.nearest(read.asked) if each in read.silent]
        self.advance()

    def question(self, asked: Tags) -> Write:
        assert self._entry
        now = self.runtime.now
        return Write(self._entry.aged(now - self.began), asked, self._blind, now - self._read_at)

    def quorum_of(self, replicas: int) -> int:
        return replicas // 2 + 1

    def counts(self, answer: Answer) -> bool:
        return not answer.role.leaving and not answer.trouble

    @property
    def was_outdated(self) -> bool:
        return any(answer.outdated for answer in self.answers.values())

    def advance(self) -> None:
        if self.done:
            return
        self.ask_spares()
        if self.awaited:
            return
        if self.is_sure():
            self._finish_if_confirmed()
        elif self.slow or self.wait_for_settling():
            pass
        elif trouble := next((each.trouble for each in self.answers.values() if each.trouble), ""):
            self.fail(StoreFull(f"a replica refused {self.slot[2]!r}: {trouble}"))
        else:
            self.on_deadline()

    def on_deadline(self) -> None:
        if any(map(self.counts, self.answers.values())):
            self.finish(Written(self._version, complete=False))
        self.fail(Unreachable(f"no host that is staying in the fleet could take {self.slot[2]!r}"))

    def on_end(self) -> None:
        super().on_end()
        self._entry = None
        self._report_missed(sorted({*self.slow, *self.silent, *self._passed_over}))

    def _finish_if_confirmed(self) -> None:
        """If some replicas are silent, they may be with the quorum, which would write us off."""
        quorum, now = self.context.inheritance.quorum, self.runtime.now
        heard, replicas = self.tally()
        doubtful = any(each.role.doubtful for each in self.answers.values())
        in_doubt = heard < replicas and (
            self.slow or self.silent or doubtful or not self._was_whole
        )
        if not in_doubt or seen_since(quorum, self._read_at):
            self.complete = True
            self.finish(Written(self._version, complete=True))
        elif self.slow and now < self._read_at + CONFIRM_AFTER:
            self.call_by(self._read_at + CONFIRM_AFTER)
        elif self._confirming_since is None:
            self._confirming_since = now
            self.call_by(now + CONFIRM_FOR)
            quorum.confirm().when_done(lambda _: self.advance())
        elif now >= self._confirming_since + CONFIRM_FOR:
            self.on_deadline()

    def _report_missed(self, node_ids: list[int]) -> None:
        """Have a node that took the write look after each that did not."""
        takers = [each for each, answer in self.answers.items() if self.counts(answer)]
        for node_id in node_ids if takers else ():
            self.endpoint.request(self.asked[min(takers, key=node_id.__xor__)], Silent(node_id))


class Put(Procedure[Written]):
    """Reads a slot's version, and writes the entry that `make_entry` gives for it."""

    def __init__(
        self, context: Context, slot: Slot, replicas: int, make_entry: Callable[[Version], Entry]
    ) -> None:
        self.complete = False
        steps = self._put(context, ReadVersion(context, slot, replicas), make_entry)
        super().__init__(context.membership.runtime, TIMEOUT, steps)

    def _put(
        self, context: Context, read: ReadVersion, make_entry: Callable[[Version], Entry]
    ) -> Steps[Written]:
        runtime = context.membership.runtime
        began = runtime.now
        read.start()
        current = yield from result_of(read)
        base = current.version if current else ABSENT
        entry = make_entry(base)
        write = WriteEntry(context, entry.aged(runtime.now - began), read)
        written = yield from result_of(write)
        if write.was_outdated and (later := make_entry(base)).version != entry.version:
            write = WriteEntry(context, later.aged(runtime.now - began), read)
            written = yield from result_of(write)
        self.complete = written.complete
        return written
