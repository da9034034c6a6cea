"""The events that start operations on nodes, and how each operation is scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import cycle, repeat

from emulator.fleet import Fleet, Host
from emulator.keys import rotate
from emulator.observers.answers import AnswerObserver
from emulator.observers.history.recorder import History
from emulator.observers.ledger import Ledger, Write
from emulator.observers.matches import Matches
from emulator.observers.operations import OperationObserver, Outcome, Score
from emulator.playback.faults import main_root
from emulator.playback.lookups import Routing
from emulator.playback.mix import Mixer
from emulator.playback.ranges import draw_ranges
from emulator.playback.timeline import Action, Timeline, evenly
from emulator.scenario import events
from emulator.scenario.base import NODES_MAX
from overlay.core.contact import ID_BITS, hash_id
from overlay.discovery.order import find_best
from overlay.expr import Expression
from overlay.keys.ring import KEY_BYTES

_id_of = lru_cache(maxsize=NODES_MAX)(hash_id)


@dataclass(frozen=True)
class Judges:
    """The observers that all workloads of a run share."""

    operations: OperationObserver
    ledger: Ledger
    matches: Matches
    answers: AnswerObserver
    history: History | None


class Workload:
    """Carries out one event, each time that it begins."""

    def __init__(
        self,
        event: events.Workload,
        priority: int,
        fleet: Fleet,
        timeline: Timeline,
        judges: Judges,
    ) -> None:
        self._event = event
        self._priority = priority
        self._fleet = fleet
        self._timeline = timeline
        self._follow = partial(judges.operations.follow, event.name)
        self._skip = partial(judges.operations.skip, event.name)
        self._ledger = judges.ledger
        self._matches = judges.matches
        self._answers = judges.answers
        self._origin_random = timeline.stream("event", event.name, "origins")
        self._random = timeline.stream("event", event.name, "requests")
        self._fixed_origins: list[Host] = []
        self._queries = cycle(event.where or ()) if isinstance(event, events.Find) else iter(())
        if isinstance(event, events.Mix):
            assert judges.history
            self._mixer = Mixer(event, judges.history, self._random)

    def begin(self) -> None:
        event, live = self._event, self._fleet.live
        if event.origins is not None and not self._fixed_origins:
            share = isinstance(event.origins, float)
            size = max(round(event.origins * (len(live) if share else 1)), 1)
            self._fixed_origins = self._origin_random.sample(live, min(size, len(live)))
        actions: Iterator[Action]
        if isinstance(event, events.Put):
            origins = self._origins()
            count = len(origins)
            actions = (partial(self._put, origin, event.bytes) for origin in origins)
        else:
            assert isinstance(event, events.Counted)
            count = event.count
            actions = repeat(self._ask, count)
        times = evenly(self._fleet.engine.now, event.over, count)
        self._timeline.follow(zip(times, actions, strict=True), self._priority)

    def _origins(self) -> Sequence[Host]:
        if isinstance(self._event, events.Aggregate) and self._event.who:
            return main_root(self._fleet)
        if self._event.origins is None:
            return self._fleet.live
        return [host for host in self._fixed_origins if host.up]

    def _ask(self) -> None:
        origins = self._origins()
        if not origins:
            self._skip()
            return
        origin = self._origin_random.choice(origins)
        match self._event:
            case events.Find():
                self._find(origin, self._event)
            case events.Aggregate():
                self._aggregate(origin, self._event)
            case events.Mix():
                self._follow(origin, *self._mixer.draw(origin))
            case events.Lookup():
                self._look_up(origin, self._random.getrandbits(ID_BITS))
            case events.Cache():
                self._cache(origin, self._event)
            case events.Job():
                from emulator.playback.jobs import draw_change  # other runs need no trio

                self._follow(origin, draw_change(self._random), _score_change)
            case events.Rotate():
                key = self._random.randbytes(KEY_BYTES)
                self._follow(origin, partial(rotate, key=key), _score_rotation)
            case events.Get() if self._ledger.keys:
                self._get(origin, self._random.choice(self._ledger.keys))
            case _:
                self._skip()

    def _put(self, origin: Host, size: int) -> None:
        if origin.up:
            key, value = origin.name, self._random.randbytes(size)
            score = partial(self._score_put, key, self._ledger.write(key, value))
            self._follow(origin, lambda node: node.dht.put(key, value), score)
        else:
            self._skip()

    def _score_put(self, key: str, write: Write, put: Outcome) -> Score:
        if ok := put.error is None:
            self._ledger.acknowledge(key, write)
        return Score(put.verdict, found=ok, details={"key": key})

    def _cache(self, origin: Host, event: events.Cache) -> None:
        key, value = f"cache/{self._random.getrandbits(64):x}", bytes(event.bytes)
        self._follow(
            origin,
            lambda node: node.dht.put(key, value, event.ttl),
            lambda put: Score(put.verdict, found=put.error is None, details={"key": key}),
        )

    def _get(self, origin: Host, key: str) -> None:
        score = partial(self._score_get, key, self._ledger.acknowledged[key])
        self._follow(origin, lambda node: node.dht.get(key), score)

    def _score_get(self, key: str, newest: Write, get: Outcome) -> Score:
        record = get.result
        if record is None:
            outcome = get.verdict if get.error else "no_value"
        else:
            outcome = "ok" if newest.or_later(record.value) else "stale"
        return Score(outcome, found=outcome == "ok", details={"key": key})

    def _look_up(self, origin: Host, target: int) -> None:
        owner_before = self._owner(origin, target)

        def score(lookup: Outcome) -> Score:
            if lookup.error:
                return Score(lookup.verdict, found=0)
            owner, hops = lookup.result
            right = owner == owner_before or owner == self._owner(origin, target)
            return Score("ok", found=right, hops=hops, details={"consistent": right})

        self._follow(origin, lambda node: Routing(node, target), score)

    def _owner(self, origin: Host, target: int) -> int | None:
        """The id that is nearest to the target, of the hosts that the origin reaches."""
        reached = (host for host in self._fleet.live if self._fleet.reaches(origin, host))
        return min(
            (_id_of(host.name) for host in reached), key=lambda each: each ^ target, default=None
        )

    def _aggregate(self, origin: Host, event: events.Aggregate) -> None:
        score = self._answers.expect(event.name, origin, event.question)
        self._follow(
            origin,
            lambda node: node.tree.echo(event.question, event.timeout, event.echo),
            score,
            self._matches.expect_query,
        )

    def _find(self, origin: Host, event: events.Find) -> None:
        if event.selectivity is None:
            where = next(self._queries)
        else:
            hosts = [host.attributes for host in self._fleet.live]
            index = self._fleet.settings.discovery.index
            where = draw_ranges(self._random, hosts, index, event.dimensions, event.selectivity)
        score = partial(self._score_find, origin, where, event, self._fleet.engine.now)
        self._follow(
            origin,
            lambda node: find_best(node.discovery, where, event.limit, event.order_by),
            score,
            self._matches.expect_query,
        )

    def _score_find(
        self, origin: Host, where: Expression, event: events.Find, start: int, find: Outcome
    ) -> Score:
        answer = find.result
        names = [host.name for host in answer.hosts] if answer else []
        judge = partial(self._matches.judge, where, event.limit, start, names, event.order_by)
        due, found, wrong = judge()
        complete = bool(answer and answer.complete)
        owed = judge(steady_from=origin) if complete and found < due else None
        false_complete = owed is not None and owed.found < owed.due
        details = {"where": where.text, "limit": event.limit, "complete": complete}
        return Score(
            find.verdict, found, due, wrong, names, complete, false_complete, details=details
        )


def _score_change(change: Outcome) -> Score:
    return Score(change.verdict, found=change.error is None)


def _score_rotation(rotation: Outcome) -> Score:
    complete = rotation.error is None and rotation.result.complete
    return Score(rotation.verdict, found=complete, complete=complete)
