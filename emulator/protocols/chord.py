"""Chord (Stoica and others, 2003): a ring of successors, and fingers that skip along it.

It has the refinements of its authors' later studies (Dabek and others, 2004; Li and others, 2005):
fingers in any base, each the quickest of a few candidates, and lookups that are forwarded. One is
ours: a node nudges the predecessor that a newcomer displaces, as a ring that many join at once
would otherwise take dozens of periods to settle. With `base = 2`, `candidates = 1`, `nudge = false`
and `style = "iterative"`, it is the protocol of the first paper.

A lookup ends when the owner itself has answered, as Overlay's does, so a dead owner costs time.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Annotated, Literal

from msgspec import Meta

from emulator.protocols.roles import Found, Router
from overlay.core.contact import ID_BITS, Contact, id_of
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Ask, Greet, Procedure, Sleep, Steps, result_of
from overlay.core.runtime import SECOND, Period
from overlay.core.wire import Message
from overlay.node import BareNode

RING = 1 << ID_BITS
TIMEOUT = 20 * SECOND
RESEND_AFTER = 4 * SECOND
"""A forwarded lookup is lost if the node that holds it dies."""
ALTERNATIVES = 3

Id = Annotated[int, Meta(ge=0)]
Few = Annotated[int, Meta(ge=1, le=64)]
Contacts = Annotated[list[Contact], Meta(max_length=128)]


class Ack(Message, tag=1000):
    pass


class Alive(Message, tag=1001):
    pass


class Notify(Message, tag=1002):
    """The sender takes the receiver for its successor."""


class Neighbours(Message, tag=1003):
    predecessor: Contact | None
    successors: Contacts


class Forward(Message, tag=1004):
    origin: Contact
    serial: int
    target: Id
    hops: int
    arrived: bool


class Arrived(Message, tag=1005):
    serial: int
    hops: int


class Step(Message, tag=1006):
    target: Id


class NextHops(Message, tag=1007):
    contacts: Contacts


class ListSuccessors(Message, tag=1008):
    pass


class Nudge(Message, tag=1009):
    """The sender has a new predecessor, so the receiver should stabilize now."""


def between(start: int, point: int, end: int) -> bool:
    """Whether the point lies strictly inside the arc. An arc from a point to itself is the ring."""
    return 0 < (point - start) % RING < ((end - start) % RING or RING)


class Chord(Router):
    def __init__(
        self,
        node: BareNode,
        base: Annotated[int, Meta(ge=2, le=256)] = 8,
        successors: Few = 8,
        candidates: Few = 8,
        stabilize: Period = Period(8 * SECOND),
        fix_fingers: Period = Period(60 * SECOND),
        style: Literal["recursive", "iterative"] = "recursive",
        nudge: bool = True,
    ) -> None:
        self.node, self.runtime, self.endpoint = node, node.runtime, node.endpoint
        self.id = id_of(node.endpoint.me)
        self.predecessor: Contact | None = None
        self.successors: list[Contact] = []
        self.fingers: dict[int, Contact] = {}
        """By how far round the ring each one's interval starts."""
        self.joined = False
        self._base, self._list_length, self._candidates = base, successors, candidates
        self._recursive = style == "recursive"
        self._nudges = nudge
        self._forwarded: dict[int, Operation[Found]] = {}
        self._serials = count()
        serve = node.endpoint.serve
        serve(Alive, lambda *_: Ack(), Ack)
        serve(Notify, self._on_notify, Neighbours)
        serve(Nudge, lambda *_: self._begin_stabilizing())
        serve(ListSuccessors, lambda *_: Neighbours(None, self.successors))
        serve(Step, lambda _, step: NextHops(self._next_hops(step.target)), NextHops)
        serve(Forward, self._on_forward)
        serve(Arrived, self._on_arrived)
        node.endpoint.on_failed.append(self._forget)
        node.on_start.append(partial(self._repeat, stabilize, self._begin_stabilizing))
        node.on_start.append(partial(self._repeat, fix_fingers, self._fix_fingers))

    @staticmethod
    def distance(node_id: int, target: int) -> int:
        return (node_id - target) % RING

    def contacts(self) -> list[Contact]:
        return list(dict.fromkeys([*self.successors, *self.fingers.values()]))

    def lookup(self, target: int) -> Operation[Found]:
        return Procedure(self.runtime, TIMEOUT, self.find(target))

    def ask(self, peer: Contact, message: Message) -> Steps[Message | None]:
        """None if the peer stays silent, and then the endpoint has listed it as failed."""
        return (yield from result_of(Ask(self.endpoint, peer, message)))

    def successors_of(self, peer: Contact) -> Steps[list[Contact]]:
        reply = yield from self.ask(peer, ListSuccessors())
        return reply.successors if isinstance(reply, Neighbours) else []

    # Lookups

    def find(self, target: int) -> Steps[Found]:
        while not self.joined:
            yield Sleep(self.runtime, SECOND // 10)
        if self._owns(target):
            return Found(self.endpoint.me, 0)
        if not self._recursive:
            return (yield from self._iterate(target, self.id, self._next_hops(target)))
        serial = next(self._serials)
        while True:
            self._forwarded[serial] = arrival = Operation[Found](self.runtime, RESEND_AFTER)
            arrival.when_done(lambda _: self._forwarded.pop(serial))
            self._spawn(self._forward(Forward(self.endpoint.me, serial, target, 0, False)))
            yield arrival
            if not arrival.error:
                return arrival.result()

    def _owns(self, target: int) -> bool:
        if self.predecessor is None:
            return not self.successors
        return between(id_of(self.predecessor), target, self.id + 1)

    def _next_hops(self, target: int) -> list[Contact]:
        """The closest nodes that precede the target, and then the successors that would own it."""
        before = [each for each in self.contacts() if between(self.id, id_of(each), target)]
        before.sort(key=lambda each: (target - id_of(each)) % RING)
        after = [each for each in self.successors if each not in before]
        return before[:ALTERNATIVES] + after[: ALTERNATIVES * (len(before) <= ALTERNATIVES)]

    def _iterate(self, target: int, informant: int, contacts: list[Contact]) -> Steps[Found]:
        """Depth first, so that a dead end leads back to an earlier node's alternatives."""
        untried = [(each, informant, 1) for each in reversed(contacts)]
        while untried:
            peer, informant, hops = untried.pop()
            if self.endpoint.has_failed(peer):
                continue
            if not between(informant, id_of(peer), target):
                if (yield from self.ask(peer, Alive())):
                    return Found(peer, hops)
            elif isinstance(reply := (yield from self.ask(peer, Step(target))), NextHops):
                untried += [(each, id_of(peer), hops + 1) for each in reversed(reply.contacts)]
        raise Unreachable("every path to the target has failed")

    def _forward(self, lookup: Forward) -> Steps[None]:
        while contacts := self._next_hops(lookup.target):
            arrived = not between(self.id, id_of(contacts[0]), lookup.target)
            onward = Forward(lookup.origin, lookup.serial, lookup.target, lookup.hops + 1, arrived)
            if (yield from self.ask(contacts[0], onward)):
                return

    def _on_forward(self, _: Contact, lookup: Forward) -> Ack:
        if lookup.arrived or self._owns(lookup.target):
            self.endpoint.send(lookup.origin, Arrived(lookup.serial, lookup.hops))
        else:
            self._spawn(self._forward(lookup))
        return Ack()

    def _on_arrived(self, owner: Contact, arrived: Arrived) -> None:
        if arrival := self._forwarded.get(arrived.serial):
            arrival.finish(Found(owner, arrived.hops))

    # The ring

    def _join(self) -> Steps[None]:
        if self.node.founds and not self.joined:
            self.joined = True
            return
        for seed in self.node.seeds:
            guide = yield from result_of(Greet(self.endpoint, seed))
            if guide and guide != self.endpoint.me:
                target = (self.id + 1) % RING
                reply = yield from self.ask(guide, Step(target))
                if isinstance(reply, NextHops):
                    # The guide comes last, as the successor of one who is alone.
                    found = yield from self._iterate(target, id_of(guide), [*reply.contacts, guide])
                    self._adopt([found.owner])
                    return

    def _begin_stabilizing(self) -> None:
        self._spawn(self._stabilize())

    def _stabilize(self) -> Steps[None]:
        """Tell our successor of us, and move to its predecessor for as long as that is nearer."""
        if not self.successors:  # we are new, or have lost them all
            self._adopt([*self.fingers.values(), *filter(None, [self.predecessor])])
        if not self.successors:
            yield from self._join()
        while self.successors:
            successor = self.successors[0]
            reply = yield from self.ask(successor, Notify())
            if isinstance(reply, Neighbours):
                self._adopt([successor, *reply.successors, *filter(None, [reply.predecessor])])
                if self.successors[:1] == [successor]:
                    break
        if self.successors and not self.joined:
            self.joined = True
            self._fix_fingers()

    def _adopt(self, contacts: list[Contact]) -> None:
        others = [each for each in dict.fromkeys(contacts) if id_of(each) != self.id]
        live = [each for each in others if not self.endpoint.has_failed(each)]
        self.successors = sorted(live, key=self._offset)[: self._list_length]

    def _on_notify(self, sender: Contact, _: Notify) -> Neighbours:
        former = self.predecessor
        if former is None or between(id_of(former), id_of(sender), self.id):
            self.predecessor = sender
            if former and self._nudges:
                self.endpoint.send(former, Nudge())
        elif sender != former:  # it has passed over our predecessor, which may be dead
            self.endpoint.request(former, Alive())
        if not self.successors:
            self._adopt([sender])
        return Neighbours(self.predecessor, self.successors)

    def _forget(self, peer: Contact) -> None:
        self.successors = [each for each in self.successors if each != peer]
        self.fingers = {start: each for start, each in self.fingers.items() if each != peer}
        if self.predecessor == peer:
            self.predecessor = None

    # Fingers

    def _fix_fingers(self) -> None:
        wanted = {interval.start: interval for interval in self._intervals()}
        self.fingers = {start: each for start, each in self.fingers.items() if start in wanted}
        for interval in wanted.values():
            self._spawn(self._fix_finger(interval))

    def _intervals(self) -> Iterator[range]:
        """Each level has `base - 1` of them. Those that our successors span need no finger."""
        spanned, span = self._offset(self.successors[-1]) if self.successors else RING, RING
        while span > spanned:
            width = -(-span // self._base)
            intervals = (range(start, start + width) for start in range(width, span, width))
            yield from (each for each in intervals if each.start > spanned)
            span = width

    def _fix_finger(self, interval: range) -> Steps[None]:
        """Of the interval's first nodes, the one that answers first becomes the finger."""
        finger = self.fingers.get(interval.start)
        if finger and self._candidates > 1 and (yield from self.ask(finger, Alive())):
            return
        first = (yield from self.find((self.id + interval.start) % RING)).owner
        if self._offset(first) not in interval:
            return
        self.fingers[interval.start] = first
        if self._candidates > 1:
            rivals = [first, *(yield from self.successors_of(first))][: self._candidates]
            race = Operation[Contact](self.runtime, RESEND_AFTER)
            for rival in rivals:
                if self._offset(rival) in interval:
                    self._spawn(self._run_in(race, rival))
            self.fingers[interval.start] = yield from result_of(race)

    def _run_in(self, race: Operation[Contact], rival: Contact) -> Steps[None]:
        if (yield from self.ask(rival, Alive())):
            race.finish(rival)

    def _offset(self, contact: Contact) -> int:
        return (id_of(contact) - self.id) % RING

    def _spawn(self, steps: Steps[None]) -> None:
        Procedure(self.runtime, TIMEOUT, steps)

    def _repeat(self, period: int, task: Callable[[], None]) -> None:
        """At random intervals whose mean is the period, and sooner until the node has joined."""
        task()
        wait = period if self.joined else min(period, RESEND_AFTER)
        when = self.runtime.now + round(wait * self.runtime.random.uniform(0.5, 1.5))
        self.runtime.call_at(when, partial(self._repeat, period, task))
