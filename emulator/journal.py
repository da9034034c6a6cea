"""Carries what happens on nodes to the observers, in one order however the run is split.

A note is a few plain values, written where a machine runs and read on every rank. While a timeline
plays, notes wait until just before its next action, and are then read by time and machine. Only
actions change which hosts are up, so a reader sees the truth of the note's moment, and the engine's
clock is set back to that moment too. With no timeline playing, a note is read at once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from typing import Any, Protocol

from emulator.ranks import Ranks

_time_and_machine = itemgetter(0, 1)


class Clock(Protocol):
    now: int


Reader = Callable[..., object]


class Journal:
    def __init__(self, clock: Clock, ranks: Ranks) -> None:
        self.subjects: list[Any] = []
        """What readers are given in place of each machine's number."""
        self._clock = clock
        self._ranks = ranks
        self._readers: list[Reader] = []
        self._holding = False
        self._notes: list[tuple[int, int, int, tuple[Any, ...]]] = []

    def channel(self, read: Reader) -> Callable[..., None]:
        """Gives the function that writes for this reader. Ranks must open channels in one order."""
        channel, clock, notes = len(self._readers), self._clock, self._notes
        self._readers.append(read)

        def write(subject: Any, *facts: object) -> None:
            if self._holding:
                notes.append((clock.now, subject.machine.index, channel, facts))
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
        """Read every rank's notes. The sort is stable, so each machine's keep their order."""
        clock, readers, subjects = self._clock, self._readers, self.subjects
        now = clock.now
        notes = sorted(
            chain(*self._ranks.gather(self._notes, f"notes {now}")), key=_time_and_machine
        )
        self._notes.clear()
        try:
            for clock.now, machine, channel, facts in notes:
                readers[channel](subjects[machine], *facts)
        finally:
            clock.now = now
