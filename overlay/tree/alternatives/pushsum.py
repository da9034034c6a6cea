"""Push-sum (Kempe, Dobra and Gehrke) that survives loss and crashes, as G-GAP does.

A host's *mass* is its own input, less what has flowed out over its links. Once a period it pushes
half of it over one link, and the peer pushes half of its own back. Every host's mass then tends to
the same proportions as the sum of all inputs.

Messages carry a link's whole net flow, never an increment, so one that is lost or repeated neither
destroys mass nor makes any. Dropping the link to a dead host takes back all that it was given and
returns all that it gave. Inputs may change at any time, so there are no rounds or restarts.
"""

import math
from collections.abc import Callable
from typing import Annotated, TypeAlias

from msgspec import Meta

from overlay.core.contact import Contact, id_of
from overlay.core.endpoint import Caller
from overlay.core.listeners import Listeners
from overlay.core.wire import Message, Natural, expect
from overlay.membership.service import Membership

LINKS_MAX = 128
QUANTITIES_MAX = 512

Vector: TypeAlias = Annotated[dict[int, float], Meta(max_length=QUANTITIES_MAX)]
"""Amounts by the quantity's key. Only the quantities that both ends know flow over a link."""


class Share(Message, tag=76):
    serial: Natural
    flow: Vector
    """All that the sender has given the receiver, net, before this push."""
    push: Vector


class ShareBack(Message, tag=77):
    serial: Natural
    flow: Vector | None
    """The asker's net flow after both pushes. None refuses the exchange."""
    abandoned: Natural = 0
    """The serial of a push that this one overtook, whose retries are to be refused."""


class _Link:
    __slots__ = ("answered", "asking", "doubted", "flow", "used_at")

    def __init__(self, used_at: int) -> None:
        self.flow: Vector = {}
        self.used_at = used_at
        self.asking: Share | None = None
        """Our push, while it is in flight."""
        self.doubted = False
        self.answered = ShareBack(0, None)


class PushSum(Caller):
    def __init__(self, membership: Membership, inputs: Callable[[], Vector], period: int) -> None:
        self.on_exchanged: Listeners[[]] = Listeners()
        """An exchange that we started has ended."""
        self._membership = membership
        self._endpoint = endpoint = membership.endpoint
        self._runtime = membership.runtime
        self._inputs = inputs
        self._period = period
        self._links: dict[Contact, _Link] = {}
        self._serial = 0
        endpoint.serve(Share, self._on_share, ShareBack)
        endpoint.on_failed.append(self._on_failed)
        membership.on_joined.append(self._start)

    def mass(self) -> Vector:
        mass = self._inputs()
        for link in self._links.values():
            for key, amount in link.flow.items():
                if key in mass:
                    mass[key] -= amount
        return mass

    def on_reply(self, peer: Contact, reply: Message) -> None:
        reply = expect(reply, ShareBack)
        link = self._links.get(peer)
        if link and link.asking and link.asking.serial == reply.serial:
            link.flow = link.asking.flow if reply.flow is None else _finite(reply.flow)
            link.asking, link.doubted = None, False
            if reply.abandoned:
                link.answered = ShareBack(reply.abandoned, None)
            self.on_exchanged()

    def on_timeout(self, peer: Contact) -> None:
        """To drop a live link upsets the estimates, so it takes two failures in a row."""
        link = self._links.get(peer)
        if link is None or link.asking is None:
            return
        if link.doubted:
            del self._links[peer]
        else:
            link.doubted = True
            self._endpoint.request(peer, link.asking, self)

    def _on_failed(self, peer: Contact) -> None:
        if peer in self._links and not self._links[peer].asking:
            self._push(peer)

    def _start(self) -> None:
        first = self._runtime.now + self._runtime.stream("tree").randrange(self._period)
        self._runtime.call_at(first, self._on_period)

    def _on_period(self) -> None:
        now = self._runtime.now
        self._runtime.call_at(now + self._period, self._on_period)
        self._link_every_bucket()
        idle = [peer for peer, link in self._links.items() if not link.asking]
        if idle:
            self._push(min(idle, key=lambda peer: self._links[peer].used_at))
        elif not self._links:
            self.on_exchanged()

    def _link_every_bucket(self) -> None:
        """A link at each distance makes a graph that mixes like a hypercube."""
        table, random = self._membership.table, self._runtime.stream("tree")
        linked = {table.bucket_of(id_of(peer)) for peer in self._links}
        for bucket, size in enumerate(table.sizes):
            if size and bucket not in linked:
                peer = table.entries[random.choice(table.bucket(bucket))]
                self._links[peer] = _Link(self._runtime.now - random.randrange(self._period))

    def _push(self, peer: Contact) -> None:
        link = self._links[peer]
        push = {key: amount / 2 for key, amount in self.mass().items()}
        before = {key: link.flow.get(key, 0.0) for key in push}
        link.flow = {key: before[key] + push[key] for key in push}
        self._serial += 1
        link.asking, link.used_at = Share(self._serial, before, push), self._runtime.now
        self._endpoint.request(peer, link.asking, self)

    def _on_share(self, peer: Contact, share: Share) -> ShareBack:
        link = self._links.get(peer)
        if link and share.serial <= link.answered.serial:
            return link.answered
        # When two pushes cross on one link, that of the lesser contact stands.
        crossed = link and link.asking and self._endpoint.me < peer
        if crossed or (link is None and len(self._links) >= LINKS_MAX):
            return ShareBack(share.serial, None)
        before, push = _finite(share.flow), _finite(share.push)
        link = link or self._links.setdefault(peer, _Link(0))
        link.flow = {key: -amount for key, amount in before.items()}
        mass = self.mass()
        after = {
            key: amount + push.get(key, 0.0) - mass[key] / 2
            for key, amount in before.items()
            if key in mass
        }
        link.flow = {key: -amount for key, amount in after.items()}
        link.answered = ShareBack(share.serial, after, link.asking.serial if link.asking else 0)
        link.asking, link.doubted, link.used_at = None, False, self._runtime.now
        return link.answered


def _finite(vector: Vector) -> Vector:
    """One infinity would spread to every host, and never leave."""
    return {key: amount for key, amount in vector.items() if math.isfinite(amount)}
