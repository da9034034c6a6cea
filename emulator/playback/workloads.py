"""The events that start operations on nodes, and how each operation is scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, repeat

from emulator.fleet import Fleet, Host
from emulator.keys import rotate
from emulator.observers.answers import AnswerObserver
from emulator.observers.history.recorder import History
from emulator.observers.ledger import Ledger, Write
from emulator.observers.matches import Matches
from emulator.observers.operations import OperationObserver, Outcome, Score
from emulator.playback.faults import main_root
from emulator.playback.lookups import judge_lookup
from emulator.playback.mix import Mixer
from emulator.playback.popularity import Zipf
from emulator.playback.ranges import draw_ranges
from emulator.playback.timeline import Action, Timeline, evenly
from emulator.protocols.builtin import Builtin
from emulator.protocols.roles import Router, Store
from emulator.scenario import events
from overlay.core.contact import ID_BITS
from overlay.discovery.order import find_best
from overlay.expr import Expression
from overlay.keys.ring import KEY_BYTES

KEY_PREFIX = "record/"
"""A key that equalled a host's name would have its id, and so be stored on that host."""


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
        self._selector = event.selector
        self._selected_from: Sequence[Host] | None = None
        self._popularity = Zipf(event.zipf if isinstance(event, events.Get) else 0)
        if isinstance(event, events.Mix) and judges.history:
            self._mixer = Mixer(event, judges.history, self._random)

    def begin(self) -> None:
        event, live = self._event, self._fleet.live
        self._selected_from = None
        if isinstance(event.origins, int | float) and not self._fixed_origins:
            share = isinstance(event.origins, float)
            size = max(round(event.origins * (len(live) if share else 1)), 1)
            self._fixed_origins = self._origin_random.sample(live, min(size, len(live)))
        actions: Iterator[Action]
        if isinstance(event, events.Put) and event.keys:
            count = event.keys
            actions = (partial(self._put_numbered, key, event.bytes) for key in range(count))
        elif isinstance(event, events.Put):
            origins = self._origins()
            count = len(origins)
            actions = (partial(self._put, each, each.name, event.bytes) for each in origins)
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
        if self._selector is None:
            return [host for host in self._fixed_origins if host.up]
        if self._selected_from is not (live := self._fleet.live):
            self._selected_from = live
            self._fixed_origins = [each for each in live if self._selector.matches(each.attributes)]
        return self._fixed_origins

    def _draw_origin(self) -> Host | None:
        origins = self._origins()
        return self._origin_random.choice(origins) if origins else None

    def _is_able(self, origin: Host) -> bool:
        """An event that a stand-in cannot serve is left out, lest it measure Overlay instead."""
        match self._event:
            case events.Lookup():
                return origin.player(Router) is not None
            case events.Put() | events.Get():
                return origin.player(Store) is not None
            case events.Mix() | events.Cache():
                return origin.player(Store) is Builtin
        return origin.builtin

    def _ask(self) -> None:
        origin = self._draw_origin()
        if origin is None or not self._is_able(origin):
            self._skip()
            return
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
                self._get(origin, self._draw_key(self._event))
            case _:
                self._skip()

    def _draw_key(self, event: events.Get) -> str:
        """Keys rank in the order in which they were first stored."""
        stored = self._ledger.keys
        keys = min(event.keys or len(stored), len(stored))
        if event.zipf:
            return stored[self._popularity.draw(self._random, keys)]
        return stored[self._random.randrange(keys)]

    def _put_numbered(self, number: int, size: int) -> None:
        self._put(self._draw_origin(), str(number), size)

    def _put(self, origin: Host | None, label: str, size: int) -> None:
        if origin and origin.up and self._is_able(origin):
            key, value = KEY_PREFIX + label, self._random.randbytes(size)
            score = partial(self._score_put, key, self._ledger.write(key, value))
            self._follow(origin, lambda _: origin.playing(Store).put(key, value), score)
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
        self._follow(origin, lambda _: origin.playing(Store).get(key), score)

    def _score_get(self, key: str, newest: Write, get: Outcome) -> Score:
        if get.result is None:
            outcome = get.verdict if get.error else "no_value"
        else:
            outcome = "ok" if newest.or_later(get.result) else "stale"
        return Score(outcome, found=outcome == "ok", details={"key": key})

    def _look_up(self, origin: Host, target: int) -> None:
        score = judge_lookup(self._fleet, origin, target)
        self._follow(origin, lambda _: origin.playing(Router).lookup(target), score)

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
