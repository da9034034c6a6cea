"""The pattern `echo`: one question spreads over the tree, and the answers merge on the way back.

It spreads from the asking host in every direction, so it needs no trip to the root. A vertex that
cannot answer at once says that it is working, and sends its answer when it has one; the asker polls
in case that is lost. When a neighbour is silent, the shape names another host to stand in for it.

A vertex asks all its neighbours at once or, if the echo is serial, one after the other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from overlay.core import wire
from overlay.core.attributes import Attributes
from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.messages import Pong
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import Message
from overlay.tree.functions.base import Aggregate, Summary
from overlay.tree.functions.selection import Question
from overlay.tree.messages import Echo, Explore
from overlay.tree.shape import Shape
from overlay.tree.worker import Worker

POLL_EVERY = SECOND
RETURN_MARGIN = 20 * MILLISECOND
"""Each vertex gives up this long before the one that asked it, so that its part still counts."""
STAND_INS_MAX = 3
VISITS_MAX = 1024
ANSWER_KEPT_FOR = 2 * POLL_EVERY

Gathered = tuple[Summary, bool]
"""A summary, and whether every branch is in it."""


class Echoes:
    def __init__(
        self,
        endpoint: Endpoint,
        shape: Shape,
        attributes: Attributes,
        resolve: Callable[[Question], Aggregate[Any]],
    ) -> None:
        self.endpoint = endpoint
        self.shape = shape
        self.attributes = attributes
        self.legs: dict[int, Leg] = {}
        self.on_leg: Listeners[[]] = Listeners()
        """A leg has opened."""
        self.worker = Worker()
        self._resolve = resolve
        self._visits: dict[tuple[Contact, int], Visit] = {}
        endpoint.serve(Explore, self._on_explore, Echo, Pong)
        endpoint.serve(Echo, self._on_echo)

    def ask(self, question: Question, timeout: int, serial: bool = False) -> "Visit":
        explore = Explore(0, question, self.shape.home, 0, timeout, serial)
        return Visit(self, self._resolve(question), explore)

    def new_leg(
        self, visit: "Visit", position: int, host: Contact | None, below: int | None
    ) -> "Leg":
        return Leg(visit, position, host, below)

    def _on_explore(self, asker: Contact, explore: Explore) -> Echo | Pong:
        key = asker, explore.leg
        visit = self._visits.get(key)
        if visit is None:
            if len(self._visits) >= VISITS_MAX:
                return Echo(explore.leg, None, False)
            try:
                visit = Visit(self, self._resolve(explore.question), explore)
            except InputError:  # asked by a later release
                return Echo(explore.leg, None, False)
            if not visit.done:
                self._visits[key] = visit
                visit.when_done(partial(self._on_visit_done, asker))
        return visit.echo() if visit.done else Pong()

    def _on_visit_done(self, asker: Contact, visit: "Visit") -> None:
        self._hand_back(asker, visit.echo())
        runtime = self.endpoint.runtime
        forget = partial(self._visits.pop, (asker, visit.explore.leg))
        runtime.call_at(runtime.now + ANSWER_KEPT_FOR, forget)

    def _hand_back(self, asker: Contact, echo: Echo) -> None:
        self.endpoint.send(asker, echo)

    def _on_echo(self, sender: Contact, echo: Echo) -> None:
        if leg := self.legs.get(echo.leg):
            leg.on_reply(sender, echo)


class Visit(Operation[Gathered]):
    """Answers for one vertex, and for all that lies beyond it as seen from the asker."""

    def __init__(self, echoes: Echoes, aggregate: Aggregate[Any], explore: Explore) -> None:
        runtime = echoes.endpoint.runtime
        super().__init__(runtime, explore.budget)
        self.echoes = echoes
        self.aggregate = aggregate
        self.explore = explore
        self.deadline = runtime.now + explore.budget
        self._parts: list[Summary] = []
        self._legs: list[Leg] = []
        view = echoes.shape.view(explore.position)
        self._complete = view is not None and view.whole
        if view:
            if view.sampled and not (explore.below and explore.below == view.also_in):
                self._parts.append(aggregate.sample(echoes.attributes.values))
            for position, child in view.children.items():
                if position != explore.below:
                    self._legs.append(echoes.new_leg(self, position, child, None))
            if explore.below is not None and view.parent:
                self._legs.append(echoes.new_leg(self, *view.parent, explore.position))
        if not self._legs:
            echoes.worker.compute(self._conclude)
        for leg in self._legs[: 1 if explore.serial else None]:
            leg.start()

    def echo(self) -> Echo:
        summary, complete = self.result()
        return Echo(self.explore.leg, wire.encode(summary), complete)

    def on_leg_done(self, leg: "Leg", summary: Summary | None, complete: bool) -> None:
        self._legs.remove(leg)
        self._complete &= complete
        if summary:
            self._parts.append(summary)
        if not self._legs:
            self.echoes.worker.compute(self._conclude)
        elif self.explore.serial:  # by a timer, as legs that end at once would deepen the stack
            runtime = self.echoes.endpoint.runtime
            runtime.call_at(runtime.now, self._legs[0].start)

    def on_deadline(self) -> None:
        self.finish((self.aggregate.merge(self._parts), False))

    def on_end(self) -> None:
        for leg in self._legs:
            leg.abandon()
        self._legs, self._parts = [], []

    def _conclude(self) -> None:
        self.finish((self.aggregate.merge(self._parts), self._complete))


class Leg(Caller):
    """Gets the answer for one neighbouring vertex, from whichever host can give it."""

    def __init__(
        self, visit: Visit, position: int, host: Contact | None, below: int | None
    ) -> None:
        self._visit = visit
        self._endpoint = visit.echoes.endpoint
        self._position = position
        self._host = host
        self._below = below
        self._stand_ins = 0
        self._number = self._endpoint.runtime.stream("tree").getrandbits(48)

    @property
    def _open(self) -> bool:
        return self._number in self._visit.echoes.legs

    def start(self) -> None:
        if not self._visit.done:
            self._visit.echoes.legs[self._number] = self
            self._visit.echoes.on_leg()
            self._visit.echoes.worker.dispatch(self._ask)

    def abandon(self) -> None:
        self._visit.echoes.legs.pop(self._number, None)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        if not self._open:
            return
        if not isinstance(reply, Echo):
            runtime = self._endpoint.runtime
            runtime.call_at(runtime.now + POLL_EVERY, self._ask)
        elif reply.summary is None:
            self._end(None, complete=False)
        else:
            summary = wire.decode(reply.summary, self._visit.aggregate.summary_type)
            self._end(summary, reply.complete)

    def on_timeout(self, peer: Contact) -> None:
        self._host = None
        self._ask()

    def _ask(self) -> None:
        if not self._open:
            return
        visit, endpoint = self._visit, self._endpoint
        if self._host:
            endpoint.request(self._host, self._explore(endpoint.round_trip(self._host)), self)
        elif self._stand_ins < STAND_INS_MAX:
            self._stand_ins += 1
            visit.echoes.shape.stand_in(self._position, self._on_stand_in, self._on_unknown)
        else:
            self._end(None, complete=False)

    def _on_unknown(self) -> None:
        if self._open:
            self._end(None, complete=False)

    def _explore(self, time_to_return: int) -> Explore:
        asked, now = self._visit.explore, self._endpoint.runtime.now
        budget = max(self._visit.deadline - now - time_to_return - RETURN_MARGIN, 0)
        return Explore(
            self._number, asked.question, self._position, self._below, budget, asked.serial
        )

    def _on_stand_in(self, host: Contact | None) -> None:
        self._host = host
        if host:
            self._ask()
        elif self._open:
            self._end(None, complete=True)

    def _end(self, summary: Summary | None, complete: bool) -> None:
        self.abandon()
        self._visit.on_leg_done(self, summary, complete)
