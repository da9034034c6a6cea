"""Makes a failing case smaller, for as long as it breaks the same invariant.

Any change gives another run, in which a race may go the other way. So the result is small, and is
not always the smallest.
"""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from math import ceil
from typing import TypeVar

from emulator.fuzz.case import Case, naming
from emulator.fuzz.checkers import Failure
from emulator.fuzz.trial import check_case
from overlay.core.errors import InputError

TRIALS_MAX = 150
_NEEDED = ("count", "join_over", "replicas", "shape", "standing", "totals")

T = TypeVar("T")
Edit = Callable[[Case], Iterator[Case]]


def shrink(case: Case, failure: Failure, trials_max: int = TRIALS_MAX) -> tuple[Case, Failure]:
    """`case` is one that `draw` gave. Returns the smallest case found, and how that one fails."""
    shrinker = _Shrinker(case, failure, trials_max)
    edits = (shrinker.cut_short, _fewer_events, _fewer_nodes, _fewer_settings, _simpler_events)
    while sum(map(shrinker.apply, edits)):
        pass
    return shrinker.case, shrinker.failure


class _Shrinker:
    def __init__(self, case: Case, failure: Failure, trials_max: int) -> None:
        self.case = case
        self.failure = failure
        self._trials_max = trials_max
        self._tried: set[str] = set()

    def apply(self, edit: Edit) -> int:
        """Returns how many times the edit made the case smaller."""
        times = 0
        while any(map(self._adopt, edit(self.case))):
            times += 1
        return times

    def cut_short(self, case: Case) -> Iterator[Case]:
        last = max((event["at"] for event in case["events"]), default=0)
        ends = (self.failure.at_s, last, (last + case["duration"]) / 2)
        for end in sorted({ceil(end) or 1 for end in ends}):
            if end < case["duration"]:
                events = [event for event in case["events"] if event["at"] <= end]
                yield case | {"duration": end, "events": events}

    def _adopt(self, case: Case) -> bool:
        if repr(case) in self._tried or len(self._tried) >= self._trials_max:
            return False
        self._tried.add(repr(case))
        invariant = self.failure.invariant
        try:
            failure = check_case(case, until=invariant).failure_of(invariant)
        except InputError:  # the edit left an event without something that it needs
            return False
        if failure is None:
            return False
        self.case, self.failure = case, failure
        return True


def _fewer_events(case: Case) -> Iterator[Case]:
    return (case | {"events": events} for events in _sublists(case["events"]))


def _fewer_nodes(case: Case) -> Iterator[Case]:
    count = case["nodes"]["count"]
    for fewer in sorted({count // 4, count // 2, count * 3 // 4, count - 1} - {0}):
        yield case | {"nodes": case["nodes"] | {"count": fewer}}


def _fewer_settings(case: Case) -> Iterator[Case]:
    for path in (["network"], ["nodes"], ["overlay", "tree"], ["overlay"]):
        for key in _table(case, path):
            if key not in (*_NEEDED, "tree", "dht"):
                smaller = deepcopy(case)
                del _table(smaller, path)[key]
                yield smaller


def _simpler_events(case: Case) -> Iterator[Case]:
    events = case["events"]
    for place, event in enumerate(events):
        for simpler in _simpler(event):
            yield case | {"events": [*events[:place], simpler, *events[place + 1 :]]}


def _simpler(event: Case) -> Iterator[Case]:
    for optional in ("every", "one_way", "power", "wipe", "over", "limit", "echo", "bytes"):
        if optional in event:
            yield {key: value for key, value in event.items() if key != optional}
    for amount in ("count", "origins"):
        if event.get(amount, 0) > 1:
            yield event | {amount: event[amount] // 2}
    where = event.get("where", "")
    choices = where if isinstance(where, list) else list(map(int, re.findall(r"\d+", where)))
    for fewer in filter(None, _sublists(choices)):
        yield event | {"where": fewer if isinstance(where, list) else naming(fewer)}


def _sublists(items: list[T]) -> Iterator[list[T]]:
    """Without everything, then without each half, each quarter and so on."""
    size = len(items)
    while size:
        for start in range(0, len(items), size):
            yield items[:start] + items[start + size :]
        size //= 2


def _table(case: Case, path: list[str]) -> Case:
    for key in path:
        case = case.get(key, {})
    return case
