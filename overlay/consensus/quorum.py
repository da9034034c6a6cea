"""Whether this node is with a majority of the voters, which is what "not cut off" means.

The evidence comes down the tree, in the census. While the tree does not vouch for a majority,
nodes gossip their views and the age of their evidence, which begins with a voter's review.
No vote relies on any of this.

After a mass failure, every node wants fresher evidence at once. So in a large fleet only the voters
call the roll. Any other node asks one that is nearer to them, which asks on for all of them.
"""

from contextlib import suppress
from functools import partial

from overlay.consensus.census import NOBODY, Attendance, Census, attendance_of, decode_view
from overlay.consensus.group import Group, count_present, ids, presences
from overlay.consensus.messages import Hail, Purpose
from overlay.consensus.poll import POLL_TIMEOUT, Poll, Replies
from overlay.consensus.view import View
from overlay.core.backoff import Backoff, Pauses
from overlay.core.contact import Contact, id_of
from overlay.core.errors import Unreachable
from overlay.core.listeners import Listeners
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import Malformed
from overlay.membership.nearest import Nearest
from overlay.tree.service import STALE_PERIODS, Tree

GOSSIP_MIN = 250 * MILLISECOND
GOSSIP_MAX = 10 * SECOND
SPARE_GOSSIPS = 4
"""Evidence reaches N nodes in about log2(N) rounds of gossip, and lasts for so many more."""
GRACE_PERIODS = 4
"""How long the tree vouches for a majority, and how long it may take to count new voters."""
CONFIRM_TIMEOUT = 30 * SECOND
BRIEF_TIMEOUT = SECOND
"""How long a node that is cut off waits for the voters before it refuses a write."""
DIRECT_FLEET_MAX = 200
"""In a fleet of up to about this many, every node calls the roll itself."""
GO_BETWEENS = 3
ASK_AGAIN_AFTER = 100 * MILLISECOND
SECOND_HAND_TIMEOUT = 4 * SECOND
"""After one to three times this, a node that has had no evidence from others calls the roll."""
FOUND_AFTER_REPLIES = 4
"""A node that may found a group first asks so many peers whether there is one."""


class NoQuorum(Unreachable):
    """A majority of the voters is out of reach."""

    code = "no-quorum"


def describe_shortage(view: View, present: int) -> str:
    return (
        f"needs {view.majority} of the {len(view.voters)} voters, and has {present} within reach; "
        "if the others are gone for good, run `overlay forget --failed`"
    )


def _shortage(view: View, present: int) -> NoQuorum:
    return NoQuorum(f"no quorum: this {describe_shortage(view, present)}")


