"""Judges each standing query of the settings against the hosts' true values: `standing.NAME`.

The truth is the exact aggregate over the hosts that are up. It is compared with the root's answer
ten times a period; where there is no root, as under gossip, with a random node's.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from emulator.fleet import Fleet, Host
from emulator.observers.alerts import AlertJudge
from emulator.observers.distribution import Distribution
from emulator.observers.raw import RawFiles, as_text
from emulator.observers.size import UPTIME_MIN
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.selection import compile_question
from overlay.tree.standing.register import StandingQuery
from overlay.tree.vertex import Vertex

LOOKS_A_PERIOD = 10
MEMORY_PERIODS = 100
"""An answer that is older than this is held against the truth of that long ago."""


class StandingObserver:
    def __init__(self, fleet: Fleet, timeline: Timeline, window: range, raw: RawFiles) -> None:
        settings = fleet.settings.tree
        self._fleet = fleet
        self._judges = [_Judge(query, fleet, window) for query in settings.standing]
        self._random = timeline.stream("observers", "standing")
        self._root: Host | None = None
        if self._judges and fleet.settings.builtin:
            self._write = raw.table("standing.csv", "time_s", "query", "truth", "value", "alert")
            looks = range(window.start, window.stop, settings.period // LOOKS_A_PERIOD)
            timeline.follow(((when, self._look) for when in looks), OBSERVERS)

    def figures(self) -> dict[str, dict[str, object]]:
        return {judge.name: judge.figures() for judge in self._judges}

    def _look(self) -> None:
        witness = self._witness()
        for judge in self._judges:
            answer = self._fleet.ask([witness], judge.answer_of).get(witness) if witness else None
            truth = judge.look(answer)
            shown = (_number(answer.value), answer.alert) if answer else (None, None)
            self._write((self._fleet.now_s, as_text(judge.name), truth, *shown))

    def _witness(self) -> Host | None:
        if not (self._root and self._root.up and self._first_root([self._root])):
            self._root = self._first_root(self._fleet.live)
        settled = self._fleet.up_by(self._fleet.engine.now - UPTIME_MIN)
        return self._root or (self._random.choice(settled) if settled else None)

    def _first_root(self, hosts: Sequence[Host]) -> Host | None:
        if self._fleet.settings.tree.pattern == "gossip":
            return None
        return next(iter(self._fleet.ask(hosts, lambda host: host.node.tree.is_root or None)), None)


class _Judge:
    def __init__(self, query: StandingQuery, fleet: Fleet, window: range) -> None:
        self.name = query.name
        self.aggregate = query.compile()
        self._exact = compile_question(query.question)
        self._fleet = fleet
        self._window = window
        self._alerts = None if query.limit is None else AlertJudge(query, fleet)
        self._truths: deque[tuple[int, float]] = deque(maxlen=MEMORY_PERIODS * LOOKS_A_PERIOD)
        self._truth: float | None = None
        self._outdated = True
        self._samples: dict[Host, Any] = {}
        """Of the hosts that are up, in the order in which they came up."""
        self._errors, self._errors_now = Distribution(), Distribution()
        self._updates = 0
        """Those of this rank's nodes."""
        fleet.on_change.append(self._note_change)
        if fleet.settings.builtin:
            fleet.on_boot.append(self._watch)

    def answer_of(self, host: Host) -> Answer | None:
        return host.node.tree.answer(self.aggregate)

    def look(self, answer: Answer | None) -> float | None:
        """Judge an answer, and return the truth."""
        if self._outdated:
            self._outdated, self._truth = False, self._true_value()
        now, truth = self._fleet.engine.now, self._truth
        if self._alerts:
            self._alerts.look(truth, answer)
        if truth is not None:
            self._truths.append((now, truth))
            if answer and (value := _number(answer.value)) is not None:
                self._errors_now.add(abs(value - truth))
                self._add_error(value, now - round(answer.age_s * SECOND))
        return truth

    def figures(self) -> dict[str, object]:
        counted = self._fleet.settings.tree.pattern != "gossip"
        updates = self._fleet.ranks.total(self._updates)
        figures: dict[str, object] = {"updates": updates if counted else None}
        for name, errors in (("error", self._errors), ("error_now", self._errors_now)):
            figures[name] = errors.mean_and_tail()
        return figures | (self._alerts.figures() if self._alerts else {})

    def _add_error(self, value: float, sampled_at: int) -> None:
        """Its distance from the range of the truth since its oldest sample was taken."""
        low = high = self._truths[-1][1]
        for when, truth in reversed(self._truths):
            low, high = min(low, truth), max(high, truth)
            if when <= sampled_at:
                break
        else:
            if len(self._truths) != self._truths.maxlen:
                return  # it was sampled before the window opened
        self._errors.add(max(low - value, value - high, 0))

    def _true_value(self) -> float | None:
        exact, samples = self._exact, list(self._samples.values())
        try:
            return _number(exact.value(exact.merge(samples))) if samples else None
        except InputError:
            return None

    def _note_change(self, host: Host) -> None:
        self._outdated = True
        if host.up:
            self._samples[host] = self._exact.sample(host.shared)
        else:
            self._samples.pop(host, None)

    def _watch(self, host: Host) -> None:
        host.node.tree.on_summary.append(partial(self._on_summary, host, {}))

    def _on_summary(self, host: Host, sent: dict[int, bytes | None], vertex: Vertex) -> None:
        summary = vertex.ledger.summaries.get(self.aggregate.key)
        if summary != sent.get(vertex.position):
            sent[vertex.position] = summary
            leaves_host = vertex.parent not in (None, host.node.endpoint.me)
            self._updates += leaves_host and self._fleet.engine.now in self._window


def _number(value: Any) -> float | None:
    """Groups and lists have no one error."""
    return value if isinstance(value, int | float) else None
