"""Follows each operation of a scenario from its start until its last datagram has landed.

An operation is scored when it ends, and entered in its event's figures `LINGER` later, because the
requests that it left in flight still count. One whose origin goes down first is left out, as is one
that the end of the run cuts short.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from emulator.fleet import Fleet, Host
from emulator.observers.cost import Cost, Tracer
from emulator.observers.distribution import Distribution, ratio
from emulator.observers.raw import RawFiles
from emulator.scenario.figures import OUTCOMES
from overlay.core.errors import Conflict, Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.node import Node

LINGER = 15 * SECOND


class Outcome(NamedTuple):
    """How an operation ended, in a form that can go to another rank."""

    result: Any
    verdict: str = "ok"
    """One of `OUTCOMES`."""
    error: str | None = None


@dataclass
class Score:
    outcome: str
    """One of `OUTCOMES`."""
    found: int
    due: int = 1
    wrong: int = 0
    hosts: list[str] | None = None
    """What a query returned."""
    complete: bool = False
    false_complete: bool = False
    """It says that it is complete, and lacks a host that had long been there."""
    hops: int | None = None
    direct: int | None = None
    """The round trip to the node that a lookup found, unless that is its origin."""
    details: Mapping[str, object] = field(default_factory=dict)
    """More fields for operations.jsonl."""


@dataclass(eq=False)
class _Attempt:
    number: int
    event: str
    origin: Host
    start: int
    score: Callable[[Outcome], Score]
    on_timeout_known: Callable[[int], object]
    query_id: int | None = None


@dataclass
class _Tally:
    started: int = 0
    count: int = 0
    found: int = 0
    due: int = 0
    wrong: int = 0
    complete: int = 0
    false_complete: int = 0
    datagrams: int = 0
    wasted_visits: int = 0
    latency_s: Distribution = field(default_factory=Distribution)
    hops: Distribution = field(default_factory=Distribution)
    stretch: Distribution = field(default_factory=Distribution)
    outcomes: Counter[str] = field(default_factory=Counter)
    queries: Counter[Host] = field(default_factory=Counter)


class OperationObserver:
    def __init__(self, fleet: Fleet, raw: RawFiles) -> None:
        self.queries: Counter[Host] = Counter()
        """How many queries each host has handled, over all events."""
        self._engine = fleet.engine
        self._raw = raw
        self._tracer = Tracer(fleet)
        self._numbers = count()
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._running: defaultdict[Host, dict[int, _Attempt]] = defaultdict(dict)
        """Those left out stay while their node may yet end them: a late put is still a put."""
        self._lingering: deque[tuple[int, Callable[[], None]]] = deque()
        self._visited: dict[int | None, set[Host]] = {}
        self._note_start = fleet.channel(self._on_start)
        self._note_visit = fleet.channel(self._on_visit)
        self._note_end = fleet.channel(self._on_end)
        fleet.on_down.append(self._abandon)
        fleet.on_killed.append(lambda host: self._running.pop(host, None))

    def watch_visits(self, host: Host) -> None:
        host.node.discovery.on_visit.append(partial(self._note_visit, host))

    def follow(
        self,
        event: str,
        origin: Host,
        begin: Callable[[Node], Operation[Any]],
        score: Callable[[Outcome], Score],
        on_timeout_known: Callable[[int], object] = lambda _: None,
    ) -> None:
        """`begin` is called where the origin runs, and the others on every rank."""
        now, number = self._engine.now, next(self._numbers)
        self._settle(now)
        self._tallies[event].started += 1
        attempt = _Attempt(number, event, origin, now, score, on_timeout_known)
        self._running[origin][number] = attempt
        self._tracer.costs[number] = Cost()
        if origin.here:
            operation = self._tracer.begin(number, origin.machine, partial(begin, origin.node))
            query_id = getattr(operation, "query_id", None)
            self._note_start(origin, number, operation.timeout, query_id)
            operation.when_done(lambda ended: self._note_end(origin, number, _outcome(ended)))

    def skip(self, event: str) -> None:
        """Count an operation that could not begin as left out."""
        self._tallies[event].started += 1

    def close(self) -> None:
        self._settle(self._engine.now + LINGER)

    def figures(self, event: str) -> dict[str, object]:
        tally = self._tallies[event]
        return {
            "count": tally.count,
            "left_out": tally.started - tally.count,
            "recall": ratio(tally.found, tally.due),
            "latency_s": tally.latency_s.spread(),
            "outcomes": {outcome: tally.outcomes[outcome] for outcome in OUTCOMES},
            "datagrams_per_op": ratio(tally.datagrams, tally.count),
        }

    def completeness(self, event: str) -> dict[str, object]:
        tally = self._tallies[event]
        return {
            "complete": ratio(tally.complete, tally.count),
            "false_complete": tally.false_complete if tally.count else None,
        }

    def mix_figures(self, event: str) -> dict[str, object]:
        tally = self._tallies[event]
        return {
            "complete": ratio(tally.complete, tally.count),
            "refused": ratio(tally.outcomes["unreachable"], tally.count),
        }

    def lookup_figures(self, event: str) -> dict[str, object]:
        tally = self._tallies[event]
        return {
            "hops": {"mean": tally.hops.mean, "max": tally.hops.max},
            "stretch": tally.stretch.spread(),
            "mean_latency_s": tally.latency_s.mean,
            "consistent": ratio(tally.found, tally.count),
        }

    def query_figures(self, event: str) -> dict[str, object]:
        tally = self._tallies[event]
        return {
            "overhead": ratio(tally.wasted_visits, tally.count),
            "busiest": max(tally.queries.values(), default=0) if tally.count else None,
            "wrong": tally.wrong if tally.count else None,
        }

    def _on_start(self, origin: Host, number: int, timeout: int, query_id: int | None) -> None:
        attempt = self._running[origin][number]
        attempt.query_id = query_id
        attempt.on_timeout_known(timeout)
        if query_id is not None:
            self._visited[query_id] = set()

    def _on_visit(self, host: Host, query_id: int) -> None:
        if (visited := self._visited.get(query_id)) is not None:
            visited.add(host)

    def _abandon(self, origin: Host, up_since: int) -> None:
        for attempt in self._running.get(origin, {}).values():
            self._tracer.costs.pop(attempt.number, None)
            self._visited.pop(attempt.query_id, None)

    def _on_end(self, origin: Host, number: int, outcome: Outcome) -> None:
        if attempt := self._running[origin].pop(number, None):
            score = attempt.score(outcome)
            if cost := self._tracer.costs.get(number):
                cost.ended_at = now = self._engine.now
                enter = partial(self._enter, attempt, score, now - attempt.start)
                self._lingering.append((now + LINGER, enter))

    def _settle(self, until: int) -> None:
        while self._lingering and self._lingering[0][0] <= until:
            self._lingering.popleft()[1]()

    def _enter(self, attempt: _Attempt, score: Score, latency: int) -> None:
        tally = self._tallies[attempt.event]
        datagrams = self._tracer.costs.pop(attempt.number).datagrams
        tally.count += 1
        tally.outcomes[score.outcome] += 1
        tally.found += score.found
        tally.due += score.due
        tally.wrong += score.wrong
        tally.complete += score.complete
        tally.false_complete += score.false_complete
        tally.datagrams += datagrams
        tally.latency_s.add(latency / SECOND)
        fields = {
            "event": attempt.event,
            "at_s": attempt.start / SECOND,
            "origin": attempt.origin.name,
            "ok": score.outcome == "ok",
            "outcome": score.outcome,
            "latency_s": latency / SECOND,
            "datagrams": datagrams,
            **score.details,
        }
        if score.hops is not None:
            tally.hops.add(score.hops)
            fields["hops"] = score.hops
        if score.direct:
            fields["stretch"] = stretch = latency / score.direct
            tally.stretch.add(stretch)
        if score.false_complete:
            fields["false_complete"] = True
        if score.hosts is not None:
            visited = self._visited.pop(attempt.query_id)
            wasted = len({host.name for host in visited}.difference(score.hosts))
            tally.wasted_visits += wasted
            tally.queries.update(visited)
            self.queries.update(visited)
            fields |= {"hosts": score.hosts, "due": score.due, "found": score.found}
            fields |= {"wrong": score.wrong, "visited": len(visited), "overhead": wasted}
        self._raw.write_operation(fields)


def _outcome(operation: Operation[Any]) -> Outcome:
    match operation.error:
        case None:
            return Outcome(operation.result())
        case Conflict():
            verdict = "conflict"
        case Unreachable():
            verdict = "unreachable"
        case _:
            verdict = "error"
    return Outcome(None, verdict, str(operation.error))
