"""Keeps a replicated map the same on every host.

A host remembers which digest each of its neighbours in the tree has shown, and talks only to those
whose digest is not its own. So a change floods the tree at once, a new edge costs one exchange, and
at rest nothing is sent. That holds for any shape and pattern, and needs no root.

Each offer is sent once, not retried. A single try marks no peer as failed, so an older release that
drops these messages stays a member.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from overlay.core.backoff import Pauses
from overlay.core.contact import Contact
from overlay.core.endpoint import Caller
from overlay.core.errors import OverlayError
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.core.wire import Message, Natural, expect
from overlay.membership.service import Membership
from overlay.replication.map import ReplicatedMap

RETRY_FIRST = 200 * MILLISECOND
RETRY_MAX = 10 * SECOND
REATTACH_TIME = 3 * SECOND
"""How long a host may lack tree edges, as when it changes parent, before it uses other contacts."""
EDIT_TIMEOUT = 15 * SECOND
CATCH_UP_TRIES = 3
SPOT_CHECK_EVERY = 10 * SECOND

T = TypeVar("T")
E = TypeVar("E", bound=Hashable)


class Topology(Protocol):
    """The edges along which entries spread."""

    @property
    def on_summary(self) -> Listeners[[Any]]:
        """Rings at least once a period, and so soon after an edge has changed."""

    def relatives(self) -> list[Contact]: ...


class Sync(Message):
    """The digest of the sender's map, and entries that the receiver may lack.

    Each map has two subclasses, with tags of their own: an offer, and the reply to it. The reply
    carries all the entries if the two digests still differ, and otherwise none.
    """

    digest: Natural
    entries: list[Any]


@dataclass(slots=True)
class _Link:
    retry_at: int
    digest: int | None = None
    """What the neighbour last showed."""
    pauses: Pauses = field(default_factory=lambda: Pauses(RETRY_FIRST, RETRY_MAX))


class AntiEntropy(Caller, Generic[E]):
    def __init__(
        self,
        membership: Membership,
        topology: Topology,
        copy: ReplicatedMap[Any, Any, E],
        offer: type[Sync],
        holding: type[Sync],
    ) -> None:
        self.membership = membership
        self.informant: Contact | None = None
        """While the map merges entries, who sent them."""
        self._offer, self._holding = offer, holding
        self._endpoint = membership.endpoint
        self._runtime = membership.runtime
        self._topology = topology
        self._map = copy
        self._links: dict[Contact, _Link] = {}
        self._retry: Alarm | None = None
        """None until the map first changes, as until then there is nothing to spread."""
        self._keep_links_until = self._runtime.now
        copy.on_change.append(self._on_change)
        self._endpoint.serve(offer, self._on_offer, holding)

    def neighbours(self) -> list[Contact]:
        """Those in the tree; or, after a while without any, the routing contacts."""
        relatives = [each for each in self._topology.relatives() if each != self._endpoint.me]
        now = self._runtime.now
        if relatives:
            self._keep_links_until = now + REATTACH_TIME
            return relatives
        return list(
            self._links if now < self._keep_links_until else self.membership.table.entries.values()
        )

    def offer(self, peer: Contact, entries: list[E], caller: Caller) -> None:
        self._endpoint.request(peer, self._offer(self._map.digest, entries), caller, tries=1)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._take(peer, expect(reply, self._holding))
        self._spread()

    def _on_offer(self, peer: Contact, offer: Sync) -> Sync:
        self._take(peer, offer)
        digest = self._map.digest
        return self._holding(digest, [] if digest == offer.digest else self._map.everything())

    def _take(self, peer: Contact, shown: Sync) -> None:
        link = self._links.get(peer)
        if (self._retry or shown.entries) and not (link and link.digest == shown.digest):
            # The reply to an offer brings its sender up to date, so that needs no offer of ours.
            wait = RETRY_FIRST if isinstance(shown, self._offer) else 0
            self._links[peer] = _Link(self._runtime.now + wait, shown.digest)
        if shown.entries:
            self.informant = peer
            self._map.merge(shown.entries)
            self.informant = None

    def _on_change(self, news: list[E]) -> None:
        if self._retry is None:  # a fleet that never uses the map pays nothing
            self._retry = Alarm(self._runtime, self._spread)
            self.membership.on_tick.append(self._spread)
            self._topology.on_summary.append(lambda _: self._spread())
        self._spread(news)

    def _spread(self, news: list[E] | None = None) -> None:
        if self._retry is None or not self.membership.joined:
            return
        now = self._runtime.now
        self._links = {peer: self._links.get(peer) or _Link(now) for peer in self.neighbours()}
        for peer, link in self._links.items():
            if link.digest == self._map.digest:
                continue
            if news or now >= link.retry_at:
                entries = news or ([] if link.digest is None else self._map.everything())
                self.offer(peer, entries, self)
                link.retry_at = now + self._endpoint.round_trip(peer) + link.pauses.next()
            self._retry.set_by(link.retry_at)


class SpotChecks(Caller):
    """Compares the map with a random routing contact's, now and then, for ever.

    That takes entries past a host in the tree that cannot or will not pass them on.
    """

    def __init__(self, anti_entropy: AntiEntropy[E], copy: ReplicatedMap[Any, Any, E]) -> None:
        self._anti_entropy: AntiEntropy[Any] = anti_entropy
        self._map: ReplicatedMap[Any, Any, Any] = copy
        self._runtime = anti_entropy.membership.runtime
        self._check_later()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._anti_entropy.on_reply(peer, reply)
        if isinstance(reply, Sync) and reply.digest != self._map.digest:
            self._anti_entropy.offer(peer, self._map.everything(), self._anti_entropy)

    def _check_later(self) -> None:
        wait = self._runtime.stream("replication").randrange(
            SPOT_CHECK_EVERY // 2, SPOT_CHECK_EVERY * 3 // 2
        )
        self._runtime.call_at(self._runtime.now + wait, self._check)

    def _check(self) -> None:
        if contacts := list(self._anti_entropy.membership.table.entries.values()):
            self._anti_entropy.offer(self._runtime.stream("replication").choice(contacts), [], self)
        self._check_later()


class Editing(Operation[T], Caller):
    """Syncs with a neighbour, and then edits, so that no entry we lacked outranks the edit."""

    def __init__(self, anti_entropy: AntiEntropy[Any], edit: Callable[[], T]) -> None:
        self._membership = membership = anti_entropy.membership
        super().__init__(membership.runtime, EDIT_TIMEOUT)
        self._anti_entropy = anti_entropy
        self._edit = edit
        self._tries = 0
        self._catch_up()

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self._anti_entropy.on_reply(peer, reply)
        self._apply()

    def on_timeout(self, peer: Contact) -> None:
        self._catch_up()

    def _catch_up(self) -> None:
        if self.done:
            return
        runtime, peers = self._membership.runtime, self._anti_entropy.neighbours()
        if not self._membership.joined:
            runtime.call_at(runtime.now + RETRY_FIRST, self._catch_up)
        elif peers and self._tries < CATCH_UP_TRIES:
            self._anti_entropy.offer(peers[self._tries % len(peers)], [], self)
            self._tries += 1
        else:
            self._apply()

    def _apply(self) -> None:
        try:
            if not self.done:
                self.finish(self._edit())
        except OverlayError as error:
            self.fail(error)
