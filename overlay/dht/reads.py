"""Reading a value, or a page of sub-keys.

A read takes the newest of all that it hears. It ends as soon as two replicas in sync for the key
have shown what they hold. "Nothing here" is weaker evidence, and takes a majority. Failing both, it
hears every replica that answers.
"""

from collections import defaultdict
from typing import TypeVar

from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.endpoint import Caller
from overlay.core.wire import Message, expect
from overlay.dht.messages import Answer, Scope
from overlay.dht.records import Entry, Page, Record, Slot, newest
from overlay.dht.survey import Context, KeyOperation

WITNESSES = 2

T = TypeVar("T")


class Reading(KeyOperation[T]):
    def attempt(self) -> None:
        self.on_answer(self.endpoint.me, self.context.replica.answer(self.question(0, 0)))
        if self.done:
            return
        needed = self._witnesses_needed()
        peers = self.context.membership.table.nearest(self.slot[0], needed)
        if len(peers) == needed and self._is_likely_replica(peers[-1]):
            Shortcut(self, peers)
        else:
            self.search()

    def search(self) -> None:
        if not self.done:
            self.survey(WITNESSES, self._widen, patient=False)

    def conclude(self) -> T:
        raise NotImplementedError

    def newest_heard(self) -> Entry | None:
        return newest(entry for answer in self.answers.values() for entry in answer.entries)

    def on_answer(self, peer: Contact, answer: Answer) -> None:
        self.answers[peer] = answer
        if answer.in_sync and (self._witnesses_needed() <= 0 or self._majority_has_answered()):
            self.finish(self.conclude())

    def _witnesses_needed(self) -> int:
        witnesses = [each for each in self.answers.values() if each.in_sync and each.entries]
        return min(WITNESSES, self.replicas) - len(witnesses)

    def _majority_has_answered(self) -> bool:
        in_sync = [each for each in self.answers.values() if each.in_sync]
        return len(in_sync) > max(self.replicas // 2, WITNESSES)

    def _is_likely_replica(self, peer: Contact) -> bool:
        fleet_size = self.context.membership.table.estimate_size()
        return (id_of(peer) ^ self.slot[0]) * fleet_size >> ID_BITS < self.replicas // 2

    def _widen(self, _: list[Contact]) -> None:
        self.survey_replicas(self._on_all_heard)

    def _on_all_heard(self, _: list[Contact]) -> None:
        found = any(answer.entries for answer in self.answers.values())
        if found or (not self.is_cut_off() and self.heard_enough()):
            self.finish(self.conclude())
        else:
            self.retry()


class Shortcut(Caller):
    """Asks just enough nodes, where the table holds likely replicas. Any hitch starts a search."""

    def __init__(self, reading: Reading[T], peers: list[Contact]) -> None:
        self._reading = reading
        self._waiting = len(peers)
        """The search starts as this reaches zero. Late replies take it below, and start none."""
        question = reading.question(0, 0)
        for peer in peers:
            reading.endpoint.request(peer, question, self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if not self._reading.done:
            self._reading.on_answer(peer, expect(reply, Answer))
        self._waiting -= 1
        if not self._waiting:
            self._reading.search()

    def on_slow(self, peer: Contact) -> None:
        if self._waiting > 0:
            self._waiting = 0
            self._reading.search()

    on_timeout = on_slow


class Get(Reading[Record | None]):
    def conclude(self) -> Record | None:
        entry = self.newest_heard()
        return entry.record() if entry else None


class GetEntry(Reading[Entry | None]):
    """A get that also shows a tombstone."""

    def conclude(self) -> Entry | None:
        return self.newest_heard()


class GetPage(Reading[Page]):
    scope = Scope.SUB_KEYS

    def __init__(self, context: Context, slot: Slot, replicas: int, limit: int) -> None:
        super().__init__(context, slot, replicas)
        self.limit = limit

    def conclude(self) -> Page:
        by_sub: dict[str, list[Entry]] = defaultdict(list)
        ends = []
        for answer in self.answers.values():
            for entry in answer.entries:
                by_sub[entry.sub].append(entry)
            if answer.more and answer.entries:
                ends.append(answer.entries[-1].sub)
        subs = sorted(by_sub)
        if len(subs) > self.limit:
            ends.append(subs[self.limit - 1])
        # Past the end of the shortest answer, a newer version could be hiding.
        end = min(ends, default=None)
        entries = (newest(by_sub[sub]) for sub in subs if end is None or sub <= end)
        return Page([record for entry in entries if entry and (record := entry.record())], end)
