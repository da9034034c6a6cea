"""Both ends of an order: the host that is told to run it, and the node that asked."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Annotated

from cachetools import FIFOCache
from msgspec import Meta, Struct, structs

from overlay.core import wire
from overlay.core.attributes import NAME_BYTES_MAX, Value
from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import InputError, OverlayError
from overlay.core.messages import Pong
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.storage import Storage
from overlay.execution.order import Order, verify
from overlay.execution.outcome import Executed, HostOutcome, Outcome, Runner
from overlay.execution.replays import ReplayGuard
from overlay.expr import Expression, parse
from overlay.roster.service import Absences, Roster
from overlay.tree.functions.base import Aggregate, Headcount, Summary
from overlay.tree.functions.selection import Question
from overlay.tree.service import Tree

EXEC = ".exec"
RUNNING_MAX = 16
CALLS_REMEMBERED = 1024
ROLL_BYTES_MAX = 192 * 1024
GATHERED_CHARACTERS_MAX = 32 << 20
"""Of distinct output, at the asker. Later hosts give only their status."""
REPORT_TRIES = 3
REPORT_TIME = 3 * SECOND
"""How long after a command's timeout its outcome may still come."""
ROSTER_TRIES, ROSTER_PAUSE = 10, 500 * MILLISECOND
ECHOES_TIME = 300 * SECOND

HostName = Annotated[str, Meta(max_length=NAME_BYTES_MAX)]
NO_ANSWER = Outcome("no answer", reason="it got the order, and may have run it")
FAILED = Outcome("no answer", reason="it has failed; see `overlay members --missing`")


class Call(Struct, array_like=True, frozen=True):
    """One sending of an order. It travels as the `by` of the echo's question."""

    asker: Contact
    number: wire.Natural
    signed: bytes


class Finished(wire.Message, tag=73):
    number: wire.Natural
    name: HostName
    outcome: Outcome


class Roll(Summary, frozen=True):
    matched: Headcount
    names: Annotated[list[HostName], Meta(max_length=ROLL_BYTES_MAX)]
    """Of the hosts that match, as many as fit."""


class Execution:
    def __init__(
        self,
        tree: Tree,
        roster: Roster,
        storage: Storage,
        booted_at: int,
        runner: Callable[[], Runner | None],
    ) -> None:
        self._tree = tree
        self._roster = roster
        self._storage = storage
        self._runner = runner
        self._endpoint = endpoint = tree.membership.endpoint
        self._runtime = endpoint.runtime
        self._guard = ReplayGuard(self._runtime, endpoint.clock, storage, booted_at)
        self._running = 0
        self._taken: FIFOCache[tuple[Contact, int], None] = FIFOCache(CALLS_REMEMBERED)
        self._gatherings: dict[int, _Gathering] = {}
        endpoint.serve(Finished, self._on_finished, Pong)

    def submit(self, signed: bytes) -> Operation[Executed]:
        order = verify(signed)
        where = parse(order.where)
        call = Call(self._endpoint.me, self._runtime.stream("execution").getrandbits(62), signed)
        self._gatherings[call.number] = gathering = _Gathering()
        steps = self._ask(call, order, where, gathering)
        asking = Procedure(self._runtime, order.timeout + ECHOES_TIME, steps)
        asking.when_done(lambda _: self._gatherings.pop(call.number))
        return asking

    def resolve(self, question: Question) -> Aggregate[Roll]:
        try:
            call = wire.decode(b64decode(question.by or ""), Call)
        except (ValueError, wire.Malformed):
            raise InputError("this is not an order") from None
        order = verify(call.signed)
        return _RollCall(parse(order.where), partial(self._take, call, order))

    # The asker

    def _ask(
        self, call: Call, order: Order, where: Expression, gathering: "_Gathering"
    ) -> Steps[Executed]:
        size, missing = self._tree.fleet_size() or 0, self._roster.missing_count()
        question = Question(EXEC, by=b64encode(wire.encode(call)).decode())
        answer = yield from result_of(self._tree.echo(question, order="parallel"))
        roll: Roll = answer.value
        yield gathering.wait(self._endpoint, roll.matched, order.timeout + REPORT_TIME)
        outcomes = dict.fromkeys(roll.names, NO_ANSWER) | gathering.outcomes
        complete = answer.complete and len(gathering.outcomes) >= roll.matched
        if missing is not None and (missing["failed"] or roll.covered < size):
            unreached = size + sum(missing.values()) - roll.covered
            failed, all_named = yield from self._failed_hosts(unreached)
            failed = [name for name in failed if _may_match(where, name) and name not in outcomes]
            outcomes |= dict.fromkeys(failed, FAILED)
            complete &= all_named and not failed
        hosts = [HostOutcome(name=n, **structs.asdict(outcomes[n])) for n in sorted(outcomes)]
        return Executed(hosts, complete)

    def _failed_hosts(self, unreached: int) -> Steps[tuple[list[str], bool]]:
        """Their names, and whether that is all. A fresh failure takes a moment to be noted."""
        for _ in range(ROSTER_TRIES):
            answer = yield from result_of(self._tree.echo(self._roster.question))
            absences: Absences = answer.value
            if noted := absences.failed + absences.left >= unreached:
                break
            yield Sleep(self._runtime, ROSTER_PAUSE)
        failed = [each.name for each in absences.listed if each.state == "failed"]
        return failed, noted and answer.complete and len(failed) == absences.failed

    def _on_finished(self, _: Contact, finished: Finished) -> Pong:
        if gathering := self._gatherings.get(finished.number):
            gathering.add(finished.name, finished.outcome)
        return Pong()

    # The hosts

    def _take(self, call: Call, order: Order, name: str) -> None:
        if (call.asker, call.number) in self._taken:  # an echo that is repaired may come twice
            return
        self._taken[call.asker, call.number] = None
        report = _Report(self._endpoint, call, name)
        try:
            runner = self._admit(order)
        except OverlayError as error:
            report.send(Outcome("refused", reason=str(error)[:1024]))
            return

        def on_synced(error: OverlayError | None) -> None:
            if error:
                on_done(Outcome("refused", reason=str(error)[:1024]))
            else:
                runner.run(order.words, order.timeout, on_done)

        def on_done(outcome: Outcome) -> None:
            self._running -= 1
            report.send(outcome)

        self._running += 1
        self._storage.sync(on_synced)

    def _admit(self, order: Order) -> Runner:
        runner = self._runner()
        if runner is None:
            raise OverlayError("this host's settings let nobody run commands")
        if refusal := runner.refusal(order.signer, order.words):
            raise OverlayError(refusal)
        if self._running >= RUNNING_MAX:
            raise OverlayError(f"this host is running {RUNNING_MAX} commands already")
        self._guard.admit(order)
        return runner


