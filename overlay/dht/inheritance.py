"""Decides for which keys this node is in sync. It sends nothing; anti-entropy does what it asks.

A *round* fetches from every neighbour. Only a round lets a node answer for more keys, so each
replica has inherited all that the replicas before it had acknowledged.

| From        | When                                                  | To          |
| ----------- | ----------------------------------------------------- | ----------- |
| JOINING     | A round has ended, and no replica is silent           | IN_SYNC     |
| JOINING     | It was in sync before it restarted                    | CUT_OFF     |
| IN_SYNC     | The quorum is lost, or is another, or the node paused | CUT_OFF     |
| CUT_OFF     | It is with the quorum                                 | CATCHING_UP |
| CATCHING_UP | A round has ended                                     | IN_SYNC     |
| CATCHING_UP | As from IN_SYNC                                       | CUT_OFF     |
| Any         | It is told to leave                                   | LEAVING     |

A silent replica counts against every majority until it is *written off*, which takes `WRITE_OFF`
of silence and the quorum. If it is alive, it has by then missed the quorum and gone to CUT_OFF.
"""

from enum import Enum, auto

from overlay.core.runtime import SECOND, Runtime
from overlay.dht.messages import Profile, Role, Status
from overlay.dht.neighbours import NEVER, Neighbour, Neighbours
from overlay.membership.majority import Quorum

WRITE_OFF = 15 * SECOND
LEASE = 8 * SECOND
"""For this long after it has answered us, no neighbour can have written us off."""
GATHER_CHANGES = SECOND
"""Changes come in bursts, and one round can deal with all of them."""
GATHER_DEATHS = 3 * SECOND
"""The verdicts on a mass failure take about this long, and a round would only slow them down."""
REST = 8 * SECOND
"""Between two rounds that nobody is waiting for."""
HASTE = SECOND // 4
LAZY_REST = 600 * SECOND
SHORTFALL_SHARE = 5
"""A round is costly, so it waits until more than one replica in so many has gone."""
EVIDENCE_TIME = 5 * SECOND
"""A node that has just joined hears of the quorum within this."""
EVIDENCE_LAG = 2 * SECOND
"""Evidence comes unasked within this, as a rule. All nodes asking would swamp the voters."""


def seen_since(quorum: Quorum, when: int) -> bool:
    return quorum.seen_at is not None and quorum.seen_at >= when


class State(Enum):
    JOINING = auto()
    IN_SYNC = auto()
    CUT_OFF = auto()
    CATCHING_UP = auto()
    LEAVING = auto()


JOINING, IN_SYNC, CUT_OFF, CATCHING_UP, LEAVING = State

_NEXT = {
    JOINING: {IN_SYNC, CUT_OFF, LEAVING},
    IN_SYNC: {CUT_OFF, LEAVING},
    CUT_OFF: {CATCHING_UP, LEAVING},
    CATCHING_UP: {IN_SYNC, CUT_OFF, LEAVING},
    LEAVING: set(),
}
_STATUS = {JOINING: Status.JOINING, LEAVING: Status.LEAVING}


