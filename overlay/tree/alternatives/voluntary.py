"""An echo by voluntary RPC (Disney's thesis, section 2.6): nobody is sent a question or an answer.

A host posts both, and once in its own period collects from its neighbours what they have posted for
it. A hop takes up to a period each way. Only neighbours collect, so no stranger can stand in for a
dead one: a leg waits for the tree to heal, and else the answer is incomplete.
"""

from collections.abc import Callable
from typing import Any

from overlay.core.attributes import Attributes
from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.wire import Message, encode, expect
from overlay.tree.echo import VISITS_MAX, Echoes, Leg, Visit
from overlay.tree.functions.base import Aggregate
from overlay.tree.functions.selection import Question
from overlay.tree.messages import POSTED_MAX, Collect, Echo, Explore, Posted
from overlay.tree.shape import Shape
from overlay.tree.vertex import Vertices

ANSWER_POSTED_PERIODS = 3
HEALING_PERIODS = 6
"""How long a leg waits for a neighbour to take the place of one that it has lost."""
POSTED_BYTES_MAX = 128 * 1024
"""Of a reply with several items. The rest are collected in later periods."""


class VoluntaryEchoes(Echoes, Caller):
    def __init__(
        self,
        endpoint: Endpoint,
        shape: Shape,
        attributes: Attributes,
        resolve: Callable[[Question], Aggregate[Any]],
        vertices: Vertices,
        period: int,
    ) -> None:
        super().__init__(endpoint, shape, attributes, resolve)
        self.period = period
        self._vertices = vertices
        self._runtime = runtime = endpoint.runtime
        self._answers: dict[tuple[Contact, int], tuple[int, Echo]] = {}
        """By asker and leg, with the time of posting."""
        endpoint.serve(Collect, self._on_collect, Posted)
        runtime.call_at(runtime.now + runtime.stream("tree").randrange(period), self._on_period)

    def new_leg(self, visit: Visit, position: int, host: Contact | None, below: int | None) -> Leg:
        return PostedLeg(visit, position, host, below)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        reply = expect(reply, Posted)
        for echo in reply.answers:
            self._on_echo(peer, echo)
        for explore in reply.questions:
            if (peer, explore.leg) not in self._answers:
                answer = self._on_explore(peer, explore)
                if isinstance(answer, Echo):
                    self._hand_back(peer, answer)

    def _hand_back(self, asker: Contact, echo: Echo) -> None:
        if asker == self.endpoint.me:
            super()._hand_back(asker, echo)
        elif len(self._answers) < VISITS_MAX:  # else it is worked out again at a later collection
            self._answers[asker, echo.leg] = self._runtime.now, echo

    def _on_period(self) -> None:
        now = self._runtime.now
        self._runtime.call_at(now + self.period, self._on_period)
        oldest = now - ANSWER_POSTED_PERIODS * self.period
        self._answers = {key: post for key, post in self._answers.items() if post[0] > oldest}
        neighbours = dict.fromkeys(self._vertices.relatives())
        neighbours.pop(self.endpoint.me, None)
        for leg in self._posted_legs():
            leg.review(in_touch=leg.host in neighbours)
        awaited: dict[Contact | None, list[int]] = {}
        for leg in self._posted_legs():
            awaited.setdefault(leg.host, []).append(leg.number)
        for neighbour in neighbours:
            collect = Collect(awaited.get(neighbour, [])[:POSTED_MAX])
            self.endpoint.request(neighbour, collect, self)

    def _on_collect(self, neighbour: Contact, collect: Collect) -> Posted:
        time_to_return = self.period + self.endpoint.round_trip(neighbour)
        posts = (self._answers.get((neighbour, number)) for number in collect.legs)
        answers = [post[1] for post in posts if post]
        legs = [leg for leg in self._posted_legs() if leg.host == neighbour][:POSTED_MAX]
        posted = Posted([leg.post(time_to_return) for leg in legs], answers)
        while len(posted.questions) + len(answers) > 1 and len(encode(posted)) > POSTED_BYTES_MAX:
            cut = posted.questions or answers
            del cut[len(cut) // 2 :]
        return posted

    def _posted_legs(self) -> list["PostedLeg"]:
        return [leg for leg in self.legs.values() if isinstance(leg, PostedLeg) and leg.posted]


class PostedLeg(Leg):
    """Waits to be collected, unless the neighbouring vertex is on this host."""

    posted = False
    _periods_lost = 0

    @property
    def host(self) -> Contact | None:
        return self._host

    @property
    def number(self) -> int:
        return self._number

    def post(self, time_to_return: int) -> Explore:
        return self._explore(time_to_return)

    def review(self, in_touch: bool) -> None:
        """Once a period: if our host is no longer a neighbour, turn to whoever has its position."""
        if in_touch:
            return
        self._periods_lost += 1
        if self._periods_lost > HEALING_PERIODS:
            self._end(None, complete=False)
            return
        shape, hosts = self._visit.echoes.shape, {}
        if view := shape.view(self._visit.explore.position):
            hosts = view.children if self._below is None else dict(filter(None, [view.parent]))
        if host := hosts.get(self._position):
            self._on_stand_in(host)
        else:
            shape.stand_in(self._position, self._on_stand_in, self._on_unknown)

    def _ask(self) -> None:
        self.posted = self._host != self._endpoint.me
        if not self.posted:
            super()._ask()
