"""SWIM (Das, Gupta and Motivala, 2002), with the additions and the defaults of Serf's LAN profile.

Each period a node pings one member, and if that is silent asks a few others to. A member that none
of them reaches is suspected, and fails unless it refutes that in time. News rides on the probes.

As in Serf, news is also gossiped between probes, and whole lists are swapped to join and to heal.
Lifeguard (Dadgar, Phillips and Currey, 2018) slows a node whose own probes go wrong, and makes a
suspicion last longer until others confirm it. Serf's last ping, over TCP, is left out.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from math import ceil, log, log10
from typing import Annotated

from msgspec import Meta, Struct

from emulator.protocols.roles import Census, Detector
from overlay.core.contact import Contact, id_of
from overlay.core.errors import InputError
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.procedure import Ask, Greet
from overlay.core.runtime import MILLISECOND, SECOND, Period
from overlay.core.wire import Message
from overlay.node import BareNode

NEWS_A_DATAGRAM = 16
RETRANSMITS = 4
"""News is sent this many times for each digit of the fleet's size."""
CONFIRMATIONS = 2
UNCONFIRMED_FACTOR = 6
"""A suspicion that nobody confirms lasts this much longer."""
SLOWDOWN_MAX = 8
GOSSIP_TO_THE_DEAD = 30 * SECOND

Count = Annotated[int, Meta(ge=0, le=64)]


class State(IntEnum):
    """Within one incarnation, a higher state overrides a lower one."""

    ALIVE = 0
    SUSPECT = 1
    DEAD = 2


class Claim(Struct, array_like=True, frozen=True):
    contact: Contact
    incarnation: int
    state: State
    accuser: int = 0


News = Annotated[list[Claim], Meta(max_length=NEWS_A_DATAGRAM + 1)]


class Gossip(Message, tag=1100):
    news: News


class DirectPing(Gossip, tag=1101):
    serial: int


class IndirectPing(Gossip, tag=1102):
    serial: int
    member: Contact


class PingAck(Gossip, tag=1103):
    serial: int


class PingNack(Gossip, tag=1104):
    serial: int


class PushPull(Message, tag=1105):
    members: Annotated[list[Claim], Meta(max_length=4000)]


class _Member(Struct):
    claim: Claim
    since: int
    accusers: set[int]


class _Probe(Struct):
    """A ping of ours, sent for ourselves or on behalf of another node."""

    on_ack: Callable[[], object] = lambda: None
    acked: bool = False
    nacks_due: int = 0


