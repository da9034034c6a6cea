"""What reads and writes share: asking all of a key's replicas, and knowing when enough have spoken.

A survey goes towards the key as a lookup does, but any node near the key names all its replicas,
which are then asked at once. It is *sure* when two quorums have answered:

- of the in-sync replicas, which between them hold every earlier complete write; and
- of the nearest nodes, in sync or not, which are the replicas of the near future.

A write needs more than half of each. A read needs half, which is enough to meet every such write.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from overlay.core.contact import Contact, id_of, is_guest
from overlay.core.endpoint import Caller
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.core.wire import Message, expect
from overlay.dht.inheritance import EVIDENCE_TIME, Inheritance
from overlay.dht.messages import TAG, Answer, Read, Scope, Tags
from overlay.dht.records import Slot
from overlay.dht.replica import Replica
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership

TIMEOUT = 15 * SECOND
PATIENCE = EVIDENCE_TIME
"""How long it waits for replicas that say that they will soon be in sync."""
RETRY_PAUSE = 200 * MILLISECOND
PROBES = 2
"""So many of those are asked again each time, and the rest once one of them has settled."""

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Context:
    """The parts of a node that its operations use."""

    membership: Membership
    replica: Replica
    inheritance: Inheritance
    parallelism: int


class Search(Lookup):
    """A lookup whose steps are reads. It finds the nearest live nodes however many have died."""

    def __init__(
        self,
        context: Context,
        question: Read,
        width: int,
        on_answer: Callable[[Contact, Answer], object],
        on_done: Callable[[list[Contact]], object],
        patient: bool,
    ) -> None:
        membership = context.membership
        super().__init__(
            membership.endpoint,
            membership.table,
            question.slot[0],
            width,
            on_done,
            parallelism=context.parallelism,
            patient=patient,
        )
        self._question = question
        self._on_answer = on_answer

    def question(self, count: int, skip: int) -> Message:
        read = self._question
        return Read(
            read.slot, read.replicas, read.scope, read.limit, read.asked, False, count, skip
        )

    def read(self, entry: Contact, reply: Message) -> bytes:
        answer = expect(reply, Answer)
        self._on_answer(entry, answer)
        return b"" if self.done else answer.contacts


class Survey(Operation[T], Caller):
    """Subclasses say what to ask, and `advance` after every event."""

    scope = Scope.VALUE

    def __init__(self, context: Context, slot: Slot, replicas: int) -> None:
        self.runtime = context.membership.runtime
        super().__init__(self.runtime, TIMEOUT)
        self.complete = False
        self.context = context
        self.endpoint = context.membership.endpoint
        self.slot = slot
        self.replicas = replicas
        self.began = self.runtime.now
        self.asked: dict[int, Contact] = {}
        self.answers: dict[int, Answer] = {}
        self.spare: set[int] = set()
        """Counted as asked, though their turn has not come."""
        self.awaited: set[int] = set()
        self.slow: set[int] = set()
        """Asked, and past the time when a reply was due."""
        self.silent: set[int] = set()
        self.alarm: Alarm | None = None

    def question(self, asked: Tags) -> Message:
        raise NotImplementedError

    def advance(self) -> None:
        raise NotImplementedError

    def quorum_of(self, replicas: int) -> int:
        raise NotImplementedError

    @property
    def tags(self) -> Tags:
        return b"".join([each[TAG] for each in self.asked.values()])

    def enlist(self, contacts: Iterable[Contact]) -> None:
        """Take as spares those that have not been asked, or have restarted since they were."""
        for contact in contacts:
            node_id = id_of(contact)
            known = self.asked.get(node_id)
            if known and (node_id not in self.silent or known[TAG] == contact[TAG]):
                continue
            if not is_guest(contact):
                self.asked[node_id] = contact
                if self.endpoint.has_failed(contact):
                    self.silent.add(node_id)
                else:
                    self.spare.add(node_id)
                    self.silent.discard(node_id)

    def ask(self, node_ids: list[int]) -> None:
        if node_ids:
            question = self.question(self.tags)
            self.awaited.update(node_ids)
            self.spare.difference_update(node_ids)
            for node_id in node_ids:
                self.endpoint.request(self.asked[node_id], question, self)

    def ask_spares(self, count: int | None = None) -> None:
        if self.spare:
            self.ask(sorted(self.spare, key=self.slot[0].__xor__)[:count])

    def take(self, peer: Contact, answer: Answer) -> None:
        """Note an answer, and enlist the replicas that it names."""
        node_id = id_of(peer)
        earlier = self.answers.get(node_id)
        self.asked[node_id], self.answers[node_id] = peer, answer
        self.awaited.discard(node_id)
        self.spare.discard(node_id)
        self.slow.discard(node_id)
        self.silent.discard(node_id)
        if earlier and earlier.role.settling and not answer.role.settling:
            self.ask([each for each in self._settling() if each not in self.awaited])
        if answer.others:
            self.enlist(self.context.membership.table.unpack(answer.others))

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if not self.done:
            self.take(peer, expect(reply, Answer))
            self.advance()

    def on_slow(self, peer: Contact) -> None:
        if not self.done and id_of(peer) in self.awaited:
            self.awaited.remove(id_of(peer))
            self.slow.add(id_of(peer))
            self.advance()

    def on_timeout(self, peer: Contact) -> None:
        node_id = id_of(peer)
        if not self.done and (node_id in self.awaited or node_id in self.slow):
            self.awaited.discard(node_id)
            self.slow.discard(node_id)
            self.silent.add(node_id)
            self.advance()

    def counts(self, answer: Answer) -> bool:
        """Whether an answer counts towards a quorum."""
        return not answer.role.leaving

    def tally(self) -> tuple[int, int]:
        """How many in-sync replicas have answered, and how many there are."""
        roles = [each.role for each in self.answers.values()]
        roles = [role for role in roles if role.in_sync] or roles
        heard = sum(each.role.in_sync and self.counts(each) for each in self.answers.values())
        return heard, max((role.replicas for role in roles), default=self.replicas)

    def is_sure(self) -> bool:
        heard, replicas = self.tally()
        if heard < self.quorum_of(replicas):
            return False
        answers = self.answers
        nearest = self.nearest(
            each for each in self.asked if each not in answers or not answers[each].role.leaving
        )
        heard = sum(each in answers and self.counts(answers[each]) for each in nearest)
        return heard >= self.quorum_of(len(nearest))

    def nearest(self, node_ids: Iterable[int]) -> list[int]:
        return sorted(node_ids, key=self.slot[0].__xor__)[: self.replicas]

    def wait_for_settling(self) -> bool:
        """Ask again in a while, if some replicas will soon be in sync and there is time."""
        if not self._settling() or self.runtime.now - self.began >= PATIENCE:
            return False
        self.call_by(self.runtime.now + RETRY_PAUSE + (self.runtime.now - self.began) // 4)
        return True

    def call_by(self, when: int) -> None:
        self.alarm = self.alarm or Alarm(self.runtime, self._on_alarm)
        self.alarm.set_by(when)

    def on_end(self) -> None:
        if self.alarm:
            self.alarm.clear()
        self.alarm = None

    def _settling(self) -> list[int]:
        return [each for each, answer in self.answers.items() if answer.role.settling]

    def _on_alarm(self) -> None:
        if not self.awaited and not self.is_sure():
            settling, random = self._settling(), self.runtime.stream("dht")
            self.ask(random.sample(settling, min(len(settling), PROBES)))
        self.advance()
