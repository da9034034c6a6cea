"""This node's place in the group: the view that it holds, and its dealings with the voters."""

from collections.abc import Callable, Iterable, Mapping

from overlay.consensus.acceptor import Acceptor
from overlay.consensus.messages import Hail, Presence, Purpose
from overlay.consensus.poll import POLL_TIMEOUT, AddressBook, Poll, Replies
from overlay.consensus.view import Stamp, View, Voter
from overlay.core.contact import Contact, id_of
from overlay.core.listeners import Listeners
from overlay.core.wire import Message
from overlay.membership.service import Membership


class Group:
    def __init__(self, membership: Membership, acceptor: Acceptor) -> None:
        self.membership = membership
        self.runtime = membership.runtime
        self.random = self.runtime.stream("consensus")
        self.acceptor = acceptor
        self.book = AddressBook(membership)
        self.me = acceptor.standing.me
        self.on_view: Listeners[[View | None]] = Listeners()
        """Told the view that has just been replaced."""
        self.on_synced: Listeners[[]] = Listeners()
        self.joined_at = self.runtime.now
        membership.on_joined.append(self._on_joined)

    def _on_joined(self) -> None:
        self.joined_at = self.runtime.now

    @property
    def view(self) -> View | None:
        return self.acceptor.standing.view

    @property
    def stamp(self) -> Stamp | None:
        view = self.acceptor.standing.view
        return view.stamp if view else None

    @property
    def index(self) -> int | None:
        """Where this node stands among the voters, if it is one. Duties fall to the first."""
        voters = self.view.voters if self.view else ()
        return voters.index(self.me) if self.me in voters else None

    @property
    def in_sync(self) -> bool:
        """Whether this node can vote."""
        return self.view is not None and self.acceptor.standing.synced == self.view.stamp

    def lacks(self, stamp: Stamp) -> bool:
        return self.view is None or stamp > self.view.stamp

    def learn(self, view: View | None) -> None:
        if view and self.lacks(view.stamp):
            replaced = self.view
            self.acceptor.enter(view)
            self.on_view(replaced)

    def found(self, era: int) -> None:
        """Begin a new group, with this node as its one voter."""
        stamp = Stamp(era, 1, self.random.getrandbits(64), 0)
        self.acceptor.install(stamp, ())
        self.learn(View(stamp, kept=(), added=(self.me,), retired=()))
        self.on_synced()

    def ask(
        self,
        hosts: Iterable[int],
        request: Message,
        enough: Callable[[Replies], bool] = lambda _: False,
        *,
        contacts: Mapping[int, Contact] = {},
        timeout: int = POLL_TIMEOUT,
    ) -> Poll:
        """A poll that learns of any newer view from the replies, and ends if there is one."""
        asked_in = self.view

        def is_over(replies: Replies) -> bool:
            latest = next(reversed(replies.values()), None)
            if isinstance(latest, Presence):
                self.learn(latest.view)
            return self.view is not asked_in or enough(replies)

        return Poll(self.book, hosts, request, is_over, contacts=contacts, timeout=timeout)

    def hail(
        self,
        contacts: Iterable[Contact],
        purpose: Purpose = Purpose.GOSSIP,
        timeout: int = POLL_TIMEOUT,
    ) -> Poll:
        by_id = {id_of(contact): contact for contact in contacts}
        return self.ask(by_id, Hail(self.view, purpose), contacts=by_id, timeout=timeout)


def ids(voters: Iterable[Voter]) -> list[int]:
    return [voter.id for voter in voters]


def presences(replies: Replies) -> dict[Voter, Presence]:
    return {
        Voter(host, reply.disk): reply
        for host, reply in replies.items()
        if isinstance(reply, Presence)
    }


def count_present(view: View, replies: Replies) -> int:
    return len(presences(replies).keys() & view.voters)


def count_in_sync(view: View, replies: Replies) -> int:
    return sum(presence.synced == view.stamp for presence in presences(replies).values())
