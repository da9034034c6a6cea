"""The order in which a scenario acts on a fleet and looks at it.

Actions run between the engine's events. Those due at the same time run by priority, lowest first,
however they came to be scheduled. So a scenario's events keep file order, and observers come last.
Every rank takes every action, having first read the journal up to that moment.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from heapq import heappop, heappush
from itertools import count
from random import Random
from sys import maxsize

from emulator.engine.events import Engine

BACKGROUND = -1
"""The priority of joins, churn and metrics. An event's priority is its place in the file."""
OBSERVERS = maxsize

Action = Callable[[], object]
Step = tuple[int, Action]


class Timeline:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._due: list[tuple[int, int, int, Action]] = []
        self._serials = count()

    def stream(self, *purpose: object) -> Random:
        """Randomness that depends on the seed and the purpose, and on nothing that nodes do."""
        return Random(repr((self._engine.seed, *purpose)))

    def at(self, when: int, priority: int, action: Action) -> None:
        heappush(self._due, (when, priority, next(self._serials), action))

    def follow(self, steps: Iterable[Step], priority: int) -> None:
        """Take steps whose times never fall. Each is drawn only when the one before is done."""
        steps = iter(steps)
        if step := next(steps, None):
            self.at(step[0], priority, partial(self._take, step[1], steps, priority))

    def run_until(self, until: int) -> None:
        due, engine = self._due, self._engine
        with engine.journal.holding():
            while due and due[0][0] <= until:
                when, _, _, action = heappop(due)
                if when > engine.now:
                    engine.run_until(when)
                engine.journal.catch_up()
                action()
            engine.run_until(until)
            engine.journal.catch_up()

    def _take(self, action: Action, rest: Iterator[Step], priority: int) -> None:
        action()
        self.follow(rest, priority)


def evenly(start: int, over: int, turns: int) -> Iterator[int]:
    """The first turn is at `start`, and each has an equal share of `over`."""
    return (start + over * turn // turns for turn in range(turns))