class Swim(Detector, Census):
    def __init__(
        self,
        node: BareNode,
        period: Period = Period(SECOND),
        timeout: Period = Period(500 * MILLISECOND),
        witnesses: Count = 3,
        suspicion: Annotated[float, Meta(gt=0, le=1000)] = 4,
        gossip: Period = Period(200 * MILLISECOND),
        fanout: Count = 3,
        push_pull: Period = Period(30 * SECOND),
        lifeguard: bool = True,
    ) -> None:
        if timeout >= period:
            raise InputError("SWIM's timeout must be shorter than its period; change one of them")
        self.node, self.runtime, self.endpoint = node, node.runtime, node.endpoint
        self._period, self._timeout, self._witnesses = period, timeout, witnesses
        self._suspicion, self._lifeguard = suspicion, lifeguard
        self._gossip_every, self._fanout, self._push_pull_every = gossip, fanout, push_pull
        self._own = Claim(node.endpoint.me, 0, State.ALIVE)
        self._members: dict[int, _Member] = {}
        self._live: dict[int, Contact] = {}
        self._turns: list[int] = []
        self._news: dict[int, tuple[int, Claim]] = {}
        """By member, how often its latest claim has been sent, and that claim."""
        self._probes: dict[int, _Probe] = {}
        self._serial = 0
        self._slowdown = 1
        self._gossiping = False
        self._on_failed: Listeners[[Contact]] = Listeners()
        for kind in (Gossip, DirectPing, IndirectPing, PingAck, PingNack):
            node.endpoint.serve(kind, self._on_message)
        node.endpoint.serve(PushPull, self._on_push_pull)
        node.on_start.append(self._start)

    @property
    def on_failed(self) -> Listeners[[Contact]]:
        return self._on_failed

    def fleet_size(self) -> int:
        return len(self._live) + 1

    def contacts(self) -> list[Contact]:
        return list(self._live.values())

    def _start(self) -> None:
        self._spread(self._own)
        self._join()
        self._after(self.runtime.random.randrange(self._period), self._probe_next)
        self._after(self.runtime.random.randrange(self._push_pull_every), self._heal)

    def _after(self, delay: float, callback: Callable[[], object]) -> None:
        self.runtime.call_at(self.runtime.now + round(delay), callback)

    def _draw(self, contacts: list[Contact], count: int) -> list[Contact]:
        return self.runtime.random.sample(contacts, min(count, len(contacts)))

    def _dead(self) -> list[_Member]:
        return [each for each in self._members.values() if each.claim.state is State.DEAD]

    # Probes

    def _probe_next(self) -> None:
        """Members take turns, in an order that is drawn afresh for each round."""
        while self._turns and self._turns[-1] not in self._live:
            self._turns.pop()
        if not self._turns:
            self._turns = list(map(id_of, self._draw(self.contacts(), len(self._live))))
        period = self._period * self._slowdown
        if self._turns:
            claim = self._members[self._turns.pop()].claim
            serial = self._ping(claim.contact, _Probe())
            self._after(self._timeout, partial(self._ask_witnesses, serial, claim.contact))
            self._after(period, partial(self._conclude, serial, claim))
        self._after(period, self._probe_next)

    def _ping(self, contact: Contact, probe: _Probe) -> int:
        self._serial += 1
        self._probes[self._serial] = probe
        news, member = self._take_news(), self._members.get(id_of(contact))
        if self._lifeguard and member and member.claim.state is State.SUSPECT:
            news.append(member.claim)  # so that it can refute at once
        self.endpoint.send(contact, DirectPing(news, self._serial))
        return self._serial

    def _ask_witnesses(self, serial: int, contact: Contact) -> None:
        probe = self._probes[serial]
        if not probe.acked:
            others = [each for each in self._live.values() if each != contact]
            for witness in self._draw(others, self._witnesses):
                probe.nacks_due += 1
                self.endpoint.send(witness, IndirectPing(self._take_news(), serial, contact))

    def _conclude(self, serial: int, claim: Claim) -> None:
        probe = self._probes.pop(serial)
        self._slow_down(-1 if probe.acked else probe.nacks_due)
        if not probe.acked:
            self._hear(Claim(claim.contact, claim.incarnation, State.SUSPECT, self._own_id))

    def _witness(self, asker: Contact, request: IndirectPing) -> None:
        def answer(kind: type[PingAck | PingNack]) -> None:
            self.endpoint.send(asker, kind(self._take_news(), request.serial))

        def give_up() -> None:
            if not self._probes.pop(serial).acked and self._lifeguard:
                answer(PingNack)

        serial = self._ping(request.member, _Probe(partial(answer, PingAck)))
        self._after(self._timeout * 0.8, give_up)

    def _slow_down(self, change: int) -> None:
        if self._lifeguard:
            self._slowdown = min(max(self._slowdown + change, 1), SLOWDOWN_MAX)

    def _on_message(self, sender: Contact, message: Gossip) -> None:
        for claim in message.news:
            self._hear(claim)
        match message:
            case DirectPing():
                self.endpoint.send(sender, PingAck(self._take_news(), message.serial))
            case IndirectPing():
                self._witness(sender, message)
            case PingAck() if probe := self._probes.get(message.serial):
                probe.acked = True
                probe.on_ack()
            case PingNack() if probe := self._probes.get(message.serial):
                probe.nacks_due -= 1

    # Claims

    @property
    def _own_id(self) -> int:
        return id_of(self._own.contact)

    def _hear(self, claim: Claim) -> None:
        key = id_of(claim.contact)
        member = self._members.get(key)
        if key == self._own_id:
            self._refute(claim)
        elif member is None:
            if claim.state is State.ALIVE:
                self._accept(key, claim)
        elif _rank(claim) > _rank(member.claim):
            if claim.state is State.ALIVE or key in self._live:
                self._accept(key, claim)
        elif (
            self._lifeguard
            and _rank(claim) == _rank(member.claim)
            and claim.state is State.SUSPECT
            and claim.accuser not in member.accusers
            and len(member.accusers) <= CONFIRMATIONS
        ):
            member.accusers.add(claim.accuser)
            self._spread(claim)
            self._time_suspicion(member)

    def _accept(self, key: int, claim: Claim) -> None:
        self._members[key] = member = _Member(claim, self.runtime.now, {claim.accuser})
        self._spread(claim)
        if claim.state is State.DEAD:
            del self._live[key]
            self._on_failed(claim.contact)
        else:
            self._live[key] = claim.contact
        if claim.state is State.SUSPECT:
            self._time_suspicion(member)

    def _refute(self, claim: Claim) -> None:
        """A claim about an earlier boot of this host is outbid too."""
        if claim != self._own and claim.incarnation >= self._own.incarnation:
            self._own = Claim(self._own.contact, claim.incarnation + 1, State.ALIVE)
            self._slow_down(+1)
            self._spread(self._own)

    def _time_suspicion(self, member: _Member) -> None:
        lasts = self._suspicion * max(log10(self.fleet_size()), 1) * self._period
        if self._lifeguard and len(self._live) > CONFIRMATIONS:
            doubt = 1 - log(len(member.accusers)) / log(CONFIRMATIONS + 1)
            lasts *= 1 + (UNCONFIRMED_FACTOR - 1) * doubt
        self._after(max(member.since + lasts - self.runtime.now, 0), partial(self._expire, member))

    def _expire(self, member: _Member) -> None:
        claim = member.claim
        if self._members[id_of(claim.contact)] is member:
            self._hear(Claim(claim.contact, claim.incarnation, State.DEAD))

    # Dissemination

    def _spread(self, claim: Claim) -> None:
        self._news[id_of(claim.contact)] = 0, claim
        if self._fanout and not self._gossiping:
            self._gossiping = True
            self._after(self.runtime.random.randrange(self._gossip_every), self._gossip)

    def _take_news(self) -> list[Claim]:
        """The claims that have been sent least."""
        limit = RETRANSMITS * ceil(log10(self.fleet_size() + 1))
        chosen = sorted(self._news.items(), key=lambda item: item[1][0])[:NEWS_A_DATAGRAM]
        for key, (sent, claim) in chosen:
            self._news[key] = sent + 1, claim
            if sent + 1 >= limit:
                del self._news[key]
        return [claim for _, (_, claim) in chosen]

    def _gossip(self) -> None:
        lately = self.runtime.now - GOSSIP_TO_THE_DEAD
        dying = [each.claim.contact for each in self._dead() if each.since > lately]
        for contact in self._draw(self.contacts() + dying, self._fanout):
            if news := self._take_news():
                self.endpoint.send(contact, Gossip(news))
        self._gossiping = bool(self._news)
        if self._gossiping:
            self._after(self._gossip_every, self._gossip)

    def _join(self) -> None:
        if not self._members:
            for seed in self.node.seeds:
                Greet(self.endpoint, seed).when_done(self._on_greeted)
            self._after(2 * SECOND, self._join)

    def _on_greeted(self, greeting: Operation[Contact | None]) -> None:
        if not greeting.error and (seed := greeting.result()) and seed != self._own.contact:
            self._push_pull(seed)

    def _heal(self) -> None:
        """Swap lists with a live member, and at times with a dead one, which ends a partition."""
        dead = [each.claim.contact for each in self._dead()]
        tries_dead = self.runtime.random.random() < len(dead) / self.fleet_size()
        for contact in self._draw(self.contacts(), 1) + self._draw(dead, tries_dead):
            self._push_pull(contact)
        doublings = max(self.fleet_size() - 1, 31).bit_length() - 5  # beyond 32 members
        self._after(self._push_pull_every * (1 + doublings), self._heal)

    def _push_pull(self, contact: Contact) -> None:
        asking = Ask(self.endpoint, contact, self._whole_list())
        asking.when_done(lambda _: self._merge(None if asking.error else asking.result()))

    def _on_push_pull(self, _: Contact, theirs: PushPull) -> PushPull:
        ours = self._whole_list()
        self._merge(theirs)
        return ours

    def _whole_list(self) -> PushPull:
        return PushPull([self._own, *(member.claim for member in self._members.values())])

    def _merge(self, theirs: Message | None) -> None:
        """A death in another's list may be long out of date, so it only raises a suspicion."""
        for claim in theirs.members if isinstance(theirs, PushPull) else ():
            if claim.state is not State.ALIVE:
                claim = Claim(claim.contact, claim.incarnation, State.SUSPECT, self._own_id)
            self._hear(claim)


def _rank(claim: Claim) -> tuple[int, State]:
    return claim.incarnation, claim.state