class Inheritance:
    quorum: Quorum

    def __init__(self, runtime: Runtime, neighbours: Neighbours, replicas: int) -> None:
        self.state = JOINING
        self.round_began: int | None = None
        """None between rounds."""
        self.round_due: int | None = runtime.now
        self._runtime = runtime
        self._neighbours = neighbours
        self._replicas = replicas
        self._entered_at = self._regained_at = runtime.now
        self._latest_round = self._regrouped_at = NEVER
        self._group: object = None
        self._is_founder: bool | None = None
        self._fetched = neighbours.wanted
        """What the latest round asked every neighbour for, and is still wanted."""
        self.range = neighbours.wanted
        """The keys for which it is in sync, while its state is IN_SYNC."""
        self._silent_since: int | None = None
        """That of the replica that fell silent last."""
        self._first_doubt: int | None = None
        """That of the first to fall silent since the quorum was seen."""

    @property
    def profile(self) -> Profile:
        return Profile(_STATUS.get(self.state, Status.ADMITTED), self._neighbours.wanted.counts)

    @property
    def is_steady(self) -> bool:
        """Whether `review` has nothing to do until a neighbour changes."""
        return (
            self.state is IN_SYNC
            and self._silent_since is None
            and not self.quorum.cut_off
            and self._group == self.quorum.group
        )

    @property
    def is_idle(self) -> bool:
        return self.round_began is None and self.is_steady

    def follow(self, quorum: Quorum) -> None:
        """A higher layer calls it, before the node starts."""
        self.quorum, self._group = quorum, quorum.group

    def role(self, key_id: int, replicas: int) -> Role:
        state, neighbours = self.state, self._neighbours
        in_sync = state is IN_SYNC and not self._has_lapsed and self.range.has(key_id, replicas)
        size, doubtful = min(replicas, self.range.size), False
        if in_sync and self._silent_since is not None:
            others = [each for each in neighbours.nearest(key_id) if each.is_replica]
            silent = sum(each.silent_since is not None for each in others[: replicas - 1])
            in_sync = 2 * silent <= size  # or it may have caught up without hearing a majority
            doubtful = not seen_since(self.quorum, self._silent_since)
        if state is CUT_OFF:
            is_recent = self._runtime.now - self._entered_at < EVIDENCE_TIME
            settling = is_recent and self._silent_since is None
        elif state is JOINING:
            settling = self._silent_since is None
        else:
            settling = state is not IN_SYNC or self._has_lapsed or self.range != neighbours.assigned
        return Role(in_sync, size, settling, state is LEAVING, doubtful)

    def hurry(self, replicas: int) -> bool:
        """A key with so many replicas is in use. True if that brought a round forward."""
        if self.round_began is not None or self.range == self._neighbours.assigned:
            return False  # silent replicas keep their ranges until they are written off
        return self._is_short(replicas) and self._plan_round(self._runtime.now + HASTE)

    def awaits(self, neighbour: Neighbour) -> bool:
        """Whether the round has yet to hear it, or to find it silent."""
        if self.round_began is None:
            return False
        if neighbour.silent_since is not None:
            return neighbour.tried_at == NEVER
        if neighbour.status is Status.JOINING and (
            self.state is JOINING or not neighbour.is_stranger
        ):
            # Those that joined before us may have been given writes in our place.
            is_earlier = neighbour.met_at <= self.round_began + GATHER_CHANGES
            if not is_earlier or not self._neighbours.is_close(neighbour):
                return False
        return neighbour.fetched_at < self.round_began

    def write_off_at(self, neighbour: Neighbour) -> int | None:
        if neighbour.silent_since is None or self.state is CUT_OFF:
            return None
        if neighbour.silent_since < self._regrouped_at + LEASE:  # the operator says it is dead
            return max(neighbour.silent_since, self._regrouped_at)
        return max(neighbour.silent_since, self._regained_at) + WRITE_OFF

    def needs_evidence(self) -> bool:
        """Whether it is held up because the quorum has not been seen for a while."""
        if self.quorum.cut_off or (self._silent_since is None and self.state is not JOINING):
            return False
        now = self._runtime.now
        times = [self.write_off_at(each) for each in self._neighbours]
        times = [when for when in times if when is not None and when + EVIDENCE_LAG <= now]
        if self._first_doubt is not None:
            times.append(self._first_doubt + LEASE // 2)
        if self.state is JOINING:
            times.append(self._entered_at + WRITE_OFF)
        passed = [when for when in times if when is not None and when <= now]
        return bool(passed) and not seen_since(self.quorum, max(passed))

    def resume(self) -> None:
        """It was admitted before it stopped, and has its entries still."""
        self._enter(CUT_OFF)

    def lapse(self) -> None:
        """It was not running, and may have been written off."""
        if self.state in (IN_SYNC, CATCHING_UP):
            self._enter(CUT_OFF)
        self.restart_round()

    def leave(self) -> None:
        self._enter(LEAVING)

    def restart_round(self) -> None:
        self._plan_round(self._runtime.now)

    def plan_round(self) -> None:
        gather = GATHER_CHANGES if self._silent_since is None else GATHER_DEATHS
        self._plan_round(max(self._runtime.now + gather, self._latest_round + REST))

    def review(self, may_end_round: bool) -> None:
        """Bring the neighbours, the state and the range up to date with each other."""
        self._write_off()
        self._neighbours.review()
        if self._is_founder is None:
            self._is_founder = not self._neighbours
        self._fetched &= self._neighbours.wanted
        self._follow_quorum()
        self._begin_round()
        if may_end_round and not any(map(self.awaits, self._neighbours)):
            self._end_round()
        else:
            self.range &= self._neighbours.assigned

    @property
    def _has_lapsed(self) -> bool:
        return self._is_cut_off or self._group != self.quorum.group

    @property
    def _is_cut_off(self) -> bool:
        doubt = self._first_doubt
        if doubt is not None and self._runtime.now - doubt > LEASE:
            return self.quorum.cut_off or not seen_since(self.quorum, doubt)
        return self.quorum.cut_off

    def _write_off(self) -> None:
        for each in [each for each in self._neighbours if each.silent_since is not None]:
            when = self.write_off_at(each)
            agreed = when is not None and each.tried_at >= when and seen_since(self.quorum, when)
            if agreed or each.drained or not each.is_replica:
                self._neighbours.remove(each.contact)
        times = [each.silent_since for each in self._neighbours if each.silent_since is not None]
        doubts = [when for when in times if not seen_since(self.quorum, when)]
        self._silent_since, self._first_doubt = max(times, default=None), min(doubts, default=None)

    def _follow_quorum(self) -> None:
        now = self._runtime.now
        if self.state in (IN_SYNC, CATCHING_UP) and self._has_lapsed:
            self._enter(CUT_OFF)
        if self._group != self.quorum.group:
            self._regrouped_at = NEVER if self._group is None else now
            self._group = self.quorum.group
        if self.state is CUT_OFF and not self._is_cut_off:
            self._enter(CATCHING_UP)
            self._regained_at = now  # the silent ones may have had the quorum until now
            self.round_began = max(self._latest_round, now - LEASE)
            for each in self._neighbours:
                if each.silent_since is not None:
                    each.tried_at = NEVER

    def _is_short(self, replicas: int) -> bool:
        """Whether so many have gone since the latest round that it is time for another."""
        wanted = self._neighbours.wanted
        shortfall = self._fetched.size - wanted.size
        return shortfall * SHORTFALL_SHARE > min(replicas, wanted.size)

    def _plan_round(self, when: int) -> bool:
        sooner = self.round_due is None or when < self.round_due
        if sooner:
            self.round_due = when
        return sooner

    def _begin_round(self) -> None:
        now, wanted = self._runtime.now, self._neighbours.wanted
        if self._fetched != wanted and self.round_began is None:
            if self._is_short(self._replicas):
                self.plan_round()
            else:
                self._plan_round(self._latest_round + LAZY_REST)
        if self.round_due is not None and self.round_due <= now:
            self.round_began = self._latest_round = now
            self.round_due, self._fetched = None, wanted

    def _end_round(self) -> None:
        self.range = self._fetched & self._neighbours.assigned
        if self.state is CATCHING_UP:
            self._enter(IN_SYNC)
        elif self.state is JOINING:
            if self._fetched != self._neighbours.wanted:
                self.restart_round()
            elif self._has_inherited():
                self._enter(CUT_OFF if self._is_cut_off else IN_SYNC)
        if self.state is not JOINING:
            self.round_began = None
        self._begin_round()

    def _has_inherited(self) -> bool:
        if self._silent_since is not None:
            return False
        if self._is_founder or any(each.is_replica for each in self._neighbours):
            return True
        return seen_since(self.quorum, self._entered_at + WRITE_OFF)  # nobody is left to ask

    def _enter(self, state: State) -> None:
        assert state in _NEXT[self.state], (self.state, state)
        self.state, self._entered_at = state, self._runtime.now
