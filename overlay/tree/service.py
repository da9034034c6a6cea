"""Puts a shape, the patterns and the standing aggregates together, and answers questions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from overlay.core.attributes import Attributes
from overlay.core.errors import InputError, OverlayError
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.membership.service import Membership
from overlay.replication.anti_entropy import AntiEntropy, Editing
from overlay.tree.deadlines import echo_timeout
from overlay.tree.echo import Echoes, Visit
from overlay.tree.exchange import Exchange
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.base import COUNT, Aggregate, Summary
from overlay.tree.functions.room import ROOM_BYTES
from overlay.tree.functions.selection import GROUPS_MAX, Question, compile_question
from overlay.tree.outline import Outliner
from overlay.tree.push import Push
from overlay.tree.settings import EchoOrder, TreeSettings
from overlay.tree.shape import Shape
from overlay.tree.standing.filters import Filters
from overlay.tree.standing.goals import Bounded, Filtered
from overlay.tree.standing.register import Holding, Offer, QueryEntry, Register, StandingQuery
from overlay.tree.totals import HeldTotals
from overlay.tree.vertex import Vertices
from overlay.tree.zones import Zones

if TYPE_CHECKING:
    from overlay.tree.alternatives.gossip import Gossip

STALE_PERIODS = 20
"""Where totals descend a level a period, older ones than this have lost their root."""
MISSED_PERIODS = 6
"""A host that has had no totals for so long may have been cut off, and not know it yet."""
WATCH_PAUSE_MAX = 10 * SECOND
JOIN_POLL = 100 * MILLISECOND

_NO_ROOM = (
    f"it has more than {GROUPS_MAX:,} groups, or is the largest of standing answers that together "
    f"exceed {ROOM_BYTES // 1024} KiB; narrow it, or remove another"
)


class Tree:
    def __init__(
        self, membership: Membership, attributes: Attributes, settings: TreeSettings
    ) -> None:
        self.settings = settings
        self.membership = membership
        self.vertices = Vertices(membership.runtime, attributes, membership.majority)
        membership.partners.append(self.vertices.relatives)
        membership.on_moved.append(self.vertices.follow)
        self.on_summary = self.vertices.on_summary
        self.totals = HeldTotals(membership.runtime)
        self._internal: dict[str, Callable[[Question], Aggregate[Any]]] = {}
        for text in settings.totals:
            self.vertices.keep(compile_question(Question(text)))
        self.standing = Register(settings.standing, membership.endpoint.clock)
        self._anti_entropy = AntiEntropy(membership, self.vertices, self.standing, Offer, Holding)
        self._for_queries: set[int] = set()
        """The keys of the aggregates that are kept for standing queries alone."""
        self._filters = Filters(
            membership.runtime, self.vertices, attributes, self.totals, settings.period
        )
        self._keep_standing([])
        self.standing.on_change.append(self._keep_standing)
        shape = _make_shape(membership, self.vertices, self.totals, settings)
        endpoint = membership.endpoint
        _pattern(settings)(endpoint, shape, self.vertices, self.totals, settings)
        self.echoes: Echoes
        if settings.echo == "voluntary":
            from overlay.tree.alternatives.voluntary import VoluntaryEchoes

            self.echoes = VoluntaryEchoes(
                endpoint, shape, attributes, self.resolve, self.vertices, settings.period
            )
        else:
            self.echoes = Echoes(endpoint, shape, attributes, self.resolve)
        self.outline_question = self.offer(Outliner(self.vertices, shape))
        self._gossip: Gossip | None = None
        if settings.pattern == "gossip":
            from overlay.tree.alternatives import gossip

            aggregates = self.vertices.aggregates
            self._gossip = gossip.Gossip(membership, attributes, aggregates, settings.period)
            self._gossip.on_estimate.append(partial(self.totals.on_newer, False))
        elif settings.shape != "none":
            membership.on_joined.append(shape.start)

    @property
    def keeps_totals(self) -> bool:
        return self._gossip is not None or self.settings.shape != "none"

    @property
    def is_root(self) -> bool:
        return any(vertex.is_root for vertex in self.vertices.values())

    @property
    def role(self) -> Literal["root", "leader", "leaf", "none"]:
        if self.is_root:
            return "root"
        if any(vertex.slots for vertex in self.vertices.values()):
            return "leader"
        return "leaf" if self.vertices else "none"

    def fleet_size(self) -> int | None:
        if self._gossip:
            return self._gossip.fleet_size()
        summary = self.totals.summary(COUNT)
        return summary.covered if summary else None

    def answer(self, aggregate: str | Aggregate[Any]) -> Answer | None:
        """The standing total, or None if it is not kept or has not arrived yet."""
        if isinstance(aggregate, str):
            aggregate = self._named(Question(aggregate))[1]
        if self._gossip:
            answer = self._gossip.answer(aggregate)
            return (
                replace(answer, complete=False)
                if answer and self.membership.majority.cut_off()
                else answer
            )
        summary = self.totals.summary(aggregate)
        if summary is None:
            return None
        age = self.totals.age
        rooted = self.settings.shape != "zones"  # of any depth, and drops the totals of a lost root
        period = max(self.settings.period, SECOND)
        silence = self.membership.runtime.now - self.totals.received_at
        fresh = rooted or (age < STALE_PERIODS * period and silence < MISSED_PERIODS * period)
        whole = self.totals.whole and summary.hosts == self.fleet_size()
        complete = fresh and whole and not self.membership.majority.cut_off()
        try:
            return _answer(aggregate, summary, age, complete, standing=True)
        except InputError:
            return Answer(None, 0, 0, age / SECOND, False, True, _NO_ROOM)

    def answers(self) -> dict[str, Answer]:
        """Each standing total that users asked for, by its text."""
        kept = (each for each in self.vertices.aggregates.values() if not each.internal)
        return {each.text: answer for each in kept if (answer := self.answer(each))}

    def aggregate(
        self, question: Question, timeout: int | None = None, order: EchoOrder | None = None
    ) -> Operation[Answer]:
        """Answer from the standing totals if they can and no `order` is given, else by an echo."""
        question, aggregate = self._named(question)
        if order is not None:
            return self.echo(question, timeout, order)
        answer = self.answer(aggregate)
        if self._gossip:
            self._gossip.require_computable(aggregate)
            if answer is None and aggregate.key in self.vertices.aggregates:
                answer = Answer(None, 0, 0, 0, False, True, "gossip has no estimate yet")
        if answer is None or not (answer.complete or answer.alert or self._gossip):
            return self.echo(question, timeout)
        operation: Operation[Answer] = Operation(self.membership.runtime, 0)
        operation.finish(answer)
        return operation

    def echo(
        self, question: Question, timeout: int | None = None, order: EchoOrder | None = None
    ) -> Operation[Answer]:
        """By default, the order is that of the settings, and the timeout suits the tree."""
        self.resolve(question)
        if order not in (None, "parallel", "serial"):
            raise InputError(f'an echo is "parallel" or "serial", not {order!r}')
        self._require_shape()
        if self._gossip:
            raise InputError(
                "gossip has no tree to ask, and answers only standing queries; register one, "
                'or set tree.pattern to "push"'
            )
        serial = (order or self.settings.echo) == "serial"
        if timeout is None:
            known = self.fleet_size() or 1, len(self.settings.members), len(self.membership.table)
            timeout = echo_timeout(self.settings, max(known), serial)
        return _Asking(self, question, timeout, serial)

    def next_totals(self) -> Operation[None]:
        """Ends when newer totals arrive, or when they are overdue."""
        return _Awaiting(self, min(2 * self.settings.period, WATCH_PAUSE_MAX))

    def register(self, query: StandingQuery) -> Operation[None]:
        """Have the whole fleet keep a query standing, in place of any other of its name."""
        self._require_shape()
        if self._gossip:
            self._gossip.require_computable(query.compile())
        return Editing(self._anti_entropy, partial(self.standing.add, query))

    def unregister(self, name: str) -> Operation[bool]:
        """False if there is no such query."""
        return Editing(self._anti_entropy, partial(self.standing.remove, name))

    def offer(self, aggregate: Aggregate[Any]) -> Question:
        """Let a service of this node answer echoes with an aggregate of its own."""
        self.offer_family(aggregate.text, lambda _: aggregate)
        return Question(aggregate.text)

    def offer_family(self, text: str, make: Callable[[Question], Aggregate[Any]]) -> None:
        """Likewise, with an aggregate that depends on the question's `where` and `by`."""
        self._internal[text] = make

    def resolve(self, question: Question) -> Aggregate[Any]:
        return self._internal.get(question.expr, compile_question)(question)

    def _named(self, question: Question) -> tuple[Question, Aggregate[Any]]:
        """A standing query's name may stand for its question."""
        query = self.standing.running.get(question.expr)
        if query is None:
            return question, compile_question(question)
        if question != Question(query.name):
            raise InputError(f"{query.name} is a standing query, so it takes no `where` or `by`")
        return query.question, query.compile()

    def _require_shape(self) -> None:
        if self.settings.shape == "none":
            raise InputError('aggregation is off; set tree.shape to "zones"')

    def _keep_standing(self, _: list[QueryEntry]) -> None:
        kept = self.vertices.aggregates
        compiled = (query.compile() for query in self.standing.running.values())
        wanted = {aggregate.key: aggregate for aggregate in compiled}
        for key in self._for_queries - wanted.keys():
            self._for_queries.remove(key)
            del kept[key]
        added = [aggregate for key, aggregate in wanted.items() if key not in kept]
        for aggregate in added:
            self._for_queries.add(aggregate.key)
            self.vertices.keep(aggregate)
        self._filters.refresh()
        self.vertices.resample(urgent=bool(added))


