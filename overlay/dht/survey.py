"""What every get and put starts with: a lookup whose steps also read the key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from overlay.core.contact import Contact
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import Message, expect
from overlay.dht.messages import Answer, Read, Scope
from overlay.dht.records import Slot
from overlay.dht.reminders import Reminders
from overlay.dht.replica import Replica
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership

TIMEOUT = 15 * SECOND
RETRY_PAUSE = 200 * MILLISECOND
WIDTH_MIN = 4
"""Even with one replica, a newcomer's neighbours may hold the key in its place."""
CUT_OFF_SILENCES = 3
"""If this many peers are silent and none answers, the fault is more likely ours than theirs."""

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Context:
    """The parts of a node that its operations use."""

    membership: Membership
    replica: Replica
    reminders: Reminders
    parallelism: int


class Survey(Lookup):
    def __init__(
        self,
        operation: "KeyOperation[T]",
        width: int,
        on_done: Callable[[list[Contact]], object],
        patient: bool,
    ) -> None:
        membership = operation.context.membership
        super().__init__(
            membership.endpoint,
            membership.table,
            operation.slot[0],
            width,
            on_done,
            parallelism=operation.context.parallelism,
            patient=patient,
        )
        self.silent: list[Contact] = []
        self._question = operation.question
        self._on_answer = operation.on_answer

    def question(self, count: int, skip: int) -> Message:
        return self._question(count, skip)

    def read(self, entry: Contact, reply: Message) -> bytes:
        answer = expect(reply, Answer)
        self._on_answer(entry, answer)
        return b"" if self.done else answer.contacts

    def accepts(self, entry: Contact) -> bool:
        if self.endpoint.has_failed(entry):
            self.silent.append(entry)
            return False
        return True

    def on_timeout(self, peer: Contact) -> None:
        self.silent.append(peer)
        super().on_timeout(peer)


class KeyOperation(Operation[T]):
    """An operation on one slot, which tries again until its deadline if it cannot be sure."""

    scope = Scope.VALUE
    limit = 1

    def __init__(self, context: Context, slot: Slot, replicas: int) -> None:
        self.runtime = context.membership.runtime
        super().__init__(self.runtime, TIMEOUT)
        self.context = context
        self.endpoint = context.membership.endpoint
        self.slot = slot
        self.replicas = replicas
        self.answers: dict[Contact, Answer] = {}
        self._survey: Survey | None = None
        self._retries = self._silences = 0

    def start(self) -> None:
        if self.done:
            return
        self.answers = {}
        if self.context.membership.joined:
            self.attempt()
        else:
            self.runtime.call_at(self.runtime.now + RETRY_PAUSE, self.start)

    def attempt(self) -> None:
        raise NotImplementedError

    def retry(self) -> None:
        self._retries += 1
        pause = self.runtime.random.randrange(self._retries * RETRY_PAUSE)
        self.runtime.call_at(self.runtime.now + RETRY_PAUSE // 2 + pause, self.start)

    def survey(
        self, width: int, on_done: Callable[[list[Contact]], object], patient: bool = True
    ) -> None:
        self._survey = Survey(self, width, on_done, patient)
        self._survey.start(self.endpoint.me)

    def survey_replicas(self, on_done: Callable[[list[Contact]], object]) -> None:
        self.survey(max(self.replicas, WIDTH_MIN), on_done)

    def question(self, count: int, skip: int) -> Read:
        return Read(self.slot, self.replicas, self.scope, self.limit, count, skip)

    def on_answer(self, peer: Contact, answer: Answer) -> None:
        self.answers[peer] = answer

    @property
    def silent(self) -> list[Contact]:
        return self._survey.silent if self._survey else []

    def heard_enough(self) -> bool:
        """Whether a finished survey shows the state of the key, and not just our own ignorance."""
        return any(answer.in_sync or answer.entries for answer in self.answers.values())

    def is_cut_off(self) -> bool:
        """Whether only we have answered, though several peers were asked."""
        self._silences = max(self._silences, len(self.silent))
        return self._silences >= CUT_OFF_SILENCES and self.answers.keys() <= {self.endpoint.me}

    def on_end(self) -> None:
        if self._survey:
            self._survey.stop()
        self._survey, self.answers = None, {}  # it refers back to us, and they hold whole values
