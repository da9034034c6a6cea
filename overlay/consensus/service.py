"""Puts the parts together, answers other nodes, and lets a voter leave or a group be refounded."""

from collections.abc import Callable
from functools import partial

from overlay.consensus.acceptor import Acceptor
from overlay.consensus.group import Group, count_in_sync, count_present, ids
from overlay.consensus.messages import (
    Accept,
    Close,
    Fetch,
    Hail,
    Prepare,
    Presence,
    Purpose,
    Refound,
    Registers,
    Vote,
)
from overlay.consensus.poll import Poll
from overlay.consensus.quorum import Quorum
from overlay.consensus.review import UNHURRIED, Reviews
from overlay.consensus.transfer import Transfer
from overlay.consensus.view import Fitness, Stamp, View
from overlay.consensus.writes import ConditionalWrite, Context, Rescues
from overlay.core.contact import Contact, id_of, is_dialable
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.storage import Storage
from overlay.core.wire import Message
from overlay.dht.service import Dht
from overlay.membership.nearest import Nearest
from overlay.membership.service import Membership
from overlay.tree.service import Tree

RESIGN_TIMEOUT = 30 * SECOND
RESTORE_TIMEOUT = 30 * SECOND
JOIN_WAIT = 10 * SECOND
INVITATION_LASTS = 5 * SECOND
CHECK_EVERY = 50 * MILLISECOND
SETTLING = 2 * SECOND
"""Time for voters that are changing to get in sync."""

Reply = Callable[[Message], None]