class Quorum:
    def __init__(self, group: Group, tree: Tree) -> None:
        self.may_found = False
        """Whether this node has no seeds, or is the first of its own. The driver says."""
        self.seen_at: int | None = None
        """A majority of the voters was within reach at this time, or later."""
        self.present: int | None = None
        """How many voters there were at the last count."""
        self.on_change: Listeners[[]] = Listeners()
        """`cut_off` has changed, or the node has entered another group."""
        self.on_attendance: Listeners[[]] = Listeners()
        """The census shows other voters than it did."""
        self._group = group
        self._membership = group.membership
        self._runtime = group.runtime
        self._tree = tree
        self._period = max(tree.settings.period, SECOND)
        self._census = Census(self._sample)
        self._attendance = NOBODY
        self._counted_view: View | None = None
        self._counted = 0
        """The view in that attendance, and how many of its voters it shows."""
        self._excused_until = self._runtime.now
        self._vouched_at: int | None = None
        self._missed_at: int | None = None
        """When a majority was last found lacking, unless one has been seen since."""
        self._was_cut_off = True
        self._confirming: list[Operation[None]] = []
        self._refreshing = False
        self._gossip = Backoff(
            self._runtime, group.random, self._on_gossip_due, GOSSIP_MIN, GOSSIP_MAX
        )
        self._replies_without_view = 0

    def start(self) -> None:
        self._tree.vertices.keep(self._census)
        self._tree.totals.on_newer.append(self._on_totals)
        self._membership.on_joined.append(self._on_gossip_due)
        self._group.on_view.append(self._on_view)
        self._group.on_synced.append(self._on_synced)

    @property
    def cut_off(self) -> bool:
        now = self._runtime.now
        if self._missed_at is not None:
            return True
        if self.vouched:
            return False
        rounds = self._membership.table.estimate_size().bit_length() + SPARE_GOSSIPS
        lasts = max(rounds * GOSSIP_MAX, STALE_PERIODS * self._period)
        return self.seen_at is None or now - self.seen_at > lasts

    @property
    def group(self) -> int | None:
        """The identity of the group, which changes when groups merge or one is refounded."""
        stamp = self._group.stamp
        return stamp.group if stamp else None

    @property
    def vouched(self) -> bool:
        """Whether the tree has lately shown a majority."""
        since = self._runtime.now - GRACE_PERIODS * self._period
        return self._vouched_at is not None and self._vouched_at > since

    def confirm(self) -> Operation[None]:
        """Get fresh evidence of a majority, or fail with `NoQuorum`. Overlapping calls share it."""
        confirming: Operation[None] = Operation(self._runtime, CONFIRM_TIMEOUT)
        self._confirming.append(confirming)
        self.refresh()
        return confirming

    def refresh(self) -> None:
        """The same, for an asker that will look at `seen_at` later."""
        if not self._refreshing:
            self._refreshing = True
            Procedure(self._runtime, CONFIRM_TIMEOUT, self._refresh()).when_done(self._on_refreshed)

    def note_roll_call(self, view: View, present: int, began: int) -> None:
        self.present = present
        if present >= view.majority:
            self._note_seen(began)
        elif not self.vouched:
            self._note_missed()

    def _refresh(self) -> Steps[None]:
        group, runtime, began = self._group, self._runtime, self._runtime.now
        until = began + group.random.randrange(SECOND_HAND_TIMEOUT, 3 * SECOND_HAND_TIMEOUT)
        peer, pauses = self._go_between(), Pauses(ASK_AGAIN_AFTER // 2, SECOND, 1.4)
        while peer and runtime.now < until and not self.cut_off:
            asked_at = runtime.now
            patience = self._membership.endpoint.round_trip(peer) + 2 * ASK_AGAIN_AFTER
            replies = yield from result_of(group.hail([peer], Purpose.CONFIRM, patience))
            self._note_hearsay(asked_at, replies)
            peer = peer if replies else self._go_between()
            if self.seen_at is not None and self.seen_at >= began:
                return
            yield Sleep(runtime, pauses.next())
            if self.cut_off and group.view and self.present is not None:
                raise _shortage(group.view, self.present)
        yield from self._call_roll()

    def _go_between(self) -> Contact | None:
        table, point = self._membership.table, self.group
        if point is None or self._group.in_sync or table.estimate_size() <= DIRECT_FLEET_MAX:
            return None
        nearest = table.nearest(point, GO_BETWEENS)
        nearer = [each for each in nearest if id_of(each) ^ point < table.own_key ^ point]
        return self._group.random.choice(nearer) if nearer else None

    def _call_roll(self) -> Steps[None]:
        group = self._group
        while view := group.view:
            began, timeout = self._runtime.now, BRIEF_TIMEOUT if self.cut_off else POLL_TIMEOUT
            news = Procedure(self._runtime, timeout, self._ask_for_news(view))
            replies = yield from result_of(self._poll_majority(view, timeout))
            present = count_present(view, replies)
            if present < view.majority:
                yield news
            news.cancel()
            if group.view is view:
                self.note_roll_call(view, present, began)
                if present >= view.majority:
                    return
                raise _shortage(view, present)
        raise NoQuorum(
            "no quorum: this needs 1 voter and has 0, as the fleet has none yet; start the first "
            "host in `join`, or if that is gone for good, run `overlay forget --failed`"
        )

    def _on_refreshed(self, refresh: Operation[None]) -> None:
        self._refreshing = False
        waiting, self._confirming = self._confirming, []
        for confirming in waiting:
            if refresh.error:
                confirming.fail(refresh.error)
            else:
                confirming.finish(None)

    def _poll_majority(self, view: View, timeout: int) -> Poll:
        return self._group.ask(
            ids(view.voters),
            Hail(view),
            lambda replies: count_present(view, replies) >= view.majority,
            timeout=timeout,
        )

    def _ask_for_news(self, view: View) -> Steps[None]:
        """If the voters that we know have all been replaced, it is by the hosts next to them."""
        if not self.vouched:  # or the census would have told us
            lookup = Nearest(self._membership, view.stamp.group, 2, patient=False)
            yield self._group.hail((yield from result_of(lookup)))

    # The census

    def _sample(self) -> Attendance:
        group = self._group
        if group.view is None or group.index is None:
            return NOBODY
        able = group.in_sync or group.view.stamp.follows(group.acceptor.standing.synced)
        return attendance_of(group.me, group.view, able)

    def _on_totals(self, _: bool) -> None:
        totals, now = self._tree.totals, self._runtime.now
        attendance = totals.summary(self._census)
        if not isinstance(attendance, Attendance):
            return
        changed = attendance != self._attendance
        if changed:
            self._count(attendance)
        view = self._counted_view
        if view and view.stamp.group != self.group:
            view = None
        self.present = self._counted if view else 0
        if view and self._counted >= view.majority:
            self._vouched_at, self._missed_at, self._excused_until = now, None, now
            self._note_seen(now - totals.age)
        elif not (view and self._is_excused(view)):
            self._vouched_at = None
            self._note_missed()
        if changed:
            self.on_attendance()

    def _is_excused(self, view: View) -> bool:
        """Whether a shortfall may be no more than new voters whose marks are on their way."""
        hosts = self._tree.fleet_size() or 0
        return self._runtime.now < self._excused_until and hosts >= view.majority

    def _count(self, attendance: Attendance) -> None:
        view = None
        with suppress(Malformed):
            view = decode_view(attendance.view)
        if view and view != self._counted_view and len(view.kept) < view.majority:
            self._excused_until = self._runtime.now + GRACE_PERIODS * self._period
        self._attendance, self._counted_view = attendance, view
        self._counted = attendance.count(view) if view else 0
        self._group.learn(view)

    def _on_view(self, replaced: View | None) -> None:
        view = self._group.view
        assert view
        if replaced and replaced.stamp.group != view.stamp.group:
            self.seen_at = self.present = self._vouched_at = self._missed_at = None
            self._was_cut_off = True
            self.on_change()
        if replaced and not self.vouched:
            self._gossip_soon()
        if self._group.index is not None or (replaced and self._group.me in replaced.voters):
            self._tree.vertices.resample(urgent=False)

    def _on_synced(self) -> None:
        view = self._group.view
        assert view
        if len(view.voters) == 1:
            self._note_seen(self._runtime.now)
        # Nodes learn of a small change from the voters that they know.
        self._tree.vertices.resample(urgent=len(view.kept) < view.majority or self.cut_off)

    # Gossip

    def _on_gossip_due(self) -> None:
        self._tell()
        table, group, now = self._membership.table, self._group, self._runtime.now
        if not self.cut_off:
            self._gossip.pauses.next()  # with a majority, there is only a new view to tell of
        self._gossip.wait()
        if self.vouched:
            return
        if table:
            peer = table.entries[group.random.choice(table.keys)]
            group.hail([peer]).when_done(partial(self._on_gossip, now))
        elif group.view:
            self.confirm()
        else:
            self._found_if_first()

    def _on_gossip(self, asked_at: int, poll: Poll) -> None:
        seen_before = self.seen_at
        self._note_hearsay(asked_at, poll.result())
        if self.cut_off and self.seen_at != seen_before and self._go_between() is None:
            self.refresh()  # the majority has been back, and hearsay of it is too old to count
        if poll.result() and self._group.view is None:
            self._replies_without_view += 1
            if self._replies_without_view >= FOUND_AFTER_REPLIES:
                self._found_if_first()

    def _found_if_first(self) -> None:
        if self.may_found and self._group.view is None:
            self._group.found(era=0)

    def _gossip_soon(self) -> None:
        if self._membership.joined:
            self._gossip.hasten()

    # Evidence

    def _note_hearsay(self, asked_at: int, replies: Replies) -> None:
        for presence in presences(replies).values():
            if presence.seen_ago is not None and self._group.view:
                self._note_seen(asked_at - presence.seen_ago)

    def _note_seen(self, when: int) -> None:
        if self.seen_at is None or when > self.seen_at:
            self.seen_at = when
        if self._missed_at is not None and when >= self._missed_at:
            self._missed_at = None
        if self._was_cut_off:
            self._tell()

    def _note_missed(self) -> None:
        self._missed_at = self._runtime.now
        self._tell()

    def _tell(self) -> None:
        if self.cut_off != self._was_cut_off:
            self._was_cut_off = not self._was_cut_off
            if self._was_cut_off:
                self._gossip_soon()
            self.on_change()
