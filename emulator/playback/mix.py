"""The operations of `mix`: gets, puts, deletes and conditional increments, all judged."""

from collections.abc import Callable
from itertools import count
from random import Random

from msgspec.structs import asdict

from emulator.fleet import Host
from emulator.observers.history.recorder import PREFIX, History, is_complete
from emulator.observers.operations import Outcome, Score
from emulator.playback.popularity import Zipf
from emulator.scenario import events
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import SECOND
from overlay.node import Node

TIMEOUT = 120 * SECOND
"""Longer than the deadlines of an operation's steps, so that those decide."""

Request = tuple[Callable[[Node], Operation[bool]], Callable[[Outcome], Score]]
"""How an operation begins, and how it is scored."""


class Mixer:
    def __init__(self, event: events.Mix, history: History, random: Random) -> None:
        self._event = event.name
        self._history = history
        self._random = random
        self._shares = asdict(event.shares)
        self._keys, self._popularity = event.keys, Zipf(event.zipf)
        self._serials = count(1)

    def draw(self, origin: Host) -> Request:
        (verb,) = self._random.choices(list(self._shares), list(self._shares.values()))
        rank = self._popularity.draw(self._random, self._keys)
        key = f"{PREFIX}{'counter' if verb == 'increment' else 'key'}-{rank}"
        stamp = f"{self._event} {next(self._serials)}".encode()

        def begin(node: Node) -> Operation[bool]:
            return Procedure(node.runtime, TIMEOUT, self._steps(origin, verb, key, stamp))

        def score(outcome: Outcome) -> Score:
            answered = outcome.verdict in ("ok", "conflict")
            complete = answered and outcome.result is not False
            details = {"do": verb, "key": key, "complete": complete}
            return Score(outcome.verdict, answered, complete=complete, details=details)

        return begin, score

    def _steps(self, origin: Host, verb: str, key: str, stamp: bytes) -> Steps[bool]:
        """Gives whether the operation was complete. The stamp makes its value unique."""
        history, event = self._history, self._event
        if verb == "get":
            yield from result_of(get := history.get(event, origin, key))
            return is_complete(get)
        if verb == "increment":
            read = yield from result_of(history.get(event, origin, key))
            number = int(read.value.partition(b" ")[0]) if read else 0
            write = history.swap(event, origin, key, read, b"%d %s" % (number + 1, stamp))
        else:
            write = history.write(event, origin, key, stamp if verb == "put" else None)
        yield from result_of(write)
        return is_complete(write)