class Consensus:
    def __init__(self, membership: Membership, storage: Storage, dht: Dht, tree: Tree) -> None:
        self._runtime = membership.runtime
        self._membership = membership
        self._storage = storage
        self._acceptor = Acceptor(self._runtime, storage, membership.table.own_key)
        self.group = Group(membership, self._acceptor)
        self.quorum = Quorum(self.group, tree)
        self._leaving = False
        self._invited: tuple[View | None, int] | None = None
        """In which view, and until when."""
        context = Context(self.group, self.quorum, dht)
        self._reviews = Reviews(self.group, self.quorum)
        self._rescues = Rescues(context)
        Transfer(self.group)
        dht.inheritance.follow(self.quorum)
        dht.conditional = partial(ConditionalWrite, context)
        endpoint = membership.endpoint
        endpoint.serve_later(Hail, self._on_hail, Presence)
        endpoint.serve_later(Prepare, self._on_ballot, Vote)
        endpoint.serve_later(Accept, self._on_ballot)
        endpoint.serve_later(Fetch, self._on_fetch, Registers)
        endpoint.serve_later(Refound, self._on_refound)
        endpoint.serve(Close, self._on_close)
        if not membership.confined:
            self.quorum.start()

    def resign(self) -> Operation[None]:
        """Ends once the group can do without this node, or if waiting would not help it."""
        self._leaving = True
        return Procedure(self._runtime, RESIGN_TIMEOUT, self._resign())

    def restore_quorum(self) -> Operation[bool]:
        """Take the voters that do not answer for dead. True if a new group had to be founded."""
        return Procedure(self._runtime, RESTORE_TIMEOUT, self._restore_quorum())

    def _resign(self) -> Steps[None]:
        group, runtime = self.group, self._runtime
        while self._invited and self._invited[0] is group.view and runtime.now < self._invited[1]:
            yield Sleep(runtime, CHECK_EVERY)
        self._reviews.irreplaceable = False
        while group.index is not None and not self._reviews.irreplaceable:
            self._reviews.hasten(turn=CHECK_EVERY)  # the others do not know that we are leaving
            yield Sleep(runtime, CHECK_EVERY)
        while (view := group.view) and group.me in view.retired:  # they may need our registers
            replies = yield from result_of(self._poll_in_sync(view))
            if count_in_sync(view, replies) >= view.majority:
                return
            if group.view is view and count_present(view, replies) < view.majority:
                return
            yield Sleep(runtime, CHECK_EVERY)

    def _restore_quorum(self) -> Steps[bool]:
        group = self.group
        yield from self._join_or_carry_on_alone()
        if (yield from self._has_majority()):
            return False
        # One agreed host founds it, as the operator may give the word on many at once.
        lost = group.stamp
        point = lost.group if lost else 0
        nearest = yield from result_of(Nearest(self._membership, point, 1, patient=True))
        yield group.ask(map(id_of, nearest), Refound(lost))
        if not (yield from self._has_majority()):
            raise Unreachable("no new group of voters could be founded; try again")
        return True

    def _join_or_carry_on_alone(self) -> Steps[None]:
        """A survivor that has restarted may have no seed left to join through."""
        give_up_at = self._runtime.now + JOIN_WAIT
        while not self._membership.joined:
            yield Sleep(self._runtime, CHECK_EVERY)
            if self._runtime.now >= give_up_at:
                if self.group.view is None:
                    raise Unreachable("this node has never joined a fleet; check its `join`")
                self._membership.joining.found_if_alone()

    def _has_majority(self) -> Steps[bool]:
        group, runtime = self.group, self._runtime
        lacking: View | None = None
        while view := group.view:
            began = runtime.now
            in_sync = count_in_sync(view, (yield from result_of(self._poll_in_sync(view))))
            if group.view is not view:
                continue
            if in_sync >= view.majority or view is lacking:
                self.quorum.note_roll_call(view, in_sync, began)
                return in_sync >= view.majority
            lacking = view
            yield Sleep(runtime, SETTLING)
        return False

    def _poll_in_sync(self, view: View) -> Poll:
        return self.group.ask(
            ids(view.voters),
            Hail(view),
            lambda replies: count_in_sync(view, replies) >= view.majority,
        )

    # Answering

    def _on_hail(self, _: Contact, hail: Hail, reply: Reply) -> None:
        group = self.group
        group.learn(hail.view)
        if hail.purpose is Purpose.CONFIRM and not self.quorum.cut_off:
            self.quorum.refresh()
        elif hail.view == group.view:
            if hail.purpose is Purpose.REVIEW:
                self._reviews.put_off()
            elif hail.purpose is Purpose.INVITE and not self._leaving:
                self._invited = group.view, self._runtime.now + INVITATION_LASTS
        self._answer(reply, self._presence(hail.view.stamp if hail.view else None))

    def _on_ballot(self, _: Contact, request: Prepare | Accept, reply: Reply) -> None:
        acceptor, instance = self._acceptor, request.instance
        entitled = self.group.in_sync and request.stamp == self.group.stamp
        if not (entitled and acceptor.has_room_for(instance)):
            self._answer(reply, self._presence(request.stamp))
        elif isinstance(request, Prepare):
            self._answer(reply, Vote(acceptor.prepare(instance, request.ballot)))
        else:
            self._answer(reply, Vote(acceptor.accept(instance, request.ballot, request.value)))
        self._rescues.watch()

    def _on_close(self, _: Contact, close: Close) -> None:
        self._acceptor.close(close.instance, close.winner)
        self._rescues.watch()

    def _on_fetch(self, _: Contact, fetch: Fetch, reply: Reply) -> None:
        self.group.learn(fetch.view)
        stamp, synced = fetch.view.stamp, self._acceptor.standing.synced
        if stamp == self.group.stamp and synced and (stamp == synced or stamp.follows(synced)):
            self._answer(reply, Registers(synced, *self._acceptor.page(fetch.after)))
        else:
            self._answer(reply, self._presence(stamp))

    def _on_refound(self, _: Contact, refound: Refound, reply: Reply) -> None:
        own, era = self.group.stamp, refound.stamp.era + 1 if refound.stamp else 1
        if own is None or (refound.stamp and own.era < era):
            self.group.found(era)
        self._answer(reply, self._presence(refound.stamp))

    def _answer(self, reply: Reply, answer: Message) -> None:
        self._acceptor.when_durable(partial(self._on_durable, reply, answer))

    def _on_durable(self, reply: Reply, answer: Message, durable: bool) -> None:
        if durable:
            reply(answer)
        else:
            reply(Presence(None, None, self.group.me.disk, Fitness.UNFIT, None))
            self._reviews.hasten(UNHURRIED)

    def _presence(self, known: Stamp | None) -> Presence:
        standing, seen_at = self._acceptor.standing, self.quorum.seen_at
        is_news = standing.view and (known is None or standing.view.stamp > known)
        return Presence(
            standing.view if is_news else None,
            None if seen_at is None else max(self._runtime.now - seen_at, 0),
            standing.me.disk,
            self._fitness(),
            standing.synced,
        )

    def _fitness(self) -> Fitness:
        if self._leaving:
            return Fitness.UNFIT
        if not self._storage.durable:
            return Fitness.TRANSIENT
        return Fitness.DIALABLE if is_dialable(self._membership.endpoint.me) else Fitness.BEHIND_NAT
