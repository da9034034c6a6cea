"""Judges the answers of echoes against the truth, worked out here without the nodes' summaries.

An answer is wrong if it covers more hosts than can have had a say, or calls itself complete and
covers fewer than were due. Its value is checked too, unless the truth moved while it was gathered.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from emulator.fleet import Fleet, Host
from emulator.observers.matches import NOTICE, Matches
from emulator.observers.operations import Outcome, Score
from overlay.core.attributes import Value
from overlay.expr import parse, parse_name
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.calls import parse_call
from overlay.tree.functions.selection import Question

QUANTILE_ERROR = 0.01
ROUNDING_ERROR = 1e-9
"""As a share of the largest value, for each host."""

_EXACT: dict[str, Callable[[list[float]], float]] = {
    "count": len,
    "sum": sum,
    "avg": statistics.mean,
    "min": min,
    "max": max,
    "stddev": statistics.pstdev,
}


class _Say(NamedTuple):
    """What one host puts into an answer."""

    group: Value | None
    number: float
    name: str


class _Census(NamedTuple):
    due: int
    owed: int
    """Those of the due hosts that have long been within reach."""
    possible: int
    """Hosts that may have had a say."""
    still: list[_Say]
    """The says that did not change meanwhile."""


class _Truth:
    def __init__(self, question: Question) -> None:
        call = parse_call(question.expr)
        self._function, _, self._arguments = call.text.partition("(")
        self._attribute = call.attribute
        self._where = parse(question.where or "true")
        self._by = None if question.by is None else parse_name(question.by)

    def say(self, attributes: Mapping[str, Value] | None) -> _Say | None:
        if attributes is None or not self._where.matches(attributes):
            return None
        number = attributes.get(self._attribute) if self._attribute else 1
        group = "" if self._by is None else attributes.get(self._by)
        if isinstance(number, str) or number is None or not math.isfinite(number):
            return None
        if group is None or (isinstance(group, float) and not math.isfinite(group)):
            return None
        return _Say(group, float(number), str(attributes["name"]))

    def agrees(self, value: Any, says: list[_Say]) -> bool:
        if not says:
            return not value
        groups: defaultdict[Value | None, list[_Say]] = defaultdict(list)
        for say in says:
            groups[say.group].append(say)
        values = {"": value} if self._by is None else value
        return values.keys() == groups.keys() and all(
            self._group_agrees(values[label], members) for label, members in groups.items()
        )

    def _group_agrees(self, value: Any, says: list[_Say]) -> bool:
        numbers, parameter = sorted(say.number for say in says), self._arguments.split(",")[0]
        if self._function == "top":
            ranked = sorted(says, key=lambda say: (-say.number, say.name))[: int(parameter)]
            return bool(value == [{"name": say.name, "value": say.number} for say in ranked])
        if self._function == "quantile":
            exact = numbers[max(math.ceil(Fraction(parameter) * len(numbers)) - 1, 0)]
            margin = QUANTILE_ERROR * abs(exact)
        else:
            exact = _EXACT[self._function](numbers)
            margin = ROUNDING_ERROR * len(numbers) * max(-numbers[0], numbers[-1])
        return not math.isfinite(exact) if value is None else bool(abs(value - exact) <= margin)


class AnswerObserver:
    def __init__(self, fleet: Fleet, matches: Matches) -> None:
        self._fleet = fleet
        self._matches = matches
        self._tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._running: defaultdict[Host, list[str]] = defaultdict(list)
        """The events whose echoes each origin is waiting for."""
        self._workloads: Counter[str] = Counter()
        self._note_legs = fleet.channel(self._on_legs)
        fleet.on_killed.append(lambda host: self._running.pop(host, None))

    def watch_legs(self, host: Host) -> None:
        """Call at each boot."""
        echoes = host.node.tree.echoes
        echoes.on_leg.append(lambda: self._note_legs(host, len(echoes.legs)))

    def expect(self, event: str, origin: Host, question: Question) -> Callable[[Outcome], Score]:
        """Call as an echo begins. Gives what scores it when it ends."""
        self._running[origin].append(event)
        return partial(self._score, event, origin, _Truth(question), self._fleet.engine.now)

    def figures(self, event: str) -> dict[str, object]:
        tally = self._tallies[event]
        return {
            "checked": tally["checked"],
            "wrong": tally["wrong"] if tally["ended"] else None,
            "workload": self._workloads[event] if tally["ended"] else None,
        }

    def _on_legs(self, _: Host, legs: int) -> None:
        for origin, events in self._running.items():
            for event in events if origin.up else ():
                self._workloads[event] = max(self._workloads[event], legs)

    def _score(self, event: str, origin: Host, truth: _Truth, start: int, echo: Outcome) -> Score:
        self._running[origin].remove(event)
        if not self._running[origin]:
            del self._running[origin]
        due, owed, possible, still = self._census(origin, truth, start)
        tally = self._tallies[event]
        tally["ended"] += 1
        if echo.error is not None:
            return Score(echo.verdict, 0, due, details={"error": echo.error})
        answer: Answer = echo.result
        wrong = answer.nodes > possible or (answer.complete and answer.nodes < due)
        if checked := answer.complete and answer.nodes == possible == len(still):
            wrong = not truth.agrees(answer.value, still)
        tally.update(checked=int(checked), wrong=int(wrong))
        details = {"value": answer.value, "nodes": answer.nodes, "excluded": answer.excluded}
        details |= {"complete": answer.complete, "due": due, "wrong": int(wrong)}
        return Score(
            outcome="ok",
            found=min(answer.nodes, due),
            due=due,
            complete=answer.complete,
            false_complete=answer.complete and answer.nodes < owed,
            details=details,
        )

    def _census(self, origin: Host, truth: _Truth, start: int) -> _Census:
        due, owed, possible, still = 0, 0, 0, []
        for host in self._fleet.hosts.values():
            says = {truth.say(state) for state in self._matches.states(host, start)}
            possible += any(says)
            if self._fleet.reaches(origin, host):
                if all(map(truth.say, self._matches.states(host, start - NOTICE))):
                    due += 1
                    owed += self._matches.steady(origin, host, start)
                still += [say for say in says if say and len(says) == 1]
        return _Census(due, owed, possible, still)