def _may_match(where: Expression, name: str) -> bool:
    """Of a failed host, only the name is known."""
    return where.names not in ((), ("name",)) or where.matches({"name": name})


class _Report(Caller):
    """Takes a host's outcome to the asker, which many others may be calling at that moment."""

    def __init__(self, endpoint: Endpoint, call: Call, name: str) -> None:
        self._endpoint = endpoint
        self._call = call
        self._name = name
        self._tries = 0

    def send(self, outcome: Outcome) -> None:
        self._message = Finished(self._call.number, self._name, outcome)
        self.on_timeout(self._call.asker)

    def on_timeout(self, peer: Contact) -> None:
        self._tries += 1
        if self._tries <= REPORT_TRIES:
            self._endpoint.request(peer, self._message, self)


class _Gathering:
    def __init__(self) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._distinct: dict[Outcome, Outcome] = {}
        self._characters = 0
        self._due = 0
        self._waiting: Operation[None] | None = None

    def add(self, name: str, outcome: Outcome) -> None:
        if outcome not in self._distinct:
            self._characters += len(outcome.stdout) + len(outcome.stderr)
            if self._characters > GATHERED_CHARACTERS_MAX and (outcome.stdout or outcome.stderr):
                outcome = structs.replace(outcome, stdout="", stderr="", truncated=True)
        self.outcomes.setdefault(name, self._distinct.setdefault(outcome, outcome))
        self._check()

    def wait(self, endpoint: Endpoint, due: int, timeout: int) -> Operation[None]:
        """Until so many hosts have answered."""
        self._due, self._waiting = due, Sleep(endpoint.runtime, timeout)
        self._check()
        return self._waiting

    def _check(self) -> None:
        if self._waiting and len(self.outcomes) >= self._due:
            self._waiting.finish(None)


class _RollCall(Aggregate[Roll]):
    """To sample a host that matches is to hand it the order."""

    summary_type = Roll

    def __init__(self, where: Expression, take: Callable[[str], None]) -> None:
        super().__init__(EXEC)
        self._where = where
        self._take = take

    def sample(self, attributes: Mapping[str, Value]) -> Roll:
        if not self._where.matches(attributes):
            return Roll(1, 0, 0, [])
        self._take(name := str(attributes["name"]))
        return Roll(1, 0, 1, [name])

    def merge(self, summaries: Sequence[Roll]) -> Roll:
        names = sorted({name for each in summaries for name in each.names})
        sizes = accumulate(len(name.encode()) + 2 for name in names)
        fitting = names[: sum(size <= ROLL_BYTES_MAX for size in sizes)]
        matched = sum(each.matched - len(each.names) for each in summaries) + len(names)
        return Roll(sum(each.covered for each in summaries), 0, matched, fitting)

    def value(self, summary: Roll) -> Roll:
        return summary
