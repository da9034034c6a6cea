"""Plays a scenario's metrics: attributes that follow a wave or a trace as a run goes on."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import count
from random import Random

from emulator.fleet import Fleet, Host
from emulator.playback.timeline import Step, Timeline
from emulator.scenario.tables import Metric
from overlay.core.runtime import MILLISECOND

METRIC_STEP_MIN = 10 * MILLISECOND
"""A trace that is played faster than this skips rows."""


class WavePlayer:
    """Swings all hosts together. Each draws its noise from a stream of its own."""

    def __init__(self, attribute: str, metric: Metric, fleet: Fleet, timeline: Timeline) -> None:
        assert metric.wave
        self._attribute = attribute
        self._wave = metric.wave
        self._speed = metric.speed
        self._fleet = fleet
        self._timeline = timeline
        self._streams: dict[Host, Random] = {}

    def apply(self, host: Host) -> None:
        if host not in self._streams:
            self._streams[host] = self._timeline.stream("wave", self._attribute, host.name)
        wave = self._wave
        turns = self._fleet.engine.now * self._speed / wave.every
        level = wave.low + (wave.high - wave.low) * math.sin(math.pi * turns) ** 2
        value = self._streams[host].gauss(level, wave.noise)
        self._fleet.set_attributes(host, {self._attribute: round(value, 6)})

    def steps(self) -> Iterator[Step]:
        step = max(round(self._wave.step / self._speed), METRIC_STEP_MIN)
        return ((when, self._show) for when in count(step, step))

    def _show(self) -> None:
        for host in self._fleet.hosts.values():
            self.apply(host)


class TracePlayer:
    """Plays one trace, over and over. A host follows the column with its name or its number."""

    def __init__(self, attribute: str, metric: Metric, fleet: Fleet) -> None:
        assert metric.trace
        self._attribute = attribute
        self._trace = metric.trace
        self._speed = metric.speed
        self._columns = list(metric.trace.columns.values())
        self._fleet = fleet
        self._row = 0

    def apply(self, host: Host) -> None:
        by_number = self._columns[host.machine.index % len(self._columns)]
        column = self._trace.columns.get(host.name, by_number)
        self._fleet.set_attributes(host, {self._attribute: column[self._row]})

    def steps(self) -> Iterator[Step]:
        times, period = self._trace.times, self._trace.period
        when = lap = row = 0
        while len(times) > 1:
            following = times[row + 1] if row + 1 < len(times) else period
            position = max(lap * period + following, round((when + METRIC_STEP_MIN) * self._speed))
            lap, offset = divmod(position, period)
            row = bisect_right(times, offset) - 1
            when = max(round(position / self._speed), when + METRIC_STEP_MIN)
            yield when, partial(self._show, row)

    def _show(self, row: int) -> None:
        self._row = row
        for host in self._fleet.hosts.values():
            self.apply(host)