class _Awaiting(Operation[None]):
    def __init__(self, tree: Tree, timeout: int) -> None:
        self._runtime = tree.membership.runtime
        super().__init__(self._runtime, timeout)
        self._listeners = tree.totals.on_newer
        self._listeners.append(self._on_newer)

    def on_deadline(self) -> None:
        self.finish(None)

    def on_end(self) -> None:
        self._listeners.remove(self._on_newer)

    def _on_newer(self, _: bool) -> None:
        self._runtime.call_at(self._runtime.now, self.on_deadline)  # not while the list is in use


class _Asking(Operation[Answer]):
    """An echo from this host, once it has joined."""

    def __init__(self, tree: Tree, question: Question, timeout: int, serial: bool) -> None:
        self._runtime = tree.membership.runtime
        super().__init__(self._runtime, timeout)
        self._tree = tree
        self._question = question
        self._serial = serial
        self._deadline = self._runtime.now + timeout
        self._visit: Visit | None = None
        self._answer: Answer | None = None
        self._begin()

    def on_deadline(self) -> None:
        if self._answer:
            self._conclude(complete=False)
        else:
            super().on_deadline()

    def on_end(self) -> None:
        if self._visit:
            self._visit.cancel()

    def _begin(self) -> None:
        self._began = now = self._runtime.now
        if self.done:
            return
        if self._tree.membership.joined:
            self._assure = self._tree.membership.majority.assurance()
            budget = max(self._deadline - now - MILLISECOND, 0)
            self._visit = self._tree.echoes.ask(self._question, budget, self._serial)
            self._visit.when_done(self._on_gathered)
        else:
            self._runtime.call_at(now + JOIN_POLL, self._begin)

    def _on_gathered(self, visit: Visit) -> None:
        try:
            summary, complete = visit.result()
            age = self._runtime.now - self._began
            self._answer = answer = _answer(visit.aggregate, summary, age, complete)
        except OverlayError as error:
            self.fail(error)
            return
        if answer.complete:
            short_of_the_count = summary.hosts < (self._tree.fleet_size() or 0)
            self._assure(self._conclude, short_of_the_count)
        else:
            self.finish(answer)

    def _conclude(self, complete: bool) -> None:
        assert self._answer
        self.finish(replace(self._answer, complete=complete))


