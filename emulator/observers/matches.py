"""Which hosts a query should have returned, and which it should not have."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from emulator.fleet import Fleet, Host
from emulator.observers.reachability import STEADY, Reachability
from overlay.core.attributes import Value
from overlay.core.runtime import SECOND
from overlay.discovery.order import Order, Rank
from overlay.expr import Expression

NOTICE = 5 * SECOND
"""A host is due if it was up and matching from this long before a query until its end."""


class Verdict(NamedTuple):
    due: int
    """Capped by the limit."""
    found: int
    """How many of those the query is credited with."""
    wrong: int


class _State(NamedTuple):
    since: int
    attributes: Mapping[str, Value] | None
    """None while the host is down."""


class Matches:
    """Keeps as much of each host's past as the longest query can need."""

    def __init__(self, fleet: Fleet, reachability: Reachability) -> None:
        self._fleet = fleet
        self._reachability = reachability
        self._memory = NOTICE
        self._past: defaultdict[Host, list[_State]] = defaultdict(list)

    def note_change(self, host: Host) -> None:
        now, past = self._fleet.engine.now, self._past[host]
        past.append(_State(now, host.shared if host.up else None))
        while len(past) > 1 and past[1].since <= now - self._memory:
            del past[0]

    def expect_query(self, timeout: int) -> None:
        self._memory = max(self._memory, NOTICE + timeout)

    def judge(
        self,
        where: Expression,
        limit: int | None,
        start: int,
        names: list[str],
        order: Order | None = None,
        steady_from: Host | None = None,
    ) -> Verdict:
        """Judge a query that ends now. With `steady_from`, only hosts steady from there are due."""
        returned = {self._fleet.hosts.get(name) for name in names}
        right = {host for host in returned if host and any(self._matched(host, where, start))}
        all_due = self._due(where, start)
        if steady_from:
            all_due = (host for host in all_due if self.steady(steady_from, host, start))
        wrong = len(returned) - len(right)
        due = list(all_due if order else islice(all_due, limit))
        if order and limit and len(due) >= limit:
            # Values move during a query: a host is among the best if it can have looked so.
            bar = sorted(max(self._ranks(host, order, start)) for host in due)[limit - 1]
            best = sum(min(self._ranks(host, order, start)) <= bar for host in right)
            return Verdict(limit, best, wrong)
        # Where the limit leaves no room for every match, any match is as good as any other.
        capped = limit is not None and max(len(due), len(right)) >= limit
        found = min(len(right), len(due)) if capped else len(right.intersection(due))
        return Verdict(len(due), found, wrong)

    def steady(self, origin: Host, host: Host, start: int) -> bool:
        """Whether a query that began then, and ends now, has no excuse for missing the host."""
        return self._reachability.steady(origin, host, start - STEADY)

    def states(self, host: Host, since: int) -> Iterator[Mapping[str, Value] | None]:
        """Each state that the host has had since then, latest first. None stands for down."""
        for state in reversed(self._past[host]):
            yield state.attributes
            if state.since <= since:
                return
        yield None

    def _due(self, where: Expression, start: int) -> Iterator[Host]:
        for host in self._fleet.up_by(start - NOTICE):
            if where.matches(host.shared) and all(self._matched(host, where, start - NOTICE)):
                yield host

    def _ranks(self, host: Host, order: Order, since: int) -> Iterator[Rank]:
        return (order.rank(state) for state in self.states(host, since) if state is not None)

    def _matched(self, host: Host, where: Expression, since: int) -> Iterator[bool]:
        """Whether the host was up and matching, in each state that it has had since then."""
        return (state is not None and where.matches(state) for state in self.states(host, since))
