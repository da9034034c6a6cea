"""Carries what happens on nodes to the observers, in one order however the run is split.

A note is a few plain values, written where a machine runs and read on other ranks. While a timeline
plays, notes wait until just before its next action, and are then read by time and machine. Only
actions change which hosts are up, so a reader sees the truth of the note's moment, and the engine's
clock is set back to that moment too. With no timeline playing, a note is read at once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol

from emulator.engine.ranks import Ranks

_time_and_machine = itemgetter(0, 1)


class Clock(Protocol):
    now: int


Reader = Callable[..., object]
_Note = tuple[int, int, int, tuple[Any, ...]]
"""Time, machine, channel and facts."""


class Journal:
    def __init__(self, clock: Clock, ranks: Ranks) -> None:
        self.subjects: list[Any] = []
        """What readers are given in place of each machine's number."""
        self._clock = clock
        self._ranks = ranks
        self._readers: list[Reader] = []
        self._holding = False
        self._for_all: list[_Note] = []
        self._for_first: list[_Note] = []

    def channel(self, read: Reader, everywhere: bool) -> Callable[..., None]:
        """Gives the function that writes for this reader. Ranks must open channels in one order."""
        channel, clock = len(self._readers), self._clock
        keep = (self._for_all if everywhere else self._for_first).append
        self._readers.append(read)

        def write(subject: Any, *facts: object) -> None:
            if self._holding:
                keep((clock.now, subject.machine.index, channel, facts))
            else:
                read(subject, *facts)

        return write

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._holding = True
        try:
            yield
        finally:
            self._holding = False

    def catch_up(self) -> None:
        """Read every rank's notes. A stable sort keeps each machine's order in a channel."""
        clock, readers, subjects = self._clock, self._readers, self.subjects
        now = clock.now
        parcels = [self._for_all + self._for_first] + [self._for_all] * (self._ranks.count - 1)
        notes = sorted(chain(*self._ranks.exchange(f"notes {now}", parcels)), key=_time_and_machine)
        self._for_all.clear()
        self._for_first.clear()
        try:
            for clock.now, machine, channel, facts in notes:
                readers[channel](subjects[machine], *facts)
        finally:
            clock.now = now
