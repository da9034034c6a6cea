"""Keeps the voters what they should be, as hosts come and go.

A review compares the view with the hosts that answer, and proposes the next view if they differ.
Every voter has one due at all times, and events only bring it forward. Voters take turns in the
view's order, and one that hears of another's review puts off its own. That only saves work:
Paxos decides between reviews that overlap.
"""

from overlay.consensus.group import Group, count_present, ids, presences
from overlay.consensus.messages import Hail, Open, Purpose, instance_after
from overlay.consensus.paxos import Proposal
from overlay.consensus.poll import Replies
from overlay.consensus.quorum import Quorum
from overlay.consensus.view import VOTERS_MAX, Fitness, View, Voter, choose_voters
from overlay.core.contact import Contact, id_of
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND, Alarm
from overlay.membership.nearest import Nearest

REVIEW_TIMEOUT = 15 * SECOND
AT_REST = 60 * SECOND
"""Between reviews, while the tree vouches for the majority."""
UNHURRIED = 10 * SECOND
"""Between reviews otherwise, and before a healthy voter gives way to a nearer host."""
GAP_PER_VOTER = 30 * MILLISECOND
"""Between reviews that are urgent. A small group is cheap to review, and bears few failures."""
STARTING = 3 * SECOND
"""For so long after its own start, a voter takes absent ones to be starting too."""
TURN = 300 * MILLISECOND
NEIGHBOURS = 20
WIDTHS = 20, 80, 320
"""If too few of the hosts in the table are fit to vote, lookups find so many in turn."""
BALLOTS_MAX = 4


class Reviews:
    def __init__(self, group: Group, quorum: Quorum) -> None:
        self.irreplaceable = False
        """The last review found no majority, or no host that is staying."""
        self._group = group
        self._quorum = quorum
        self._runtime = group.runtime
        self._started_at = self._runtime.now
        self._reviewing = False
        self._alarm = Alarm(self._runtime, self._on_due)
        self._last_at = self._runtime.now - AT_REST
        self._gap = AT_REST
        """How long after the last review the next is wanted."""
        membership = group.membership
        membership.on_joined.append(self.hasten)
        membership.on_added.append(self._on_added)
        membership.on_removed.append(self._on_removed)
        quorum.on_attendance.append(self._on_attendance)
        group.on_view.append(self._on_view)

    def hasten(self, gap: int = 0, turn: int = TURN) -> None:
        view, index = self._group.view, self._group.index
        if view and index is not None and self._group.membership.joined:
            self._gap = min(self._gap, max(gap, len(view.voters) * GAP_PER_VOTER))
            due = max(self._runtime.now, self._last_at + min(self._gap, UNHURRIED))
            self._alarm.set_by(due + index * turn)

    def put_off(self) -> None:
        """A review has just begun, here or on another voter."""
        self._last_at, self._gap = self._runtime.now, AT_REST
        self._alarm.clear()
        self.hasten(AT_REST)

    def _on_view(self, replaced: View | None) -> None:
        self.irreplaceable = False
        self.hasten(UNHURRIED if replaced and self._is_full() else 0)

    def _on_added(self, contact: Contact) -> None:
        view = self._group.view
        if view is None or self._group.index is None:
            return
        point = view.stamp.group
        if not self._is_full():
            self.hasten()
        elif id_of(contact) ^ point <= max(voter.id ^ point for voter in view.voters):
            self.hasten(UNHURRIED)

    def _on_removed(self, contact: Contact) -> None:
        view = self._group.view
        if view and self._group.index is not None and id_of(contact) in ids(view.voters):
            self.hasten()

    def _on_attendance(self) -> None:
        view = self._group.view
        if view and self._quorum.present != len(view.voters):
            self.hasten()

    def _is_full(self) -> bool:
        return self._group.view is not None and len(self._group.view.voters) == VOTERS_MAX

    def _on_due(self) -> None:
        view, now = self._group.view, self._runtime.now
        if view is None or self._group.index is None:
            return
        if self._reviewing:
            self._alarm.set(now + GAP_PER_VOTER)
        elif self._quorum.vouched and now - self._last_at < self._gap:
            self._alarm.set(now + UNHURRIED)
        else:
            self.put_off()
            self._reviewing = True
            Procedure(self._runtime, REVIEW_TIMEOUT, self._review(view)).when_done(self._on_ended)

    def _on_ended(self, _: object) -> None:
        self._reviewing = False

    def _review(self, view: View) -> Steps[None]:
        group, began = self._group, self._runtime.now
        replies = yield from result_of(group.ask(ids(view.voters), Hail(view, Purpose.REVIEW)))
        if group.view is not view:
            return
        present = count_present(view, replies)
        self._quorum.note_roll_call(view, present, began)
        if present < view.majority:
            self.irreplaceable = True
            return
        if present < len(view.voters) and began - self._started_at < STARTING:
            self.hasten(STARTING)
            return
        canvass = _Canvass(group, view, replies)
        yield from canvass.run()
        if group.view is not view:
            return
        voters, contacts = choose_voters(view, canvass.live), canvass.contacts
        self.irreplaceable = canvass.saw_everybody and not voters
        unfinished = group.acceptor.get(instance_after(view.stamp))
        if voters and set(voters) != set(view.voters):
            yield from self._change(view, view.successor(voters), contacts)
        elif isinstance(unfinished, Open) and isinstance(unfinished.value, View):
            yield from self._change(view, view.successor(view.voters), contacts)

    def _change(self, view: View, wanted: View, contacts: dict[int, Contact]) -> Steps[None]:
        group = self._group
        invitation = group.ask(ids(wanted.added), Hail(view, Purpose.INVITE), contacts=contacts)
        answers = presences((yield from result_of(invitation)))
        willing = [voter for voter in answers if answers[voter].fitness is not Fitness.UNFIT]
        if set(willing) == set(wanted.added):
            proposal = Proposal(group, instance_after(view.stamp), wanted)
            for _ in range(BALLOTS_MAX):
                if group.view is not view:
                    return
                chosen = yield from proposal.attempt(view)
                if isinstance(chosen, View):
                    group.learn(chosen)
                    group.ask(ids(chosen.former + chosen.added), Hail(chosen), contacts=contacts)
                    return
        self.hasten()


class _Canvass:
    """Finds the hosts that could vote, beside the voters that have answered."""

    def __init__(self, group: Group, view: View, replies: Replies) -> None:
        self.live: dict[Voter, Fitness] = {}
        self.contacts: dict[int, Contact] = {}
        self.saw_everybody = False
        self._group = group
        self._view = view
        self._note(replies)

    def run(self) -> Steps[None]:
        membership, point = self._group.membership, self._view.stamp.group
        yield from self._hail(membership.table.nearest(point, NEIGHBOURS))
        if len(membership.table) < NEIGHBOURS and choose_voters(self._view, self.live):
            return
        for width in WIDTHS:
            dialable = sum(fitness is Fitness.DIALABLE for fitness in self.live.values())
            if dialable >= VOTERS_MAX or self.saw_everybody:
                return
            nearest = yield from result_of(Nearest(membership, point, width, patient=False))
            yield from self._hail(nearest)
            self.saw_everybody = len(nearest) < width

    def _hail(self, contacts: list[Contact]) -> Steps[None]:
        asked = {*self.contacts, *ids(self._view.voters)}
        fresh = {id_of(each): each for each in contacts if id_of(each) not in asked}
        self.contacts |= fresh
        self._note((yield from result_of(self._group.hail(fresh.values()))))

    def _note(self, replies: Replies) -> None:
        self.live |= {voter: presence.fitness for voter, presence in presences(replies).items()}