def _make_shape(
    membership: Membership, vertices: Vertices, totals: HeldTotals, settings: TreeSettings
) -> Shape:
    if settings.shape in ("zones", "none"):
        return Zones(membership, vertices, settings)
    if settings.shape == "gap":
        from overlay.tree.alternatives.gap import Gap

        return Gap(membership, vertices, totals, settings)
    from overlay.tree.alternatives.fixed import Fixed

    return Fixed(membership, vertices, totals, settings)


def _pattern(settings: TreeSettings) -> type[Exchange]:
    if settings.pattern in ("push", "gossip"):
        return Push
    from overlay.tree.alternatives.pull import Pull, Voluntary

    return Pull if settings.pattern == "pull" else Voluntary


def _answer(
    aggregate: Aggregate[Any], summary: Summary, age: int, complete: bool, standing: bool = False
) -> Answer:
    value, note = aggregate.value(summary), aggregate.note(summary)
    if value is None and summary.covered:
        note = "the result is beyond the range of a number"
    hosts = summary.covered, summary.excluded
    answer = Answer(value, *hosts, age / SECOND, complete, standing, note)
    if isinstance(aggregate, Filtered) and isinstance(summary, Bounded):
        answer = replace(answer, complete=answer.complete and not summary.stale)
        return replace(answer, error_max=aggregate.error_max(summary), alert=summary.alert)
    return answer
