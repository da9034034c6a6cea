"""The proposer's side of single-decree Paxos."""

from overlay.consensus.group import Group, ids
from overlay.consensus.messages import (
    Accept,
    Ballot,
    Closed,
    Instance,
    Open,
    Prepare,
    Register,
    Value,
    Vote,
)
from overlay.consensus.poll import Replies
from overlay.consensus.view import View
from overlay.core.procedure import Sleep, Steps, result_of
from overlay.core.runtime import MILLISECOND, SECOND

BACKOFF_MIN = 2 * MILLISECOND
BACKOFF_MAX = SECOND


class Proposal:
    """One node's attempts to have a value chosen."""

    def __init__(self, group: Group, instance: Instance, value: Value) -> None:
        self.exposed = False
        """Whether a voter may have accepted our value, so that it may yet be chosen."""
        self._group = group
        self._instance = instance
        self._value = value
        self._proposer = group.random.getrandbits(64)
        self._round = 0
        self._failures = 0

    def attempt(self, view: View) -> Steps[Value | Closed | None]:
        """One ballot. It gives the chosen value, whoever's that is; or None, after a back-off."""
        runtime = self._group.runtime
        began = runtime.now
        outcome = yield from self._ballot(view)
        if outcome is None and self._group.view is view:
            self._failures += 1
            span = min(max(runtime.now - began, BACKOFF_MIN) << self._failures, BACKOFF_MAX)
            yield Sleep(runtime, self._group.random.randrange(span // 4, span))
        return outcome

    def _ballot(self, view: View) -> Steps[Value | Closed | None]:
        self._round += 1
        ballot = Ballot(view.stamp.epoch, self._round, self._proposer)
        promises = yield from self._phase(view, Prepare(view.stamp, self._instance, ballot))
        if not isinstance(promises, list):
            return promises
        value = max(promises, key=lambda promise: promise.accepted).value
        if value is None:
            value, self.exposed = self._value, True
        accepts = yield from self._phase(view, Accept(view.stamp, self._instance, ballot, value))
        return value if isinstance(accepts, list) else accepts

    def _phase(self, view: View, request: Prepare | Accept) -> Steps[list[Open] | Closed | None]:
        """The votes in favour, if they are a majority."""

        def is_settled(replies: Replies) -> bool:
            # One rival's promise among a majority ends it too: the rest may be dead.
            votes = _votes(replies)
            return len(votes) >= view.majority or any(isinstance(each, Closed) for each in votes)

        votes = _votes(
            (yield from result_of(self._group.ask(ids(view.voters), request, is_settled)))
        )
        in_favour = []
        for vote in votes:
            if isinstance(vote, Closed):
                return vote
            if vote.promised == request.ballot:
                in_favour.append(vote)
            self._round = max(self._round, vote.promised.round)
        return in_favour if len(in_favour) >= view.majority else None


def _votes(replies: Replies) -> list[Register]:
    return [reply.register for reply in replies.values() if isinstance(reply, Vote)]
